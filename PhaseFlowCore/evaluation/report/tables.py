"""The tables of an evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from PhaseFlowCore.cohorts.splits import in_usual_order
from PhaseFlowCore.evaluation.comparison import CaseScores, Comparison, MethodScores
from PhaseFlowCore.evaluation.protocols import ASKED_EFS, SEEDS
from PhaseFlowCore.evaluation.report.cells import COLUMNS, Cell, Table, estimate_cell
from PhaseFlowCore.evaluation.statistics import TESTED, summarise_scores
from PhaseFlowCore.evaluation.timing import RATE_STEP, TIMING_TITLES, Timing
from PhaseFlowCore.evaluation.trials.trial import TrialScores

_NOT_COMPUTED = "not computed"
_SIGNIFICANT = 0.05
_MOST_COLUMNS = 9
_SEGMENTED_MARK = " (s)"
_SEGMENTED_NOTE = " (s): the labels come from segmenting the method's frames, and not from warping a mask."
_PATIENT_METRICS = (
    *("true_ef", "ef", "ef_error", "rv_ef_error", "ed_dice_lv", "es_dice_rv", "es_dice_myocardium", "es_dice_lv"),
    *("es_gain_db", "es_detail", "curve_correlation", "seeds_span"),
)
_TIMING_METRICS = ("curve_correlation", "filling_ratio_median", "true_filling_ratio_median", "filling_ratio_over_true")
_HEADLINES = ("ef_error", "volume_mae", "curve_correlation", "curve_r2_median", "es_dice_lv", "psnr_db", "ssim")
_SECTIONS = {
    "Volumes": (
        "Means over patients, with 95% bootstrap intervals. EF error is in points, against the experts' labels of the "
        "whole heart. The other columns compare LV volume curves, in the slices where the real LV was observed whole "
        "and is model-labelled; the curve EF error is the paper's EF MAE.",
        ("ef_error", "ef_bias", "volume_mae", "curve_correlation", "curve_r2", "curve_r2_median", "curve_ef_error"),
    ),
    "Images": (
        "Over the observed part of the cines, without frame 0. ES gain is how much closer than the ED image the "
        "predicted ES is to the real one, around the heart. Fine detail is its mean difference there from a blur of "
        "one pixel, over the real image's.",
        ("psnr_db", "ssim", "lpips", "fid", "es_gain_db", "es_detail", "frame_0_exact"),
    ),
    "Shape": (
        "Dice and the RV's EF are against the experts' labels. Drift is the largest change of myocardial volume. "
        "Folds are by the saved field's Jacobian in three dimensions.",
        (
            *(f"{moment}_dice_{name}" for moment in ("ed", "es") for name in ("rv", "myocardium", "lv")),
            *("rv_ef_error", "myocardium_drift_percent", "folded_fraction"),
        ),
    ),
    "Guesses": (
        "The guessed group, the 90% EF interval, and the fraction of patients in whom no heart was found. "
        "Such patients enter no other score.",
        ("group_right", "interval_covers", "interval_width", "refused"),
    ),
    "Requested EFs": (
        "In points, counted on the labels: the worse of asking for {:g} and {:g} with --ef, and for {:g} and {:g} with "
        "--rv-ef. Drag is how far the other ventricle's EF then moves.".format(*ASKED_EFS["ef"], *ASKED_EFS["rv_ef"]),
        tuple(f"asked_{name}_{how}{of}" for name in ASKED_EFS for how in ("miss", "drag") for of in ("", "_worst")),
    ),
    "Seeds": (
        f"The fraction of the LV's cavity left at ES in 18 sectors, with the true EFs given, in {SEEDS} seeds. Perfect "
        f"draws would span the truth {(SEEDS - 1) / (SEEDS + 1):.0%} of the time. The CRPS is by the fair estimator, "
        "and over the mean absolute error of the beat without a seed.",
        ("seeds_span", "seeds_sd", "sector_error", "seeds_crps_ratio", "seeds_plain_crps_ratio"),
    ),
}


def method_label(method: MethodScores) -> str:
    """Return a method's title, marked if its labels come from segmenting its frames."""
    return method.title + _SEGMENTED_MARK * method.segmented


def by_group(cases: Sequence[CaseScores]) -> dict[str, list[CaseScores]]:
    """Return the cases of each disease, in the usual order."""
    groups = in_usual_order({case.disease for case in cases})
    return {group: [case for case in cases if case.disease == group] for group in groups}


def headline_table(comparison: Comparison) -> Table:
    """Return the main scores of every method, with each entry's effort in an experiment."""
    summary, efforts = comparison.summary, comparison.summary.get("entries", {})
    note = f"Means over {summary['patients']} patients (split: {summary['split']}). {summary.get('conditions', '')}"
    table = _method_table(comparison, "Headlines", " ".join([*comparison.warnings, note]).strip(), _HEADLINES)
    rows = [[Cell(cell.text) for cell in row] for row in table.rows]
    if efforts:
        for row, name in zip(rows, comparison.methods, strict=True):
            row += [Cell(f"{efforts[name][key]:,}" if name in efforts else "-") for key in ("steps", "parameters")]
    return Table(table.title, table.note, table.header + ["Steps", "Parameters"] * bool(efforts), rows)


def score_tables(comparison: Comparison) -> list[Table]:
    """Return the headlines, each section that has scores, and the paired tests."""
    sections = [_method_table(comparison, title, *section) for title, section in _SECTIONS.items()]
    return [table for table in (headline_table(comparison), *sections, _test_table(comparison)) if table.rows]


