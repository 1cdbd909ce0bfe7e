"""The heart rate, from wherever Slicer's loaders leave their times."""

from collections.abc import Sequence
from typing import Any

from PhaseFlowCore.imaging.limits import heart_rate_of_cycle
from PhaseFlowSlicerLib import Application

_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 0.001, "msec": 0.001}
_HEART_RATE_TAG, _NOMINAL_INTERVAL_TAG = "0018,1088", "0018,1062"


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


def heartRateOfFrames(times: Sequence[float | None]) -> float | None:
    """`times` are those of two or more frames that sample one cycle evenly."""
    if times[0] is None or times[-1] is None:
        return None
    return heart_rate_of_cycle((times[-1] - times[0]) * len(times) / (len(times) - 1))


def statedHeartRate(instanceUIDs: Sequence[str]) -> float | None:
    """What the DICOM header of the first instance says."""
    for path in Application.dicomFiles(instanceUIDs[:1]):
        rate, intervalMs = (
            _number(Application.dicomValue(path, tag)) for tag in (_HEART_RATE_TAG, _NOMINAL_INTERVAL_TAG)
        )
        return heart_rate_of_cycle(60 / rate if rate else 0) or heart_rate_of_cycle(intervalMs / 1000)
    return None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0
