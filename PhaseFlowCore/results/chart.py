"""The ventricles' curves over one cycle, on any canvas: measured points against predicted lines."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np

from PhaseFlowCore.results.origins import key_frames
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import Colour, Point, blend

_LEFT, _TOP, _RIGHT, _BOTTOM = 34, 30, 28, 22
_LETTER_WIDTH = 6.2


class Canvas(Protocol):
    """Something to draw on, with y running downwards."""

    def line(self, points: Iterable[Point], colour: Colour, width: float, dashed: bool = False) -> None:
        """Join the points."""

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        """Fill the shape that the points enclose."""

    def dot(self, point: Point, radius: float, colour: Colour, inside: Colour) -> None:
        """Draw a circle of `colour` that is filled with `inside`."""

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str) -> None:
        """Write a line. `anchor` is Pillow's: l, m or r, and then m for the middle or s for the baseline."""


class Inks(NamedTuple):
    """The colours of a chart."""

    paper: Colour
    grid: Colour
    faint: Colour
    lv: Colour
    rv: Colour


class Chart:
    """The layout of a result's curves in a box of `size`, which is a width and a height."""

    def __init__(self, result: Result, size: tuple[int, int]) -> None:
        self._result, self._size, self._sources = result, size, result.record.frame_sources
        curves, self._cycle_s = result.curves, 60 / result.summary["heart_rate_bpm"]
        self.fractions = curves.time_s / self._cycle_s if curves.is_timed else np.array([0.25, 0.75])
        """Each frame's place along the time axis, from 0 to 1: (t,)."""
        self._has_lines = curves.is_timed and self._sources != ["measured"] * 2
        self._is_closed = self._has_lines and self.fractions[-1] + 1.5 * self.fractions[1] > 1
        self._of_cine = curves.measured_lv
        series = [curve for curve in (curves.lv, curves.rv, curves.lv_band, self._of_cine) if curve is not None]
        self._size_ticks = _ticks(max(float(curve.max()) for curve in series), past_the_end=True)

    def place(self, fraction: float, size: float) -> Point:
        """Return the point of a volume or area at a fraction of the cycle."""
        width, height = self._size[0] - _LEFT - _RIGHT, self._size[1] - _TOP - _BOTTOM
        return _LEFT + width * fraction, _TOP + height * (1 - size / self._size_ticks[-1])

    def cursor(self, frame: int) -> tuple[Point, Point]:
        """Return the top and the bottom of the line that marks a frame."""
        return self.place(self.fractions[frame], self._size_ticks[-1]), self.place(self.fractions[frame], 0)

    def draw(self, canvas: Canvas, inks: Inks) -> None:
        """Draw the axes, the curves and the legend."""
        curves, band_colour = self._result.curves, blend(inks.paper, inks.lv, 0.2)
        if curves.lv_band is not None:
            canvas.polygon(self._points(curves.lv_band[0]) + self._points(curves.lv_band[1])[::-1], band_colour)
        self._draw_axes(canvas, inks)
        if self._of_cine is not None:
            canvas.line(self._points(self._of_cine), inks.faint, 1.3)
        x, y = self._points(curves.lv)[-1]
        if curves.rv.any():
            self._draw_curve(canvas, curves.rv, inks.rv, inks.paper, 1.5)
            apart = self._points(curves.rv)[-1][1] - y
            canvas.text((x + 7, y + np.copysign(max(abs(apart), 12), apart)), "RV", inks.rv, 12, "lm")
        self._draw_curve(canvas, curves.lv, inks.lv, inks.paper, 2.2)
        canvas.text((x + 7, y), "LV", inks.lv, 12, "lm")
        self._draw_legend(canvas, inks, band_colour)

    def _points(self, curve: np.ndarray) -> list[Point]:
        """Return a curve's points, which end at its first value again if the frames span the cycle."""
        return [*map(self.place, self.fractions, curve), *[self.place(1, curve[0])] * int(self._is_closed)]

    def _draw_curve(self, canvas: Canvas, curve: np.ndarray, colour: Colour, paper: Colour, width: float) -> None:
        points, is_measured = self._points(curve), np.array(self._sources) == "measured"
        is_solid = is_measured & np.roll(is_measured, -1) & (is_measured.sum() > 2)
        if self._has_lines:
            for solid, run in groupby(range(len(points) - 1), lambda frame: is_solid[frame]):
                frames = list(run)
                canvas.line(points[frames[0] : frames[-1] + 2], colour, width * (0.7 if solid else 1), not solid)
        marked = [
            one for one in zip(points, self._sources, strict=False) if one[1] != "predicted" or not self._has_lines
        ]
        radius = width + (2 if len(marked) <= 2 else 0.8 if len(marked) <= 40 else 0)
        for point, source in marked:
            canvas.dot(point, radius, colour, colour if source == "measured" else paper)

    def _draw_axes(self, canvas: Canvas, inks: Inks) -> None:
        curves = self._result.curves
        for tick in self._size_ticks:
            canvas.line([self.place(0, tick), self.place(1, tick)], inks.grid, 1)
            canvas.text((_LEFT - 7, self.place(0, tick)[1]), f"{tick:g}", inks.faint, 11, "rm")
        canvas.text((_LEFT - 7, 10), "mL" if curves.unit == "ml" else curves.unit, inks.faint, 11, "rm")
        if not curves.is_timed:
            labels = {self.fractions[frame]: name for name, frame in key_frames(self._result).items()}
        elif self._result.summary["heart_rate_source"] == "assumed":
            labels = {0: "0", 0.25: "25%", 0.5: "50% of the cycle", 0.75: "75%", 1: "100%"}
        else:
            labels = {tick / self._cycle_s: f"{tick:g} s" for tick in _ticks(self._cycle_s, past_the_end=False)}
        for fraction, label in labels.items():
            canvas.text((self.place(fraction, 0)[0], self._size[1] - 5), label, inks.faint, 11, "ms")

    def _draw_legend(self, canvas: Canvas, inks: Inks, band_colour: Colour) -> None:
        keys = {
            "measured": "measured" in self._sources,
            "partly predicted": "partly predicted" in self._sources,
            "predicted": "predicted" in self._sources,
            "90% interval": self._result.curves.lv_band is not None,
            "cine's own LV": self._of_cine is not None,
        }
        x = _LEFT + 2.0
        for name in filter(keys.get, keys):
            if name in ("measured", "partly predicted"):
                canvas.dot((x + 10, 10), 3.5, inks.lv, inks.lv if name == "measured" else inks.paper)
            else:
                colour, width = {"predicted": (inks.lv, 2.2), "90% interval": (band_colour, 9)}.get(
                    name, (inks.faint, 1.3)
                )
                canvas.line([(x, 10), (x + 14, 10)], colour, width, name == "predicted")
            canvas.text((x + 19, 10), name, inks.faint, 11, "lm")
            x += 32 + _LETTER_WIDTH * len(name)


def _ticks(end: float, *, past_the_end: bool) -> np.ndarray:
    """Return at most six round values from 0."""
    power = 10 ** np.floor(np.log10(end / 5))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if 5.001 * factor * power >= end)
    steps = np.ceil(end / step) if past_the_end else np.floor(end / step + 1e-6)
    return step * np.arange(steps + 1)
