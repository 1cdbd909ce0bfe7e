"""Slices by frames: which images were acquired, discarded or filled. A click discards one, or takes that back."""

from collections.abc import Callable
from html import escape
from math import ceil
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.figures.headlines import discards, reason_words
from PhaseFlowCore.results.preview.style import Colour
from PhaseFlowCore.results.report.image_map import image_states
from PhaseFlowCore.results.report.markup import FAINT, GRID, INK, PAPER, hexadecimal
from PhaseFlowSlicerLib.Discards import Discards
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Canvas, Drawing, Shape, Words, box

_LEFT, _TOP, _BOTTOM, _RIGHT, _ROW = 38, 16, 16, 6, 13
_MOST_HEIGHT = 260
_ACQUIRED, _MISSING, _DISCARDED = (104, 150, 192), (255, 205, 90), (178, 58, 30)


class Cell(NamedTuple):
    slice: int
    frame: int | None
    """Among the result's. None for the whole slice."""


class _Table(NamedTuple):
    colours: list[list[Colour]]
    words: list[list[str]]
    isNamed: np.ndarray
    """(slices, t): by the choices of now, which the result may not have caught up with."""
    keyFrames: dict[str, int]


class ImageMap:
    def __init__(self, ui: Any, onShown: Callable[[Cell], None], onChosen: Callable[..., None]) -> None:
        self._ui, self._onShown, self._onChosen = ui, onShown, onChosen
        self._discards: Discards | None = None
        self._isAcquired = np.zeros((0, 0), bool)
        self.canvas = Canvas(ui.mapHolder, self._onClicked)

    def show(self, result: Result, discard: str | None, canRetune: bool, isUpdating: bool) -> None:
        self._ui.mapBox.visible = hasMap = "discard" in result.liveChoices
        if not hasMap:
            return
        summary, details = result.summary, result.details
        beat: Any = SimpleNamespace(summary=summary, **details)
        (states, reasons), self._isAcquired = image_states(beat), beat.acquired
        named = Discards(discard, beat.source_frames)
        self._discards, fate = named if canRetune else None, _(", then filled") * (result.job == "complete")
        names = {
            _ACQUIRED: _("synthetic input") if summary["input_synthetic"] else _("acquired"),
            _MISSING: _("filled") if result.job == "complete" else _("missing"),
            _DISCARDED: _("discarded") + fate,
        }
        kinds = np.where(beat.acquired, 0, np.where(states < 0, 1, 2))
        colours = [[list(names)[kind] for kind in row] for row in kinds]
        words = [[names[colour] for colour in row] for row in colours]
        for row, column in np.argwhere(states >= 0):
            words[row][column] += f": {reason_words(reasons[states[row, column]])}"
        table = _Table(colours, words, named.table(len(kinds)), {"ED": result.edFrame, "ES": summary["es_frame"]})
        height = min(_ROW * len(kinds), _MOST_HEIGHT)
        self.canvas.draw(lambda width: _draw(table, width, height), _TOP + height + _BOTTOM)

        keys = [
            f'<span style="color: {hexadecimal(colour)}">■</span>&nbsp;{(kinds == kind).sum()}&nbsp;{escape(name)}'
            for kind, (colour, name) in enumerate(names.items())
            if (kinds == kind).any()
        ]
        hint = _(
            "Click an image, or a slice's number, to discard it, and again to take that back. Right-click to look."
        )
        if named.isSorted:
            hint = _("The frames were sorted anew, so only whole slices can be discarded: click a slice's number.")
        causes = " ".join(f"{line[0].upper()}{line[1:]}." for line in discards(summary))
        lines = filter(None, (_("Updating…") * isUpdating, hint * canRetune, causes))
        self._ui.mapLabel.text = "<br>".join((" &nbsp; ".join(keys), *map(escape, lines)))

    def _onClicked(self, cell: Cell, isLeft: bool) -> None:
        named = self._discards
        if isLeft and named and (cell.frame is None or self._isAcquired[cell] or named.holds(cell.slice, cell.frame)):
            self._onChosen(discard=named.toggled(*cell))
        self._onShown(cell)


def _draw(table: _Table, fullWidth: int, fullHeight: int) -> Drawing:
    slices, frames = table.isNamed.shape
    width, height = (fullWidth - _LEFT - _RIGHT) / frames, fullHeight / slices
    drawing, size = Drawing(), max(1, int(min(width + 3, height, 12)))
    for row in range(slices):
        top, tip = _TOP + row * height, _("Slice {slice}").format(slice=row)
        drawing.append(Shape(box(_LEFT - 24, top, 22, height), GRID, PAPER, 1, Cell(row, None), tip))
        drawing.append(Words((_LEFT - 13, top + height / 2), str(row), INK, pixels=max(1, min(10, int(height)))))
        for column in range(frames):
            left, words = _LEFT + column * width, table.words[row][column]
            tip = _("Slice {slice}, frame {frame}: {words}").format(slice=row, frame=column, words=words)
            corners, colour = box(left, top, width, height), table.colours[row][column]
            drawing.append(Shape(corners, colour, PAPER, min(1, width / 5), Cell(row, column), tip))
            if table.isNamed[row, column]:
                drawing.append(
                    Words((left + width / 2, top + height / 2), "\N{MULTIPLICATION SIGN}", PAPER, True, size)
                )
    floor = _TOP + fullHeight + _BOTTOM / 2
    for column in range(0, frames, ceil(22 / width)):
        drawing.append(Words((_LEFT + (column + 0.5) * width, floor), str(column), FAINT, pixels=10))
    for name, frame in table.keyFrames.items():
        drawing.append(Words((_LEFT + (frame + 0.5) * width, _TOP / 2), name, INK, True, 10))
    axes = [
        Words((_LEFT / 2 - 2, y), name, FAINT, pixels=10) for y, name in ((_TOP / 2, _("slice")), (floor, _("frame")))
    ]
    return [*drawing, *axes]
