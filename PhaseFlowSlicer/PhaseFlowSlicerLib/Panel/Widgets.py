"""Small helpers for plain Qt widgets."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer

from PhaseFlowSlicerLib import Locations


def load(name: str) -> tuple[Any, Any]:
    """The widget of a .ui file, and its children by name."""
    widget = slicer.util.loadUI(str(Locations.RESOURCES / "UI" / f"{name}.ui"))
    return widget, slicer.util.childWidgetVariables(widget)


def fitHeight(label: Any) -> None:
    """A wrapped label in Slicer's module panel can keep the height of an earlier width or text, and be clipped."""
    label.minimumHeight = 0  # it is part of the answer
    label.minimumHeight = max(0, label.heightForWidth(label.width))


class Selector:
    """A combo box of any values. It reports only the user's picks."""

    def __init__(self, box: Any, placeholder: str, onPicked: Callable[[Any], None]) -> None:
        self._box, self._placeholder, self._onPicked = box, placeholder, onPicked
        self._values: list[Any] = []
        box.connect("activated(int)", self._onActivated)

    def _onActivated(self, index: int) -> None:
        if self._values[index] is not None:
            self._onPicked(self._values[index])

    def show(self, entries: Sequence[tuple[str, Any]], current: Any) -> None:
        """`entries` are texts with their values."""
        if current not in (value for _text, value in entries):
            entries, current = [(self._placeholder, None), *entries], None
        texts, self._values = [text for text, _value in entries], [value for _text, value in entries]
        if texts != [self._box.itemText(index) for index in range(self._box.count)]:  # else an open list would close
            self._box.clear()
            self._box.addItems(texts)
        self._box.currentIndex = self._values.index(current)
