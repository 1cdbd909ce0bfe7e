"""HTML and SVG in which text always stays text."""

from collections.abc import Iterable
from html import escape

from PhaseFlowCore.figures.headlines import SOURCE_WORDS
from PhaseFlowCore.figures.summary import Source
from PhaseFlowCore.results.preview.style import DASH, Colour, Point

INK, FAINT, GRID, PAPER = (24, 34, 46), (88, 101, 116), (221, 226, 232), (255, 255, 255)
MEASURED_INK, PREDICTED_INK = (16, 74, 122), (150, 78, 0)
GLYPHS: dict[Source, str] = {"measured": "●", "partly predicted": "◐", "predicted": "○"}
_ALIGNMENTS = {"l": "start", "m": "middle", "r": "end"}


class Markup(str):
    """Made by `tag`, and so not escaped again."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`name` may end in classes, as in "p.note". Attributes are spelled with _ for -. None is left out."""
    name, *classes = name.split(".")
    attributes = {"class": " ".join(classes) or None, **attributes}
    pairs = ((key.replace("_", "-"), value) for key, value in attributes.items() if value is not None)
    opening = name + "".join(f' {key}="{_text(value)}"' for key, value in pairs)
    content = "".join(_text(child) for child in children if child is not None)
    return Markup(f"<{opening}>" if name in ("img", "input", "meta") else f"<{opening}>{content}</{name}>")


def _text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.5g}"
    # All in ASCII, or one wide letter would double the pictures' megabytes each time that they are joined to it.
    return escape(str(value)).encode("ascii", "xmlcharrefreplace").decode()


def section(name: str, heading: str, *children: object) -> Markup:
    return tag(f"section.{name}", tag("h2", heading), *children)


def source_label(source: Source) -> Markup:
    return tag(f"span.source.{kind_of(source)}", f"{GLYPHS[source]} {SOURCE_WORDS[source]}")


def kind_of(source: Source) -> str:
    """The CSS class."""
    return "measured" if source == "measured" else "made"


def number(value: float, digits: int = 0) -> str:
    return f"{round(value, digits) + 0:.{digits}f}".replace("-", "\N{MINUS SIGN}")


def hexadecimal(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


class Drawing:
    """An SVG picture, drawn as a `Sheet` is."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size, self.parts = size, list[Markup]()

    def line(self, points: Iterable[Point], colour: Colour, width: float, dashed: bool = False) -> None:
        pen = {"stroke": hexadecimal(colour), "stroke_width": width, "fill": "none"}
        dashes = "{} {}".format(*DASH) if dashed else None
        self.parts.append(tag("polyline", points=_listed(points), stroke_dasharray=dashes, **pen))

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        self.parts.append(tag("polygon", points=_listed(points), fill=hexadecimal(colour)))

    def dot(self, point: Point, radius: float, colour: Colour, inside: Colour) -> None:
        self.parts.append(
            tag("circle", cx=point[0], cy=point[1], r=radius, stroke=hexadecimal(colour), fill=hexadecimal(inside))
        )

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str, classes: str = "") -> None:
        """`anchor` is Pillow's: l, m or r, then m for the middle or s for the baseline."""
        place = {"x": point[0], "y": point[1] + 0.35 * size * (anchor[1] == "m"), "text_anchor": _ALIGNMENTS[anchor[0]]}
        self.parts.append(tag(f"text{classes}", text, fill=hexadecimal(colour), font_size=size, **place))

    def markup(self, description: str) -> Markup:
        return tag("svg", *self.parts, viewBox="0 0 {} {}".format(*self._size), role="img", aria_label=description)


def _listed(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
