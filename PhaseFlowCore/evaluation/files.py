"""An evaluation's folder: cases.csv, summary.json, tables.md and report.html."""

import csv
import io
import json
import math
from pathlib import Path

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.report.page import report_page
from PhaseFlowCore.evaluation.report.tables import score_tables
from PhaseFlowCore.results.folder import SUMMARY, check_free
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.whole_files import write_whole

FORMAT_VERSION = 1
CASES, TABLES, REPORT = "cases.csv", "tables.md", "report.html"


def check_evaluation_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced; nothing else may."""
    check_free(folder, [])
    is_evaluation = (folder / SUMMARY).is_file() and b'"methods":' in (folder / SUMMARY).read_bytes()
    if not is_evaluation and any((folder / name).exists() for name in (SUMMARY, CASES, TABLES, REPORT)):
        raise InputError(f"Cannot write to {folder}: it holds results that are no evaluation; choose another folder.")


def save_evaluation(folder: Path, comparison: Comparison) -> None:
    """The scores first, so that they outlive an interruption of the drawing."""
    folder.mkdir(parents=True, exist_ok=True)
    summary = {"format_version": FORMAT_VERSION, **comparison.summary}
    write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode())
    (folder / REPORT).unlink(missing_ok=True)
    write_whole(folder / CASES, _cases_csv(comparison).encode("utf-8-sig"))
    write_whole(folder / TABLES, "\n".join(table.markdown() for table in score_tables(comparison)).encode())
    write_whole(folder / REPORT, report_page(comparison).encode())


def _cases_csv(comparison: Comparison) -> str:
    methods = comparison.methods
    rows = sorted(((case, name) for name in methods for case in methods[name].cases), key=lambda row: row[0].name)
    metrics = list(dict.fromkeys(metric for case, _ in rows for metric in case.scores))
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["case", "group", "method", *metrics])
    for case, method in rows:
        values = (float(case.scores.get(metric, math.nan)) for metric in metrics)
        table.writerow(map(cell, [case.name, case.group, method, *(None if math.isnan(v) else v for v in values)]))
    return text.getvalue()
