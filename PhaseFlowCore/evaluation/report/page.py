"""Put the tables and figures on one page."""

import base64
from collections.abc import Callable
from html import escape

import matplotlib
from matplotlib.figure import Figure

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.report import charts, strips
from PhaseFlowCore.evaluation.report.canvas import STYLE, png
from PhaseFlowCore.evaluation.report.tables import group_table, score_tables

_CSS = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2937; background: #fff; max-width: 1120px; margin: 2em auto;
       padding: 0 1em }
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
img { width: 100% }
"""
_FIGURES: dict[str, tuple[Callable[[Comparison], Figure | None], str]] = {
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


def report_page(comparison: Comparison) -> str:
    main, summary = comparison.models[0], comparison.summary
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
    parts = [table.html() for table in score_tables(comparison)]
    for title, (draw, note) in _FIGURES.items():
        parts += [f"<h2>{escape(title)}</h2><p>{escape(note)}</p>", _picture(draw, comparison, title)]
        parts += [after[title].html()] if title in after else []
    facts = (
        f"Model {summary['model']['name']} ({summary['model']['fingerprint']}), PhaseFlow {summary['version']}, "
        f"on {summary['device']}. This file shows the patients' images, so the data's terms apply to it."
    )
    notices = "".join(
        f'<p class="notice">{escape(text)}</p>' for text in (summary["notice"], comparison.warning) if text
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>PhaseFlow report</title><style>{_CSS}</style></head><body><h1>PhaseFlow report</h1>"
        f"{notices}<p>{escape(facts)}</p>{''.join(parts)}</body></html>\n"
    )


def _picture(draw: Callable[[Comparison], Figure | None], comparison: Comparison, title: str) -> str:
    with matplotlib.rc_context(STYLE):
        if (figure := draw(comparison)) is None:
            return "<p>These patients and methods give nothing to draw.</p>"
        return f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png(figure)).decode()}">'
