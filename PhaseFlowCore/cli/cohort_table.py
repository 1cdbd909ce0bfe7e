"""The file cohort.csv: each case's figures, warnings or error. Several runs may keep one table."""

import csv
import io
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from PhaseFlowCore.cli.cohort_rows import COLUMNS, Row, earlier_columns, merged, refreshed
from PhaseFlowCore.cohorts.case_names import TABLE_NAME
from PhaseFlowCore.errors import InputError, is_disk_full
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.results.folder import SUMMARY, saved_summary
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.whole_files import check_writable, write_whole


class CohortTable:
    def __init__(self, path: Path) -> None:
        check_writable(path.parent)
        self.path = path
        self.own_rows: dict[str, Row] = {}
        """What this run has made, by case."""
        self.fault: str | None = None
        """Why the file is not up to date."""
        self._rows: dict[str, Row] = {}
        self._unwritten: dict[str, Row] = {}
        self._stamp: tuple[int, int] | None = None
        self._gone: set[str] = set()
        """Earlier runs' cases stay listed only for as long as their folders hold a result."""
        with suppress(OSError):  # `write` tries again, and says so
            present = self._folders()
            self._gone = {case for case in self._read() if case not in present}

    def add(self, row: Row) -> None:
        self.own_rows[row["case"]] = self._unwritten[row["case"]] = row

    def write(self, *, refresh: bool = False) -> None:
        """`refresh` reads every result's summary again. A file that cannot be replaced only sets `fault`."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.with_name(f"{LOCK}-{self.path.name}")):
                self._write(refresh or self._stamp is None)
        except (OSError, InputError) as error:
            if is_disk_full(error):
                raise
            is_first, self.fault = self.fault is None, _cause(self.path, error)
            if is_first:
                print(f"Warning: {self.fault}", file=sys.stderr)
        else:
            self.fault = None

    def update(self, rows: Mapping[str, Row]) -> None:
        """Take those of another run's `rows` that replace a result which is listed here."""
        listed = self._read()
        for case in listed.keys() & rows.keys():
            if rows[case]["status"] == "done" and listed[case].get("fingerprint") != rows[case]["fingerprint"]:
                self.add(rows[case])
        if self.own_rows:
            self.write()

    def _write(self, refresh: bool) -> None:
        if self._stamp is None or self._stamp != self._stamp_now():
            self._rows = {case: row for case, row in self._read().items() if case not in self._gone}
        for case, row in self._unwritten.items():
            self._rows[case] = merged(self._rows.get(case), row)
            self._gone.discard(case)
        if refresh:
            folders = self._folders()
            for case, row in list(self._rows.items()):
                if case in folders and (summary := saved_summary(folders[case])):
                    self._rows[case] = refreshed(row, summary)
                elif row["status"] == "done":
                    del self._rows[case]
        columns = dict.fromkeys([*COLUMNS, *(column for row in self._rows.values() for column in row)])
        table = csv.DictWriter(text := io.StringIO(), list(columns))
        table.writeheader()
        table.writerows(self._rows.values())
        # Excel reads UTF-8 only after a byte-order mark.
        write_whole(self.path, text.getvalue().encode("utf-8-sig", errors="backslashreplace"))
        self._stamp, self._unwritten, self._gone = self._stamp_now(), {}, set()

    def _read(self) -> dict[str, Row]:
        if not self.path.exists():
            return {}
        with suppress(csv.Error, ValueError), self.path.open(newline="", encoding="utf-8-sig") as file:
            header, *lines = filter(any, csv.reader(file))
            if columns := earlier_columns(header):
                rows = [dict(zip(map(cell, columns), map(cell, line), strict=True)) for line in lines]
                return {row["case"]: row for row in rows}
        raise InputError(
            f"Cannot write {self.path}: a table that PhaseFlow did not write, or that has been edited, "
            "has that name; move it, or choose another output folder."
        )

    def _folders(self) -> dict[str, Path]:
        """Those that hold a result, by their names as the table has them."""
        folders = (summary.parent for summary in self.path.parent.glob(f"*/{SUMMARY}"))
        return {cell(folder.name.encode(errors="backslashreplace").decode()): folder for folder in folders}

    def _stamp_now(self) -> tuple[int, int]:
        stat = self.path.stat() if self.path.exists() else None
        return (stat.st_mtime_ns, stat.st_size) if stat else (0, 0)


def update_tables(folder: Path, rows: Mapping[str, Row], but: Path | None = None) -> None:
    """So that no table in `folder`, a shard's or a whole cohort's, keeps the figures of a result that is gone."""
    for path in folder.glob("cohort*.csv"):
        if TABLE_NAME.fullmatch(path.name) and path != but:
            with suppress(InputError, OSError):  # it is somebody else's
                CohortTable(path).update(rows)


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    cause = str(getattr(error, "strerror", error)).lower()
    return f"{path} cannot be replaced ({cause}), and is out of date; close or move it, and run the cohort again."
