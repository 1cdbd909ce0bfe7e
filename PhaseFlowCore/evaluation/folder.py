"""An evaluation's folder: summary.json, cases.csv, trials.csv, tables.md and report.html."""

import math
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from PhaseFlowCore.evaluation.comparison import Evaluation
from PhaseFlowCore.evaluation.report.page import report_markdown, report_page
from PhaseFlowCore.evaluation.sheets import MethodScores
from PhaseFlowCore.storage.files import cell, read_json, table_bytes, write_json
from PhaseFlowCore.storage.folders import FileSet, FolderKind

FORMAT_VERSION = 2
REPORT = "report.html"
_SUMMARY, _CASES, _TRIALS, _TABLES = "summary.json", "cases.csv", "trials.csv", "tables.md"
EVALUATION_FILES = (_SUMMARY, _CASES, _TRIALS, _TABLES, REPORT)


def _is_summary(content: dict[str, Any]) -> bool:
    is_known = content.get("format_version") in range(1, FORMAT_VERSION + 1)
    return is_known and {"synthetic", "split"} <= content.keys() and bool({"methods", "cohorts"} & content.keys())


_FILES = FileSet("an evaluation", _SUMMARY, _is_summary)


def read_evaluation(folder: Path) -> dict[str, Any] | None:
    """Return the summary of the evaluation in `folder`, if any, in the present format.

    Format 1, which releases 0.1 and 0.2 wrote, did not list its files.
    """
    summary = read_json(folder / _SUMMARY)
    if summary and _is_summary(summary) and summary["format_version"] == 1:
        files = {name: (folder / name).stat().st_size for name in EVALUATION_FILES[1:] if (folder / name).is_file()}
        return summary | {"format_version": FORMAT_VERSION, "files": files}
    return _FILES.read(folder)


def check_evaluation_folder(folder: Path) -> None:
    """Refuse a folder in which an evaluation would replace anything but an earlier evaluation."""
    ours = (_SUMMARY, *summary["files"]) if (summary := read_evaluation(folder)) else ()
    FolderKind(_FILES.noun, lambda _, name: name in ours).check(folder, EVALUATION_FILES)


def save_evaluation(folder: Path, evaluation: Evaluation) -> None:
    """Write the files, in place of any earlier evaluation."""
    files = {name: table_bytes(rows) for name, rows in _rows(evaluation).items() if rows}
    files[_TABLES] = report_markdown(evaluation).encode(errors="backslashreplace")

    def write(more: dict[str, bytes], staging: Path) -> dict[str, Any]:
        for name, content in (files | more).items():
            (staging / name).write_bytes(content)
        return {"format_version": FORMAT_VERSION, **evaluation.summary}

    with _FILES.guarded(folder):
        if earlier := read_evaluation(folder):
            write_json(folder / _SUMMARY, earlier)
    # The scores go first, so that they outlive an interruption of the drawing.
    _FILES.publish(folder, partial(write, {}))
    _FILES.publish(folder, partial(write, {REPORT: report_page(evaluation).encode(errors="backslashreplace")}))


def _rows(evaluation: Evaluation) -> dict[str, list[dict[str, Any]]]:
    cases, sheets = [], []
    for comparison in evaluation.comparisons:
        cohort = {"cohort": comparison.part.cohort} if len(evaluation.comparisons) > 1 else {}
        cases += sorted(_rows_of(comparison.methods, cohort, {}), key=itemgetter("case"))
        sheets += [(comparison.part.cohort, sheet) for sheet in comparison.trials]
    sheets += evaluation.timings.items()
    trials = [row for name, one in sheets for row in _rows_of(one.methods, {"cohort": name}, {"trial": one.name})]
    return {_CASES: cases, _TRIALS: trials}


def _rows_of(
    methods: dict[str, MethodScores], cohort: dict[str, str], trial: dict[str, str]
) -> Iterator[dict[str, Any]]:
    for name, method in methods.items():
        for case in method.cases:
            scores = {metric: None if math.isnan(value) else float(value) for metric, value in case.scores.items()}
            row = {**cohort, "case": case.name, "group": case.disease, **trial, "method": name, **scores}
            yield {column: cell(value) for column, value in row.items()}
