"""cohort.csv: each case's figures, warnings or error."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.results.folder import SUMMARY, check_free
from PhaseFlowCore.whole_files import write_whole

_FROM_SUMMARY = (
    *("edv_ml", "esv_ml", "ef_percent", "ef_low", "ef_high", "ef_source", "measured_ef_percent"),
    *("ed_area_cm2", "es_area_cm2", "es_frame", "frames", "heart_rate_bpm", "heart_rate_source"),
    *("pathology", "pathology_source", "pathology_probability", "folded_fraction"),
)
COLUMNS = ("case", "status", "synthetic", *_FROM_SUMMARY, "warnings", "error", "input")
# A spreadsheet runs a cell that starts so. Where its list separator is not the comma, ; and tab start cells too.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')


class CohortTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        check_free(path.parent, [])
        self._rows = self._earlier_rows()

    def add_result(self, name: str, source: Path, summary: dict[str, Any]) -> None:
        low, high = summary["ef_interval"] or (None, None)
        values = {**summary, "ef_low": low, "ef_high": high}
        figures = {column: values.get(column) for column in _FROM_SUMMARY}
        self._add(name, source, status="done", synthetic="true", warnings=" ".join(summary["warnings"]), **figures)

    def add_failure(self, name: str, source: Path, message: str) -> None:
        self._add(name, source, status="failed", error=message)

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        table = csv.DictWriter(text := io.StringIO(), COLUMNS, extrasaction="ignore")
        table.writeheader()
        table.writerows(self._rows.values())
        # Excel reads UTF-8 only after a byte-order mark.
        write_whole(self.path, text.getvalue().encode("utf-8-sig", errors="backslashreplace"))

    def _add(self, name: str, source: Path, **cells: Any) -> None:
        row = {column: _cell(value) for column, value in {"case": name, "input": str(source), **cells}.items()}
        self._rows[row["case"]] = row

    def _earlier_rows(self) -> dict[str, dict[str, Any]]:
        """Results of an earlier run stay listed for as long as their folders are there."""
        if not self.path.exists():
            return {}
        with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            table = csv.DictReader(file)
            if tuple(table.fieldnames or ()) != COLUMNS:
                raise InputError(
                    f"Cannot write {self.path}: a table that PhaseFlow did not write, or that has been edited, "
                    "has that name; move it, or choose another output folder."
                )
            present = {_cell(summary.parent.name) for summary in self.path.parent.glob(f"*/{SUMMARY}")}
            return {row["case"]: row for row in table if row["case"] in present}


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value)
    return f"{value:.6g}" if isinstance(value, float) else value
