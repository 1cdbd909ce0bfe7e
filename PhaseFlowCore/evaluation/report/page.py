"""Put the tables and figures on one page."""

import base64
from collections.abc import Callable
from dataclasses import replace
from html import escape

import matplotlib
from matplotlib.figure import Figure

from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.report import charts, stacks, strips
from PhaseFlowCore.evaluation.report.canvas import STYLE, png
from PhaseFlowCore.evaluation.report.patients import SORTING, patient_table
from PhaseFlowCore.evaluation.report.tables import group_table, headline_table, score_tables
from PhaseFlowCore.evaluation.report.trial_tables import timing_table, trial_tables

_CSS = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2937; background: #fff; max-width: 1120px; margin: 2em auto;
       padding: 0 1em }
* + h1 { margin-top: 2em; border-top: 2px solid #9ca3af; padding-top: .5em }
h2 { font-size: 1.15em; margin: 1.8em 0 0 }
p { margin: .3em 0 .7em; color: #4b5563 }
.notice { background: #fef3c7; color: #78350f; padding: .6em .9em; border-radius: 4px }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; text-align: right; vertical-align: top; border-bottom: 1px solid #e5e7eb }
td + td { white-space: nowrap }
th { border-bottom: 2px solid #9ca3af; vertical-align: bottom }
th:first-child, td:first-child { text-align: left }
small { display: block; color: #6b7280; font-size: 11px }
th button { all: unset; cursor: pointer }
th button:focus-visible { outline: 2px solid #2563eb }
th button::after { content: "\\a0\\2195"; color: #9ca3af }
[aria-sort=ascending] button::after { content: "\\a0\\2191"; color: inherit }
[aria-sort=descending] button::after { content: "\\a0\\2193"; color: inherit }
img { width: 100% }
"""
_FIGURES: dict[str, tuple[Callable[[Comparison], Figure | None], str]] = {
    "The worst cases, base to apex": (
        stacks.worst,
        "The two largest EF errors and, of the other patients, the two lowest ES Dice. The synthetic ES is the frame "
        "of least LV volume.",
    ),
    "Typical cases, base to apex": (stacks.typical, "In each group, the patient with the median ES Dice."),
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
        strips.strips,
        "In each group, the patient with the first method's median volume error. Blue was not observed.",
    ),
    "Every method at end-systole": (strips.systoles, "The same patients, at the time of the real ES."),
}


def report_page(evaluation: Evaluation) -> str:
    """With several cohorts: all their headlines, then a part for each."""
    summary, comparisons = evaluation.summary, evaluation.comparisons
    timed = [timing_table(timing).html() for timing in evaluation.timings]
    if len(comparisons) == 1:
        parts = _parts(comparisons[0], timed)
    else:
        parts = [replace(headline_table(one), title=f"Headlines: {one.cohort}").html() for one in comparisons] + timed
        for comparison in comparisons:
            parts += [f"<h1>Cohort {escape(comparison.cohort)}</h1>", *_parts(comparison, [])]
    facts = (
        f"Model {summary['model']['name']} ({summary['model']['fingerprint']}), PhaseFlow {summary['version']}, "
        f"on {summary['device']}. This file shows the patients' images, so the data's terms apply to it."
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>PhaseFlow report</title><style>{_CSS}</style></head><body><h1>PhaseFlow report</h1>"
        f"{_notice(summary['notice'])}<p>{escape(facts)}</p>{''.join(parts)}"
        f"<script>{SORTING}</script></body></html>\n"
    )


def _notice(text: str) -> str:
    return f'<p class="notice">{escape(text)}</p>' if text else ""


def _parts(comparison: Comparison, more_tables: list[str]) -> list[str]:
    """A figure for which these patients and methods give nothing to draw is left out."""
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
    tables = [table.html() for table in score_tables(comparison) + trial_tables(comparison)]
    parts = [_notice(comparison.warning), *tables, *more_tables, patient_table(comparison).html(sortable=True)]
    for title, (draw, note) in _FIGURES.items():
        if picture := _picture(draw, comparison, title):
            parts += [f"<h2>{escape(title)}</h2><p>{escape(note)}</p>", picture]
            parts += [after[title].html()] if title in after else []
    return parts


def _picture(draw: Callable[[Comparison], Figure | None], comparison: Comparison, title: str) -> str:
    with matplotlib.rc_context(STYLE):
        if (figure := draw(comparison)) is None:
            return ""
        return f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png(figure)).decode()}">'
