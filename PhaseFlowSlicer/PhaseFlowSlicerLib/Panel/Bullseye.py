"""The 16 AHA segments as seen from the apex, as in the report: anterior wall at the top, septum on the left."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.aha import SEGMENT_NAMES
from PhaseFlowCore.figures.summary import Source
from PhaseFlowCore.results.preview.style import blend
from PhaseFlowCore.results.report.markup import FAINT, GRID, INK, MEASURED_INK, PAPER, PREDICTED_INK, number
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Drawing, Point, Shape, Words

SIZE = 200
_RINGS = ((63, 86, 6), (39, 63, 6), (11, 39, 4))
"""Inner and outer radius, and segments, from base to apex."""
_PICKED = (230, 40, 230)


class Plot(NamedTuple):
    title: str
    unit: str
    values: np.ndarray
    scale: tuple[float, float]
    """From the lightest to the darkest."""
    source: Source
    digits: int = 0

    def valueOf(self, segment: int) -> str:
        value = self.values[segment - 1]
        return number(value, self.digits) if np.isfinite(value) else "\N{EN DASH}"


def plotsOf(result: Result) -> list[Plot]:
    segments, sources = result.segments
    if segments is None:
        return []
    motion = sources["motion_source"]
    plots = [
        Plot(_("Circumferential strain"), "%", segments.circumferential_strain_percent, (0, -35), motion),
        Plot(_("Thickening"), "%", segments.thickening_percent, (0, 120), motion),
        Plot(_("Thickness at ED"), "mm", segments.ed_thickness_mm, (2, 18), sources["thickness_source"], 1),
    ]
    if result.summary["heart_rate_source"] != "assumed" and np.isfinite(segments.time_to_peak_ms).any():
        plots.append(Plot(_("Time to peak"), "ms", segments.time_to_peak_ms, (150, 600), sources["timing_source"]))
    return plots


def nameOf(segment: int) -> str:
    return f"{segment} {SEGMENT_NAMES[segment - 1]}"


def draw(plot: Plot, signs: dict[int, str], picked: Collection[int]) -> Drawing:
    """A segment with a sign is outlined, and has that after its value. Each shape's value is its segment."""
    ink = MEASURED_INK if plot.source == "measured" else PREDICTED_INK
    sectors = [(inner, outer, count, place) for inner, outer, count in _RINGS for place in range(count)]
    shapes, marks, picks, words = Drawing(), Drawing(), Drawing(), Drawing()
    for segment, (inner, outer, count, place) in enumerate(sectors, start=1):
        turns, value = (place + np.linspace(-0.5, 0.5, 13)) / count, plot.values[segment - 1]
        corners = [*(_point(outer, turn) for turn in turns), *(_point(inner, turn) for turn in turns[::-1])]
        share = float(np.nan_to_num(np.clip((value - plot.scale[0]) / (plot.scale[1] - plot.scale[0]), 0, 1)))
        fill = blend(PAPER, ink, 0.06 + 0.94 * share) if np.isfinite(value) else GRID
        shapes.append(Shape(corners, fill, PAPER, 1.5, segment, nameOf(segment)))
        marks += [Shape(corners, None, INK, 2)] * (segment in signs)
        picks += [Shape(corners, None, _PICKED, 3)] * (segment in picked)
        text, colour = plot.valueOf(segment) + signs.get(segment, ""), PAPER if share > 0.62 else INK
        words.append(Words(_point((inner + outer) / 2, place / count), text, colour, segment in signs, 10))
    walls = [Words(_point(_RINGS[0][1] + 8, at / 4), wall, FAINT, pixels=10) for at, wall in enumerate("ASIL")]
    return [*shapes, *marks, *picks, *words, *walls]


def _point(radius: float, turn: float) -> Point:
    """`turn` runs anticlockwise from the top, as the segments' numbers do."""
    return SIZE / 2 - radius * np.sin(2 * np.pi * turn), SIZE / 2 - radius * np.cos(2 * np.pi * turn)
