"""Keeps what matters in sight in a panel that is taller than the screen."""

from typing import Any

import qt

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Panel import Widgets

_WRAPPED = ("patient", "status", "error", "notice", "measurements", "warnings", "map", "suspects", "segment", "notes")


class Scrolling:
    """It sizes the wrapped labels and moves the scroll bar."""

    def __init__(self, ui: Any) -> None:
        self._ui, self._area = ui, None
        self._held: tuple[Any, int] | None = None
        """A widget, and where it lay in the panel."""
        for name in _WRAPPED:  # else Slicer widens the panel, for good, to the width that a long text would like
            getattr(ui, f"{name}Label").setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)

    def hold(self, widget: Any) -> None:
        """Keep it under the mouse while the progress bar, measurements and warnings above it come and go."""
        if self._area is None and (area := Application.scrollAreaOf(widget)) is not None:
            self._area = area
            area.verticalScrollBar().connect("rangeChanged(int,int)", self._steady)
        if self._area is not None:
            self._steady()
            self._held = widget, _heightIn(self._area, widget, 0)

    def layOut(self, hasNewResult: bool, busy: bool) -> None:
        """Fit the labels to their text after a redraw, and scroll to a new result."""
        for name in _WRAPPED:
            Widgets.fitHeight(getattr(self._ui, f"{name}Label"))
        qt.QApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)
        self._steady()
        if not busy:
            self._held = None
        if hasNewResult:
            Application.soon(self._showMeasurements)

    def _steady(self) -> None:
        if self._area is not None and self._held is not None:
            (widget, before), bar = self._held, self._area.verticalScrollBar()
            self._held = widget, (now := _heightIn(self._area, widget, 0))
            bar.value += now - before

    def _showMeasurements(self) -> None:
        """With their warnings. Scrolls no further than it must, and never past the first measurement."""
        measurements, warnings = self._ui.measurementsLabel, self._ui.warningsLabel
        last = measurements if warnings.isHidden() else warnings
        if (area := Application.scrollAreaOf(measurements)) is not None:
            area.verticalScrollBar().value = 0
            area.ensureVisible(0, _heightIn(area, last, last.minimumHeight), 0, 0)
            area.ensureVisible(0, _heightIn(area, measurements, 0), 0, 0)


def _heightIn(area: Any, widget: Any, y: int) -> int:
    return int(widget.mapTo(area.widget(), qt.QPoint(0, y)).y())
