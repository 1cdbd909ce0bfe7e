"""The report's SVG drawings: the curves, the bull's-eye plots, the normal ranges and the map of images."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from PhaseFlowCore.metrics.segments import Segments
from PhaseFlowCore.notices import counted, numbered
from PhaseFlowCore.options import delayed, weakened
from PhaseFlowCore.results.chart import Chart, Inks
from PhaseFlowCore.results.origins import image_states, key_frames
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import (
    DASH,
    FAINT,
    GRID,
    INK,
    PAPER,
    PEAK_SCALE_MS,
    PEAK_SCALE_OF_CYCLE,
    PREDICTED_INK,
    STRAIN_SCALE,
    THICKENING_SCALE,
    THICKNESS_SCALE_MM,
    Colour,
    Point,
    SegmentPlot,
    blend,
    hexadecimal,
    number,
)
from PhaseFlowCore.study.record import REASONS
from PhaseFlowCore.vocabulary import SEGMENT_NAMES

_WIDTH, _LEFT = 440, 38
_ALIGNMENTS = {"l": "start", "m": "middle", "r": "end"}
_CHART_HEIGHT, _CHART_INKS = 270, Inks(PAPER, GRID, FAINT, (176, 32, 40), (52, 132, 206))

_BULLSEYE_SIZE, _CENTRE, _SCALE_STEPS = (208, 222), (104.0, 102.0), 20
# From base to apex, each ring's inner radius, outer radius and number of segments.
_RINGS = ((64, 88, 6), (40, 64, 6), (12, 40, 4))
_LEVELS = {"basal": (0, 6), "mid": (6, 12), "apical": (12, 16)}

_STRAIN_HEIGHT = 190

_MAP_TOP, _MAP_HEIGHT, _TALLEST_CELL, _LEAST_CELL_FOR_LETTERS, _LONGEST_LIST = 14, 130, 24, 7, 30


class Element(NamedTuple):
    """One SVG element. The template writes it, and escapes its text."""

    name: str
    attributes: dict[str, Any]
    text: str = ""
    tooltip: str = ""


class Drawing:
    """An SVG picture, which serves as a chart's Canvas. `description` is for screen readers."""

    def __init__(self, size: tuple[float, float], description: str) -> None:
        self.size, self.description, self.elements = size, description, list[Element]()

    def add(self, name: str, classes: str = "", text: str = "", tooltip: str = "", **attributes: Any) -> None:
        """Add an element. Its attributes are spelled with _ for -, and those that are None are left out."""
        values = {key.replace("_", "-"): f"{v:.5g}" if isinstance(v, float) else v for key, v in attributes.items()}
        self.elements.append(Element(name, {"class": classes or None, **values}, text, tooltip))

    def line(self, points: Iterable[Point], colour: Colour, width: float, dashed: bool = False) -> None:
        """Join the points."""
        pen: dict[str, Any] = {"stroke": hexadecimal(colour), "stroke_width": width, "fill": "none"}
        self.add("polyline", points=_listed(points), stroke_dasharray="{} {}".format(*DASH) if dashed else None, **pen)

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        """Fill the shape that the points enclose."""
        self.add("polygon", points=_listed(points), fill=hexadecimal(colour))

    def dot(self, point: Point, radius: float, colour: Colour, inside: Colour) -> None:
        """Draw a circle of `colour` that is filled with `inside`."""
        self.add("circle", cx=point[0], cy=point[1], r=radius, stroke=hexadecimal(colour), fill=hexadecimal(inside))

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str, classes: str = "") -> None:
        """Write a line, anchored as on any Canvas."""
        x, y, alignment = point[0], point[1] + 0.35 * size * (anchor[1] == "m"), _ALIGNMENTS[anchor[0]]
        self.add("text", classes, text, x=x, y=y, text_anchor=alignment, fill=hexadecimal(colour), font_size=size)


