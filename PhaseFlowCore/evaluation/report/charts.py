"""The report's charts, drawn without a window or global state. Each is None where there is nothing to draw."""

import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.plot_data import JACOBIAN_EDGES, LATENT_EDGES
from PhaseFlowCore.evaluation.report.tables import by_group
from PhaseFlowCore.evaluation.sheets import CaseScores
from PhaseFlowCore.methods.groups import TEMPLATE_FRAMES
from PhaseFlowCore.metrics.phase import TURN
from PhaseFlowCore.vocabulary import GROUPS

WIDTH_INCHES = 11
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a title is its user's text
}
_LEGEND_LETTERS = 170
_TIMES = np.arange(TEMPLATE_FRAMES) / TEMPLATE_FRAMES


def panels(count: int, *, columns: int = 5, height: float = 2.5, share: bool = True) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels in rows, each row `height` inches high."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH_INCHES, rows * height + 0.6), layout="constrained")
    axes = list(figure.subplots(rows, columns, sharex=share, sharey=share, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    for lowest in axes[count - columns : count]:
        lowest.tick_params(labelbottom=True)
    return figure, axes[:count]


def colour(index: int) -> tuple[float, float, float, float]:
    """Return one of ten strong colours, and after those their pale partners."""
    return matplotlib.colormaps["tab20"]((2 * index + index // 10) % 20)


def annotated(figure: Figure, across: str, upwards: str) -> Figure:
    """Add the axis titles and the legend that all panels share."""
    figure.supxlabel(across)
    figure.supylabel(upwards)
    handles = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(),
        handles.keys(),
        loc="outside upper center",
        ncols=max(1, _LEGEND_LETTERS // (8 + max(map(len, handles)))),
    )
    return figure


def having(cases: list[CaseScores], name: str) -> list[CaseScores]:
    """Return the cases that have an array of this name."""
    return [case for case in cases if name in case.arrays]


def _stacked(cases: list[CaseScores], name: str) -> np.ndarray:
    return np.array([case.arrays[name] for case in having(cases, name)])


def _density(cases: list[CaseScores], name: str, edges: np.ndarray) -> np.ndarray:
    counts = _stacked(cases, name).sum(0, dtype=float)
    return counts / counts.sum() / np.diff(edges)


def volume_curves(comparison: Comparison) -> Figure | None:
    """Plot each group's mean LV curve, real and predicted."""
    if not (groups := by_group(having(comparison.real.cases, "curve"))):
        return None
    figure, axes = panels(len(groups), columns=3, height=2.9)
    for panel, (group, cases) in zip(axes, groups.items(), strict=True):
        real = _stacked(cases, "curve")
        panel.fill_between(_TIMES, real.mean(0) - real.std(0), real.mean(0) + real.std(0), color="0.88")
        panel.plot(_TIMES, real.mean(0), "k--", linewidth=2, label="Real", zorder=4)
        for index, method in enumerate(comparison.models):
            if len(curves := _stacked(by_group(method.cases).get(group, []), "curve")):
                width, order = (1.1, 2) if index else (2.4, 3)
                panel.plot(_TIMES, curves.mean(0), color=colour(index), lw=width, zorder=order, label=method.title)
        panel.set_title(f"{group} (n = {len(cases)})")
    return annotated(figure, "Fraction of the cycle", "LV volume over the real ED volume")


def phase_templates(comparison: Comparison) -> Figure | None:
    """Plot each patient's own phase beside the group's template."""
    if not (groups := by_group(having(comparison.real.cases, "phase"))):
        return None
    figure, axes = panels(len(groups))
    for panel, (group, cases) in zip(axes, groups.items(), strict=True):
        panel.plot(_TIMES, _stacked(cases, "phase").T / TURN, color="0.7", linewidth=0.8)[0].set_label("Patients")
        panel.plot([0, 1], [0, 1], "k:", label="Linear phase")
        if comparison.part.has_groups and group in GROUPS:
            template = comparison.model.method.priors.templates.phases[GROUPS.index(group)]
            panel.plot(_TIMES, template / TURN, color=colour(0), linewidth=2, label="Template")
        panel.set_title(group)
    return annotated(figure, "Fraction of the cycle", "Phase, in turns")


def bland_altman(comparison: Comparison) -> Figure | None:
    """Plot each model's EF error against the mean of the predicted and the true EF."""
    if not (models := [method for method in comparison.models if any("ef" in case.scores for case in method.cases)]):
        return None
    figure, axes = panels(len(models), columns=4, height=2.7)
    groups = list(by_group(comparison.real.cases))
    for panel, method in zip(axes, models, strict=True):
        cases = [case for case in method.cases if "ef" in case.scores]
        for group, members in by_group(cases).items():
            ours, true = np.array([(case.scores["ef"], case.scores["true_ef"]) for case in members]).T
            panel.scatter((ours + true) / 2, ours - true, 18, color=colour(groups.index(group)), label=group)
        errors = np.array([case.scores["ef_bias"] for case in cases])
        bias, reach = errors.mean(), 1.96 * errors.std(ddof=min(1, len(errors) - 1))
        for level, style in ((bias, "-"), (bias - reach, "--"), (bias + reach, "--")):
            panel.axhline(level, color="0.3", linestyle=style, linewidth=0.8)
        panel.set_title(f"{method.title}\nbias {bias:+.1f}, limits {bias - reach:+.0f} to {bias + reach:+.0f}")
    return annotated(figure, "Mean of predicted and true EF, %", "Predicted minus true EF")


def jacobians(comparison: Comparison) -> Figure | None:
    """Plot the density of the Jacobian determinants, by method and by group."""
    if not having(comparison.models[0].cases, "jacobians"):
        return None
    figure, (overall, grouped) = panels(2, height=3.4)
    methods = [(index, method.title, method.cases) for index, method in enumerate(comparison.models)]
    groups = [(index, *item) for index, item in enumerate(by_group(comparison.models[0].cases).items())]
    for panel, title, series in ((overall, "By method", methods), (grouped, f"By group: {methods[0][1]}", groups)):
        for index, name, cases in series:
            if having(cases, "jacobians"):
                density = _density(cases, "jacobians", JACOBIAN_EDGES)
                panel.stairs(
                    np.log10(density.clip(1e-7)), JACOBIAN_EDGES, baseline=None, color=colour(index), label=name
                )
        panel.axvspan(JACOBIAN_EDGES[0], 0, color="#fee2e2", zorder=0)
        panel.set(title=title, xlabel="Jacobian determinant", ylim=(-6, 4), xlim=JACOBIAN_EDGES[[0, -1]])
        panel.legend(fontsize=7, loc="upper right")
    overall.set_ylabel("log10 of the density")
    return figure


def latent_spread(comparison: Comparison) -> Figure | None:
    """Plot the density of the VAE's latents beside the anchor noise."""
    if not having(cases := comparison.real.cases, "latents"):
        return None
    figure, (panel,) = panels(1)
    for index, (name, title) in enumerate(
        (("latents", "The cine's latent"), ("changes", "Its change from the anchor"))
    ):
        spread = comparison.summary["real"][f"{name}_sd"]["value"]
        density = _density(cases, name, LATENT_EDGES)
        panel.stairs(
            density, LATENT_EDGES, fill=True, alpha=0.5, color=colour(index), label=f"{title}, sd {spread:.2f}"
        )
    if noise := float(_stacked(cases, "anchor_noise")[0]):
        panel.plot(LATENT_EDGES, norm.pdf(LATENT_EDGES, scale=noise), "k--", label=f"Anchor noise, sd {noise:.2f}")
    panel.set(xlabel="Latent value", ylabel="Density")
    panel.legend()
    return figure
