"""Colours, lettering and smooth drawing."""

from collections.abc import Iterable
from functools import cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Point = tuple[float, float]

BACKGROUND, GRID, FAINT, TEXT = (16, 16, 16), (48, 48, 48), (160, 160, 160), (240, 240, 240)
LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR = (255, 99, 88), (96, 214, 140), (80, 168, 255), (255, 200, 64)
COLOURS = (LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def blend(under: Colour, over: Colour, share: float) -> Colour:
    red, green, blue = (round(low + share * (high - low)) for low, high in zip(under, over, strict=True))
    return red, green, blue


class Sheet:
    """Pillow's lines have hard edges and its small type is uneven, so this draws larger and then reduces."""

    _SCALE = 3

    def __init__(self, size: tuple[int, int]) -> None:
        self._large = Image.new("RGB", (size[0] * self._SCALE, size[1] * self._SCALE), BACKGROUND)
        self._draw = ImageDraw.Draw(self._large)

    def line(self, points: Iterable[Point], colour: Colour, width: float) -> None:
        self._draw.line(self._scaled(points), colour, round(width * self._SCALE), joint="curve")

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        self._draw.polygon(self._scaled(points), colour)

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str) -> float:
        """Returns the text's width."""
        self._draw.text(self._scaled([point])[0], text, colour, font(size * self._SCALE), anchor=anchor)
        return self._draw.textlength(text, font(size * self._SCALE)) / self._SCALE

    def picture(self) -> Image.Image:
        return self._large.reduce(self._SCALE)

    def _scaled(self, points: Iterable[Point]) -> list[Point]:
        return [(x * self._SCALE, y * self._SCALE) for x, y in points]
