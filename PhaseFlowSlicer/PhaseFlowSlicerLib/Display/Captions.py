"""What a view must say about the very image, and the overlays, that it shows."""

from typing import Any

import numpy as np
import slicer

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Display.ShortAxis import levelOf
from PhaseFlowSlicerLib.Output.Result import Result

REAL_MARK, REAL_SURFACE_MARK = "Real image", "From the real image"
OVERLAY_MARK = "SYNTHETIC overlay - research only"


def markOfSliceView(view: Any) -> str:
    volumes, corners = Nodes.volumesIn(view), _corners(view)
    if any(Origin.isMadeAt(volume, corners) for volume in volumes):
        return SYNTHETIC_MARK
    if any(map(Origin.isSynthetic, _overlaysIn(view))):
        return OVERLAY_MARK
    return REAL_MARK if any(volume.GetAttribute(SceneFormat.COPY_ATTRIBUTE) for volume in volumes) else ""


def markOfThreeDView(view: Any) -> str:
    planes = [each for each in Nodes.nodesOfClass("vtkMRMLSliceNode") if each.GetSliceVisible()]
    marks, overlays = [markOfSliceView(plane) for plane in planes], _overlaysIn(view)
    if SYNTHETIC_MARK in marks or any(map(Origin.isSynthetic, overlays)):
        return SYNTHETIC_MARK
    return REAL_SURFACE_MARK if any(node.GetAttribute(SceneFormat.COPY_ATTRIBUTE) for node in overlays) else ""


def levelOfSliceView(view: Any) -> str:
    shown = Nodes.volumesIn(view)[:1]
    for result in Result.readable():
        if any(image in shown for image in (result.proxy("cine"), result.proxy("real"), result.node("ed"))):
            longAxis = Nodes.stored(result.browser, SceneFormat.AXIS_ATTRIBUTE)
            return "" if longAxis is None else levelOf(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()), longAxis)
    return ""


def _corners(view: Any) -> np.ndarray:
    """(4, 3) in world millimetres."""
    width, height, _ = view.GetDimensions()
    return np.array([view.GetXYToRAS().MultiplyPoint((x, y, 0, 1))[:3] for x in (0, width) for y in (0, height)])


def _overlaysIn(view: Any) -> list[Any]:
    """The nodes drawn in it, but for a slice view's images."""
    isSlice, drawn = view.IsA("vtkMRMLSliceNode"), []
    for display in Nodes.nodesOfClass("vtkMRMLDisplayNode"):
        if display.IsA("vtkMRMLVolumeDisplayNode") or not display.GetVisibility():
            continue
        # Slicer draws a transform in every slice view, whichever its display node names.
        isHere = display.GetVisibility(view.GetID()) or (isSlice and display.IsA("vtkMRMLTransformDisplayNode"))
        if isHere and (display.GetVisibility2D() if isSlice else display.GetVisibility3D()):
            drawn.append(display.GetDisplayableNode())
    if isSlice and (layers := view.GetScene().GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")):
        drawn.append(layers.GetNodeReference("labelVolume"))
    return list(filter(None, drawn))
