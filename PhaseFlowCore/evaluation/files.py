"""An evaluation's folder: cases.csv, summary.json, tables.md and report.html."""

import csv
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.report.page import report_page
from PhaseFlowCore.evaluation.report.table import literal
from PhaseFlowCore.evaluation.report.tables import score_tables
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.results.folder import SUMMARY
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.whole_files import check_writable, write_whole

FORMAT_VERSION = 1
CASES, TABLES, REPORT = "cases.csv", "tables.md", "report.html"
_SHARED_KEYS = ("synthetic", "notice", "split", "model", "version", "device", "perceptual")


def check_evaluation_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced; nothing else may."""
    check_writable(folder)
    if any((folder / name).exists() for name in (SUMMARY, CASES, TABLES, REPORT)) and not _is_evaluation(folder):
        raise InputError(f"Cannot write to {folder}: it holds results that are no evaluation; choose another folder.")


def _is_evaluation(folder: Path) -> bool:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return summary["synthetic"] is True and "split" in summary and ("methods" in summary or "cohorts" in summary)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def save_evaluation(folder: Path, comparisons: Sequence[Comparison]) -> None:
    """One for each cohort. The scores first, so that they outlive an interruption of the drawing."""
    folder.mkdir(parents=True, exist_ok=True)
    summary = {"format_version": FORMAT_VERSION, **_summary(comparisons)}
    with locked(folder / LOCK):
        check_evaluation_folder(folder)
        for name in (CASES, TABLES, REPORT):
            (folder / name).unlink(missing_ok=True)
        write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode())
        write_whole(folder / CASES, _cases_csv(comparisons).encode("utf-8-sig", errors="backslashreplace"))
        write_whole(folder / TABLES, _markdown(comparisons).encode(errors="backslashreplace"))
        write_whole(folder / REPORT, report_page(comparisons).encode(errors="backslashreplace"))


def _summary(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """No figure is pooled: cohorts differ in their hearts and in their experts."""
    if len(comparisons) == 1:
        return comparisons[0].summary
    shared = {key: comparisons[0].summary[key] for key in _SHARED_KEYS}
    return shared | {"cohorts": {comparison.cohort: comparison.summary for comparison in comparisons}}


def _markdown(comparisons: Sequence[Comparison]) -> str:
    parts = []
    for comparison in comparisons:
        parts += [f"# Cohort {literal(comparison.cohort)}\n"] if len(comparisons) > 1 else []
        parts += [table.markdown() for table in score_tables(comparison)]
    return "\n".join(parts)


def _cases_csv(comparisons: Sequence[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        findings = [(case, name) for name, found in comparison.methods.items() for case in found.cases]
        for case, method in sorted(findings, key=lambda row: row[0].name):
            scores = {metric: None if math.isnan(value) else float(value) for metric, value in case.scores.items()}
            cohort = {"cohort": comparison.cohort} if len(comparisons) > 1 else {}
            rows.append({**cohort, "case": case.name, "group": case.disease, "method": method, **scores})
    table = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(column for row in rows for column in row)))
    table.writeheader()
    table.writerows({column: cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()
