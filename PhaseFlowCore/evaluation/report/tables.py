"""The tables of an evaluation."""

from collections.abc import Sequence

import numpy as np

from PhaseFlowCore.cohorts.splits import in_usual_order
from PhaseFlowCore.evaluation.backbones import described
from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.protocols import ASKED_EFS, SEEDS
from PhaseFlowCore.evaluation.report.cells import COLUMNS, Cell, Table, cells_of, most_patients
from PhaseFlowCore.evaluation.sheets import CaseScores, MethodScores, Sheet
from PhaseFlowCore.evaluation.statistics import TESTED, Estimate, exact, summarise_scores

_Row = tuple[list[Cell], dict[str, Cell]]
"""The cells that name it, and its cells by metric."""
_SIGNIFICANT = 0.05
_MOST_COLUMNS = 11
_SEGMENTED_NOTE = " (s): the labels come from segmenting the method's frames, and not from warping a mask."
_PHASE_NOTE = "From each patient's own phase, in percent of the cycle."
_PATIENT_METRICS = (
    *("true_ef", "ef", "ef_error", "rv_ef_error", "ed_dice_lv", "es_dice_rv", "es_dice_myocardium", "es_dice_lv"),
    *("es_gain_db", "es_detail", "curve_correlation", "seeds_span"),
)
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


def by_group(cases: Sequence[CaseScores]) -> dict[str, list[CaseScores]]:
    """Return the cases of each disease, in the usual order."""
    groups = in_usual_order({case.disease for case in cases})
    return {group: [case for case in cases if case.disease == group] for group in groups}


def _table(title: str, note: str, names: list[str], rows: Sequence[_Row], metrics: Sequence[str]) -> Table:
    """Leave out the rows that have none of the `metrics`, and the metrics that no row has."""
    metrics = [metric for metric in metrics if any(metric in cells for _, cells in rows)]
    lines = [[*first, *(cells.get(m, Cell("-")) for m in metrics)] for first, cells in rows if cells.keys() & metrics]
    return Table(title, note, [*names, *(COLUMNS[metric].title for metric in metrics)], lines)


def _counted(name: str, estimates: dict[str, Estimate]) -> _Row:
    return [Cell(name), Cell(str(most_patients(estimates)))], cells_of(estimates)


def overview(evaluation: Evaluation) -> list[Table]:
    """Return the headlines of every cohort, and the table of each folder of timed curves."""
    return [*map(headline_table, evaluation.comparisons), *map(sheet_table, evaluation.timings.values())]


def headline_table(comparison: Comparison) -> Table:
    """Return the main scores of every method without their intervals, and each entry's effort in an experiment."""
    summary, rows = comparison.summary, []
    for name, method in comparison.methods.items():
        cells = {metric: Cell(cell.text) for metric, cell in cells_of(method.estimates).items()}
        effort = {key: Cell(f"{value:,}") for key, value in summary.get("entries", {}).get(name, {}).items()}
        rows.append(([Cell(method.title)], {"ef_error": Cell("-")} | cells | effort))
    note = f"Means over {summary['patients']} patients (split: {summary['split']}). {summary.get('conditions', '')}"
    note = _annotated(comparison, " ".join([*comparison.warnings, note]).strip(), _HEADLINES)
    return _table(f"Headlines: {comparison.part.cohort}", note, ["Method"], rows, (*_HEADLINES, "steps", "parameters"))


def cohort_tables(comparison: Comparison) -> list[Table]:
    """Return those of a cohort's further tables that have any scores."""
    missing = dict.fromkeys(("lpips", "fid") if isinstance(comparison.backbones, str) else (), Cell("not computed"))
    rows = [
        ([Cell(method.title)], cells_of(method.estimates) | (missing if "ssim" in method.estimates else {}))
        for method in comparison.methods.values()
    ]
    main = comparison.models[0]
    tables = [
        *(_table(title, _annotated(comparison, *one), ["Method"], rows, one[1]) for title, one in _SECTIONS.items()),
        _test_table(comparison),
        *map(sheet_table, comparison.trials),
        _group_table("Errors", "", main, "ef_error", "ef_bias", "volume_mae", "curve_correlation"),
        _group_table("Phase RMSE", _PHASE_NOTE, comparison.real, "template_phase_rmse", "linear_phase_rmse"),
        _group_table("Jacobians", "", main, "jacobian_mean", "jacobian_sd", "jacobian_least", "folded_fraction"),
    ]
    return [table for table in tables if table.rows]


def _annotated(comparison: Comparison, note: str, metrics: Sequence[str]) -> str:
    if "psnr_db" in metrics and (size := comparison.summary["score_size"]):
        note += f" Images are compared with the whole field resized to {size} x {size}."
    if "fid" in metrics:
        note += f" {described(comparison.backbones)}"
    return note + _SEGMENTED_NOTE * bool(comparison.summary["labelled_by_segmenting"])


def _group_table(title: str, note: str, method: MethodScores, *metrics: str) -> Table:
    rows = [
        _counted(group, summarise_scores({m: case.scores.get(m, np.nan) for m in metrics} for case in cases))
        for group, cases in [("All", method.cases), *by_group(method.cases).items()]
    ]
    return _table(f"{title} by group", f"{method.title}. {note}".strip(), ["Group", "Patients"], rows, metrics)


def _test_table(comparison: Comparison) -> Table:
    def difference(metric: str, test: Estimate) -> Cell:
        p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.3f}"
        return Cell(f"{test['value']:+z.{COLUMNS[metric].decimals}f}", p, test["p"] < _SIGNIFICANT)

    rows = [
        (
            [Cell(comparison.methods[test["method"]].title, f"minus {comparison.methods[test['against']].title}")],
            {metric: difference(metric, one) for metric, one in test["metrics"].items()},
        )
        for test in comparison.summary["tests"]
    ]
    note = (
        "The mean difference between two methods on the same patients, and the p value of the two-sided Wilcoxon "
        f"signed-rank test. Bold is p below {_SIGNIFICANT}, with no correction for the number of tests. The tests "
        "allow for the choice of patients, and not for the luck of a training run."
    )
    return _table("Paired tests", note, ["Method"], rows, TESTED)


def patient_table(comparison: Comparison) -> Table:
    """Return the main method's scores of each patient."""
    main, rows = comparison.models[0], []
    for case in main.cases:
        cells = cells_of({metric: exact(value) for metric, value in case.scores.items() if np.isfinite(value)})
        rows.append(([Cell(case.name), Cell(case.disease)], {"ef": Cell("-")} | cells))
    note = f"{main.title}. Click a heading to sort by it."
    return _table("Patients", note, ["Patient", "Group"], rows, _PATIENT_METRICS)


def sheet_table(sheet: Sheet) -> Table:
    """Return the table of a trial or of timed curves. One method's many metrics are listed downwards."""
    rows = [_counted(method.title, method.estimates) for method in sheet.methods.values()]
    table = _table(sheet.title, sheet.note, ["Method", "Patients"], rows, sheet.metrics)
    if len(table.rows) != 1 or len(table.header) <= _MOST_COLUMNS:
        return table
    (_, *titles), (method, *cells) = table.header, table.rows[0]
    lines = [[Cell(title), cell] for title, cell in zip(titles, cells, strict=True)]
    return Table(sheet.title, sheet.note, ["Score", method.text], lines)