def _listed(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def curves_drawing(result: Result) -> Drawing:
    """Draw the ventricles' curves, with a cursor that the viewer moves."""
    size = _WIDTH, _CHART_HEIGHT
    chart, drawing = Chart(result, size), Drawing(size, "The size of the ventricles over the beat")
    chart.draw(drawing, _CHART_INKS)
    (x, top), (_, bottom) = chart.cursor(0)
    drawing.add("line", "cursor", x1=x, x2=x, y1=top, y2=bottom, data_step=float(chart.cursor(1)[0][0] - x))
    return drawing


def simulated_walls(result: Result) -> dict[str, tuple[int, ...]]:
    """Return the segments that --weaken or --delay changed, by a phrase that says how."""
    weaken, delay = (result.summary["options"].get(name) for name in ("weaken", "delay"))
    changes = [
        *((one, f"{one.amount:.0%} less motion") for one in (weakened(weaken) if weaken else ())),
        *((one, f"a delay of {one.amount:g} ms") for one in (delayed(delay) if delay else ())),
    ]
    return {f"{how} in {numbered('segment', one.segments)}": one.segments for one, how in changes if one.amount}


def strain_drawings(result: Result) -> dict[str, Drawing]:
    """Draw global and segmental strain over the frames, by heading. ED and ES alone have no curves."""
    if result.strain is None or not result.curves.is_timed or result.record.shape[1] < 3:
        return {}
    kinds = {"Circumferential strain": (result.strain.circumferential, 5), "Radial strain": (result.strain.radial, 20)}
    return {title: _strain_drawing(result, title, *kind) for title, kind in kinds.items() if np.isfinite(kind[0]).any()}


def _strain_drawing(result: Result, title: str, values: np.ndarray, tick_step: float) -> Drawing:
    drawing, ticks = Drawing((_WIDTH, _STRAIN_HEIGHT), f"{title} over the beat"), _ticks_around(values, tick_step)
    xs, limits = np.linspace(_LEFT, _WIDTH - 8, len(values)), (ticks[[0, -1]], [_STRAIN_HEIGHT - 20, 16])
    (bottom, top), keys = limits[1], key_frames(result)
    for tick, y in zip(ticks, np.interp(ticks, *limits), strict=True):
        drawing.line([(xs[0], y), (xs[-1], y)], GRID, 1)
        drawing.text((_LEFT - 5, y), f"{number(tick)}%", FAINT, 10, "rm")
    for frame in range(0, len(xs), int(np.ceil(len(xs) / 10))):
        drawing.text((xs[frame], bottom + 15), str(frame), FAINT, 10, "ms")
    drawing.text((_LEFT - 8, bottom + 15), "frame", FAINT, 10, "rs")
    for name, frame in keys.items():
        drawing.line([(xs[frame], top), (xs[frame], bottom)], GRID, 1)
        drawing.text((xs[frame], top - 5), name, INK, 10, "ms")

    is_measured = np.array([result.record.source([keys["ED"], frame]) == "measured" for frame in range(len(xs))])
    is_solid, ys = is_measured[1:] & is_measured[:-1], np.interp(values, *limits)
    singled_out = set(result.summary.get("marked_segments") or ()).union(*simulated_walls(result).values())
    pens = dict.fromkeys(range(1, values.shape[1]), (blend(PAPER, FAINT, 0.45), 0.7))
    pens |= dict.fromkeys(singled_out, (PREDICTED_INK, 1.1)) | {0: (INK, 2.4)}
    for column in filter(np.isfinite(values).all(0).__getitem__, pens):
        for solid, run in groupby(range(len(is_solid)), is_solid.__getitem__):
            frames = [*(steps := list(run)), steps[-1] + 1]
            drawing.line(zip(xs[frames], ys[frames, column], strict=True), *pens[column], dashed=not solid)
    drawing.add("line", "cursor", x1=xs[0], x2=xs[0], y1=top, y2=bottom, data_step=xs[1] - xs[0])
    return drawing


def bullseyes(result: Result) -> list[tuple[SegmentPlot, Drawing]]:
    """Draw the 16 AHA segments as seen from the apex, with the anterior wall at the top and the septum on the left."""
    if (segments := result.segments) is None:
        return []
    motion, (shortens_little, thickens_little) = result.motion_source, _below_normal(segments)
    strain, peak_ms = segments.circumferential_strain_percent, segments.time_to_peak_ms
    plots = [
        SegmentPlot("Thickness at ED", "mm", segments.ed_thickness_mm, THICKNESS_SCALE_MM, result.thickness_source, 1),
        SegmentPlot("Thickening", "%", segments.thickening_percent, THICKENING_SCALE, motion, marked=thickens_little),
        SegmentPlot("Peak circ. strain", "%", strain, STRAIN_SCALE, motion, marked=shortens_little),
        SegmentPlot("Peak radial strain", "%", segments.radial_strain_percent, THICKENING_SCALE, motion),
    ]
    if result.curves.is_timed and result.summary["heart_rate_source"] != "assumed":
        plots.append(SegmentPlot("Time to peak", "ms", peak_ms, PEAK_SCALE_MS, result.timing_source))
    elif result.curves.is_timed:
        # As a fraction of the cycle, it does not depend on the assumed rate.
        percent = peak_ms * result.summary["heart_rate_bpm"] / 600
        plots.append(SegmentPlot("Time to peak", "% of cycle", percent, PEAK_SCALE_OF_CYCLE, result.record.source()))
    simulated = set[int]().union(*simulated_walls(result).values())
    return [(plot, _bullseye(plot, set() if plot is plots[0] else simulated)) for plot in plots]


def _below_normal(segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Return the (16,) segments that shorten too little at ES, and those that thicken too little."""
    strain, high = segments.es_circumferential_strain_percent, segments.expected_high_percent
    least, neither = segments.expected_thickening_percent, np.zeros(len(SEGMENT_NAMES), bool)
    return (
        neither if strain is None or high is None else strain > high,
        neither if least is None else segments.thickening_percent < least,
    )


def _bullseye(plot: SegmentPlot, simulated: set[int]) -> Drawing:
    drawing, marks = Drawing(_BULLSEYE_SIZE, f"{plot.title} by segment, {plot.source}"), []
    sectors = [(inner, outer, count, place) for inner, outer, count in _RINGS for place in range(count)]
    for segment, (inner, outer, count, place) in enumerate(sectors, 1):
        start, middle, end = (place + np.array([-0.5, 0, 0.5])) / count
        is_known, is_marked = plot.is_known(segment), plot.marked is not None and bool(plot.marked[segment - 1])
        outline = f"M{_xy(outer, start)}A{outer} {outer} 0 0 0 {_xy(outer, end)}"
        outline += f"L{_xy(inner, end)}A{inner} {inner} 0 0 1 {_xy(inner, start)}Z"
        fill = hexadecimal(plot.shade(plot.fraction(segment))) if is_known else None
        name = f"{segment}: {SEGMENT_NAMES[segment - 1]}"
        drawing.add("path", "segment" if is_known else "segment unknown", tooltip=name, d=outline, fill=fill)
        text, centre = plot.text(segment) + "*" * is_marked, _point((inner + outer) / 2, middle)
        drawing.text(centre, text, plot.text_colour(segment), 11, "mm", "value marked" if is_marked else "value")
        corner = _point(outer - 6, start + 7.5 / (2 * np.pi * (outer - 6)))
        drawing.text(corner, str(segment), plot.text_colour(segment), 7, "mm", "number")
        marks += [("mark", outline)] * is_marked + [("simulated", outline)] * (segment in simulated)
    for classes, outline in marks:
        drawing.add("path", classes, d=outline)
    drawing.add("circle", "rim", cx=_CENTRE[0], cy=_CENTRE[1], r=_RINGS[0][1] + 2)
    for turn, wall in zip((0, 0.25, 0.5, 0.75), "ASIL", strict=True):
        drawing.text(_point(_RINGS[0][1] + 9.5, turn), wall, FAINT, 9, "mm")

    left, right, y = 62, _BULLSEYE_SIZE[0] - 62, _BULLSEYE_SIZE[1] - 7
    for step, x in enumerate(np.linspace(left, right, _SCALE_STEPS, endpoint=False).tolist()):
        drawing.line([(x, y), (right, y)], plot.shade(step / (_SCALE_STEPS - 1)), 5)
    drawing.line([(left, y + 2.5), (right, y + 2.5)], GRID, 0.5)
    drawing.text((left - 5, y), number(plot.scale[0]), FAINT, 9, "rm")
    drawing.text((right + 5, y), number(plot.scale[1]), FAINT, 9, "lm")
    return drawing


def _point(radius: float, turn: float) -> Point:
    """`turn` runs anticlockwise from the top, as the segments' numbers do."""
    return _CENTRE[0] - radius * float(np.sin(2 * np.pi * turn)), _CENTRE[1] - radius * float(np.cos(2 * np.pi * turn))


def _xy(radius: float, turn: float) -> str:
    return "{:.1f} {:.1f}".format(*_point(radius, turn))


def ranges_drawing(result: Result) -> Drawing | None:
    """Draw each segment's strain and thickening at ES against those of normal hearts, if they were compared."""
    if (segments := result.segments) is None or (outside := segments.outside_expected) is None:
        return None
    drawing, step = Drawing((_WIDTH, 192), "Each segment against normal hearts"), (_WIDTH - _LEFT) / len(outside)
    xs, inside = _LEFT + (np.arange(len(outside)) + 0.5) * step, INK if result.motion_source == "measured" else PAPER

    def panel(title: str, top: float, ticks: np.ndarray, values: Any, low: Any, high: Any, marked: np.ndarray) -> None:
        def y_of(value: float) -> float:
            return float(np.interp(value, ticks[[0, -1]], [top + 60, top]))

        drawing.text((_LEFT, top - 5), title, INK, 9, "ls")
        for tick in ticks:
            drawing.line([(_LEFT, y_of(tick)), (_WIDTH, y_of(tick))], GRID, 1)
            drawing.text((_LEFT - 5, y_of(tick)), f"{number(tick)}%", FAINT, 9, "rm")
        for index in np.flatnonzero(np.isfinite(values)):
            x, y = xs[index], y_of(values[index])
            drawing.line([(x, y_of(low[index])), (x, y_of(high[index]))], blend(PAPER, FAINT, 0.28), 13)
            drawing.dot((x, y), 3, INK, inside)
            if marked[index]:
                drawing.add("circle", "mark", cx=x, cy=y, r=6.5)

    shortens_little, thickens_little = _below_normal(segments)
    strain = segments.es_circumferential_strain_percent, segments.expected_low_percent, segments.expected_high_percent
    panel("Circumferential strain at ES", 14, _ticks_around(strain, 10), *strain, shortens_little)
    if (least := segments.expected_thickening_percent) is not None:
        thickening = segments.thickening_percent
        ticks = _ticks_around((thickening, least), 50)
        panel("Thickening", 98, ticks, thickening, least, np.full_like(least, ticks[-1]), thickens_little)
    for index, is_outside in enumerate(outside.tolist()):
        label = f"{index + 1}{'*' * is_outside}"
        drawing.text((xs[index], 173), label, INK if is_outside else FAINT, 10, "ms", "marked" * is_outside)
    for level, (first, last) in _LEVELS.items():
        left, right = _LEFT + first * step + 4, _LEFT + last * step - 4
        drawing.line([(left, 178), (right, 178)], GRID, 1)
        drawing.text(((left + right) / 2, 189), level, FAINT, 10, "ms")
    return drawing


def _ticks_around(values: Any, step: float) -> np.ndarray:
    """Return at most six multiples of `step` that enclose the values and zero."""
    values = np.append(np.nan_to_num(values, posinf=0, neginf=0), 0)
    step *= max(1, np.ceil(np.ptp(values) / step / 4))
    first = np.floor(values.min() / step)
    return step * np.arange(first, max(np.ceil(values.max() / step), first + 1) + 1)


class ImageMap(NamedTuple):
    """The table of slices by frames, and its legend."""

    drawing: Drawing
    keys: dict[str, str]
    """The number of images in each state, in words, by the state."""
    reasons: dict[str, str]
    """Why images are suspect, repaired or excluded, by the letter that marks them."""


def image_map(result: Result) -> ImageMap | None:
    """Draw what became of each image, unless there is nothing to tell."""
    states, reasons = image_states(result.record)
    if (reasons == "").all() and (result.job == "synthesize" or (states == "acquired").all()):
        return None
    (slices, frames), kinds = states.shape, [kind for kind in REASONS if kind in reasons]
    width, height = (_WIDTH - _LEFT) / frames, min(_MAP_HEIGHT / slices, _TALLEST_CELL)
    floor, inset = _MAP_TOP + slices * height + 12, min(0.7, width / 8, height / 8)
    drawing, keys = Drawing((_WIDTH, floor + 4), "The images, as slices by frames"), {}
    names = {
        "acquired": "synthetic input" if result.record.synthetic_input else "acquired",
        "suspect": "suspect, but kept",
        "repaired": "repaired",
        "excluded": "excluded" if result.job == "measure" else "excluded, then filled",
        "filled": "predicted" if result.job == "synthesize" else "filled",
        "missing": "missing",
    }
    box = f"h{width - 2 * inset:.2f}v{height - 2 * inset:.2f}h-{width - 2 * inset:.2f}z"
    for state in filter(states.__contains__, names):
        corners = np.argwhere(states == state)[:, ::-1] * [width, height] + [_LEFT + inset, _MAP_TOP + inset]
        drawing.add("path", f"cell {state}", d="".join(f"M{x:.2f} {y:.2f}{box}" for x, y in corners.tolist()))
        keys[state] = f"{len(corners)} {names[state]}"

    lines = {}
    for index, kind in enumerate(kinds):
        letter, cells = chr(ord("a") + index), np.argwhere(reasons == kind).tolist()
        rows = {row for row, _ in cells}
        where = text if len(text := numbered("slice", rows)) <= _LONGEST_LIST else counted(len(rows), "slice")
        lines[letter] = f"{REASONS[kind]}: {counted(len(cells), 'image')}, {where}"
        for row, column in cells if min(width, height) >= _LEAST_CELL_FOR_LETTERS else ():
            centre = _LEFT + (column + 0.5) * width, _MAP_TOP + (row + 0.5) * height
            drawing.text(centre, letter, PAPER, int(min(width, height, 11)), "mm", "marked")

    for row in range(0, slices, int(np.ceil(10 / height))):
        drawing.text((_LEFT - 5, _MAP_TOP + (row + 0.5) * height), str(row), FAINT, 9, "rm")
    for column in range(0, frames, int(np.ceil(22 / width))):
        drawing.text((_LEFT + (column + 0.5) * width, floor), str(column), FAINT, 9, "ms")
    for name, frame in key_frames(result).items():
        drawing.text((_LEFT + (frame + 0.5) * width, _MAP_TOP - 4), name, INK, 9, "ms")
    drawing.text((_LEFT - 5, _MAP_TOP - 4), "slice", FAINT, 9, "rs")
    drawing.text((_LEFT - 5, floor), "frame", FAINT, 9, "rs")
    return ImageMap(drawing, keys, lines)
