"""Which images were acquired and which were made. Each frame carries that itself, slice by slice."""

from typing import Any

import numpy as np

from PhaseFlowSlicerLib import Arrays, Nodes, SceneFormat

_ON_SLICE = 0.05
"""In slices. Further off, a view blends in the neighbour."""


def isSynthetic(node: Any) -> bool:
    """In any part. A proxy answers for the frame that it shows, and a sequence for all."""
    return bool(node.GetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE))


def isPartlyReal(node: Any) -> bool:
    """Of a result's frame: some or all of its slices are, or come from, acquired images."""
    return bool(node.GetAttribute(SceneFormat.COPY_ATTRIBUTE))


def hasStandIns(node: Any) -> bool:
    return bool(node.GetAttribute(SceneFormat.STAND_IN_ATTRIBUTE))


def markSynthetic(holder: Any) -> None:
    """A node, with all its frames if it is a sequence."""
    isSequence = holder.IsA("vtkMRMLSequenceNode")
    for node in (*Nodes.itemsOf(holder), holder, Nodes.proxyOf(holder)) if isSequence else (holder,):
        if node is not None:
            node.SetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE, "true")


def markMadeSlices(frame: Any, acquired: np.ndarray, axis: int, areStandIns: bool = False) -> None:
    """`acquired` is (slices,) bool. It is kept as places, since saving may reverse a volume's slices."""
    frame.SetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE, None if acquired.all() else "true")
    frame.SetAttribute(SceneFormat.STAND_IN_ATTRIBUTE, "true" if areStandIns and not acquired.all() else None)
    if acquired.any() and not acquired.all() and frame.IsA("vtkMRMLVolumeNode"):
        affine = Arrays.affineOf(frame)
        points = affine[:3, 3] + np.outer(np.flatnonzero(acquired), affine[:3, axis])
        Nodes.store(frame, SceneFormat.ACQUIRED_ATTRIBUTE, {"axis": axis, "points": points.round(2)})


def acquiredSlices(volume: Any, axis: int) -> np.ndarray:
    """(slices,) bool."""
    acquired = np.full(volume.GetImageData().GetDimensions()[axis], not isSynthetic(volume))
    places = Nodes.stored(volume, SceneFormat.ACQUIRED_ATTRIBUTE)
    if places and places["axis"] == axis:
        heights = _heights(volume, places["points"], axis)
        acquired |= (np.abs(np.arange(len(acquired))[:, None] - heights) < _ON_SLICE).any(axis=1)
    return acquired


def isMadeAt(volume: Any, points: np.ndarray) -> bool:
    """Whether a plane shows anything made. `points` are its corners, (n, 3) in world millimetres."""
    places = Nodes.stored(volume, SceneFormat.ACQUIRED_ATTRIBUTE)
    if not places or volume.GetParentTransformNode():
        return isSynthetic(volume)
    heights = _heights(volume, points, places["axis"])
    made = np.flatnonzero(~acquiredSlices(volume, places["axis"]))
    return bool(((made > heights.min() - 1 + _ON_SLICE) & (made < heights.max() + 1 - _ON_SLICE)).any())


def _heights(volume: Any, points: np.ndarray, axis: int) -> np.ndarray:
    toIndex = np.linalg.inv(Arrays.affineOf(volume))[axis]
    return np.asarray(points @ toIndex[:3] + toIndex[3])
