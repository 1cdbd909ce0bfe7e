"""The 16 AHA segments as seen from the apex: anterior wall at the top, septum on the left."""

import numpy as np

from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.results.preview.style import Point
from PhaseFlowCore.results.report.markup import (
    FAINT,
    GRID,
    Drawing,
    Markup,
    hexadecimal,
    kind_of,
    number,
    section,
    source_label,
    tag,
)
from PhaseFlowCore.results.report.segment_plot import (
    PEAK_SCALE_MS,
    PEAK_SCALE_OF_CYCLE,
    STRAIN_SCALE,
    THICKENING_SCALE,
    THICKNESS_SCALE_MM,
    SegmentPlot,
)
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import SEGMENT_NAMES

_SIZE, _CENTRE = (208, 222), (104.0, 102.0)
_RINGS = ((64, 88, 6), (40, 64, 6), (12, 40, 4))
"""Inner and outer radius, and segments, from base to apex."""
_SCALE_STEPS = 20


def wall_section(result: Result, segments: Segments) -> Markup:
    motion, strain = result.motion_source, segments.circumferential_strain_percent
    plots = [
        SegmentPlot("Thickness at ED", "mm", segments.ed_thickness_mm, THICKNESS_SCALE_MM, result.thickness_source, 1),
        SegmentPlot("Thickening", "%", segments.thickening_percent, THICKENING_SCALE, motion),
        SegmentPlot("Circumferential strain", "%", strain, STRAIN_SCALE, motion, marked=segments.outside_expected),
    ]
    if result.summary["heart_rate_source"] != "assumed" and result.curves.is_timed:
        plots.append(SegmentPlot("Time to peak", "ms", segments.time_to_peak_ms, PEAK_SCALE_MS, result.timing_source))
    elif result.curves.is_timed:
        shares = segments.time_to_peak_ms * result.summary["heart_rate_bpm"] / 600
        plots.append(SegmentPlot("Time to peak", "% of cycle", shares, PEAK_SCALE_OF_CYCLE, result.timing_source))
    return section("wall", "The left ventricle's wall", tag("div.plots", *map(_figure, plots)))


def _figure(plot: SegmentPlot) -> Markup:
    drawing = Drawing(_SIZE)
    sectors = [(inner, outer, count, place) for inner, outer, count in _RINGS for place in range(count)]
    marks = []
    for index, (inner, outer, count, place) in enumerate(sectors):
        segment, (start, middle, end) = index + 1, (place + np.array([-0.5, 0, 0.5])) / count
        is_known, is_marked = plot.is_known(segment), plot.marked is not None and plot.marked[index]
        outline = f"M{_xy(outer, start)}A{outer} {outer} 0 0 0 {_xy(outer, end)}"
        outline += f"L{_xy(inner, end)}A{inner} {inner} 0 0 1 {_xy(inner, start)}Z"
        fill = hexadecimal(plot.shade(plot.share(segment))) if is_known else None
        name = tag("title", f"{segment}: {SEGMENT_NAMES[index]}")
        drawing.parts.append(tag("path.segment" if is_known else "path.segment.unknown", name, d=outline, fill=fill))
        text = plot.text(segment) + "*" * int(is_known and is_marked)
        centre = _point((inner + outer) / 2, middle)
        drawing.text(centre, text, plot.text_colour(segment), 10, "mm", ".value.marked" if is_marked else ".value")
        marks += [tag("path.mark", d=outline)] if is_marked else []
    drawing.parts += [*marks, tag("circle.rim", cx=_CENTRE[0], cy=_CENTRE[1], r=_RINGS[0][1] + 2)]
    for turn, wall in zip((0, 0.25, 0.5, 0.75), "ASIL", strict=True):
        drawing.text(_point(_RINGS[0][1] + 9.5, turn), wall, FAINT, 9, "mm")
    _draw_scale(drawing, plot)
    caption = tag("figcaption", tag("b", plot.title), tag("small", f" {plot.unit}"), source_label(plot.source))
    return tag(f"figure.{kind_of(plot.source)}", caption, drawing.markup(f"{plot.title} by segment, {plot.source}"))


def _draw_scale(drawing: Drawing, plot: SegmentPlot) -> None:
    left, right, y = 62, _SIZE[0] - 62, _SIZE[1] - 7
    for step, x in enumerate(np.linspace(left, right, _SCALE_STEPS, endpoint=False).tolist()):
        drawing.line([(x, y), (right, y)], plot.shade(step / (_SCALE_STEPS - 1)), 5)
    drawing.line([(left, y + 2.5), (right, y + 2.5)], GRID, 0.5)
    drawing.text((left - 5, y), number(plot.scale[0]), FAINT, 9, "rm")
    drawing.text((right + 5, y), number(plot.scale[1]), FAINT, 9, "lm")


def _point(radius: float, turn: float) -> Point:
    """`turn` runs anticlockwise from the top, as the segments' numbers do."""
    return _CENTRE[0] - radius * float(np.sin(2 * np.pi * turn)), _CENTRE[1] - radius * float(np.cos(2 * np.pi * turn))


def _xy(radius: float, turn: float) -> str:
    return "{:.1f} {:.1f}".format(*_point(radius, turn))
