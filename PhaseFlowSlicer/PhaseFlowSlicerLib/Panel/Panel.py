"""Ties the widgets to the scene and to the commands."""

from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from PhaseFlowSlicerLib import Application, Locations, Nodes, SceneFormat
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input.Frames import isGreyVolume
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Commands
from PhaseFlowSlicerLib.Panel.ChoiceWidgets import ChoiceWidgets, isOffered
from PhaseFlowSlicerLib.Panel.ResultWidgets import ResultWidgets
from PhaseFlowSlicerLib.Panel.Runner import Runner


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self, logic: Logic) -> None:
        super().__init__()
        self.logic, scene = logic, Application.scene()
        self.widget = slicer.util.loadUI(str(Locations.RESOURCES / "UI" / "PhaseFlowSlicer.ui"))
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        for selector in (ui.inputSelector, ui.maskSelector, ui.resultSelector):
            selector.setMRMLScene(scene)
        self._refreshing = False
        self._parameterNode: Any = None
        self._refreshTimer = qt.QTimer()
        self._refreshTimer.setSingleShot(True)
        self._refreshTimer.connect("timeout()", self._refresh)

        self.runner = Runner(ui, self._refresh)
        self._choiceWidgets = ChoiceWidgets(ui, self._onChosen)
        self._resultWidgets = ResultWidgets(ui, lambda: logic.result() if self._isUsersChange() else None)
        ui.synthesizeButton.connect("clicked()", lambda: self.runner.start(Commands.synthesize(logic)))
        ui.loadPhantomButton.connect("clicked()", lambda: self.runner.start(Commands.loadPhantom(logic)))
        ui.loadFileButton.connect("clicked()", self._onLoadFile)
        ui.cancelButton.connect("clicked()", self.runner.cancel)
        ui.correctMaskButton.connect("clicked()", self._onCorrectMask)
        ui.exportButton.connect("clicked()", self._onExport)
        ui.resultSelector.connect("nodeActivated(vtkMRMLNode*)", self._onResultSelected)

        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self._refreshSoon)
        self._refresh()

    def suggestInput(self) -> None:
        """With no input chosen, take the image in the red view."""
        layers = Application.scene().GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
        volumeID = layers.GetBackgroundVolumeID() if layers else None
        volume = Application.scene().GetNodeByID(volumeID) if volumeID else None
        usable = isGreyVolume(volume) or (volume is not None and volume.IsA("vtkMRMLMultiVolumeNode"))
        if self.logic.choices().input is None and usable and isOffered(volume) and not self._isSceneNewer():
            self.logic.choose(input=volume)
        self._refresh()

    def cleanup(self) -> None:
        self.removeObservers()
        self.runner.cancel()
        self._refreshTimer.stop()
        self.logic.stopWorker()

    def _isUsersChange(self) -> bool:
        """Widgets emit the same signals when they are redrawn."""
        return not (self._refreshing or Application.scene().IsBatchProcessing())

    def _isSceneNewer(self) -> bool:
        nodes = (self.logic.getParameterNode(), *(result.browser for result in Result.all()))
        return any(map(SceneFormat.isNewer, nodes))

    def _onChosen(self, **change: Any) -> None:
        if self._isUsersChange():
            self.logic.choose(**change)
            if "ef" in change and not self.runner.busy and self.logic.canRetune():
                self.runner.start(Commands.synthesize(self.logic, retune=True))
            self._refresh()

    def _onLoadFile(self) -> None:
        if path := Application.chooseFile(_("Load a cine or a stack"), _("Images") + " (*.nii *.nii.gz *.nrrd)"):
            self.runner.start(Commands.loadFile(self.logic, path))

    def _onExport(self) -> None:
        result, formats = self.logic.result(), self._resultWidgets.exportFormats()
        if result and (parent := Application.chooseFolder(_("Export into a new folder inside"))):
            self.runner.start(Commands.export(self.logic, result, Path(parent), formats))

    def _onCorrectMask(self) -> None:
        self._withResult(self.logic.correctMask, self.logic.result())

    def _onResultSelected(self, browser: Any) -> None:
        if self._isUsersChange() and Result(browser) in Result.all():
            self._withResult(self.logic.show, Result(browser))

    def _withResult(self, action: Any, result: Result | None) -> None:
        try:
            action(result)
            self.runner.say()
        except Failure as failure:
            self.runner.say(error=str(failure))
        self._refresh()

    def _onSceneClosing(self, *_event: Any) -> None:
        self.runner.cancel()
        self.runner.say()
        self.logic.stopWorker()

    def _refreshSoon(self, *_event: Any) -> None:
        self._refreshTimer.start()

    def _refresh(self) -> None:
        if self._refreshing or Application.scene().IsBatchProcessing():
            return
        self._refreshing = True
        try:
            self._observe(self.logic.getParameterNode())
            ui, busy, choices, result = self.ui, self.runner.busy, self.logic.choices(), self.logic.result()
            shownEf = result.summary["ef_percent"] if result and self.logic.canRetune() else None
            self._choiceWidgets.show(choices, shownEf)
            self._resultWidgets.show(result, busy)
            ui.synthesizeButton.enabled = not busy and Nodes.isInScene(choices.input)
            for widget in (ui.inputSelector, ui.loadFileButton, ui.loadPhantomButton):
                widget.enabled = not busy
            if not busy and self._isSceneNewer() and not ui.errorLabel.text:
                self.runner.say(error=_("This scene was saved by a newer PhaseFlow; update the extension to use it."))
        finally:
            self._refreshing = False

    def _observe(self, parameterNode: Any) -> None:
        if parameterNode is not self._parameterNode:
            if self._parameterNode is not None:
                self.removeObserver(self._parameterNode, vtk.vtkCommand.ModifiedEvent, self._refreshSoon)
            self.addObserver(parameterNode, vtk.vtkCommand.ModifiedEvent, self._refreshSoon)
            self._parameterNode = parameterNode
