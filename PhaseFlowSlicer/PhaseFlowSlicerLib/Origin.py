"""Where each image of a node came from. Each frame holds its slices' tags itself, as the engine's record gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.study.record import Record
from PhaseFlowSlicerLib import Arrays, Nodes, SceneFormat

ACQUIRED, MISSING, INTERPOLATED, SYNTHETIC = "ACQUIRED", "NO IMAGE", "INTERPOLATED", "SYNTHETIC"
"""Some of the words in `Record.tags`."""

_ON_SLICE = 0.05
"""In slices. Further off, a view blends in the neighbour."""


def isSynthetic(node: Any) -> bool:
    """Return whether any part was not acquired. A proxy answers for the frame that it shows, and a sequence for all."""
    return bool(node.GetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE))


def isPartlyReal(node: Any) -> bool:
    """Return whether some slices of a result's frame are, or come from, acquired images."""
    return bool(node.GetAttribute(SceneFormat.COPY_ATTRIBUTE))


def isOurOutput(node: Any) -> bool:
    """Return whether PhaseFlow made or changed any of its images, as opposed to finding gaps among them."""
    _axis, tags = sliceTags(node)
    return isSynthetic(node) and (tags is None or not set(tags) <= {ACQUIRED, MISSING, INTERPOLATED})


def markSynthetic(holder: Any) -> None:
    """Mark the whole of a node, with all its frames if it is a sequence."""
    isSequence = holder.IsA("vtkMRMLSequenceNode")
    for node in (*Nodes.itemsOf(holder), holder, Nodes.proxyOf(holder)) if isSequence else (holder,):
        if node is not None:
            node.SetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE, "true")
            node.SetAttribute(SceneFormat.TAGS_ATTRIBUTE, None)


def markSlices(frame: Any, tags: Sequence[str] | np.ndarray, axis: int) -> None:
    """Give one frame the (slices,) tags of its images along `axis`."""
    isWhole = set(tags) == {ACQUIRED}
    frame.SetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE, None if isWhole else "true")
    frame.SetAttribute(SceneFormat.TAGS_ATTRIBUTE, None)
    if not isWhole and frame.IsA("vtkMRMLVolumeNode"):
        value = {"axis": axis, "tags": list(map(str, tags)), "axes": Arrays.affineOf(frame)[:3, :3].round(3)}
        Nodes.store(frame, SceneFormat.TAGS_ATTRIBUTE, value)


def tagsOfInput(image: Stack | Cine) -> np.ndarray:
    """Return the (slices, t) tags of an image as it was read. A stack has one frame."""
    shape = image.voxels.shape[image.slice_axis], (*image.voxels.shape, 1)[3]
    origin = np.where(
        np.ones(shape) if image.acquired is None else image.acquired.reshape(shape), "acquired", "missing"
    )
    record = Record.from_fields({"origin": origin}, image.synthetic)
    return record.updated(np.isin(record["slice"], image.interpolated), origin="interpolated").tags


def sliceTags(volume: Any) -> tuple[int, np.ndarray | None]:
    """Return the slice axis and the (slices,) tags in the volume's present order, or None if it has none that fit."""
    value = Nodes.stored(volume, SceneFormat.TAGS_ATTRIBUTE)
    image = volume.GetImageData() if value and volume.IsA("vtkMRMLVolumeNode") else None
    if image is None or image.GetDimensions()[value["axis"]] != len(value["tags"]):
        return 2, None
    isReversed = value["axis"] == 2 and Arrays.wasReversed(volume, value["axes"])
    return value["axis"], np.array(value["tags"][:: -1 if isReversed else 1])


def tagsAt(volume: Any, points: np.ndarray) -> set[str]:
    """Return the tags of the images that a plane shows, but for ACQUIRED. `points` are its (n, 3) corners in RAS."""
    axis, tags = sliceTags(volume)
    if tags is None:
        return {SYNTHETIC} if isSynthetic(volume) else set()
    if not volume.GetParentTransformNode():
        toIndex, numbers = np.linalg.inv(Arrays.affineOf(volume))[axis], np.arange(len(tags))
        heights = np.clip(points @ toIndex[:3] + toIndex[3], 0, len(tags) - 1)
        tags = tags[(numbers > heights.min() - 1 + _ON_SLICE) & (numbers < heights.max() + 1 - _ON_SLICE)]
    return set(tags.tolist()) - {ACQUIRED}
