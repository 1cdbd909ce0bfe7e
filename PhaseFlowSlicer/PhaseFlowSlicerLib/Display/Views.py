"""Arranges the views. Only Slicer's own layouts are used, so that a saved scene opens anywhere."""

from typing import Any

import numpy as np
import slicer

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays
from PhaseFlowSlicerLib.Display.ShortAxis import Framing, frameHeart, planeThrough
from PhaseFlowSlicerLib.Output.Result import Result

LAYOUTS = {
    "3D": slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalPlotView,
    "plain": slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotView,
    "table": slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotTableView,
}
"""By what they show beside the three slice views and the chart."""
_NARROW_3D = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
"""The 3D view in the place of the chart."""
_VIEWS = ("Red", "Green", "Yellow")
BARE_VIEW = _LONG_AXIS_VIEW = _VIEWS[2]
_LONG_AXIS_FIELD_MM = 190.0


def showResult(result: Result, layoutName: str) -> None:
    """Play it: at three levels, or, where its cine plays too, with its contours, and then real beside synthetic."""
    setLayout(layoutName or ("3D" if Application.hasRoomForThreeAbreast() else "plain"))
    framing, cine, real = result.framing(), result.proxy("cine"), result.proxy("real")
    result.browser.SetAttribute(SceneFormat.BARE_VIEW_ATTRIBUTE, BARE_VIEW if real else None)
    if real:
        for name, volume in zip(_VIEWS, (cine, real, cine), strict=True):
            _showInView(name, volume, framing.middle, framing.sizeMm, linked=True)
    else:
        showAtThreeLevels(cine, framing)
    if volume := result.proxy("longAxis"):
        middle = volume.GetImageData().GetDimensions()[2] // 2
        plane = planeThrough(Arrays.affineOf(volume), middle, framing.middle[:3, 3])
        _showInView(_LONG_AXIS_VIEW, volume, plane, max(framing.sizeMm, _LONG_AXIS_FIELD_MM), linked=False)
    filled = np.nonzero(~result.outline.record.is_given)[0].tolist()
    if filled and real and result.job == "complete":
        middle = result.sliceGrid().numberAt(framing.middle[:3, 3])
        mostFilled = max(set(filled), key=lambda number: (filled.count(number), -abs(number - middle)))
        jump(result, result.sliceGrid().pointIn(mostFilled))
    Overlays.bringOn(result)
    _aimCameras(framing)
    result.browser.SetPlaybackLooped(True)
    result.browser.SetPlaybackActive(True)


def jump(result: Result, point: np.ndarray, level: int = 0) -> None:
    """Scroll the view of a level (0 is red) to a point; or all, where they show one slice side by side."""
    views = [Application.scene().GetSingletonNode(name, "vtkMRMLSliceNode") for name in _VIEWS]
    if None in views:  # no main window
        return
    views = [view for view in views if not showsLongAxis(result, view)] or views
    level = min(level, len(views) - 1)
    for view in views if result.proxy("real") else [views[level if views[level].IsMappedInLayout() else 0]]:
        view.JumpSliceByOffsetting(*point)


def showsLongAxis(result: Result, view: Any) -> bool:
    """Return whether a slice view shows the long-axis cine that plays beside a result."""
    return Nodes.volumesIn(view)[:1] == [result.proxy("longAxis")]


def redView() -> Any:
    """Return the red view's node, or None without a main window."""
    return Application.scene().GetSingletonNode(_VIEWS[0], "vtkMRMLSliceNode")


def sliceInRedView(result: Result) -> int | None:
    """Return the number of the result's slice that the red view shows, if it shows one."""
    if Nodes.volumeInRedView() not in filter(None, (result.proxy("cine"), result.proxy("real"))):
        return None
    return result.sliceGrid().sliceIn(slicer.util.arrayFromVTKMatrix(redView().GetSliceToRAS()))


def showVolume(volume: Any) -> None:
    """Show an image in its own plane, whole."""
    shape = volume.GetImageData().GetDimensions()
    showAtThreeLevels(volume, frameHeart(Stack(np.ones(shape, np.uint8), Arrays.affineOf(volume)), margin=1))
    if browser := Nodes.browserOfProxy(volume):
        Application.showPlayBar(browser)


def showAtThreeLevels(volume: Any, framing: Framing) -> None:
    """Show a volume's base, middle and apex in the red, green and yellow views."""
    for name, sliceToRas in zip(_VIEWS, (framing.base, framing.middle, framing.apex), strict=True):
        _showInView(name, volume, sliceToRas, framing.sizeMm, linked=False)


def layout() -> str | None:
    """The key of LAYOUTS, or None for any other layout."""
    shown = [node.GetViewArrangement() for node in Nodes.nodesOfClass("vtkMRMLLayoutNode")]
    return next((name for name, arrangement in (*LAYOUTS.items(), ("3D", _NARROW_3D)) if arrangement in shown), None)


def isThreeAbreast() -> bool:
    """Return whether the layout is the one that needs a wide window."""
    return any(node.GetViewArrangement() == LAYOUTS["3D"] for node in Nodes.nodesOfClass("vtkMRMLLayoutNode"))


def setLayout(name: str) -> None:
    """Switch to one of LAYOUTS, or to its narrow form in a small window."""
    for node in Nodes.nodesOfClass("vtkMRMLLayoutNode"):
        isTooWide = name == "3D" and not Application.hasRoomForThreeAbreast()
        node.SetViewArrangement(_NARROW_3D if isTooWide else LAYOUTS[name])
    Application.applicationLogic().PropagatePlotChartSelection()
    Application.applicationLogic().PropagateTableSelection()


def _showInView(name: str, volume: Any, sliceToRas: np.ndarray, sizeMm: float, linked: bool) -> None:
    kinds = ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode")
    view, layers = (Application.scene().GetSingletonNode(name, kind) for kind in kinds)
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


def _aimCameras(framing: Framing) -> None:
    """From the side and a little from above, with the base at the top and the RV on the left."""
    view = Application.scene().GetSingletonNode("1", "vtkMRMLViewNode")
    right, _, up, centre = framing.middle[:3].T
    if framing.longAxis is not None:
        up = up * np.sign(up @ (framing.longAxis[0] - framing.longAxis[1]))
    for camera in Nodes.nodesOfClass("vtkMRMLCameraNode"):
        if view is not None and camera.GetLayoutName() == view.GetLayoutName():
            toward = np.cross(right, up)
            camera.SetFocalPoint(centre)
            camera.SetPosition(centre + 1.9 * framing.sizeMm * (toward + 0.25 * up))
            camera.SetViewUp(up)
            camera.ResetClippingRange()
            view.SetBoxVisible(False)
            view.SetAxisLabelsVisible(False)
