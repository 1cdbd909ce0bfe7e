"""A result's plots: the volume and strain curves, the bull's-eye plots, the normal ranges and the map of images."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from PhaseFlowCore.notices import counted, numbered
from PhaseFlowCore.options import delayed, weakened
from PhaseFlowCore.results import style
from PhaseFlowCore.results.drawing import Axes, Drawing, round_ticks
from PhaseFlowCore.results.origins import image_states, key_frames
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import FAINT, GRID, INK, PAPER, Point, SegmentPlot, blend, number
from PhaseFlowCore.study.record import REASONS
from PhaseFlowCore.vocabulary import SEGMENT_NAMES

_WIDTH, _LEFT, _LETTER_WIDTH, _STRAIN_HEIGHT = 440, 38, 6.2, 190

_BULLSEYE_SIZE, _CENTRE, _SCALE_STEPS = (208, 222), (104.0, 102.0), 20
# From base to apex, each ring's inner radius, outer radius and number of segments.
_RINGS = ((64, 88, 6), (40, 64, 6), (12, 40, 4))
_LEVELS = {"basal": (0, 6), "mid": (6, 12), "apical": (12, 16)}

_MAP_TOP, _MAP_HEIGHT, _TALLEST_CELL, _LEAST_CELL_FOR_LETTERS, _LONGEST_LIST = 14, 130, 24, 7, 30


def frame_places(result: Result) -> np.ndarray:
    """Return each frame's place along the time axis of the volume curves, from 0 to 1: (t,)."""
    return result.curves.time_s / result.cycle_s if result.curves.is_timed else np.array([0.25, 0.75])


def draw_volumes(drawing: Drawing, result: Result, size: tuple[int, int]) -> Axes:
    """Draw the ventricles' curves, as measured points against predicted lines, in the top left `size` of a drawing."""
    curves, inks, sources, places = result.curves, drawing.inks, result.record.frame_sources, frame_places(result)
    series = [curve for curve in (curves.lv, curves.rv, curves.lv_band, curves.measured_lv) if curve is not None]
    axes = Axes(drawing, (34, 30, size[0] - 28, size[1] - 22), np.vstack(series), 11)
    drawing.text((28, 10), "mL" if curves.unit == "ml" else curves.unit, 11, "rm")
    for place, label in _time_labels(result).items():
        drawing.text((axes.upright(place)[0][0], size[1] - 5), label, 11, "ms")

    has_lines = curves.is_timed and sources != ["measured"] * 2
    # If the frames span the cycle, a curve ends at its first value again.
    along = np.append(places, 1) if has_lines and places[-1] + 1.5 * places[1] > 1 else places
    frames = np.arange(len(along)) % len(places)
    is_measured = (np.array(sources) == "measured")[frames] & (sources.count("measured") > 2)
    marked = [frame for frame, source in enumerate(sources) if source != "predicted" or not has_lines]
    keys = {str(name): (inks.lv, 2.2) for name in style.GLYPHS if name in sources}
    if curves.lv_band is not None:
        low, high = (axes.points(along, curve[frames]) for curve in curves.lv_band)
        keys["90% interval"] = (band := blend(inks.paper, inks.lv, 0.2)), 9
        drawing.add("polygon", points=low + high[::-1], fill=band)
    if curves.measured_lv is not None:
        keys["cine's own LV"] = inks.faint, 1.3
        drawing.line(axes.points(along, curves.measured_lv[frames]), inks.faint, 1.3)

    [(x, y)] = axes.points(along[-1], curves.lv[frames[-1]])
    ventricles = {"RV": (curves.rv, inks.rv, 1.5)} if curves.rv.any() else {}
    for name, (curve, colour, width) in (ventricles | {"LV": (curves.lv, inks.lv, 2.2)}).items():
        points = axes.points(along, curve[frames])
        if has_lines:
            axes.curve(points, is_measured, colour, (0.7 * width, width))
        radius = width + (2 if len(marked) <= 2 else 0.8 if len(marked) <= 40 else 0)
        for frame in marked:
            drawing.dot(points[frame], radius, colour, sources[frame] == "measured")
        apart = points[-1][1] - y
        drawing.text((x + 7, y + np.copysign(max(abs(apart), 12), apart) * (name == "RV")), name, 12, "lm", colour)
    _draw_legend(drawing, keys)
    return axes


def _time_labels(result: Result) -> dict[float, str]:
    if not result.curves.is_timed:
        return {frame_places(result)[frame]: name for name, frame in key_frames(result).items()}
    if not result.known_heart_rate:
        return {0: "0", 0.25: "25%", 0.5: "50% of the cycle", 0.75: "75%", 1: "100%"}
    cycle_s = result.cycle_s
    return {tick / cycle_s: f"{tick:g} s" for tick in round_ticks(cycle_s) if tick < 1.001 * cycle_s}


def _draw_legend(drawing: Drawing, keys: dict[str, tuple[style.Colour, float]]) -> None:
    x = 36.0
    for name, (colour, width) in keys.items():
        if name in ("measured", "partly predicted"):
            drawing.dot((x + 10, 10), 3.5, colour, name == "measured")
        else:
            drawing.line([(x, 10), (x + 14, 10)], colour, width, name == "predicted")
        drawing.text((x + 19, 10), name, 11, "lm")
        x += 32 + _LETTER_WIDTH * len(name)


