"""The step that Slicer 5.10 and 5.12.3 give a playing browser. slicer-core's is exact, and hides their fault."""

import math

import slicer


class Player:
    def __init__(self, browser):
        self._browser, self._last_step, self.now = browser, 0.0, 0.0

    def tick(self, seconds):
        """Returns how many frames the browser went on."""
        slicer.app.processEvents()
        self.now += seconds
        browser, before = self._browser, self._browser.GetSelectedItemNumber()
        if frames := math.floor((self.now - self._last_step) * browser.GetPlaybackRateFps() + 0.5):
            self._last_step = self.now
            browser.SelectNextItem(frames)
        return (browser.GetSelectedItemNumber() - before) % browser.GetNumberOfItems()