def group_table(title: str, note: str, cases: Sequence[CaseScores], metrics: Sequence[str]) -> Table:
    """Return these metrics for all cases, and for each disease."""
    rows = []
    for group, members in [("All", cases), *by_group(cases).items()]:
        scored = [case.scores for case in members if np.isfinite([case.scores.get(m, np.nan) for m in metrics]).any()]
        estimates = summarise_scores({m: scores[m] for m in metrics if m in scores} for scores in scored)
        rows.append([Cell(group), Cell(str(len(scored))), *(estimate_cell(estimates.get(m), m) for m in metrics)])
    return Table(title, note, ["Group", "Patients", *(COLUMNS[metric].title for metric in metrics)], rows)


def _method_table(comparison: Comparison, title: str, note: str, metrics: Sequence[str]) -> Table:
    missing = ("lpips", "fid") if isinstance(comparison.backbones, str) else ()
    if comparison.summary["partly_labelled"]:
        metrics = [m for m in metrics if any(m in one for one in comparison.summary["methods"].values())]
    rows = []
    for name, method in comparison.methods.items():
        estimates = comparison.summary["methods"][name]
        cells = (
            Cell(_NOT_COMPUTED) if m in missing and "ssim" in estimates else estimate_cell(estimates.get(m), m)
            for m in metrics
        )
        if title == "Headlines" or not estimates.keys().isdisjoint(metrics):
            rows.append([Cell(method_label(method)), *cells])
    if "psnr_db" in metrics and (size := comparison.details.get("score_size")):
        note += f" Images are compared with the whole field resized to {size} x {size}."
    if "fid" in metrics:
        note += f" {comparison.perceptual_note}"
    note += _SEGMENTED_NOTE * bool(comparison.summary["labelled_by_segmenting"])
    return Table(title, note, ["Method", *(COLUMNS[metric].title for metric in metrics)], rows)


def _test_table(comparison: Comparison) -> Table:
    methods, tests = comparison.methods, comparison.summary["tests"]
    metrics = [metric for metric in TESTED if any(metric in test["metrics"] for test in tests)]
    rows = [
        [
            Cell(method_label(methods[test["method"]]), f"minus {methods[test['against']].title}"),
            *(_difference(test["metrics"].get(metric), metric) for metric in metrics),
        ]
        for test in tests
    ]
    note = (
        "The mean difference between two methods on the same patients, and the p value of the two-sided Wilcoxon "
        f"signed-rank test. Bold is p below {_SIGNIFICANT}, with no correction for the number of tests. The tests "
        "allow for the choice of patients, and not for the luck of a training run."
    )
    return Table("Paired tests", note, ["Method", *(COLUMNS[metric].title for metric in metrics)], rows)


def _difference(test: dict[str, Any] | None, metric: str) -> Cell:
    if test is None:
        return Cell("-")
    p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.3f}"
    return Cell(f"{test['value']:+z.{COLUMNS[metric].decimals}f}", p, test["p"] < _SIGNIFICANT)


def patient_table(comparison: Comparison) -> Table:
    """Return the main method's scores of each patient."""
    main, rows = comparison.models[0], []
    metrics = [m for m in _PATIENT_METRICS if any(math.isfinite(case.scores.get(m, math.nan)) for case in main.cases)]
    for case in main.cases:
        estimates = {
            m: {"value": v, "interval": None, "patients": 1} for m, v in case.scores.items() if math.isfinite(v)
        }
        rows.append([Cell(case.name), Cell(case.disease), *(estimate_cell(estimates.get(m), m) for m in metrics)])
    header = ["Patient", "Group", *(COLUMNS[metric].title for metric in metrics)]
    return Table("Patients", f"{main.title}. Click a heading to sort by it.", header, rows, sortable=True)


def trial_tables(comparison: Comparison) -> list[Table]:
    """Return a table for each trial."""
    return [trial_table(one, comparison.perceptual_note) for one in comparison.trials]


def trial_table(scores: TrialScores, perceptual_note: str) -> Table:
    """Return one trial's table. The note on LPIPS and FID is added where it has them."""
    trial = scores.trial
    note = f"{trial.note} {perceptual_note}" if trial.crops else trial.note
    return _estimates_table(trial.title, note, trial.methods, scores.summary, trial.metrics)


def timing_table(timing: Timing) -> Table:
    """Return the scores of one folder of timed curves."""
    note = (
        f"Against {timing.summary['curves']} model-labelled LV curves (split: {timing.split}). The synthesis is of the "
        f"phantom, at the curve's heart rate to the nearest {RATE_STEP} beats a minute. Peak filling over peak "
        "ejection is a median."
    )
    if timing.split != "test":
        note += " Warning: a model that was trained with these curves has learned its timing from train and val."
    return _estimates_table(
        f"Timed curves: {timing.cohort}", note, TIMING_TITLES, timing.summary["methods"], _TIMING_METRICS
    )


def _estimates_table(
    title: str, note: str, titles: dict[str, str], methods: dict[str, Any], metrics: Sequence[str]
) -> Table:
    """Leave out the metrics that no method has. One method's many metrics are listed downwards."""
    metrics, rows = [metric for metric in metrics if any(metric in estimates for estimates in methods.values())], []
    for name, estimates in methods.items():
        count = max((estimate["patients"] for estimate in estimates.values()), default=0)
        cells = (estimate_cell(estimates.get(metric), metric, of=count) for metric in metrics)
        rows.append([Cell(titles[name]), Cell(str(count)), *cells])
    header = ["Method", "Patients", *(COLUMNS[metric].title for metric in metrics)]
    if len(rows) == 1 and len(metrics) > _MOST_COLUMNS:
        lines = [[Cell(name), cell] for name, cell in zip(header[1:], rows[0][1:], strict=True)]
        return Table(title, note, ["Score", rows[0][0].text], lines)
    return Table(title, note, header, rows)
