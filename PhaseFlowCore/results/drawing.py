"""Vector drawings, which the report shows as SVG and the preview as pixels, and the axes that every chart has."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from PhaseFlowCore.results.style import DAY, Colour, Inks, Point, hexadecimal

_DASH, _GAP = 5, 4
_ALIGNMENTS = {"l": "start", "m": "middle", "r": "end"}
# Pillow's lines are jagged and its small type is uneven, so it draws larger and then reduces.
_OVERSAMPLING = 3

font = cache(ImageFont.load_default)


class Drawing:
    """A list of SVG elements, with y running downwards. `description` is for screen readers."""

    def __init__(self, size: tuple[int, int], description: str = "", inks: Inks = DAY) -> None:
        self.size, self.description, self.inks = size, description, inks
        self.elements: list[tuple[str, dict[str, Any]]] = []

    def add(self, name: str, **attributes: Any) -> None:
        """Add an element. Attributes are spelled with _ for -. Its `text`, `tooltip` and `classes` are given so too."""
        self.elements.append((name, attributes))

    def line(self, points: Iterable[Point], colour: Colour, width: float = 1, dashed: bool = False) -> None:
        """Join the points."""
        dashes = f"{_DASH} {_GAP}" if dashed else None
        self.add("polyline", points=list(points), stroke=colour, stroke_width=width, stroke_dasharray=dashes)

    def dot(self, point: Point, radius: float, colour: Colour, is_filled: bool) -> None:
        """Draw a disc, or else a ring."""
        inside = colour if is_filled else self.inks.paper
        self.add("circle", cx=point[0], cy=point[1], r=radius, stroke=colour, fill=inside)

    def text(
        self, point: Point, text: object, size: int, anchor: str, colour: Colour | None = None, classes: str = ""
    ) -> None:
        """Write a line, faint by default. `anchor` is l, m or r, and then m for the middle or s for the baseline."""
        x, y, alignment = point[0], point[1] + 0.35 * size * (anchor[1] == "m"), _ALIGNMENTS[anchor[0]]
        fill = colour or self.inks.faint
        self.add("text", classes=classes, text=str(text), x=x, y=y, text_anchor=alignment, fill=fill, font_size=size)

    def __html__(self) -> str:
        """Return it as SVG, with all text escaped. A template calls this."""
        box, elements = "0 0 {} {}".format(*self.size), "\n".join(_svg(name, **own) for name, own in self.elements)
        return f'<svg viewBox="{box}" role="img" aria-label="{escape(self.description)}">\n{elements}\n</svg>'

    def picture(self) -> Image.Image:
        """Return it in RGB, without the elements that only a style sheet colours."""
        scale = _OVERSAMPLING
        pen = ImageDraw.Draw(large := Image.new("RGB", (scale * self.size[0], scale * self.size[1]), self.inks.paper))
        for name, own in self.elements:
            points = scale * np.array(own.get("points") or [own.get("x", own.get("cx")), own.get("y", own.get("cy"))])
            if name == "text":
                anchor = next(letter for letter, word in _ALIGNMENTS.items() if word == own["text_anchor"]) + "s"
                pen.text(tuple(points), own["text"], own["fill"], font(scale * own["font_size"]), anchor)
            elif name == "circle":
                pen.ellipse([*points - scale * own["r"], *points + scale * own["r"]], own["fill"], own["stroke"], scale)
            elif name == "polygon":
                pen.polygon(points.ravel().tolist(), own["fill"])
            elif "stroke" in own:
                for piece in _dashes(points, scale) if own["stroke_dasharray"] else [points]:
                    pen.line(piece.ravel().tolist(), own["stroke"], round(scale * own["stroke_width"]))
        return large.reduce(scale)


def _svg(name: str, classes: str = "", text: str = "", tooltip: str = "", **attributes: Any) -> str:
    given = {"class": classes or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{_value(value)}"' for key, value in given.items() if value is not None
    )
    title = f"<title>{escape(tooltip)}</title>" if tooltip else ""
    return f"<{name}{written}>{title}{escape(text)}</{name}>"


def _value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in value)
    if isinstance(value, tuple):
        return hexadecimal(value)
    return escape(value) if isinstance(value, str) else f"{value:.5g}"


def _dashes(points: np.ndarray, scale: int) -> np.ndarray:
    """Return the two ends of each dash along (n, 2) `points`."""
    along = np.cumsum([0, *np.hypot(*np.diff(points, axis=0).T)]) / scale
    ends = np.arange(0, along[-1], _DASH + _GAP)[:, None] + [0, _DASH]
    return np.stack([np.interp(ends, along, values) for values in points.T], -1)


class Axes:
    """A chart within a drawing. Places run across it from 0 to 1, and its ruled scale encloses `values` and zero.

    `box` is its left, top, right and bottom. `unit` follows each tick's number.
    """

    def __init__(self, drawing: Drawing, box: Sequence[float], values: Any, size: int, unit: str = "") -> None:
        self.drawing, self._box, self.ticks = drawing, box, round_ticks(values)
        for tick in self.ticks:
            drawing.line(ends := self.points([0, 1], tick), drawing.inks.grid)
            drawing.text((box[0] - 6, ends[0][1]), f"{tick:g}{unit}".replace("-", "\N{MINUS SIGN}"), size, "rm")

    def points(self, places: Any, values: Any) -> list[Point]:
        """Return the points of places and values, which broadcast to (n,)."""
        left, top, right, bottom = self._box
        xs, ys = left + (right - left) * np.atleast_1d(places), np.interp(values, self.ticks[[0, -1]], [bottom, top])
        return list(zip(*(each.tolist() for each in np.broadcast_arrays(xs, ys)), strict=True))

    def upright(self, place: float) -> list[Point]:
        """Return the top and the bottom of the chart at a place."""
        return self.points(place, self.ticks[[-1, 0]])

    def curve(self, points: list[Point], is_measured: np.ndarray, colour: Colour, widths: tuple[float, float]) -> None:
        """Join the points: solid between two that are both measured, and else dashed. `widths` are in that order."""
        for is_solid, run in groupby(range(len(points) - 1), lambda step: is_measured[step : step + 2].all()):
            steps = list(run)
            self.drawing.line(points[steps[0] : steps[-1] + 2], colour, widths[0 if is_solid else 1], not is_solid)

    def add_cursor(self, places: np.ndarray) -> None:
        """Add the line that the report's viewer moves over the frames' evenly spaced `places`."""
        step = (self._box[2] - self._box[0]) * (places[1] - places[0])
        self.drawing.add("polyline", classes="cursor", points=self.upright(places[0]), data_step=step)


def round_ticks(values: Any) -> np.ndarray:
    """Return at most six round numbers that enclose zero and the finite `values`."""
    values = np.append(np.nan_to_num(values, posinf=0, neginf=0), 0)
    ends = np.array([values.min(), values.max() if values.any() else 1])
    for step in 10 ** np.floor(np.log10(np.ptp(ends) / 5)) * np.array([1, 2, 2.5, 5, 10, 20]):
        first, last = np.floor(ends[0] / step + 1e-6), np.ceil(ends[1] / step - 1e-6)
        if last - first <= 5:
            break
    return step * np.arange(first, last + 1)
