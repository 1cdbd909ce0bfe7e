"""Colours, lettering and smooth drawing."""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Point = tuple[float, float]

BACKGROUND, GRID, FAINT, TEXT = (16, 16, 16), (48, 48, 48), (160, 160, 160), (240, 240, 240)
LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR = (255, 99, 88), (96, 214, 140), (80, 168, 255), (255, 200, 64)
COLOURS = (LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR)
DASH = (5, 4)
"""Drawn, then left out."""


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def blend(under: Colour, over: Colour, share: float) -> Colour:
    red, green, blue = (round(low + share * (high - low)) for low, high in zip(under, over, strict=True))
    return red, green, blue


class Sheet:
    """Pillow's lines have hard edges and its small type is uneven, so this draws larger and then reduces."""

    _SCALE = 3

    def __init__(self, size: tuple[int, int], colour: Colour = BACKGROUND) -> None:
        self._large = Image.new("RGB", (size[0] * self._SCALE, size[1] * self._SCALE), colour)
        self._draw = ImageDraw.Draw(self._large)

    def line(self, points: Iterable[Point], colour: Colour, width: float, dashed: bool = False) -> None:
        for piece in _dashes(list(points)) if dashed else [points]:
            self._draw.line(self._scaled(piece), colour, round(width * self._SCALE))

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        self._draw.polygon(self._scaled(points), colour)

    def dot(self, point: Point, radius: float, colour: Colour, inside: Colour) -> None:
        corners = [(point[0] + step, point[1] + step) for step in (-radius, radius)]
        self._draw.ellipse(self._scaled(corners), inside, colour, self._SCALE)

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str) -> None:
        self._draw.text(self._scaled([point])[0], text, colour, font(size * self._SCALE), anchor=anchor)

    def picture(self) -> Image.Image:
        return self._large.reduce(self._SCALE)

    def _scaled(self, points: Iterable[Point]) -> list[Point]:
        return [(x * self._SCALE, y * self._SCALE) for x, y in points]


def _dashes(points: list[Point]) -> list[list[Point]]:
    along = np.cumsum([0, *(np.hypot(x1 - x0, y1 - y0) for (x0, y0), (x1, y1) in pairwise(points))])
    ends = np.arange(0, along[-1], sum(DASH))[:, None] + [0, DASH[0]]
    return np.stack([np.interp(ends, along, values) for values in zip(*points, strict=True)], -1).tolist()