def volumes_drawing(result: Result) -> Drawing:
    """Draw the ventricles' curves for the report, with a cursor that its viewer moves."""
    drawing = Drawing((_WIDTH, 270), "The size of the ventricles over the beat")
    draw_volumes(drawing, result, drawing.size).add_cursor(frame_places(result))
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
    kinds = {"Circumferential strain": result.strain.circumferential, "Radial strain": result.strain.radial}
    return {title: _strain(result, title, values) for title, values in kinds.items() if np.isfinite(values).any()}


def _strain(result: Result, title: str, values: np.ndarray) -> Drawing:
    drawing, keys = Drawing((_WIDTH, _STRAIN_HEIGHT), f"{title} over the beat"), key_frames(result)
    axes = Axes(drawing, (_LEFT, 16, _WIDTH - 8, _STRAIN_HEIGHT - 20), values.round(2), 10, "%")
    places, floor = np.linspace(0, 1, len(values)), _STRAIN_HEIGHT - 5
    for frame in range(0, len(places), ceil(len(places) / 10)):
        drawing.text((axes.upright(places[frame])[0][0], floor), frame, 10, "ms")
    drawing.text((_LEFT - 8, floor), "frame", 10, "rs")
    for name, frame in keys.items():
        drawing.line(ends := axes.upright(places[frame]), GRID)
        drawing.text((ends[0][0], ends[0][1] - 5), name, 10, "ms", INK)

    is_measured = np.array([result.record.source([keys["ED"], frame]) == "measured" for frame in range(len(places))])
    singled_out = set(result.summary.get("marked_segments") or ()).union(*simulated_walls(result).values())
    pens = dict.fromkeys(range(1, values.shape[1]), (blend(PAPER, FAINT, 0.45), 0.7))
    pens |= dict.fromkeys(singled_out, (style.PREDICTED_INK, 1.1)) | {0: (INK, 2.4)}
    for column, (colour, width) in pens.items():
        if np.isfinite(values[:, column]).all():
            axes.curve(axes.points(places, values[:, column]), is_measured, colour, (width, width))
    axes.add_cursor(places)
    return drawing


def bullseyes(result: Result) -> list[tuple[SegmentPlot, Drawing]]:
    """Draw the 16 AHA segments as seen from the apex, with the anterior wall at the top and the septum on the left."""
    if (segments := result.segments) is None:
        return []
    motion, (shortens_little, thickens_little) = result.motion_source, segments.below_normal
    thickness, thickening = segments.ed_thickness_mm, segments.thickening_percent
    strain, peak_ms = segments.circumferential_strain_percent, segments.time_to_peak_ms
    plots = [
        SegmentPlot("Thickness at ED", "mm", thickness, style.THICKNESS_SCALE_MM, result.thickness_source, 1),
        SegmentPlot("Thickening", "%", thickening, style.THICKENING_SCALE, motion, marked=thickens_little),
        SegmentPlot("Peak circ. strain", "%", strain, style.STRAIN_SCALE, motion, marked=shortens_little),
        SegmentPlot("Peak radial strain", "%", segments.radial_strain_percent, style.THICKENING_SCALE, motion),
    ]
    if result.curves.is_timed and result.known_heart_rate:
        plots.append(SegmentPlot("Time to peak", "ms", peak_ms, style.PEAK_SCALE_MS, result.timing_source))
    elif result.curves.is_timed:
        # As a fraction of the cycle, it does not depend on the assumed rate.
        percent, scale = peak_ms / (10 * result.cycle_s), style.PEAK_SCALE_OF_CYCLE
        plots.append(SegmentPlot("Time to peak", "% of cycle", percent, scale, result.record.source()))
    simulated = set[int]().union(*simulated_walls(result).values())
    return [(plot, _bullseye(plot, set() if plot is plots[0] else simulated)) for plot in plots]


