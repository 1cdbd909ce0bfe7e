"""What Segment Editor shows above its tools while contours are corrected: the volumes, and the way back."""

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Panel import Widgets


class CorrectionBanner:
    """The panel connects its buttons."""

    def __init__(self) -> None:
        self._widget, self.ui = Widgets.load("Correction")
        self._isPlaced = False
        for label in (self.ui.volumesLabel, self.ui.problemLabel):
            Widgets.keepNarrow(label)

    def hide(self) -> None:
        """Hide it."""
        Application.hide(self._widget)

    def show(self, volumes: str, error: str, canUndo: bool) -> None:
        """Show it with the volumes, as rich text, and with any error, since the panel's own are out of sight."""
        if not self._isPlaced:
            Application.putAboveSegmentEditor(self._widget)
            self._isPlaced = True
        ui, self._widget.visible = self.ui, True
        ui.volumesLabel.text, ui.problemLabel.text, ui.problemLabel.visible = volumes, error, bool(error)
        ui.undoStrokeButton.enabled = canUndo
