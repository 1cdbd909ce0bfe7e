"""Real against synthesized frames. The patients are chosen by a rule, so that the pictures flatter nobody."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.findings import Finding, Findings
from PhaseFlowCore.evaluation.report.canvas import add_mark, panels
from PhaseFlowCore.evaluation.report.charts import having
from PhaseFlowCore.evaluation.report.tables import by_group, label
from PhaseFlowCore.evaluation.traces import STRIP_ES

MOST_PATIENTS = 6
_MOST_MM = 15


def _typical(comparison: Comparison) -> list[Finding]:
    """In each group, the patient with the main method's median volume error."""
    groups = by_group(having(comparison.models[0].cases, "strip")).values()
    ranked = [sorted(cases, key=lambda case: case.scores["volume_mae"]) for cases in groups]
    return [cases[len(cases) // 2] for cases in ranked][:MOST_PATIENTS]


def _strip_of(found: Findings, patient: str) -> np.ndarray | None:
    return next((case.trace["strip"] for case in having(found.cases, "strip") if case.name == patient), None)


def show_tiles(panel: Axes, tiles: list[list[np.ndarray]], rows: list[str], columns: list[str]) -> AxesImage:
    """Tiles are in [0, 1]. NaN, which marks what was not observed, shows the panel's colour."""
    panel.set_facecolor("#1e3a5f")
    panel.set_xticks(np.arange(len(columns)) + 0.5, columns)
    panel.set_yticks(np.arange(len(rows)) + 0.5, rows, rotation=90, verticalalignment="center")
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return panel.imshow(np.block(tiles).astype(float), "gray", vmin=0, vmax=1, extent=(0, len(columns), len(rows), 0))


def strips(comparison: Comparison) -> Figure | None:
    if not (cases := _typical(comparison)):
        return None
    figure, axes = panels(len(cases), columns=2, height=2.8, share=False)
    for panel, case in zip(axes, cases, strict=True):
        ours, real = case.trace["strip"], _strip_of(comparison.real, case.name)
        assert real is not None
        count, has_field = len(ours), "magnitude" in case.trace
        rows = ["Real", "Synthetic", "Moved"][: 2 + has_field]
        moments = [{0: "ED", STRIP_ES: "ES"}.get(frame, "") for frame in range(count)]
        show_tiles(panel, [list(real), list(ours), list(0 * ours)][: len(rows)], rows, moments)
        if has_field:
            lengths = np.hstack(list(case.trace["magnitude"].astype(float)))
            shown = panel.imshow(lengths, "magma", vmin=0, vmax=_MOST_MM, extent=(0, count, 3, 2))
            panel.set_ylim(3, 0)
        panel.set_title(f"{case.disease}: EF {case.scores['ef']:.0f}, true {case.scores['true_ef']:.0f}")
    if has_field:
        figure.colorbar(shown, ax=axes, label="Displacement, mm", shrink=0.4, aspect=30, pad=0.02, extend="max")
    add_mark(figure)
    return figure


def systoles(comparison: Comparison) -> Figure | None:
    """Every method's frame at the real ES, side by side."""
    if not (cases := _typical(comparison)) or len(comparison.models) < 2:
        return None
    methods = [comparison.real, *(found for found in comparison.models if having(found.cases, "strip"))]
    blank = np.full_like(cases[0].trace["strip"], np.nan)
    tiles = []
    for case in cases:
        shown = [blank if (strip := _strip_of(found, case.name)) is None else strip for found in methods]
        tiles.append([shown[0][0], *(strip[STRIP_ES] for strip in shown)])
    figure, (panel,) = panels(1, height=1.6 + min(1.5, 10 / len(tiles[0])) * len(cases))
    show_tiles(panel, tiles, [case.disease for case in cases], ["Real ED", "Real ES", *map(label, methods[1:])])
    for text in panel.get_xticklabels():
        text.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    add_mark(figure)
    return figure
