"""An evaluation's folder: cases.csv and summary.json."""

import csv
import io
import json
import math
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.evaluate import CaseScores
from PhaseFlowCore.spreadsheet import cell
from PhaseFlowCore.synthesis.result_folder import SUMMARY, check_free
from PhaseFlowCore.whole_files import write_whole

FORMAT_VERSION = 1
CASES = "cases.csv"


def check_evaluation_folder(folder: Path) -> None:
    """An earlier evaluation may be replaced; nothing else may."""
    check_free(folder, [])
    summary = folder / SUMMARY
    is_evaluation = summary.is_file() and b'"methods":' in summary.read_bytes()
    if not is_evaluation and (summary.exists() or (folder / CASES).exists()):
        raise InputError(f"Cannot write to {folder}: it holds results that are no evaluation; choose another folder.")


def save_evaluation(folder: Path, rows: list[CaseScores], summary: dict[str, Any]) -> None:
    metrics = list(dict.fromkeys(metric for row in rows for metric in row.scores))
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["case", "group", "method", *metrics])
    for row in rows:
        values = (float(row.scores.get(metric, math.nan)) for metric in metrics)
        table.writerow(map(cell, [row.case, row.group, row.method, *(None if math.isnan(v) else v for v in values)]))
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / SUMMARY, json.dumps({"format_version": FORMAT_VERSION, **summary}, indent=2).encode())
    write_whole(folder / CASES, text.getvalue().encode("utf-8-sig"))
