"""Figures without a window or global state."""

import io
import math
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

WIDTH_INCHES = 11
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a title is its user's text
}
_DOTS_PER_INCH = 120
_LEGEND_LETTERS = 170


def panels(count: int, *, columns: int = 5, height: float = 2.5, share: bool = True) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows, each row `height` inches high."""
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
    """Ten strong colours, then their pale partners."""
    return matplotlib.colormaps["tab20"]((2 * index + index // 10) % 20)


def annotated(figure: Figure, across: str, upwards: str) -> Figure:
    """With the axis titles and the legend that its panels share."""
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


def add_mark(figure: Figure) -> None:
    figure.suptitle(SYNTHETIC_MARK, color="#b45309", fontweight="bold")


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
    return buffer.getvalue()
