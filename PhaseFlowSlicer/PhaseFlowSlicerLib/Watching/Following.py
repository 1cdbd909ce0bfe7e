"""Keeps the module with the image in the red view, and each result's overlays with its own image."""

from typing import Any

from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Input import Exports
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import Subject


class Following:
    """It reacts to what the slice views show."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._followed = subject, Nodes.volumeInRedView()

    def onAboutToBeRemoved(self, node: Any) -> None:
        """Empty the views that show it. Slicer would show a neighbour, which may be another patient's."""
        if _isUsed() and node.IsA("vtkMRMLVolumeNode"):
            Nodes.replaceInViews([node], None)

    def onViewsChanged(self, *_event: Any) -> None:
        """Confine each result's overlays, and turn to a new image in the red view."""
        if Application.isQuitting() or Application.scene().IsBatchProcessing():
            return
        if any(SceneFormat.versionOf(result.browser) < SceneFormat.VERSION for result in Result.all()):
            return  # until they have been converted, which of the nodes are theirs is not known
        for view in Nodes.nodesOfClass("vtkMRMLSliceNode"):
            for shown in Nodes.volumesIn(view):
                Exports.markIfExported(shown)
        for result in Result.readable():
            Overlays.confine(result)
        volume, earlier = Nodes.volumeInRedView(), self._followed
        self._followed = volume
        if _isUsed() and volume is not None and volume is not earlier:
            self._subject.follow(volume)

    def onRedViewMoved(self, *_event: Any) -> None:
        """Redraw each long-axis view, on which the red view's slice is marked."""
        for result in () if Application.isQuitting() else Result.readable():
            for name, view in Application.sliceViews().items() if result.proxy("longAxis") else ():
                if Views.showsLongAxis(result, Application.scene().GetSingletonNode(name, "vtkMRMLSliceNode")):
                    view.scheduleRender()


def _isUsed() -> bool:
    """A scene in which PhaseFlow was never used gets no parameter node, and keeps Slicer's own ways."""
    return Application.scene().GetSingletonNode("PhaseFlowSlicer", "vtkMRMLScriptedModuleNode") is not None
