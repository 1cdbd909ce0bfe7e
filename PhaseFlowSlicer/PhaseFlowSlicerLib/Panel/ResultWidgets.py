"""The Result section: measurements, warnings and what is drawn over the image."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.results.origins import origin_of
from PhaseFlowSlicerLib import Edits, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Input import LongAxes, Studies
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Tables import strainsOf
from PhaseFlowSlicerLib.Panel import Report
from PhaseFlowSlicerLib.Panel.InputWidgets import withPatient
from PhaseFlowSlicerLib.Panel.Widgets import Links, Selector

_NOTICE_STYLE = "background: {}; color: #000000; border-radius: 4px; padding: 3px; font-weight: bold;"


class ResultWidgets:
    """The Result section, without the map and the bull's-eye."""

    def __init__(
        self,
        ui: Any,
        act: Callable[[Callable[[Result], Any]], None],
        logic: Logic,
        onPicked: Callable[[Result], None],
    ) -> None:
        """`act` does something to the result that is shown."""
        self._ui, self._selector = ui, Selector(ui.resultSelector, _("None yet for this image"), onPicked)
        self._act, self._logic, self._warnings, setLayout = act, logic, Links(ui.warningsLabel), logic.setLayout
        self._charts = Selector(ui.chartSelector, "", lambda name: act(lambda result: logic.showChart(result, name)))
        self._longAxes = Selector(
            ui.longAxisSelector, "", lambda name: act(lambda each: logic.showLongAxis(each, name))
        )
        ui.outputBox.visible = False
        ui.outputButton.connect("toggled(bool)", ui.outputBox.setVisible)
        ui.nameLineEdit.connect("textEdited(QString)", lambda text: ui.nameCheckBox.setChecked(bool(text)))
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

    def reportLabel(self) -> str | None:
        """Return the text that the user wants on the report."""
        return str(self._ui.nameLineEdit.text) if self._ui.nameCheckBox.checked else None

    def offerName(self, patient: str) -> None:
        """Put another image's patient into the box. They are named on a report only once it is ticked again."""
        self._ui.nameLineEdit.text, self._ui.nameCheckBox.checked = patient, False

    def show(self, result: Result | None, busy: bool) -> None:
        """Redraw it for a result, or for None."""
        ui, results = self._ui, Result.readable()
        ui.resultSection.visible, ui.resultBody.visible = bool(results), result is not None
        self._selector.show([(withPatient(each.browser.GetName(), patientOf(each)), each) for each in results], result)
        ui.resultSelector.enabled = not busy
        for button in (ui.removeButton, ui.reportButton, ui.exportButton):
            button.enabled = not busy and result is not None
        ui.actionRow.visible = ui.engineLabel.visible = result is not None
        if result is None:
            ui.outputButton.checked = False
            return
        ui.undoButton.enabled = bool(Edits.wantedIn(result)) and self._logic.canRetune()
        summary, origin = Edits.summaryNow(result), origin_of(result.job, result.outline.record)
        ui.noticeLabel.text = origin.notice
        if ui.noticeLabel.styleSheet != (style := _NOTICE_STYLE.format("#dbe9fa" if origin.is_measured else "#ffd24a")):
            ui.noticeLabel.styleSheet = style
        ui.measurementsLabel.text = Report.measurementsHtml(summary, result.recipe.masked)
        ui.notesLabel.text, ui.engineLabel.text = Report.notesHtml(summary), Report.engineText(summary)
        self._showWarnings(result)
        charts = [
            (_("Volume curves"), "volumes"),
            *[(_("Strain curves"), "strain")] * bool(strainsOf(result.outline, ())),
        ]
        self._charts.show(charts, result.browser.GetAttribute(SceneFormat.CHART_ATTRIBUTE) or "volumes")
        playing = (sequence := result.node("longAxis")) and sequence.GetAttribute(SceneFormat.SOURCE_NAME_ATTRIBUTE)
        names = dict.fromkeys(filter(None, (*(cine.name for cine in LongAxes.beside(result)), playing)))
        self._longAxes.show([(_("No long axis"), ""), *((name, name) for name in names)], playing or "")
        ui.longAxisSelector.visible = bool(names)
        ui.contoursCheckBox.checked = Overlays.contoursShown(result)
        ui.surfaceCheckBox.checked, ui.tableCheckBox.checked = (Views.layout() == name for name in ("3D", "table"))
        ui.motionComboBox.currentIndex = Overlays.MOTION_STYLES.index(Overlays.motionStyle(result))

    def _showWarnings(self, result: Result) -> None:
        """List those that call for review, each with links to the images that it names. Notes are in `notesHtml`."""
        from PhaseFlowCore.results.report.viewer import links  # it is slow to import, and Slicer's start waits

        beat, lines = result.outline, []
        self._warnings.clear()
        for warning in (each for each in beat.summary["warning_details"] if each["severity"] == "review"):
            places = [
                self._warnings.to(
                    f"{number}/{frame}",
                    _("frame {}").format(frame) if number is None else _("slice {}").format(number),
                    partial(self._act, partial(self._logic.goTo, frame=frame, sliceNumber=number)),
                )
                for number, frame in links(beat, warning)
            ]
            show = f" {escape(_('Show'))} {', '.join(places)}" * bool(places)
            lines.append(f"⚠ {escape(Report.withoutFlags(warning['message']))}{show}")
        self._warnings.show([f"<b>{escape(_('Review before use'))}</b>"] * bool(lines) + lines)


def patientOf(result: Result) -> str:
    """Return the patient of a result's input, as far as that is known."""
    node = result.node("input") or result.proxy("cine")
    return Studies.patientOf(node) if node else ""
