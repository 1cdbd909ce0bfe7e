"""A widget that paints shapes and words, and tells which shape was clicked."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import qt

from PhaseFlowCore.results.style import INK, PAPER, Colour, Point


class Shape(NamedTuple):
    """A polygon, in pixels."""

    corners: Sequence[Point]
    fill: Colour | None = None
    edge: Colour | None = None
    edgeWidth: float = 1.0
    value: Any = None
    """What a click on it reports. None lets the click through."""
    tip: str = ""


class Words(NamedTuple):
    """A centred piece of text."""

    centre: Point
    text: str
    colour: Colour = INK
    isBold: bool = False
    pixels: int = 11


Drawing = list[Shape | Words]
"""From the bottom up, in pixels. It lies on white paper, so that its colours mean the same in a dark theme."""


class Canvas(qt.QWidget):
    """It paints a Drawing, and reports clicks on its shapes."""

    def __init__(self, holder: Any, onClicked: Callable[[Any, bool], None]) -> None:
        """It fills `holder`. `onClicked` gets the shape's value, and whether the button was the left one."""
        super().__init__()
        self._onClicked = onClicked
        self._draw: Callable[[int], Drawing] = lambda _width: []
        self._drawn: tuple[int, list[tuple[Any, Any]]] | None = None
        self.setMouseTracking(True)
        holder.layout().addWidget(self)

    def draw(self, draw: Callable[[int], Drawing], height: int) -> None:
        """`draw` is given the width."""
        self._draw, self._drawn = draw, None
        self.setFixedHeight(height)
        self.update()

    def parts(self) -> Drawing:
        """Return the drawing at the present width."""
        return [part for part, _path in self._withPaths()]

    def centreOf(self, value: Any) -> Point:
        """Return the middle of the shape that has this value."""
        [corners] = [part.corners for part in self.parts() if isinstance(part, Shape) and part.value == value]
        return sum(x for x, _y in corners) / len(corners), sum(y for _x, y in corners) / len(corners)

    def clickAt(self, point: Point, isLeft: bool = True) -> None:
        """Report the shape at a point, as a click there does."""
        if shape := self._shapeAt(point):
            self._onClicked(shape.value, isLeft)

    def mousePressEvent(self, event: Any) -> None:
        """Report the shape under the mouse."""
        self.clickAt((event.pos().x(), event.pos().y()), event.button() == qt.Qt.LeftButton)

    def mouseDoubleClickEvent(self, _event: Any) -> None:
        """Qt would pass it on as a second press, which takes back the first."""

    def mouseMoveEvent(self, event: Any) -> None:
        """Show the tip of the shape under the mouse."""
        shape = self._shapeAt((event.pos().x(), event.pos().y()))
        qt.QToolTip.showText(self.mapToGlobal(event.pos()), shape.tip if shape else "", self)

    def paintEvent(self, _event: Any) -> None:
        """Paint the drawing."""
        parts, painter = self._withPaths(), qt.QPainter(self)
        try:
            painter.setRenderHint(qt.QPainter.Antialiasing)
            painter.fillRect(qt.QRectF(0, 0, self.width, self.height), qt.QColor(*PAPER))
            for part, path in parts:
                if isinstance(part, Words):
                    self._write(painter, part)
                    continue
                if part.fill:
                    painter.fillPath(path, qt.QBrush(qt.QColor(*part.fill)))
                if part.edge:
                    painter.strokePath(path, qt.QPen(qt.QBrush(qt.QColor(*part.edge)), float(part.edgeWidth)))
        finally:
            painter.end()

    def _write(self, painter: Any, words: Words) -> None:
        font, (x, y) = qt.QFont(self.font), words.centre
        font.setPixelSize(words.pixels)
        font.setBold(words.isBold)
        painter.setFont(font)
        painter.setPen(qt.QColor(*words.colour))
        painter.drawText(qt.QRectF(float(x) - 100, float(y) - 20, 200, 40), qt.Qt.AlignCenter, words.text)

    def _shapeAt(self, point: Point) -> Shape | None:
        at = qt.QPointF(*map(float, point))
        return next(
            (part for part, path in self._withPaths() if path is not None and part.value and path.contains(at)), None
        )

    def _withPaths(self) -> list[tuple[Any, Any]]:
        if self._drawn is None or self._drawn[0] != self.width:
            parts = self._draw(self.width)
            self._drawn = self.width, [(part, _pathOf(part) if isinstance(part, Shape) else None) for part in parts]
        return self._drawn[1]


def box(left: float, top: float, width: float, height: float) -> list[Point]:
    """Return a rectangle's corners."""
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def _pathOf(shape: Shape) -> Any:
    path = qt.QPainterPath()
    for index, (x, y) in enumerate(shape.corners):
        (path.lineTo if index else path.moveTo)(float(x), float(y))
    path.closeSubpath()
    return path
