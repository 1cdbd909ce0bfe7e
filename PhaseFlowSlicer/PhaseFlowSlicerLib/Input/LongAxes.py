"""The long-axis cines that were loaded beside a result's stack, found by where they cut its heart."""

from typing import Any, NamedTuple

import numpy as np

from PhaseFlowSlicerLib import Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Input import Frames, Offers, Studies, Timing
from PhaseFlowSlicerLib.Output.Result import Result

_MOST_TILT, _MOST_OFFSET_MM = 0.35, 40.0
"""The sine of a plane's angle to the stack's axis, and its distance from the middle of both ventricles."""
_MOST_SLICES = 3


class LongAxis(NamedTuple):
    """One long-axis cine."""

    name: str
    frames: list[Frames.Frame]
    """From the R wave on."""
    isCertain: bool
    """It is of the result's own study, and its times span one beat. Any other is shown only if the user asks."""


def beside(result: Result) -> list[LongAxis]:
    """Return the cines of the input's study that run along the heart. Two measured stacks have no time to share."""
    source, axis = result.node("input"), Nodes.stored(result.browser, SceneFormat.AXIS_ATTRIBUTE)
    if source is None or axis is None or not result.outline.curves.is_timed:
        return []
    hasStudy, found = Studies.studyOf(source) is not None, []
    for holder in map(Nodes.holderOf, Offers.imagesOfStudy(source)):
        planes = [] if Origin.isSynthetic(holder) else _planesOf(holder, axis)
        for number, frames in enumerate(planes, 1):
            times = [frame.timeS for frame in frames]
            isBeat = Timing.heartRateOfFrames(times) is not None
            if len(frames) > 2 and (isBeat or None in times):  # perfusion and mapping series span many beats
                name = holder.GetName() + f", plane {number}" * (len(planes) > 1)
                found.append(LongAxis(name, frames, hasStudy and isBeat))
    return found


def _planesOf(holder: Any, axis: np.ndarray) -> list[list[Frames.Frame]]:
    """Return the frames of each plane that runs along the (2, 3) axis. An image sequence may hold several planes."""
    [first] = Frames.framesOf(holder, 1)
    if not (_runsAlong(first, axis) or (first.isSlice and holder.IsA("vtkMRMLSequenceNode"))):
        return []
    planes: list[list[Frames.Frame]] = []
    for frame in (frame for frame in Frames.framesOf(holder) if _runsAlong(frame, axis)):
        if own := next((plane for plane in planes if plane[0].sharesGridWith(frame)), None):
            own.append(frame)
        else:
            planes.append([frame])
    return [sorted(plane, key=lambda frame: frame.timeS or 0) for plane in planes]


def _runsAlong(frame: Frames.Frame, axis: np.ndarray) -> bool:
    normal, along = np.cross(*frame.affine[:3, :2].T), axis[1] - axis[0]
    normal /= np.linalg.norm(normal)
    middle = (frame.affine @ [0, 0, frame.voxels.shape[2] // 2, 1])[:3]
    isNear = abs(normal @ (axis.mean(0) - middle)) < _MOST_OFFSET_MM and frame.voxels.shape[2] <= _MOST_SLICES
    return bool(isNear and abs(normal @ along) < _MOST_TILT * np.linalg.norm(along))
