"""Ties the widgets to the scene and to the commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.errors import InputError
from PhaseFlowSlicerLib import Application, Edits, Nodes, SceneFormat
from PhaseFlowSlicerLib.Correction import Correction
from PhaseFlowSlicerLib.Display import Views
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Studies
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Commands, Widgets
from PhaseFlowSlicerLib.Panel.ChoiceWidgets import ChoiceWidgets
from PhaseFlowSlicerLib.Panel.CorrectionBanner import CorrectionBanner
from PhaseFlowSlicerLib.Panel.ImageActions import ImageActions, cellInRedView
from PhaseFlowSlicerLib.Panel.ImageMap import Cell, ImageMap
from PhaseFlowSlicerLib.Panel.InputWidgets import InputWidgets, withPatient
from PhaseFlowSlicerLib.Panel.Mosaic import Mosaic
from PhaseFlowSlicerLib.Panel.Refresher import Refresher
from PhaseFlowSlicerLib.Panel.ResultWidgets import ResultWidgets, patientOf
from PhaseFlowSlicerLib.Panel.Runner import Runner
from PhaseFlowSlicerLib.Panel.Scrolling import Scrolling
from PhaseFlowSlicerLib.Panel.WallWidgets import WallWidgets


class Panel:
    """The whole panel."""

    def __init__(self, logic: Logic) -> None:
        self.logic, scene = logic, Application.scene()
        self.widget, self.ui = Widgets.load("PhaseFlowSlicer")
        self._wasBusy, self._scrolling = False, Scrolling(self.ui)
        self._isRetuning, self._patient = False, ""
        self.correction: Correction | None = None
        self._shown: tuple[Any, Result | None] = (None, None)
        self.refresher = Refresher(logic, self._redraw)

        ui, act = self.ui, self._withResult
        self.runner = Runner(ui, self.refresher.now)
        self.banner = CorrectionBanner()
        self._inputWidgets = InputWidgets(
            ui, lambda offer: self._do(logic.pick, offer), self._onChosen, lambda: self._onLoadFile(asEs=True)
        )
        self._choiceWidgets = ChoiceWidgets(ui, self._onChosen)
        self._resultWidgets = ResultWidgets(ui, act, logic, lambda result: self._do(logic.show, result))
        self.wall = WallWidgets(ui, lambda picked: act(lambda each: logic.goToSegments(each, picked)), self._onChosen)
        self.map, self.mosaic = ImageMap(ui, self._goTo, self._onChosen), Mosaic(self._goTo)
        self._imageActions = ImageActions(ui, self._onVentricle, self._onChosen)
        start, banner = self.runner.start, self.banner.ui

        def goToEd() -> None:
            act(lambda result: logic.goTo(result, result.edFrame))

        def goToEs() -> None:
            act(lambda result: logic.goTo(result, result.summary["es_frame"]))

        for button, action in (
            (ui.synthesizeButton, lambda: start(Commands.run(logic, "synthesize", self._isHeld))),
            (ui.measureButton, lambda: start(Commands.run(logic, "measure", self._isHeld))),
            (ui.completeButton, lambda: start(Commands.run(logic, "complete", self._isHeld))),
            (ui.loadPhantomButton, lambda: start(Commands.loadPhantom(logic, asCine=False))),
            (ui.loadCineButton, lambda: start(Commands.loadPhantom(logic, asCine=True))),
            (ui.loadFileButton, lambda: self._onLoadFile(asEs=False)),
            (ui.loadDicomButton, Application.openDicomBrowser),
            (ui.reportButton, lambda: act(self._report)),
            (ui.cancelButton, self.runner.cancel),
            (ui.edButton, goToEd),
            (ui.esButton, goToEs),
            (banner.editEdButton, goToEd),
            (banner.editEsButton, goToEs),
            (ui.playButton, lambda: act(lambda result: logic.goTo(result, None))),
            (ui.mosaicButton, lambda: act(self._openMosaic)),
            (ui.correctButton, lambda: act(self._beginCorrection)),
            (ui.undoButton, self._onUndo),
            (banner.undoStrokeButton, self._onUndo),
            (banner.doneButton, self._onDone),
            (ui.exportButton, lambda: act(self._export)),
            (ui.removeButton, lambda: act(logic.remove)),
        ):
            button.connect("clicked()", action)

        self.refresher.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        Application.foldDataProbe()
        self.refresher.now()

    def enter(self) -> None:
        """End any correction, take the image in the red view if none is chosen, and redraw."""
        self._endCorrection()
        volume = Nodes.volumeInRedView()
        if volume is not None and self.logic.choices().input is None and not self._isSceneNewer():
            self.logic.follow(volume)
        self.refresher.now()
        self.refresher.soon()  # once more when the panel has its width

    def cleanup(self) -> None:
        """Stop listening to the scene, and end the worker."""
        self.refresher.stop()
        self.runner.cancel()
        self.logic.stopWorker()
        if self.correction:
            self.correction.removeObservers()
        self.banner.hide()
        self.mosaic.close()

    def _isSceneNewer(self) -> bool:
        nodes = (self.logic.getParameterNode(), *(result.browser for result in Result.all()))
        return any(map(SceneFormat.isNewer, nodes))

    def _onChosen(self, **change: Any) -> None:
        if self.refresher.isAtRest():
            if not change.keys().isdisjoint(("discard", "repair", "keep", "weaken")):
                self._scrolling.hold(self.ui.weakenRow if "weaken" in change else self.ui.mapHolder)
            self.logic.choose(**change)
            if (result := self.logic.result()) and not change.keys().isdisjoint(result.liveChoices):
                self._catchUp()
            else:
                self.refresher.now()

    def _catchUp(self) -> None:
        """Have the result follow the edits and the live choices, now or when the running task has ended."""
        if not self.runner.busy and self.logic.isBehind():
            self.runner.start(Commands.retune(self.logic, self._isHeld))
        self._isRetuning = self.runner.busy
        self.refresher.now()

    def _isHeld(self) -> bool:
        return any(map(Widgets.isHeld, (self.ui.efSlider, self.ui.weakenSlider)))

    def _goTo(self, cell: Cell) -> None:
        self._withResult(lambda result: self.logic.goTo(result, cell.frame, cell.slice))

    def _onVentricle(self, cell: Cell, ventricle: int, included: bool) -> None:
        self._scrolling.hold(self.ui.imageControls)
        self._withResult(
            lambda result: self.logic.setVentricle(result, cell.slice, cell.frame or 0, ventricle, included)
        )
        self._catchUp()

    def _onUndo(self) -> None:
        self._withResult(Edits.undo)
        if not self.runner.busy:
            self.runner.say()  # any error was about the step that has gone
        self._catchUp()

    def _beginCorrection(self, result: Result) -> None:
        result.requireWhole()
        if not self.logic.canRetune():
            raise Failure(_("This result's image has been deleted from the scene; load it, and make the result again."))
        self._endCorrection()
        isPlaying = result.browser.GetPlaybackActive()
        self.logic.goTo(result, result.givenFrame if isPlaying else result.browser.GetSelectedItemNumber())
        self.correction = Correction(result, self._catchUp)

    def _endCorrection(self) -> None:
        if correction := self.correction:
            self.correction = None
            correction.end()

    def _onDone(self) -> None:
        self._endCorrection()
        Application.openModule("PhaseFlowSlicer")
        self.refresher.now()

    def _openMosaic(self, result: Result) -> None:
        self.mosaic.open(result, withPatient(result.browser.GetName(), patientOf(result)))

    def _onLoadFile(self, asEs: bool) -> None:
        title = _("Load the ES stack") if asEs else _("Load a cine or a stack")
        if path := Application.chooseFile(title, _("Images") + " (*.nii *.nii.gz *.nrrd)"):
            self.runner.start(Commands.loadFile(self.logic, path, asEs))
        self.refresher.now()

    def _report(self, result: Result) -> None:
        self.runner.start(Commands.openReport(self.logic, result, self._resultWidgets.reportLabel()))

    def _export(self, result: Result) -> None:
        if parent := Application.chooseFolder(_("Export into a new folder inside")):
            formats, label = self._resultWidgets.exportFormats(), self._resultWidgets.reportLabel()
            self.runner.start(Commands.export(self.logic, result, Path(parent), formats, label))

    def _withResult(self, action: Callable[[Result], Any]) -> None:
        if self.refresher.isAtRest() and (result := self.logic.result()):
            self._do(action, result)

    def _do(self, action: Callable[[Any], Any], argument: Any) -> None:
        try:
            action(argument)
        except (Failure, InputError) as failure:
            self.refresher.now()
            self.runner.say(error=str(failure))
        self.refresher.now()

    def _onSceneClosing(self, *_event: Any) -> None:
        self._endCorrection()
        self.runner.cancel()
        self.runner.say()
        self.logic.stopWorker()

    def _redraw(self) -> None:
        logic, ui, busy = self.logic, self.ui, self.runner.busy
        if self._isRetuning and not busy:
            self._isRetuning = False
            if self.runner.hasSucceeded:  # it may have been another task, such as an export
                Application.soon(self._catchUp)
            else:
                logic.revert()
        choices, offer, result = logic.choices(), logic.offer(), logic.result()
        patient = Studies.patientOf(choices.input) if choices.input else patientOf(result) if result else ""
        self._inputWidgets.show(offer, choices, patient, busy)
        self._choiceWidgets.show(choices, offer.phases if offer else 1, result)
        if choices.input is not self._shown[0] or patient != self._patient:
            self._resultWidgets.offerName(patient)
        self._resultWidgets.show(result, busy)
        self.mosaic.keepTo(result)
        isBehind = logic.isBehind()
        if result:
            canRetune, isUpdating = logic.canRetune(), busy and isBehind
            self._imageActions.showChanges(result, choices, self._catchUp if isBehind else None, busy)
            self.wall.show(result, choices.weaken, canRetune, isUpdating)
            self.map.show(result, choices, canRetune, isUpdating)
            self._showImage(result)
        self._showCorrection(result, busy and isBehind)
        self.refresher.watch("frame", result and result.browser, self._onViewMoved)
        self.refresher.watch("slice", Views.redView(), self._onViewMoved)
        if not (busy or self._wasBusy) and choices.input is not self._shown[0]:
            self.runner.say()  # what was said was about the last image
        if not busy and self._isSceneNewer() and not ui.errorLabel.text:
            self.runner.say(error=_("This scene was saved by a newer PhaseFlow; update the extension to use it."))
        hasNews = result is not None and result != self._shown[1]
        self._shown, self._patient, self._wasBusy = (choices.input, result), patient, busy
        Application.soon(lambda: self._scrolling.layOut(hasNews, self.runner.busy))
        Application.soon(self._listStacks)

    def _showImage(self, result: Result) -> None:
        """Redraw what follows the red view's slice and frame."""
        self._imageActions.showImage(result, self.logic.choices(), self.logic.canRetune())
        self.map.point(self._imageActions.cell)

    def _onViewMoved(self, *_event: Any) -> None:
        result = None if Application.isQuitting() or not self.refresher.isAtRest() else self._shown[1]
        if result and Nodes.isInScene(result.browser) and cellInRedView(result) != self._imageActions.cell:
            self._showImage(result)

    def _showCorrection(self, result: Result | None, isUpdating: bool) -> None:
        if self.correction and not (self.correction.isOpen() and self.correction.result == result):
            self._endCorrection()
        if self.correction:
            volumes = self.ui.measurementsLabel.text + f" {_('Updating…')}" * isUpdating
            self.banner.show(volumes, self.ui.errorLabel.text, self.ui.undoButton.enabled)
        else:
            self.banner.hide()
        # Opened by itself, Segment Editor takes any result's segmentation, on which a drawing lasts for one frame.
        self.refresher.watch("editor", Application.editorNode(), self.refresher.soon)
        if self.logic.canRetune() and _isEditingAProxy():
            Application.soon(self._takeOverEditor)

    def _takeOverEditor(self) -> None:
        if _isEditingAProxy():
            self._withResult(self._beginCorrection)

    def _listStacks(self) -> None:
        if self.refresher.isAtRest() and self.widget.visible and not self.runner.busy and Commands.canListStacks():
            self.runner.start(Commands.listStacks(self.logic))


def _isEditingAProxy() -> bool:
    edited = Application.editedSegmentation()
    return edited is not None and any(edited is result.proxy("segmentation") for result in Result.readable())
