"""The Result section: measurements, warnings and what is drawn over the image."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.results.origins import origin_of
from PhaseFlowSlicerLib import Correction
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Input import Studies
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Report
from PhaseFlowSlicerLib.Panel.InputWidgets import withPatient
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_NOTICE_STYLE = "background: {}; color: #000000; border-radius: 4px; padding: 3px; font-weight: bold;"


class ResultWidgets:
    """The Result section, without the map and the bull's-eye."""

    def __init__(
        self,
        ui: Any,
        act: Callable[[Callable[[Result], Any]], None],
        setLayout: Callable[[str], None],
        onPicked: Callable[[Result], None],
    ) -> None:
        """`act` does something to the result that is shown."""
        self._ui, self._selector = ui, Selector(ui.resultSelector, _("None yet for this image"), onPicked)
        ui.motionComboBox.addItems([_("No motion"), _("Motion arrows"), _("Warped grid")])

        def bind(widget: Any, signal: str, change: Callable[[Result, Any], None]) -> None:
            widget.connect(signal, lambda value: act(lambda result: change(result, value)))

        styles = Overlays.MOTION_STYLES
        bind(ui.contoursCheckBox, "toggled(bool)", Overlays.showContours)
        bind(ui.surfaceCheckBox, "toggled(bool)", lambda _result, shown: setLayout("3D" if shown else "plain"))
        bind(ui.tableCheckBox, "toggled(bool)", lambda _result, shown: setLayout("table" if shown else "plain"))
        bind(ui.motionComboBox, "currentIndexChanged(int)", lambda result, at: Overlays.showMotion(result, styles[at]))

    def exportFormats(self) -> list[str]:
        """Return the ticked formats."""
        ui = self._ui
        boxes = {"seq.nrrd": ui.sequenceCheckBox, "mp4": ui.mp4CheckBox, "dicom": ui.dicomCheckBox}
        boxes |= {"seg": ui.segCheckBox, "sr": ui.srCheckBox, "mesh": ui.meshCheckBox}
        return [name for name, box in boxes.items() if box.checked]

    def show(self, result: Result | None, busy: bool) -> None:
        """Redraw it for a result, or for None."""
        ui, results = self._ui, Result.readable()
        ui.resultSection.visible, ui.resultBody.visible = bool(results), result is not None
        self._selector.show([(withPatient(each.browser.GetName(), patientOf(each)), each) for each in results], result)
        ui.resultSelector.enabled = not busy
        for button in (ui.removeButton, ui.correctMaskButton, ui.reportButton, ui.exportButton):
            button.enabled = not busy and result is not None
        if result is None:
            return
        summary, origin = result.summary, origin_of(result.job, result.outline.record)
        ui.noticeLabel.text = origin.notice
        if ui.noticeLabel.styleSheet != (style := _NOTICE_STYLE.format("#dbe9fa" if origin.is_measured else "#ffd24a")):
            ui.noticeLabel.styleSheet = style
        ui.measurementsLabel.text, ui.notesLabel.text = Report.measurementsHtml(summary), Report.notesHtml(summary)
        ui.correctMaskButton.visible = Correction.isPossible(result)
        ui.warningsLabel.text = Report.reviewHtml(summary)
        ui.warningsLabel.visible = summary["needs_review"]
        ui.contoursCheckBox.checked = Overlays.contoursShown(result)
        ui.surfaceCheckBox.checked, ui.tableCheckBox.checked = (Views.layout() == name for name in ("3D", "table"))
        ui.motionComboBox.currentIndex = Overlays.MOTION_STYLES.index(Overlays.motionStyle(result))


def patientOf(result: Result) -> str:
    """Return the patient of a result's input, as far as that is known."""
    node = result.node("input") or result.proxy("cine")
    return Studies.patientOf(node) if node else ""
