"""The chosen volume or cine as one Stack or Cine."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Input import Frames, Timing
from PhaseFlowSlicerLib.Input.SliceSequences import sequencesOfStack, stackSlices


@dataclass(frozen=True)
class Source:
    """A snapshot: the nodes may change or go while the engine runs."""

    node: Any
    name: str
    image: Stack | Cine
    windowLevel: tuple[float, float]
    instanceUIDs: tuple[str, ...]
    """The DICOM instances that a derived series may refer to; none once a transform has moved the image off them."""


def frameCount(node: Any) -> int:
    """At least the number of frames in a cycle; 1 for a single volume."""
    if node.IsA("vtkMRMLMultiVolumeNode") and node.GetImageData():
        return int(node.GetImageData().GetNumberOfScalarComponents())
    sequence = Nodes.sequenceOf(node)
    return int(sequence.GetNumberOfDataNodes()) if sequence else 1


def isSynthetic(node: Any) -> bool:
    return bool(node.GetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE))


def readSource(node: Any) -> Source:
    sequence = Nodes.sequenceOf(node)
    name = (sequence or node).GetName()
    try:
        if isSynthetic(node):
            raise InputError("it is itself synthetic; choose the real image that it was made from.")
        image, instanceUIDs = _read(node, sequence)
    except InputError as error:
        raise InputError(f"Cannot use “{name}”: {str(error)[0].lower()}{str(error)[1:]}") from error
    shown = Nodes.proxyOf(sequence) if node is sequence else node
    warnings = (*json.loads((sequence or node).GetAttribute(SceneFormat.WARNINGS_ATTRIBUTE) or "[]"), *image.warnings)
    heartRate = Timing.statedHeartRate(instanceUIDs) or image.heart_rate
    moved = shown is not None and not Frames.isInPlace(shown)
    return Source(
        node,
        name,
        replace(image, heart_rate=heartRate, warnings=warnings),
        _windowLevel(shown, image),
        () if moved else instanceUIDs,
    )


def _read(node: Any, sequence: Any) -> tuple[Stack | Cine, tuple[str, ...]]:
    frames = Frames.framesOf(sequence or node)
    if sequence and frames[0].isSlice:
        others = [frame for other in sequencesOfStack(sequence, frames[0]) for frame in Frames.framesOf(other)]
        voxels, affine, warnings, frames = stackSlices([*others, *frames], chosen=frames[0])
    else:
        first = frames[0]
        if not all(frame.sharesGridWith(first) for frame in frames):
            raise InputError("its frames do not share one position and size; load the short-axis series alone.")
        check_size((*first.voxels.shape, len(frames)))
        voxels, affine, warnings = np.stack([frame.voxels.T for frame in frames]).T, first.affine, []
    warnings += dict.fromkeys(frame.warning for frame in frames if frame.warning)
    instanceUIDs = tuple(dict.fromkeys(uid for frame in frames for uid in frame.instanceUIDs))
    if voxels.shape[3] == 1:
        return Stack(voxels[..., 0], affine, None, tuple(warnings)), instanceUIDs
    heartRate = Timing.heartRateOfFrames([frame.timeS for frame in frames[: voxels.shape[3]]])
    return Cine(voxels, affine, heartRate, tuple(warnings)), instanceUIDs


def _windowLevel(volume: Any, image: Stack | Cine) -> tuple[float, float]:
    display = volume.GetDisplayNode() if volume else None
    if display and display.GetWindow() > 0:
        return display.GetWindow(), display.GetLevel()
    low, high = np.nanpercentile(image.voxels[::2, ::2], [0.1, 99.9])
    return float(high - low), float(high + low) / 2
