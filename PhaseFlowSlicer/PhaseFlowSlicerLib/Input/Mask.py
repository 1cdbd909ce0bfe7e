"""A segmentation node as the engine's ED mask."""

from typing import Any

import slicer

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.labels import merge_segments
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Nodes, Origin
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Segments import labelsOf


def readMask(node: Any, image: Stack | Cine) -> Stack:
    """Labels on the image's grid. The segments mean what they would in a .seg.nrrd on the command line."""
    try:
        return _read(node, image)
    except InputError as error:
        raise InputError(f"Cannot use “{node.GetName()}” as the ED mask: {error}") from error


def movesWithABeat(node: Any) -> bool:
    """Return whether a segmentation is part of a result, and so cannot serve as a mask."""
    return Result.owning(node) is not None or Origin.isSynthetic(Nodes.holderOf(node))


def _read(node: Any, image: Stack | Cine) -> Stack:
    if movesWithABeat(node):
        raise InputError("it moves with the beat; click “Correct contours” to edit it.")
    copy = slicer.vtkMRMLSegmentationNode()
    segmentation, shape, toWorld = copy.GetSegmentation(), image.voxels.shape[:3], Nodes.toWorld(node)
    segmentation.DeepCopy(node.GetSegmentation())
    if segmentation.GetNumberOfSegments():
        copy.CreateBinaryLabelmapRepresentation()
    segments = [
        (segmentation.GetSegment(each).GetName() or "", labelsOf(copy, {each: 1}, shape, image.affine, toWorld) > 0)
        for each in segmentation.GetSegmentIDs()
    ]
    if not any(inside.any() for _, inside in segments):
        raise InputError("it is empty or lies outside the image; choose this image's segmentation.")
    merged = merge_segments(segments, Stack(segments[0][1], image.affine))
    return Stack(merged.voxels, image.affine, notices=merged.notices)
