"""What a view must say about the very image, and the overlays, that it shows."""

from typing import Any

import numpy as np
import slicer

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Display.ShortAxis import levelOf
from PhaseFlowSlicerLib.Output.Result import Result

REAL_MARK, REAL_SURFACE_MARK = "Real image", "From the real image"
OVERLAY_MARK, PARTLY_MARK = "SYNTHETIC overlay - research only", f"PARTLY {SYNTHETIC_MARK}"
MARKS_OF_TAGS = {
    Origin.MISSING: "NO IMAGE - this one is not used",
    Origin.INTERPOLATED: "INTERPOLATED - not acquired",
    "REPAIRED": "REPAIRED - not as acquired",
}
"""By the record's tag. Every other image that was not acquired has SYNTHETIC_MARK."""


def markOfSliceView(view: Any) -> str:
    """Return the words on the origin of what a slice view shows, or nothing for another's image."""
    volumes, corners = Nodes.volumesIn(view), _corners(view)
    if marks := {
        MARKS_OF_TAGS.get(tag, SYNTHETIC_MARK) for volume in volumes for tag in Origin.tagsAt(volume, corners)
    }:
        return marks.pop() if len(marks) == 1 else SYNTHETIC_MARK
    # What was drawn from this very frame is real in its real slices, whatever its other slices are.
    own = [Nodes.browserOfProxy(volume) for volume in volumes]
    for overlay in filter(Origin.isSynthetic, _overlaysIn(view)):
        if not (Origin.isPartlyReal(overlay) and Nodes.browserOfProxy(overlay) in filter(None, own)):
            return OVERLAY_MARK
    return REAL_MARK if any(map(Origin.isPartlyReal, volumes)) else ""


def markOfThreeDView(view: Any) -> str:
    """Return the words on the origin of what a 3D view shows, or nothing for another's nodes."""
    planes = [each for each in Nodes.nodesOfClass("vtkMRMLSliceNode") if each.GetSliceVisible()]
    marks, overlays = [markOfSliceView(plane) for plane in planes], _overlaysIn(view)
    synthetic = list(filter(Origin.isSynthetic, overlays))
    if SYNTHETIC_MARK in marks or not all(map(Origin.isPartlyReal, synthetic)):
        return SYNTHETIC_MARK
    if synthetic or set(marks) & set(MARKS_OF_TAGS.values()):
        return PARTLY_MARK
    return REAL_SURFACE_MARK if any(map(Origin.isPartlyReal, overlays)) else ""


def levelOfSliceView(view: Any) -> str:
    """With the image's numbers where the panel names them, and whether it is suspect, edited, warped or generated."""
    shown, sliceToRas = Nodes.volumesIn(view)[:1], slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    for result in Result.readable():
        if any(image in shown for image in (result.proxy("cine"), result.proxy("real"))):
            longAxis = Nodes.stored(result.browser, SceneFormat.AXIS_ATTRIBUTE)
            lines = [] if longAxis is None else [levelOf(sliceToRas, longAxis)]
            if (number := result.sliceGrid().sliceIn(sliceToRas)) is not None:
                frame = result.browser.GetSelectedItemNumber()
                lines += [f"slice {number}", f"frame {frame}"] * _isNumbered(result)
                lines += _remarksOn(result, number, frame) if result.proxy("cine") in shown else []
            return "\n".join(filter(None, lines))
    return ""


def _remarksOn(result: Result, number: int, frame: int) -> list[str]:
    beat = result.outline
    cell, isEdited = beat.record.cells[number, frame], beat.record.is_edited[number, frame] and not result.recipe.masked
    appearance = beat.summary["appearance"] if cell["origin"] in ("predicted", "filled") else ""
    return ["suspect" if cell["suspect"] else "", "edited" if isEdited else "", appearance]


def _isNumbered(result: Result) -> bool:
    isNamed = any(each["slices"] for each in result.outline.summary["warning_details"])
    isEdited = result.node("draft") is not None or result.outline.record.is_edited.any()
    return bool(isNamed or isEdited or "discard" in result.liveChoices)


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
