"""An evaluation's folder: cases.csv and summary.json."""

import csv
import json
import math
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.evaluate import CaseScores
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.synthesis.result_folder import SUMMARY, check_free, file_sizes, saved_summary, staging

FORMAT_VERSION = 1
CASES = "cases.csv"


def check_evaluation_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced; nothing else may."""
    check_free(folder, [CASES, SUMMARY])
    if (summary := saved_summary(folder)) and "methods" not in summary:
        raise InputError(f"Cannot write to {folder}: it holds a synthesized heartbeat; choose another output folder.")


def save_evaluation(folder: Path, rows: list[CaseScores], summary: dict[str, Any]) -> None:
    metrics = list(dict.fromkeys(metric for row in rows for metric in row.scores))
    with staging(folder) as partial:
        with (partial / CASES).open("w", newline="", encoding="utf-8-sig") as file:
            table = csv.writer(file)
            table.writerow(["case", "group", "method", *metrics])
            for row in rows:
                values = (float(row.scores.get(metric, math.nan)) for metric in metrics)
                table.writerow(
                    map(cell, [row.case, row.group, row.method, *(None if math.isnan(v) else v for v in values)])
                )
        content = {"format_version": FORMAT_VERSION, **summary, "files": file_sizes(partial)}
        (partial / SUMMARY).write_text(json.dumps(content, indent=2), encoding="utf-8")
