"""The 16 AHA segments as seen from the apex, as in the report: anterior wall at the top, septum on the left."""

from collections.abc import Collection

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.results.style import (
    FAINT,
    GRID,
    INK,
    PAPER,
    PEAK_SCALE_MS,
    STRAIN_SCALE,
    THICKENING_SCALE,
    THICKNESS_SCALE_MM,
    Point,
    SegmentPlot,
)
from PhaseFlowCore.vocabulary import SEGMENT_NAMES
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Drawing, Shape, Words

SIZE = 200
_RINGS = ((63, 86, 6), (39, 63, 6), (11, 39, 4))
"""Inner and outer radius, and segments, from base to apex."""
_PICKED = (230, 40, 230)


def plotsOf(result: Result) -> list[SegmentPlot]:
    """Return the plots that a result offers. One of format 1 has none."""
    beat = result.outline
    if (segments := beat.segments) is None:
        return []
    motion = beat.motion_source
    plots = [
        SegmentPlot(_("Circumferential strain"), "%", segments.circumferential_strain_percent, STRAIN_SCALE, motion),
        SegmentPlot(_("Thickening"), "%", segments.thickening_percent, THICKENING_SCALE, motion),
        SegmentPlot(_("Thickness at ED"), "mm", segments.ed_thickness_mm, THICKNESS_SCALE_MM, beat.thickness_source, 1),
    ]
    if beat.summary["heart_rate_source"] != "assumed" and np.isfinite(segments.time_to_peak_ms).any():
        plots.append(SegmentPlot(_("Time to peak"), "ms", segments.time_to_peak_ms, PEAK_SCALE_MS, beat.timing_source))
    return plots


def nameOf(segment: int) -> str:
    """Return an AHA segment's number and name."""
    return f"{segment} {SEGMENT_NAMES[segment - 1]}"


def draw(plot: SegmentPlot, signs: dict[int, str], picked: Collection[int]) -> Drawing:
    """A segment with a sign is outlined, and has that after its value. Each shape's value is its segment."""
    sectors = [(inner, outer, count, place) for inner, outer, count in _RINGS for place in range(count)]
    shapes, marks, picks, words = Drawing(), Drawing(), Drawing(), Drawing()
    for segment, (inner, outer, count, place) in enumerate(sectors, start=1):
        turns = (place + np.linspace(-0.5, 0.5, 13)) / count
        corners = [*(_point(outer, turn) for turn in turns), *(_point(inner, turn) for turn in turns[::-1])]
        fill = plot.shade(plot.fraction(segment)) if plot.is_known(segment) else GRID
        shapes.append(Shape(corners, fill, PAPER, 1.5, segment, nameOf(segment)))
        marks += [Shape(corners, None, INK, 2)] * (segment in signs)
        picks += [Shape(corners, None, _PICKED, 3)] * (segment in picked)
        text, colour = plot.text(segment) + signs.get(segment, ""), plot.text_colour(segment)
        words.append(Words(_point((inner + outer) / 2, place / count), text, colour, segment in signs, 10))
    walls = [Words(_point(_RINGS[0][1] + 8, at / 4), wall, FAINT, pixels=10) for at, wall in enumerate("ASIL")]
    return [*shapes, *marks, *picks, *words, *walls]


def _point(radius: float, turn: float) -> Point:
    """`turn` runs anticlockwise from the top, as the segments' numbers do."""
    return SIZE / 2 - radius * np.sin(2 * np.pi * turn), SIZE / 2 - radius * np.cos(2 * np.pi * turn)
