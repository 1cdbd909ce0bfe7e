"""The frames' times and the heart rate, from wherever Slicer's loaders leave their times."""

from collections.abc import Sequence
from typing import Any

from PhaseFlowCore.imaging.limits import heart_rate_of_cycle

_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 0.001, "msec": 0.001}


def frameTimes(node: Any, volumes: Sequence[Any]) -> list[float | None]:
    """Seconds for each of a node's volumes, or None."""
    labels = (node.GetAttribute("MultiVolume.FrameLabels") or "").split(",")
    triggerTimes = [volume.GetAttribute("DICOM.triggerTime") for volume in volumes]
    if all(triggerTimes):
        texts, unit = triggerTimes, "ms"
    elif len(labels) == len(volumes) > 1:
        texts, unit = labels, node.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits")
    elif node.IsA("vtkMRMLSequenceNode"):
        texts, unit = [node.GetNthIndexValue(index) for index in range(len(volumes))], node.GetIndexUnit()
    else:
        return [None] * len(volumes)
    try:
        return [float(text) * _SECONDS[unit] for text in texts]
    except (KeyError, ValueError):  # frame numbers, or names
        return [None] * len(volumes)


def areTriggerTimes(node: Any, volumes: Sequence[Any]) -> bool:
    """Return whether `frameTimes` gives the images' own DICOM trigger times."""
    isLabelled = node.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagName") == "TriggerTime"
    return isLabelled or all(volume.GetAttribute("DICOM.triggerTime") for volume in volumes)


def intervalOfFrames(times: Sequence[float | None]) -> float | None:
    """Seconds from one to the next of two or more evenly spaced frames."""
    if times[0] is None or times[-1] is None or times[-1] <= times[0]:
        return None
    return (times[-1] - times[0]) / (len(times) - 1)


def heartRateOfFrames(times: Sequence[float | None]) -> float | None:
    """`times` are those of frames that sample one cycle evenly."""
    return heart_rate_of_cycle((intervalOfFrames(times) or 0) * len(times))
