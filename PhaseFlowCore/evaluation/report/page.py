"""Put the tables and the pictures on one page, and the tables in Markdown."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.report import charts, images
from PhaseFlowCore.evaluation.report.cells import Table, literal
from PhaseFlowCore.evaluation.report.tables import (
    group_table,
    headline_table,
    patient_table,
    score_tables,
    timing_table,
    trial_tables,
)
from PhaseFlowCore.results.templates import html_templates

_DOTS_PER_INCH = 120
_PICTURES: dict[str, tuple[Callable[[Comparison], Figure | None], str]] = {
    "The worst cases, base to apex": (
        images.worst_stacks,
        "The two largest EF errors and, of the other patients, the two lowest ES Dice. The synthetic ES is the frame "
        "of least LV volume.",
    ),
    "Typical cases, base to apex": (images.typical_stacks, "In each group, the patient with the median ES Dice."),
    "Volume curves by group": (charts.volume_curves, "Group means. The band is the real curves' standard deviation."),
    "Bland-Altman for EF": (charts.bland_altman, "Against the experts' labels, with the 95% limits of agreement."),
    "Templates against linear phase": (
        charts.phase_templates,
        "Each patient's own phase, beside the template of the group.",
    ),
    "Jacobians": (
        charts.jacobians,
        "At every point of the saved fields after ED, the still ones too. The red zone is a fold. "
        "The outermost bins also hold what lies beyond them.",
    ),
    "The latents' spread against the anchor noise": (
        charts.latent_spread,
        "Of one mid-ventricular slice of each patient, where it was observed.",
    ),
    "Real against synthesized": (
        images.strips,
        "In each group, the patient with the first method's median volume error. Blue was not observed.",
    ),
    "Every method at end-systole": (images.systoles, "The same patients, at the time of the real ES."),
}


class _Picture(NamedTuple):
    title: str
    note: str
    png: str
    """It is in base 64."""
    table: Table | None


class _Section(NamedTuple):
    heading: str
    tables: Sequence[Table]
    warnings: Sequence[str] = ()
    pictures: Sequence[_Picture] = ()


def report_page(evaluation: Evaluation) -> str:
    """Return one HTML page that needs no other file. With several cohorts, all their headlines come first."""
    comparisons, timed = evaluation.comparisons, [timing_table(timing) for timing in evaluation.timings]
    if len(comparisons) == 1:
        sections = [_section("", comparisons[0], timed)]
    else:
        headlines = [replace(headline_table(one), title=f"Headlines: {one.part.cohort}") for one in comparisons]
        sections = [_Section("", headlines + timed)]
        sections += [_section(f"Cohort {one.part.cohort}", one, []) for one in comparisons]
    templates = html_templates(__package__)
    return templates.get_template("report.html.j2").render(summary=evaluation.summary, sections=sections).lstrip()


def report_markdown(evaluation: Evaluation) -> str:
    """Return the tables of scores and tests as Markdown."""
    parts, has_parts = [], len(evaluation.comparisons) > 1
    for comparison in evaluation.comparisons:
        parts += [f"# Cohort {literal(comparison.part.cohort)}\n"] * has_parts
        parts += [table.markdown() for table in score_tables(comparison) + trial_tables(comparison)]
    parts += ["# Timed curves\n"] * (has_parts and bool(evaluation.timings))
    return "\n".join(parts + [timing_table(timing).markdown() for timing in evaluation.timings])


def _section(heading: str, comparison: Comparison, more: list[Table]) -> _Section:
    tables = [*score_tables(comparison), *trial_tables(comparison), *more, patient_table(comparison)]
    with matplotlib.rc_context(charts.STYLE):
        return _Section(heading, tables, comparison.warnings, list(_pictures(comparison)))


def _pictures(comparison: Comparison) -> Iterator[_Picture]:
    """Leave out a picture for which these patients and methods give nothing to draw."""
    main = comparison.models[0]
    after = {
        "Bland-Altman for EF": group_table(
            "Errors by group", f"{main.title}.", main.cases, ("ef_error", "ef_bias", "volume_mae", "curve_correlation")
        ),
        "Templates against linear phase": group_table(
            "Phase RMSE by group",
            "From each patient's own phase, in percent of the cycle.",
            comparison.real.cases,
            ("template_phase_rmse", "linear_phase_rmse"),
        ),
        "Jacobians": group_table(
            "Jacobians by group",
            f"{main.title}. Means over patients. A field with a still border has a mean of 1.",
            main.cases,
            ("jacobian_mean", "jacobian_sd", "jacobian_least", "folded_fraction"),
        ),
    }
    for title, (draw, note) in _PICTURES.items():
        if (figure := draw(comparison)) is not None:
            figure.savefig(png := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
            yield _Picture(title, note, base64.b64encode(png.getvalue()).decode(), after.get(title))
