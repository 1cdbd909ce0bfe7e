"""Put the tables and the pictures on one page, and the tables in Markdown."""

import base64
import io
from collections.abc import Callable, Iterator

import matplotlib
from matplotlib.figure import Figure

from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.report import charts, images
from PhaseFlowCore.evaluation.report.cells import Table, literal
from PhaseFlowCore.evaluation.report.tables import cohort_tables, overview, patient_table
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


def report_page(evaluation: Evaluation) -> str:
    """Return one HTML page that needs no other file. The headlines of all cohorts come first."""
    with matplotlib.rc_context(charts.STYLE):
        parts = [(one, cohort_tables(one), patient_table(one), list(_pictures(one))) for one in evaluation.comparisons]
    page = html_templates(__package__).get_template("report.html.j2")
    return page.render(summary=evaluation.summary, overview=overview(evaluation), parts=parts).lstrip()


def report_markdown(evaluation: Evaluation) -> str:
    """Return the tables of scores and tests as Markdown."""
    parts = [table.markdown() for table in overview(evaluation)]
    for comparison in evaluation.comparisons:
        parts += [f"# Cohort {literal(comparison.part.cohort)}\n", *map(Table.markdown, cohort_tables(comparison))]
    return "\n".join(parts)


def _pictures(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """Give the title, the note and the PNG in base 64 of each picture for which there is anything to draw."""
    for title, (draw, note) in _PICTURES.items():
        if (figure := draw(comparison)) is not None:
            figure.savefig(png := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
            yield title, note, base64.b64encode(png.getvalue()).decode()
