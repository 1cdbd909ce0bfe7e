"""The 3D or single-slice frames that a node holds, with its parent transform applied."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.errors import InputError
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Input import Timing


@dataclass(frozen=True, eq=False)
class Frame:
    """One volume of a node, in world coordinates."""

    voxels: np.ndarray
    """(x, y, z); may be a view of the node's memory."""
    affine: np.ndarray
    """(4, 4), to world millimetres."""
    owner: Any
    """The volume or sequence node."""
    timeS: float | None = None
    triggerMs: float = np.nan
    """Its DICOM trigger time, where that is known."""
    isResampled: bool = False

    @property
    def isSlice(self) -> bool:
        """Whether it has a single slice."""
        return self.voxels.shape[2] == 1

    def sharesGridWith(self, other: "Frame") -> bool:
        """Return whether both have the same size and position."""
        return self.voxels.shape == other.voxels.shape and np.allclose(self.affine, other.affine, atol=0.01)


def isGreyVolume(node: Any) -> bool:
    """Label maps and colour images are scalar volumes too, as Slicer's classes go."""
    return (
        node is not None
        and node.GetClassName() == "vtkMRMLScalarVolumeNode"
        and node.GetImageData() is not None
        and node.GetImageData().GetPointData().GetScalars() is not None
        and node.GetImageData().GetNumberOfScalarComponents() == 1
    )


def isInPlace(node: Any) -> bool:
    """Return whether no transform moves the node."""
    matrix = _linearPart(Nodes.toWorld(node))
    return matrix is not None and bool(np.allclose(matrix, np.eye(4)))


def isImage(node: Any) -> bool:
    """A grey volume, a MultiVolume or a sequence of grey volumes."""
    if node.IsA("vtkMRMLSequenceNode"):
        return node.GetNumberOfDataNodes() > 0 and isGreyVolume(node.GetNthDataNode(0))
    return isGreyVolume(node) or (node.IsA("vtkMRMLMultiVolumeNode") and node.GetImageData() is not None)


def framesOf(node: Any, most: int | None = None) -> list[Frame]:
    """`node` is a scalar volume, a MultiVolume or a sequence."""
    placed = node
    if node.IsA("vtkMRMLSequenceNode"):
        volumes, placed = Nodes.itemsOf(node)[:most], Nodes.proxyOf(node)
    elif node.IsA("vtkMRMLMultiVolumeNode") and node.GetImageData():
        voxels, affine = Arrays.voxelsOf(node.GetImageData()), Arrays.affineOf(node)
        frames = np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), 3, 0)
        volumes = [Arrays.makeVolume(frame, affine) for frame in frames[:most]]
    else:
        volumes = [node]
    if not volumes or not all(isGreyVolume(volume) for volume in volumes):
        raise InputError("it holds no grey-scale image; choose a short-axis MRI volume or cine.")
    transform = Nodes.toWorld(placed) if placed else vtk.vtkGeneralTransform()
    times, areTriggers = Timing.frameTimes(node, volumes), Timing.areTriggerTimes(node, volumes)
    return [_frame(volume, node, transform, time, areTriggers) for volume, time in zip(volumes, times, strict=True)]


def _frame(volume: Any, owner: Any, transform: Any, timeS: float | None, isTrigger: bool) -> Frame:
    matrix = _linearPart(transform)
    if isWarped := matrix is None:
        volume = Arrays.makeVolume(Arrays.voxelsOf(volume.GetImageData()), Arrays.affineOf(volume))
        volume.ApplyTransform(transform)
        matrix = np.eye(4)
    voxels = Arrays.voxelsOf(volume.GetImageData())
    triggerMs = round(1000 * timeS, 6) if isTrigger and timeS is not None else np.nan
    return Frame(voxels, matrix @ Arrays.affineOf(volume), owner, timeS, triggerMs, isWarped)


def _linearPart(transform: Any) -> np.ndarray | None:
    """The (4, 4) matrix, or None if the transform warps."""
    linear = vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(transform, linear):
        return None
    return np.asarray(slicer.util.arrayFromVTKMatrix(linear.GetMatrix()))
