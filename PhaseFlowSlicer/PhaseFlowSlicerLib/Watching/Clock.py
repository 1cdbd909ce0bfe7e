"""Plays a beat by the clock. Slicer 5.10 and 5.12.3 round each tick to whole frames and drop the remainder."""

import math
import time
from typing import Any

import vtk

from PhaseFlowSlicerLib import Application

_BEFORE_SLICER = 100.0
_DOUBT_S = 0.02
"""Slicer reads the time a moment before this does."""


class Clock:
    """Corrects each of the browser's steps before Slicer shows it, so that its own play bar stays in charge."""

    def __init__(self, browser: Any) -> None:
        self._rate = 0.0
        """Frames a second; 0 while there is no time to keep."""
        self._frame, self._time = browser.GetSelectedItemNumber(), 0.0
        """Of the last step."""
        self._owed = 0.0
        """The part of a frame that was left over then. One step alone never makes it a whole one."""
        self._hasRested = True
        browser.AddObserver(vtk.vtkCommand.ModifiedEvent, self._onModified, _BEFORE_SLICER)

    def _onModified(self, browser: Any, _event: str) -> None:
        frame, count, now = browser.GetSelectedItemNumber(), browser.GetNumberOfItems(), time.monotonic()
        keepsTime = browser.GetPlaybackActive() and browser.GetPlaybackLooped() and count > 0
        rate = browser.GetPlaybackRateFps() if keepsTime and browser.GetPlaybackItemSkippingEnabled() else 0.0
        if (frame, rate) == (self._frame, self._rate):
            return
        # What rounding has dropped from this step, in frames.
        dropped = ((now - self._time) * rate - (frame - self._frame) + count / 2) % max(count, 1) - count / 2
        # Slicer's steps come from the event loop, and are of just this size. Any other is a user's or a script's.
        if self._hasRested and rate == self._rate > 0 and abs(dropped) < min(0.5 + _DOUBT_S * rate, 0.9):
            self._owed, whole = math.modf(self._owed + dropped)
            frame = (frame + int(whole)) % count
            _selectQuietly(browser, frame)
        else:
            self._owed = 0.0
        self._rate, self._frame, self._time, self._hasRested = rate, frame, now, False
        Application.soon(self._rest)

    def _rest(self) -> None:
        self._hasRested = True


def _selectQuietly(browser: Any, frame: int) -> None:
    """The event that is under way carries the change."""
    wasQuiet = browser.GetDisableModifiedEvent()
    browser.SetDisableModifiedEvent(True)
    browser.SetSelectedItemNumber(frame)
    browser.SetDisableModifiedEvent(wasQuiet)
