"""The Result section: figures, warnings and what is drawn over the image."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Output import Overlays, Views
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Report


class ResultWidgets:
    def __init__(self, ui: Any, shownResult: Callable[[], Result | None]) -> None:
        self._ui = ui
        ui.noticeLabel.text = SYNTHETIC_NOTICE
        ui.motionComboBox.addItems([_("No motion overlay"), _("Motion arrows"), _("Warped grid")])

        def bind(widget: Any, signal: str, change: Callable[[Result, Any], None]) -> None:
            def onChanged(value: Any) -> None:
                if result := shownResult():
                    change(result, value)

            widget.connect(signal, onChanged)

        styles = Overlays.MOTION_STYLES
        bind(ui.contoursCheckBox, "toggled(bool)", Overlays.showContours)
        bind(ui.tableCheckBox, "toggled(bool)", lambda _result, shown: Views.showTable(shown))
        bind(ui.motionComboBox, "currentIndexChanged(int)", lambda result, at: Overlays.showMotion(result, styles[at]))

    def exportFormats(self) -> list[str]:
        ui = self._ui
        boxes = {"seq.nrrd": ui.sequenceCheckBox, "mp4": ui.mp4CheckBox, "dicom": ui.dicomCheckBox}
        return [name for name, box in boxes.items() if box.checked]

    def show(self, result: Result | None, busy: bool) -> None:
        ui = self._ui
        ui.resultSection.visible = result is not None
        if result is None:
            return
        readable = [other.browser for other in Result.all() if not SceneFormat.isNewer(other.browser)]
        browsers = Nodes.nodesOfClass("vtkMRMLSequenceBrowserNode")
        ui.resultSelector.sortFilterProxyModel().hiddenNodeIDs = [
            browser.GetID() for browser in browsers if browser not in readable
        ]
        ui.resultSelector.setCurrentNode(result.browser)
        summary = result.summary
        ui.figuresLabel.text = Report.figuresHtml(summary)
        ui.warningsLabel.text = Report.warningsHtml(summary)
        ui.warningsLabel.visible = bool(summary["warnings"])
        ui.contoursCheckBox.checked = Overlays.contoursShown(result)
        ui.tableCheckBox.checked = Views.isTableShown()
        ui.motionComboBox.currentIndex = Overlays.MOTION_STYLES.index(Overlays.motionStyle(result))
        for widget in (ui.resultSelector, ui.correctMaskButton, ui.exportButton):
            widget.enabled = not busy
