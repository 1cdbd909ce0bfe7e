"""Real beside synthesized images. The patients are chosen by a rule, so that the pictures flatter no method."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.plot_data import STRIP_ES
from PhaseFlowCore.evaluation.report.charts import WIDTH_INCHES, having, panels
from PhaseFlowCore.evaluation.report.tables import by_group
from PhaseFlowCore.evaluation.sheets import CaseScores, MethodScores
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

_MOST_PATIENTS = 6
_MOST_MM = 15
_WORST_OF_EACH = 2
_FEWEST_COLUMNS = 8
_TITLE_INCHES = 0.4


def _median_cases(comparison: Comparison) -> list[CaseScores]:
    """Return each group's patient with the main method's median volume error."""
    groups = by_group(having(comparison.models[0].cases, "strip")).values()
    ranked = [sorted(cases, key=lambda case: case.scores["volume_mae"]) for cases in groups]
    return [cases[len(cases) // 2] for cases in ranked][:_MOST_PATIENTS]


def _strip_of(method: MethodScores, patient: str) -> np.ndarray | None:
    return next((case.arrays["strip"] for case in having(method.cases, "strip") if case.name == patient), None)


def _show_tiles(panel: Axes, tiles: list[list[np.ndarray]], rows: list[str], columns: list[str]) -> AxesImage:
    """Tiles are in [0, 1]. NaN, which marks what was not observed, shows the panel's colour."""
    panel.set_facecolor("#1e3a5f")
    panel.set_xticks(np.arange(len(columns)) + 0.5, columns)
    panel.set_yticks(np.arange(len(rows)) + 0.5, rows, rotation=90, verticalalignment="center")
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return panel.imshow(np.block(tiles).astype(float), "gray", vmin=0, vmax=1, extent=(0, len(columns), len(rows), 0))


def strips(comparison: Comparison) -> Figure | None:
    """Show one slice over the beat, real and synthetic, with the displacement."""
    if not (cases := _median_cases(comparison)):
        return None
    figure, axes = panels(len(cases), columns=2, height=2.8, share=False)
    for panel, case in zip(axes, cases, strict=True):
        ours, real = case.arrays["strip"], _strip_of(comparison.real, case.name)
        assert real is not None
        count, has_field = len(ours), "magnitude" in case.arrays
        rows = ["Real", "Synthetic", "Moved"][: 2 + has_field]
        moments = [{0: "ED", STRIP_ES: "ES"}.get(frame, "") for frame in range(count)]
        _show_tiles(panel, [list(real), list(ours), list(0 * ours)][: len(rows)], rows, moments)
        if has_field:
            lengths = np.hstack(list(case.arrays["magnitude"].astype(float)))
            shown = panel.imshow(lengths, "magma", vmin=0, vmax=_MOST_MM, extent=(0, count, 3, 2))
            panel.set_ylim(3, 0)
        panel.set_title(f"{case.disease}: EF {case.scores['ef']:.0f}, true {case.scores['true_ef']:.0f}")
    if has_field:
        figure.colorbar(shown, ax=axes, label="Displacement, mm", shrink=0.4, aspect=30, pad=0.02, extend="max")
    return _marked(figure)


def systoles(comparison: Comparison) -> Figure | None:
    """Show every method's frame at the real ES, side by side."""
    if not (cases := _median_cases(comparison)) or len(comparison.models) < 2:
        return None
    methods = [comparison.real, *(method for method in comparison.models if having(method.cases, "strip"))]
    blank = np.full_like(cases[0].arrays["strip"], np.nan)
    tiles = []
    for case in cases:
        shown = [blank if (strip := _strip_of(method, case.name)) is None else strip for method in methods]
        tiles.append([shown[0][0], *(strip[STRIP_ES] for strip in shown)])
    figure, (panel,) = panels(1, height=1.6 + min(1.5, 10 / len(tiles[0])) * len(cases))
    titles = [textwrap.fill(method.title, 20) for method in methods[1:]]
    _show_tiles(panel, tiles, [case.disease for case in cases], ["Real ED", "Real ES", *titles])
    for text in panel.get_xticklabels():
        text.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    return _marked(figure)


def _es_dice(case: CaseScores) -> float:
    return float(np.mean([value for name, value in case.scores.items() if name.startswith("es_dice_")]))


def worst_cases(comparison: Comparison) -> list[CaseScores]:
    """Return the cases with the largest EF errors and then, of the others, those with the lowest ES Dice."""
    cases = sorted(having(comparison.models[0].cases, "es_stack"), key=lambda case: -case.scores["ef_error"])
    return cases[:_WORST_OF_EACH] + sorted(cases[_WORST_OF_EACH:], key=_es_dice)[:_WORST_OF_EACH]


def worst_stacks(comparison: Comparison) -> Figure | None:
    """Show the real and the synthetic ES of the worst cases, from base to apex."""
    return _stacks(comparison, worst_cases(comparison))


def typical_stacks(comparison: Comparison) -> Figure | None:
    """Show the real and the synthetic ES of each group's patient with the median ES Dice."""
    groups = by_group(having(comparison.models[0].cases, "es_stack")).values()
    return _stacks(comparison, [sorted(cases, key=_es_dice)[len(cases) // 2] for cases in groups][:_MOST_PATIENTS])


def _stacks(comparison: Comparison, cases: list[CaseScores]) -> Figure | None:
    if not cases:
        return None
    real = {case.name: case.arrays for case in comparison.real.cases}
    heights = [3 * WIDTH_INCHES / max(len(case.arrays["es_stack"]), _FEWEST_COLUMNS) for case in cases]
    figure = Figure((WIDTH_INCHES, sum(heights) + _TITLE_INCHES * (1 + len(cases))), layout="constrained")
    axes = figure.subplots(len(cases), squeeze=False, height_ratios=heights)[:, 0]
    for panel, case in zip(axes, cases, strict=True):
        stacks = real[case.name]["ed_stack"], real[case.name]["es_stack"], case.arrays["es_stack"]
        places = [{len(stacks[0]) - 1: "Apex", 0: "Base"}.get(index, "") for index in range(len(stacks[0]))]
        _show_tiles(panel, list(map(list, stacks)), ["Real ED", "Real ES", "Synthetic"], places)
        panel.set_title(
            f"{case.name} ({case.disease}): EF {case.scores['ef']:.0f}, true {case.scores['true_ef']:.0f}; "
            f"mean ES Dice {_es_dice(case):.2f}"
        )
    return _marked(figure)


def _marked(figure: Figure) -> Figure:
    figure.suptitle(SYNTHETIC_MARK, color="#b45309", fontweight="bold")
    return figure
