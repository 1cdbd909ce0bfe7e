"""An evaluation's folder: cases.csv, trials.csv, summary.json, tables.md and report.html."""

import csv
import io
import json
import math
from collections.abc import Iterator
from pathlib import Path

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.comparison import Evaluation
from PhaseFlowCore.evaluation.report.page import report_page
from PhaseFlowCore.evaluation.report.table import literal
from PhaseFlowCore.evaluation.report.tables import score_tables
from PhaseFlowCore.evaluation.report.trial_tables import timing_table, trial_tables
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.results.folder import SUMMARY
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.whole_files import check_writable, write_whole

FORMAT_VERSION = 1
CASES, TRIALS, TABLES, REPORT = "cases.csv", "trials.csv", "tables.md", "report.html"
Row = tuple[dict[str, str], Scores]


def check_evaluation_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced; nothing else may."""
    check_writable(folder)
    is_taken = any((folder / name).exists() for name in (SUMMARY, CASES, TRIALS, TABLES, REPORT))
    if is_taken and not _is_evaluation(folder):
        raise InputError(f"Cannot write to {folder}: it holds results that are no evaluation; choose another folder.")


def _is_evaluation(folder: Path) -> bool:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return summary["synthetic"] is True and "split" in summary and ("methods" in summary or "cohorts" in summary)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def save_evaluation(folder: Path, evaluation: Evaluation) -> None:
    """The scores first, so that they outlive an interruption of the drawing."""
    folder.mkdir(parents=True, exist_ok=True)
    summary = {"format_version": FORMAT_VERSION, **evaluation.summary}
    with locked(folder / LOCK):
        check_evaluation_folder(folder)
        for name in (CASES, TRIALS, TABLES, REPORT):
            (folder / name).unlink(missing_ok=True)
        write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode())
        for name, rows in ((CASES, _case_rows(evaluation)), (TRIALS, _trial_rows(evaluation))):
            if text := _csv(list(rows)):
                write_whole(folder / name, text.encode("utf-8-sig", errors="backslashreplace"))
        write_whole(folder / TABLES, _markdown(evaluation).encode(errors="backslashreplace"))
        write_whole(folder / REPORT, report_page(evaluation).encode(errors="backslashreplace"))


def _markdown(evaluation: Evaluation) -> str:
    parts, has_parts = [], len(evaluation.comparisons) > 1
    for comparison in evaluation.comparisons:
        parts += [f"# Cohort {literal(comparison.cohort)}\n"] * has_parts
        parts += [table.markdown() for table in score_tables(comparison) + trial_tables(comparison)]
    parts += ["# Timed curves\n"] * (has_parts and bool(evaluation.timings))
    return "\n".join(parts + [timing_table(timing).markdown() for timing in evaluation.timings])


def _case_rows(evaluation: Evaluation) -> Iterator[Row]:
    for comparison in evaluation.comparisons:
        cohort = {"cohort": comparison.cohort} if len(evaluation.comparisons) > 1 else {}
        findings = [(case, name) for name, found in comparison.methods.items() for case in found.cases]
        for case, method in sorted(findings, key=lambda row: row[0].name):
            yield cohort | {"case": case.name, "group": case.disease, "method": method}, case.scores


def _trial_rows(evaluation: Evaluation) -> Iterator[Row]:
    parts = [
        (comparison.cohort, {case.name: case.disease for case in comparison.real.cases}, one.trial.name, one.scores)
        for comparison in evaluation.comparisons
        for one in comparison.trials
    ]
    parts += [(timing.cohort, {}, "timing", timing.scores) for timing in evaluation.timings]
    for cohort, groups, trial, methods in parts:
        for method, cases in methods.items():
            for case, scores in cases.items():
                names = {"cohort": cohort, "case": case, "group": groups.get(case, "")}
                yield names | {"trial": trial, "method": method}, scores


def _csv(named_scores: list[Row]) -> str:
    rows = [
        {**names, **{metric: None if math.isnan(value) else float(value) for metric, value in scores.items()}}
        for names, scores in named_scores
    ]
    table = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(column for row in rows for column in row)))
    table.writeheader()
    table.writerows({column: cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue() if rows else ""
