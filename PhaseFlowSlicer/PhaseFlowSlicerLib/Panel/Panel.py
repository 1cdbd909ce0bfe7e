"""Ties the widgets to the scene and to the commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowSlicerLib import Application, Correction, Nodes, SceneFormat
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Studies
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Commands, Widgets
from PhaseFlowSlicerLib.Panel.ChoiceWidgets import ChoiceWidgets
from PhaseFlowSlicerLib.Panel.CorrectionBanner import CorrectionBanner
from PhaseFlowSlicerLib.Panel.ImageMap import ImageMap
from PhaseFlowSlicerLib.Panel.InputWidgets import InputWidgets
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
        self._isRetuning = False
        self._shown: tuple[Any, Result | None] = (None, None)
        self.refresher = Refresher(logic, self._redraw)

        ui, act = self.ui, self._withResult
        self.runner = Runner(ui, self.refresher.now)
        self.banner = CorrectionBanner(self._onUseMask, self._onDiscardMask)
        self._inputWidgets = InputWidgets(
            ui, lambda offer: self._do(logic.pick, offer), self._onChosen, lambda: self._onLoadFile(asEs=True)
        )
        self._choiceWidgets = ChoiceWidgets(ui, self._onChosen)
        self._resultWidgets = ResultWidgets(ui, act, logic.setLayout, lambda result: self._do(logic.show, result))
        self.wall = WallWidgets(ui, lambda picked: act(lambda each: logic.goToSegments(each, picked)), self._onChosen)
        self.map = ImageMap(ui, lambda at: act(lambda each: logic.goTo(each, at.frame, at.slice)), self._onChosen)
        start = self.runner.start
        for button, action in (
            (ui.synthesizeButton, lambda: start(Commands.run(logic, "synthesize"))),
            (ui.measureButton, lambda: start(Commands.run(logic, "measure"))),
            (ui.completeButton, lambda: start(Commands.run(logic, "complete"))),
            (ui.loadPhantomButton, lambda: start(Commands.loadPhantom(logic, asCine=False))),
            (ui.loadCineButton, lambda: start(Commands.loadPhantom(logic, asCine=True))),
            (ui.loadFileButton, lambda: self._onLoadFile(asEs=False)),
            (ui.reportButton, lambda: act(lambda result: start(Commands.openReport(logic, result)))),
            (ui.cancelButton, self.runner.cancel),
            (ui.edButton, lambda: act(lambda result: logic.goTo(result, result.edFrame))),
            (ui.esButton, lambda: act(lambda result: logic.goTo(result, result.summary["es_frame"]))),
            (ui.playButton, lambda: act(lambda result: logic.goTo(result, None))),
            (ui.correctMaskButton, lambda: act(logic.correctMask)),
            (ui.exportButton, lambda: act(self._export)),
            (ui.removeButton, lambda: act(logic.remove)),
        ):
            button.connect("clicked()", action)

        self.refresher.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.refresher.now()

    def enter(self) -> None:
        """Take the image in the red view if none is chosen, and redraw."""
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
        self.banner.hide()

    def _isSceneNewer(self) -> bool:
        nodes = (self.logic.getParameterNode(), *(result.browser for result in Result.all()))
        return any(map(SceneFormat.isNewer, nodes))

    def _onChosen(self, **change: Any) -> None:
        if self.refresher.isAtRest():
            if not change.keys().isdisjoint(("discard", "repair", "keep", "weaken")):
                self._scrolling.hold(self.ui.weakenRow if "weaken" in change else self.ui.mapHolder)
            self.logic.choose(**change)
            isLive = (result := self.logic.result()) and not change.keys().isdisjoint(result.liveChoices)
            if isLive and not self.runner.busy and self.logic.isBehind():
                self.runner.start(Commands.retune(self.logic))
            self._isRetuning |= bool(isLive) and self.runner.busy
            self.refresher.now()

    def _onLoadFile(self, asEs: bool) -> None:
        title = _("Load the ES stack") if asEs else _("Load a cine or a stack")
        if path := Application.chooseFile(title, _("Images") + " (*.nii *.nii.gz *.nrrd)"):
            self.runner.start(Commands.loadFile(self.logic, path, asEs))
        self.refresher.now()

    def _export(self, result: Result) -> None:
        if parent := Application.chooseFolder(_("Export into a new folder inside")):
            self.runner.start(Commands.export(self.logic, result, Path(parent), self._resultWidgets.exportFormats()))

    def _onUseMask(self) -> None:
        Application.openModule("PhaseFlowSlicer")
        self.runner.start(Commands.retune(self.logic))

    def _onDiscardMask(self) -> None:
        Application.openModule("PhaseFlowSlicer")
        self._withResult(self.logic.discardCorrection)

    def _withResult(self, action: Callable[[Result], Any]) -> None:
        if self.refresher.isAtRest() and (result := self.logic.result()):
            self._do(action, result)

    def _do(self, action: Callable[[Any], Any], argument: Any) -> None:
        try:
            action(argument)
        except Failure as failure:
            self.refresher.now()
            self.runner.say(error=str(failure))
        self.refresher.now()

    def _onSceneClosing(self, *_event: Any) -> None:
        self.runner.cancel()
        self.runner.say()
        self.logic.stopWorker()

    def _redraw(self) -> None:
        logic, ui, busy = self.logic, self.ui, self.runner.busy
        if self._isRetuning and not busy:  # it may have been cancelled, or have failed
            self._isRetuning = False
            logic.revert()
        choices, offer, result = logic.choices(), logic.offer(), logic.result()
        patient = Studies.patientOf(choices.input) if choices.input else patientOf(result) if result else ""
        self._inputWidgets.show(offer, choices, patient, busy)
        self._choiceWidgets.show(choices, offer.phases if offer else 1, result)
        self._resultWidgets.show(result, busy)
        if result:
            canRetune, isUpdating = logic.canRetune(), busy and logic.isBehind()
            self.wall.show(result, choices.weaken, canRetune, isUpdating)
            self.map.show(result, choices, canRetune, isUpdating)
        self.banner.show(result is not None and Correction.isOpen(result), busy)
        if (
            not (busy or self._wasBusy) and choices.input is not self._shown[0]
        ):  # what was said was about the last image
            self.runner.say()
        if not busy and self._isSceneNewer() and not ui.errorLabel.text:
            self.runner.say(error=_("This scene was saved by a newer PhaseFlow; update the extension to use it."))
        hasNews = result is not None and result != self._shown[1]
        self._shown, self._wasBusy = (choices.input, result), busy
        Application.soon(lambda: self._scrolling.layOut(hasNews, self.runner.busy))
        Application.soon(self._listStacks)

    def _listStacks(self) -> None:
        if self.refresher.isAtRest() and self.widget.visible and not self.runner.busy and Commands.canListStacks():
            self.runner.start(Commands.listStacks(self.logic))
