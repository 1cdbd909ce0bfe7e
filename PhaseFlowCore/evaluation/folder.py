"""An evaluation's folder: summary.json, cases.csv, trials.csv, tables.md and report.html."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from PhaseFlowCore.evaluation.comparison import Evaluation
from PhaseFlowCore.evaluation.report.page import report_markdown, report_page
from PhaseFlowCore.evaluation.scoring import Scores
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
    return {_CASES: list(_case_rows(evaluation)), _TRIALS: list(_trial_rows(evaluation))}


def _case_rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    for comparison in evaluation.comparisons:
        cohort = {"cohort": comparison.part.cohort} if len(evaluation.comparisons) > 1 else {}
        cases = [(case, name) for name, method in comparison.methods.items() for case in method.cases]
        for case, name in sorted(cases, key=lambda row: row[0].name):
            yield _row(case.scores, **cohort, case=case.name, group=case.disease, method=name)


def _trial_rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    parts = [
        (
            comparison.part.cohort,
            {one.name: one.disease for one in comparison.part.patients},
            one.trial.name,
            one.scores,
        )
        for comparison in evaluation.comparisons
        for one in comparison.trials
    ]
    parts += [(timing.cohort, {}, "timing", timing.scores) for timing in evaluation.timings]
    for cohort, groups, trial, methods in parts:
        for method, cases in methods.items():
            for case, scores in cases.items():
                yield _row(scores, cohort=cohort, case=case, group=groups.get(case, ""), trial=trial, method=method)


def _row(scores: Scores, **names: str) -> dict[str, Any]:
    values = {metric: None if math.isnan(value) else float(value) for metric, value in scores.items()}
    return {column: cell(value) for column, value in {**names, **values}.items()}
