"""Keeps what matters in sight in the part of the panel that scrolls. Its buttons and messages lie outside that."""

from typing import Any

import qt

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Panel import Widgets

_WRAPPED = (
    *("patient", "status", "error", "notice", "measurements", "edits", "warnings"),
    *("map", "suspects", "segment", "notes", "engine"),
)


class Scrolling:
    """It sizes the wrapped labels and moves the scroll bar."""

    def __init__(self, ui: Any) -> None:
        self._ui, self._area = ui, ui.scrollArea
        self._held: tuple[Any, int] | None = None
        """A widget, and where it lay in the panel."""
        for name in _WRAPPED:
            Widgets.keepNarrow(getattr(ui, f"{name}Label"))
        self._area.verticalScrollBar().connect("rangeChanged(int,int)", self._steady)

    def hold(self, widget: Any) -> None:
        """Keep it under the mouse while the measurements and warnings above it come and go."""
        self._steady()
        self._held = widget, _heightIn(self._area, widget, 0)

    def layOut(self, hasNewResult: bool, busy: bool) -> None:
        """Fit the labels to their text after a redraw, and scroll to a new result."""
        for name in _WRAPPED:
            Widgets.fitHeight(getattr(self._ui, f"{name}Label"))
        qt.QApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)
        needed = self._area.widget().minimumSizeHint.width() + self._area.verticalScrollBar().sizeHint.width()
        self._area.minimumWidth = needed
        self._steady()
        if not busy:
            self._held = None
        if hasNewResult:
            Application.soon(self._showMeasurements)

    def _steady(self) -> None:
        if self._held is not None:
            (widget, before), bar = self._held, self._area.verticalScrollBar()
            self._held = widget, (now := _heightIn(self._area, widget, 0))
            bar.value += now - before

    def _showMeasurements(self) -> None:
        """With their warnings. Scrolls no further than it must, and never past the first measurement."""
        measurements, warnings, area = self._ui.measurementsLabel, self._ui.warningsLabel, self._area
        last = measurements if warnings.isHidden() else warnings
        area.verticalScrollBar().value = 0
        area.ensureVisible(0, _heightIn(area, last, last.minimumHeight), 0, 0)
        area.ensureVisible(0, _heightIn(area, measurements, 0), 0, 0)


def _heightIn(area: Any, widget: Any, y: int) -> int:
    return int(widget.mapTo(area.widget(), qt.QPoint(0, y)).y())
