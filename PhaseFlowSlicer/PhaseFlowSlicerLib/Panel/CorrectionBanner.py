"""What Segment Editor shows above its tools while an ED mask is corrected: what to do, and the way back."""

from collections.abc import Callable
from contextlib import suppress

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Panel import Widgets


class CorrectionBanner:
    """The instruction, with the buttons that use or discard the correction."""

    def __init__(self, onUse: Callable[[], None], onDiscard: Callable[[], None]) -> None:
        self._widget, self.ui = Widgets.load("Correction")
        self._isPlaced = False
        self.ui.useMaskButton.connect("clicked()", onUse)
        self.ui.discardMaskButton.connect("clicked()", onDiscard)

    def hide(self) -> None:
        """Hide it for good. When Slicer quits, it has been destroyed with Segment Editor already."""
        with suppress(ValueError, RuntimeError):
            self._widget.visible = False

    def show(self, isOpen: bool, busy: bool) -> None:
        """Show it while a correction is open."""
        if isOpen and not self._isPlaced:
            Application.putAboveSegmentEditor(self._widget)
            self._isPlaced = True
        self._widget.visible = isOpen
        self._widget.enabled = not busy
