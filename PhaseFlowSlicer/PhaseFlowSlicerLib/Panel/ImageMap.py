"""The map of a cine, slices by frames, and the list of its suspect images. A click goes to an image."""

from collections.abc import Callable
from functools import partial
from html import escape
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.notices import numbered
from PhaseFlowCore.results.headlines import image_lines
from PhaseFlowCore.results.origins import image_states, key_frames
from PhaseFlowCore.results.style import FAINT, GRID, INK, PAPER, Colour, hexadecimal
from PhaseFlowCore.study.record import REASONS, ImageGroup, Record
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Canvas, Drawing, Shape, Words, box
from PhaseFlowSlicerLib.Panel.Widgets import Links
from PhaseFlowSlicerLib.Selection import Selection

_LEFT, _TOP, _BOTTOM, _RIGHT, _ROW = 38, 16, 16, 6, 13
_MOST_HEIGHT = 260
_COLOURS: dict[str, Colour] = {
    "acquired": (104, 150, 192),
    "suspect": (226, 122, 20),
    "repaired": (138, 96, 176),
    "excluded": (178, 58, 30),
    "missing": (255, 205, 90),
    "filled": (255, 205, 90),
}


class Cell(NamedTuple):
    """A place in the map."""

    slice: int
    frame: int | None
    """Among the result's. None for the whole slice."""


class _Table(NamedTuple):
    states: np.ndarray
    """(slices, t), as `image_states` gives them."""
    words: list[list[str]]
    isNamed: np.ndarray
    """(slices, t): excluded by the choices of now, which the result may not have caught up with."""
    isEdited: np.ndarray
    keyFrames: dict[str, int]


class ImageMap:
    """It shows each image's state. A click goes to an image, and a right click excludes it or takes that back."""

    def __init__(self, ui: Any, onShown: Callable[[Cell], None], onChosen: Callable[..., None]) -> None:
        self._ui, self._onShown, self._onChosen = ui, onShown, onChosen
        self._excluded: Selection | None = None
        self._isClickable = np.zeros((0, 0), bool)
        self._table: _Table | None = None
        self._cursor: Cell | None = None
        self.canvas = Canvas(ui.mapHolder, self._onClicked)
        self._suspects = _SuspectList(ui.suspectsLabel, onShown, onChosen)

    def show(self, result: Result, choices: Choices, canRetune: bool, isUpdating: bool) -> None:
        """Redraw it. Without `canRetune` the input is gone, and nothing can be decided."""
        self._ui.mapBox.visible = hasMap = "discard" in result.liveChoices
        if not hasMap:
            return
        beat, excluded = result.outline, Selection(choices.discard, result.outline.record)
        (states, reasons), isNamed = image_states(beat.record), excluded.table()
        self._excluded, self._isClickable = excluded if canRetune else None, beat.record.has_image | isNamed
        names = {
            "acquired": _("synthetic input") if beat.record.synthetic_input else _("acquired"),
            "suspect": _("suspect"),
            "repaired": _("repaired"),
            "excluded": _("excluded, then filled") if result.job == "complete" else _("excluded"),
            "missing": _("missing"),
            "filled": _("filled"),
        }
        words = [[names[state] for state in row] for row in states]
        for row, column in np.argwhere(reasons != ""):
            words[row][column] += f": {_reason(reasons[row, column])}"
        isEdited = beat.record.is_edited & (not result.recipe.masked)
        self._table = _Table(states, words, isNamed, isEdited, key_frames(beat))
        self._paint()

        keys = [
            f'<span style="color: {hexadecimal(_COLOURS[state])}">■</span>&nbsp;{count}&nbsp;{escape(name)}'
            for state, name in names.items()
            if (count := np.count_nonzero(states == state))
        ]
        hint = _("Click an image to see it. Right-click it, or a slice's number, to exclude it or take that back.")
        causes = " ".join(f"{line[0].upper()}{line[1:]}." for line in image_lines(beat.summary, "discarded"))
        lines = filter(None, (_("Updating…") * isUpdating, hint * canRetune, causes))
        self._ui.mapLabel.text = "<br>".join((" &nbsp; ".join(keys), *map(escape, lines)))
        self._suspects.show(result, choices, canRetune)

    def point(self, cell: Cell | None) -> None:
        """Frame the image that the red view shows, or none."""
        if cell != self._cursor:
            self._cursor = cell
            self._paint()

    def _paint(self) -> None:
        if table := self._table:
            height = min(_ROW * len(table.states), _MOST_HEIGHT)
            self.canvas.draw(lambda width: _draw(table, self._cursor, width, height), _TOP + height + _BOTTOM)

    def _onClicked(self, cell: Cell, isLeft: bool) -> None:
        if not isLeft and self._excluded and (cell.frame is None or self._isClickable[cell]):
            self._onChosen(discard=self._excluded.toggled(*cell))
        self._onShown(cell)


