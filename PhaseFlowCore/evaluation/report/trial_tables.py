"""The tables of the trials, and of the timed curves."""

from collections.abc import Sequence
from typing import Any

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.report.columns import COLUMNS, figure_cell
from PhaseFlowCore.evaluation.report.table import Cell, Table
from PhaseFlowCore.evaluation.timing import RATE_STEP, TITLES, Timing

_TIMING_METRICS = ("curve_correlation", "filling_ratio_median", "true_filling_ratio_median", "filling_ratio_over_true")


def trial_tables(comparison: Comparison) -> list[Table]:
    return [
        _table(one.trial.title, one.trial.note, one.trial.methods, one.summary, one.trial.metrics)
        for one in comparison.trials
    ]


def timing_table(timing: Timing) -> Table:
    note = (
        f"Against {timing.summary['curves']} model-labelled LV curves (split: {timing.split}). The synthesis is of the "
        f"phantom, at the curve's heart rate to the nearest {RATE_STEP} beats a minute. Peak filling over peak "
        "ejection is a median."
    )
    if timing.split != "test":
        note += " Warning: a model that was trained with these curves has learned its timing from train and val."
    return _table(f"Timed curves: {timing.cohort}", note, TITLES, timing.summary["methods"], _TIMING_METRICS)


def _table(title: str, note: str, titles: dict[str, str], methods: dict[str, Any], metrics: Sequence[str]) -> Table:
    """Without the columns that no method has."""
    metrics, rows = [metric for metric in metrics if any(metric in figures for figures in methods.values())], []
    for name, figures in methods.items():
        count = max((figure["patients"] for figure in figures.values()), default=0)
        cells = (figure_cell(figures.get(metric), metric, of=count) for metric in metrics)
        rows.append([Cell(titles[name]), Cell(str(count)), *cells])
    return Table(title, note, ["Method", "Patients", *(COLUMNS[metric].title for metric in metrics)], rows)
