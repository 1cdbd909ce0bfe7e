"""Small helpers for plain Qt widgets."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import qt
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


def keepNarrow(label: Any) -> None:
    """Else Slicer widens the panel, for good, to the width that a wrapped label's text would like."""
    label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)


def isHeld(slider: Any) -> bool:
    """Return whether the user is holding the handle of a ctkSliderWidget."""
    return any(child.sliderDown for child in slicer.util.findChildren(slider) if child.inherits("QAbstractSlider"))


class Links:
    """A label of rich text whose links act."""

    def __init__(self, label: Any) -> None:
        self._label = label
        self._actions: dict[str, Callable[[], None]] = {}
        label.connect("linkActivated(QString)", lambda target: self._actions[target]())

    def clear(self) -> None:
        """Forget the links of the last text."""
        self._actions = {}

    def to(self, target: str, text: str, action: Callable[[], None]) -> str:
        """Return a link of plain text. `target` tells it from the label's others."""
        return self.around(target, escape(text).replace(" ", "&nbsp;"), action)

    def around(self, target: str, html: str, action: Callable[[], None]) -> str:
        """Return a link of rich text."""
        self._actions[target] = action
        return f'<a href="{escape(target)}">{html}</a>'

    def show(self, lines: Sequence[str]) -> None:
        """Show these lines of rich text, or hide the label if there are none."""
        self._label.text, self._label.visible = "<br>".join(lines), bool(lines)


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