class _SuspectList:
    """A line for each group of suspect images with links that decide about it, and one for each decision."""

    def __init__(self, label: Any, onShown: Callable[[Cell], None], onChosen: Callable[..., None]) -> None:
        self._links, self._onShown, self._onChosen = Links(label), onShown, onChosen

    def show(self, result: Result, choices: Choices, canDecide: bool) -> None:
        record, names = result.outline.record, {"discard", "keep", "repair"}.intersection(result.liveChoices)
        chosen = {name: _selection(getattr(choices, name), record) for name in names}
        self._links.clear()
        verbs = {"repair": _("Repair")} if "repair" in chosen else {"discard": _("Exclude")}
        verbs = verbs | {"keep": _("Keep")} if canDecide else {}

        def decisions(groups: list[ImageGroup], key: str, wording: str) -> list[str]:
            images = [(group["slice"], group["frames"]) for group in groups]
            return [
                self._link(f"{name}/{key}", wording.format(verb=verb), **{name: chosen[name].adding(images)})
                for name, verb in verbs.items()
            ]

        # One that has been decided about leaves the list at once, though the result follows later.
        groups = [
            group
            for group in record.groups("suspect")
            if not any(selection.holds(group["slice"], group["frames"]) for selection in chosen.values())
        ]
        lines = []
        for group in groups:
            number, reason, key = group["slice"], group["reason"], f"{group['slice']}/{group['reason']}"
            cell = Cell(number, int(np.argmax(record["suspect"][number] == reason)))
            show = self._links.to(f"show/{key}", _("Show"), partial(self._onShown, cell))
            text = f"{_place(number, group['frames'])}: {_reason(reason)}."
            text += f" {_suggestion(reason)}" * ("repair" in chosen)
            links = [show, *decisions([group], key, "{verb}")]
            lines.append(f"<b>?</b> {escape(text)} {' · '.join(links)}")
        if len(groups) > 1 and verbs:
            lines.append(" · ".join(decisions(groups, "all", _("{verb} all"))))
        for name, outcome in (("repair", _("repair accepted")), ("keep", _("checked, and kept as acquired"))):
            for number, frames in sorted(chosen[name].named.items()) if name in chosen else ():
                undo = self._link(f"undo/{name}/{number}", _("Undo"), **{name: chosen[name].without(number)})
                lines.append(f"{escape(f'{_place(number, frames)}: {outcome}.')} {undo * canDecide}")
        self._links.show(lines)

    def _link(self, target: str, text: str, **change: Any) -> str:
        return self._links.to(target, text, partial(self._onChosen, **change))


def _selection(choice: bool | str | None, record: Record) -> Selection:
    """A script may accept every repair with True, which stands for those that were then made."""
    if not isinstance(choice, bool):
        return Selection(choice, record)
    groups = [group for group in record.groups("excluded") if choice and group["reason"] not in ("blank", "named")]
    return Selection(Selection(None, record).adding((group["slice"], group["frames"]) for group in groups), record)


def _place(number: int, frames: Any) -> str:
    return str(_("Slice {slice}").format(slice=number)) + (f", {numbered('frame', frames)}" if frames else "")


def _reason(reason: str) -> str:
    return REASONS.get(reason, reason)


def _suggestion(reason: str) -> str:
    moves = {"shifted": _("A repair moves them back."), "out_of_step": _("A repair brings them into step.")}
    return str(moves.get(reason, _("A repair replaces them with synthetic images.")))


def _draw(table: _Table, cursor: Cell | None, fullWidth: int, fullHeight: int) -> Drawing:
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
            corners, colour = box(left, top, width, height), _COLOURS[table.states[row, column]]
            drawing.append(Shape(corners, colour, PAPER, min(1, width / 5), Cell(row, column), tip))
            if table.isNamed[row, column] or table.states[row, column] == "suspect":
                sign = "\N{MULTIPLICATION SIGN}" if table.isNamed[row, column] else "?"
                drawing.append(Words((left + width / 2, top + height / 2), sign, PAPER, True, size))
            elif table.isEdited[row, column]:
                drawing.append(Words((left + width / 2, top + height / 2), "e", PAPER, True, size))
    if cursor and cursor.frame is not None:
        drawing.append(
            Shape(box(_LEFT + cursor.frame * width, _TOP + cursor.slice * height, width, height), None, INK, 2)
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
