"""Keeps the module with the image in the red view, and each result's overlays with its own image."""

from typing import Any

from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Display import Overlays
from PhaseFlowSlicerLib.Input import Exports
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import Subject


class Following:
    """It reacts to what the slice views show."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._followed = subject, Nodes.volumeInRedView()
        self._isLeaving = False

    def onAboutToBeRemoved(self, node: Any) -> None:
        """Slicer will show a neighbour in its place. A DICOM loader does that for every frame, behind its dialog."""
        if node is Nodes.volumeInRedView():
            self._isLeaving = True
            Application.soon(self._catchUp)

    def onViewsChanged(self, *_event: Any) -> None:
        """Confine each result's overlays, and turn to a new image in the red view."""
        scene = Application.scene()
        if Application.isQuitting() or scene.IsBatchProcessing():
            return
        for view in Nodes.nodesOfClass("vtkMRMLSliceNode"):
            for shown in Nodes.volumesIn(view):
                Exports.markIfExported(shown)
        for result in Result.readable():
            Overlays.confine(result)
        volume, earlier = Nodes.volumeInRedView(), self._followed
        if self._isLeaving and Nodes.isInScene(earlier):
            return
        self._followed, self._isLeaving = volume, False
        # A scene in which PhaseFlow was never used gets no parameter node.
        isUsed = scene.GetSingletonNode("PhaseFlowSlicer", "vtkMRMLScriptedModuleNode") is not None
        if isUsed and volume is not None and volume is not earlier:
            self._subject.follow(volume)

    def _catchUp(self) -> None:
        if not Application.isDialogOpen():
            self.onViewsChanged()
