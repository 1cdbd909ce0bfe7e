"""Arranges the views. Only Slicer's own layouts are used, so that a saved scene opens anywhere."""

from typing import Any

import numpy as np
import slicer

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowSlicerLib import Application, Arrays, Nodes
from PhaseFlowSlicerLib.Output import Overlays
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.ShortAxis import frameHeart

_VIEWS = ("Red", "Green", "Yellow")
"""Top left, beside the chart; bottom left; bottom right."""


def showResult(result: Result) -> None:
    """Play it: at three levels, or, for a cine input, with contours on top and real beside synthetic below."""
    for other in Result.all():
        if other != result:
            putAside(other)
    showTable(isTableShown())
    framing, cine, real = frameHeart(result.edLabels()), result.proxy("cine"), result.proxy("real")
    if real:
        contents = [(cine, framing.middle), (real, framing.middle), (cine, framing.middle)]
    else:
        contents = [(cine, framing.middle), (cine, framing.base), (cine, framing.apex)]
    for name, (volume, sliceToRas) in zip(_VIEWS, contents, strict=True):
        _showInView(name, volume, sliceToRas, framing.sizeMm, linked=real is not None)
    result.display("segmentation").RemoveAllViewNodeIDs()
    if real and _sliceNode("Red"):
        result.display("segmentation").AddViewNodeID(_sliceNode("Red").GetID())
    Overlays.showContours(result, True)

    logic = Application.applicationLogic()
    logic.GetSelectionNode().SetActivePlotChartID(result.node("chart").GetID())
    logic.PropagatePlotChartSelection()
    logic.GetSelectionNode().SetActiveTableID(result.node("volumes").GetID())
    logic.PropagateTableSelection()
    Application.showPlayBar(result.browser)
    result.browser.SetPlaybackLooped(True)
    result.browser.SetPlaybackActive(True)


def putAside(result: Result) -> None:
    result.browser.SetPlaybackActive(False)
    Overlays.showContours(result, False)
    Overlays.showMotion(result, "none")


def showVolume(volume: Any) -> None:
    """Show a newly loaded image in its own plane, with no result drawn over it."""
    for result in Result.all():
        putAside(result)
    shape = volume.GetImageData().GetDimensions()
    framing = frameHeart(Stack(np.ones(shape, np.uint8), Arrays.affineOf(volume)), margin=1)
    for name, sliceToRas in zip(_VIEWS, (framing.middle, framing.base, framing.apex), strict=True):
        _showInView(name, volume, sliceToRas, framing.sizeMm, linked=False)


def isTableShown() -> bool:
    layouts = Nodes.nodesOfClass("vtkMRMLLayoutNode")
    return any(layout.GetViewArrangement() == layout.SlicerLayoutFourUpPlotTableView for layout in layouts)


def showTable(shown: bool) -> None:
    for layout in Nodes.nodesOfClass("vtkMRMLLayoutNode"):
        layout.SetViewArrangement(
            layout.SlicerLayoutFourUpPlotTableView if shown else layout.SlicerLayoutFourUpPlotView
        )
    Application.applicationLogic().PropagateTableSelection()


def _sliceNode(name: str) -> Any:
    return Application.scene().GetSingletonNode(name, "vtkMRMLSliceNode")


def _showInView(name: str, volume: Any, sliceToRas: np.ndarray, sizeMm: float, linked: bool) -> None:
    view, layers = _sliceNode(name), Application.scene().GetSingletonNode(name, "vtkMRMLSliceCompositeNode")
    if view is None or layers is None:  # no main window
        return
    with slicer.util.NodeModify(layers):
        layers.SetBackgroundVolumeID(volume.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        layers.SetLinkedControl(linked)
        layers.SetHotLinkedControl(linked)
    width, height, _ = view.GetDimensions()
    millimetresPerPixel = sizeMm / max(1, min(width, height))
    with slicer.util.NodeModify(view):
        slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), sliceToRas)
        view.SetXYZOrigin(0, 0, 0)
        view.SetFieldOfView(width * millimetresPerPixel, height * millimetresPerPixel, view.GetFieldOfView()[2])
        view.UpdateMatrices()
