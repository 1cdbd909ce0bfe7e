"""Window and level."""

from typing import Any

import numpy as np

from PhaseFlowSlicerLib import Arrays
from PhaseFlowSlicerLib.Output.Result import Result

_HEADROOM = 0.1
"""Above the brightest blood, as a fraction of the window, so that blood keeps its texture."""


def fitToHeart(result: Result) -> None:
    """From the darkest to the brightest of the heart's own box at ED, whatever fat or coils do further out."""
    labels, ed = result.edLabels().voxels, result.node("cine").GetNthDataNode(result.edFrame)
    voxels, points = Arrays.voxelsOf(ed.GetImageData()), np.argwhere(labels)
    box = tuple(map(slice, points.min(axis=0), points.max(axis=0) + 1))
    low, high = np.nanpercentile(voxels[box], 1), np.nanpercentile(voxels[labels > 0], 99)
    high += _HEADROOM * (high - low)
    for display in displaysOf(result):
        setWindowLevel(display, float(high - low), float(high + low) / 2)


def displaysOf(result: Result) -> list[Any]:
    """Those of its images, which share one window."""
    return list(filter(None, map(result.display, ("cine", "real"))))


def share(result: Result, changed: Any) -> None:
    """Give all of a result's images the window of the display node `changed`."""
    for display in displaysOf(result):
        setWindowLevel(display, changed.GetWindow(), changed.GetLevel())


def setWindowLevel(display: Any, window: float, level: float) -> None:
    """Fix a display node's window and level."""
    if display.GetAutoWindowLevel() or (display.GetWindow(), display.GetLevel()) != (window, level):
        wasModifying = display.StartModify()
        display.SetAutoWindowLevel(False)  # else the brightness would flicker from frame to frame
        display.SetWindowLevel(window, level)
        display.EndModify(wasModifying)