def _bullseye(plot: SegmentPlot, simulated: set[int]) -> Drawing:
    drawing, marks = Drawing(_BULLSEYE_SIZE, f"{plot.title} by segment, {plot.source}"), []
    sectors = [(inner, outer, count, place) for inner, outer, count in _RINGS for place in range(count)]
    for segment, (inner, outer, count, place) in enumerate(sectors, 1):
        start, middle, end = (place + np.array([-0.5, 0, 0.5])) / count
        is_known, is_marked = plot.is_known(segment), plot.marked is not None and bool(plot.marked[segment - 1])
        outline = f"M{_xy(outer, start)}A{outer} {outer} 0 0 0 {_xy(outer, end)}"
        outline += f"L{_xy(inner, end)}A{inner} {inner} 0 0 1 {_xy(inner, start)}Z"
        fill = plot.shade(plot.fraction(segment)) if is_known else None
        name = f"{segment}: {SEGMENT_NAMES[segment - 1]}"
        drawing.add("path", classes="segment" if is_known else "segment unknown", tooltip=name, d=outline, fill=fill)
        text, centre = plot.text(segment) + "*" * is_marked, _point((inner + outer) / 2, middle)
        drawing.text(centre, text, 11, "mm", plot.text_colour(segment), "value marked" if is_marked else "value")
        corner = _point(outer - 6, start + 7.5 / (2 * np.pi * (outer - 6)))
        drawing.text(corner, segment, 7, "mm", plot.text_colour(segment), "number")
        marks += [("mark", outline)] * is_marked + [("simulated", outline)] * (segment in simulated)
    for classes, outline in marks:
        drawing.add("path", classes=classes, d=outline)
    drawing.add("circle", classes="rim", cx=_CENTRE[0], cy=_CENTRE[1], r=_RINGS[0][1] + 2)
    for turn, wall in zip((0, 0.25, 0.5, 0.75), "ASIL", strict=True):
        drawing.text(_point(_RINGS[0][1] + 9.5, turn), wall, 9, "mm")

    left, right, y = 62, _BULLSEYE_SIZE[0] - 62, _BULLSEYE_SIZE[1] - 7
    for step, x in enumerate(np.linspace(left, right, _SCALE_STEPS, endpoint=False).tolist()):
        drawing.line([(x, y), (right, y)], plot.shade(step / (_SCALE_STEPS - 1)), 5)
    drawing.line([(left, y + 2.5), (right, y + 2.5)], GRID, 0.5)
    drawing.text((left - 5, y), number(plot.scale[0]), 9, "rm")
    drawing.text((right + 5, y), number(plot.scale[1]), 9, "lm")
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
    places, (shortens_little, thickens_little) = (np.arange(len(outside)) + 0.5) / len(outside), segments.below_normal

    def panel(title: str, top: float, marked: np.ndarray, values: Any, low: Any, high: Any = None) -> None:
        """Without `high`, the normal range is open at the top."""
        drawing.text((_LEFT, top - 5), title, 9, "ls", INK)
        axes = Axes(drawing, (_LEFT, top, _WIDTH, top + 60), [values, low, low if high is None else high], 9, "%")
        points, lows, highs = (axes.points(places, np.inf if each is None else each) for each in (values, low, high))
        for index in np.flatnonzero(np.isfinite(values)):
            drawing.line([lows[index], highs[index]], blend(PAPER, FAINT, 0.28), 13)
            drawing.dot(points[index], 3, INK, result.motion_source == "measured")
            if marked[index]:
                drawing.add("circle", classes="mark", cx=points[index][0], cy=points[index][1], r=6.5)

    strain = segments.es_circumferential_strain_percent, segments.expected_low_percent, segments.expected_high_percent
    panel("Circumferential strain at ES", 14, shortens_little, *strain)
    if (least := segments.expected_thickening_percent) is not None:
        panel("Thickening", 98, thickens_little, segments.thickening_percent, least)
    for index, is_outside in enumerate(outside.tolist()):
        point, label = (_LEFT + (index + 0.5) * step, 173), f"{index + 1}{'*' * is_outside}"
        drawing.text(point, label, 10, "ms", INK if is_outside else FAINT, "marked" * is_outside)
    for level, (first, last) in _LEVELS.items():
        left, right = _LEFT + first * step + 4, _LEFT + last * step - 4
        drawing.line([(left, 178), (right, 178)], GRID)
        drawing.text(((left + right) / 2, 189), level, 10, "ms")
    return drawing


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
    drawing, keys = Drawing((_WIDTH, ceil(floor) + 4), "The images, as slices by frames"), {}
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
        drawing.add("path", classes=f"cell {state}", d="".join(f"M{x:.2f} {y:.2f}{box}" for x, y in corners.tolist()))
        keys[state] = f"{len(corners)} {names[state]}"

    lines = {}
    for index, kind in enumerate(kinds):
        letter, cells = chr(ord("a") + index), np.argwhere(reasons == kind).tolist()
        rows = {row for row, _ in cells}
        where = text if len(text := numbered("slice", rows)) <= _LONGEST_LIST else counted(len(rows), "slice")
        lines[letter] = f"{REASONS[kind]}: {counted(len(cells), 'image')}, {where}"
        for row, column in cells if min(width, height) >= _LEAST_CELL_FOR_LETTERS else ():
            centre = _LEFT + (column + 0.5) * width, _MAP_TOP + (row + 0.5) * height
            drawing.text(centre, letter, int(min(width, height, 11)), "mm", PAPER, "marked")

    for row in range(0, slices, ceil(10 / height)):
        drawing.text((_LEFT - 5, _MAP_TOP + (row + 0.5) * height), row, 9, "rm")
    for column in range(0, frames, ceil(22 / width)):
        drawing.text((_LEFT + (column + 0.5) * width, floor), column, 9, "ms")
    for name, frame in key_frames(result).items():
        drawing.text((_LEFT + (frame + 0.5) * width, _MAP_TOP - 4), name, 9, "ms", INK)
    drawing.text((_LEFT - 5, _MAP_TOP - 4), "slice", 9, "rs")
    drawing.text((_LEFT - 5, floor), "frame", 9, "rs")
    return ImageMap(drawing, keys, lines)
