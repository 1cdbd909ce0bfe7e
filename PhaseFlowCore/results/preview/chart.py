"""The volume curves over one cycle."""

import numpy as np
from PIL import Image, ImageDraw

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.results.preview.style import BACKGROUND, FAINT, GRID, LV_COLOUR, RV_COLOUR, TEXT, Sheet, blend

_LEFT, _TOP, _RIGHT, _BOTTOM = 34, 28, 14, 22


class Chart:
    def __init__(self, curves: Curves, size: tuple[int, int]) -> None:
        self._curves, self._size = curves, size
        self._times = np.append(curves.time_s, len(curves.time_s) * curves.time_s[1])
        series = [curve for curve in (curves.lv, curves.rv, curves.lv_band, curves.measured_lv) if curve is not None]
        highest = max(float(curve.max()) for curve in series)
        self._size_ticks = _ticks(highest, past_the_end=True)
        self._still = self._draw_still()

    def picture(self, frame: int) -> Image.Image:
        picture = self._still.copy()
        draw = ImageDraw.Draw(picture)
        x, y = self._place(self._times[frame], self._curves.lv[frame])
        draw.line([(x, _TOP), (x, self._size[1] - _BOTTOM)], FAINT)
        draw.ellipse([x - 4, y - 4, x + 4, y + 4], TEXT)
        return picture

    def _place(self, time_s: float, size: float) -> tuple[float, float]:
        width, height = self._size[0] - _LEFT - _RIGHT, self._size[1] - _TOP - _BOTTOM
        return _LEFT + width * time_s / self._times[-1], _TOP + height * (1 - size / self._size_ticks[-1])

    def _loop(self, curve: np.ndarray) -> list[tuple[float, float]]:
        """The curve's points, back to its first value."""
        return list(map(self._place, self._times, np.append(curve, curve[0])))

    def _draw_still(self) -> Image.Image:
        curves, sheet = self._curves, Sheet(self._size)
        for tick in self._size_ticks:
            sheet.line([self._place(0, tick), self._place(self._times[-1], tick)], GRID, 1)
            sheet.text((_LEFT - 6, self._place(0, tick)[1]), f"{tick:g}", FAINT, 12, "rm")
        for tick in _ticks(self._times[-1], past_the_end=False):
            sheet.text((self._place(tick, 0)[0], self._size[1] - 3), f"{tick:g} s", FAINT, 12, "ms")
        sheet.text((_LEFT - 6, 10), "mL" if curves.unit == "ml" else curves.unit, FAINT, 12, "rm")

        legend = {"LV": LV_COLOUR, "RV": RV_COLOUR}
        if curves.lv_band is not None:
            legend["LV, 90% interval"] = band_colour = blend(BACKGROUND, LV_COLOUR, 0.25)
            sheet.polygon(self._loop(curves.lv_band[0]) + self._loop(curves.lv_band[1])[::-1], band_colour)
        sheet.line(self._loop(curves.rv), RV_COLOUR, 1.7)
        if curves.measured_lv is not None:
            legend["LV, measured"] = TEXT
            sheet.line(self._loop(curves.measured_lv), TEXT, 1.3)
        sheet.line(self._loop(curves.lv), LV_COLOUR, 2.7)
        x = _LEFT + 12.0
        for name, colour in legend.items():
            sheet.line([(x, 10), (x + 13, 10)], colour, 6)
            x += 36 + sheet.text((x + 19, 10), name, FAINT, 12, "lm")
        return sheet.picture()


def _ticks(end: float, *, past_the_end: bool) -> np.ndarray:
    """At most six round values from 0."""
    power = 10 ** np.floor(np.log10(end / 5))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if 5.001 * factor * power >= end)
    steps = np.ceil(end / step) if past_the_end else np.floor(end / step + 1e-6)
    return step * np.arange(steps + 1)
