"""Choose the slices to show, and turn them the usual way."""

import numpy as np

from PhaseFlowCore.figures.summary import ed_index
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV, RV

_LEVELS = {"Base": 0.19, "Middle": 0.5, "Apex": 0.75}


def upright(result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cine and labels as (row, column, slice, t) views, RV left and inferior wall down, and the spacing of both."""
    slice_axis, spacing = result.ed.slice_axis, result.ed.spacing
    across, down = (axis for axis in range(3) if axis != slice_axis)
    lateral, inferior = _directions(result)
    if turned := abs(lateral[down]) > abs(lateral[across]):
        across, down = down, across
    across_step = -1 if lateral[across] < 0 else 1
    down_step = -across_step if turned else across_step  # Where nothing tells: a rotation, never a mirror image.
    if abs(inferior[down]) > 0.3:
        down_step = 1 if inferior[down] > 0 else -1
    cine, labels = (
        array.transpose(down, across, slice_axis, 3)[::down_step, ::across_step]
        for array in (result.cine, result.labels)
    )
    return cine, labels, spacing[[down, across]]


def _directions(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """From the RV to the LV, and towards the inferior wall, each (3,) along the array's axes."""
    axes = result.ed.affine[:3, :3] / result.ed.spacing
    if result.wall is not None:
        return -result.wall.septum @ axes, result.wall.inferior @ axes
    rv, lv = (np.argwhere(result.labels[..., ed_index(result.summary)] == label) for label in (RV, LV))
    return (lv.mean(0) - rv.mean(0)) * result.ed.spacing if len(rv) and len(lv) else np.zeros(3), -axes[2]


def choose_slices(labels: np.ndarray, interest: np.ndarray) -> dict[str, int]:
    """Slice indices by level, from (row, column, slice) labels. The base is the end where the heart is wider.

    In each third, the slice of most `interest` goes before the usual one.
    """
    slices = np.flatnonzero((labels == LV).any(axis=(0, 1)))
    if len(slices) < len(_LEVELS):
        return {f"Slice {index}": int(index) for index in slices}
    areas, half = (labels[:, :, slices] > 0).sum(axis=(0, 1)), len(slices) // 2
    if areas[:half].sum() < areas[-half:].sum():
        slices = slices[::-1]
    chosen = {}
    for (name, level), third in zip(_LEVELS.items(), np.array_split(np.arange(len(slices)), 3), strict=True):
        usual = int(level * len(slices))
        index = int(slices[max((interest[slices[place]], -abs(place - usual), place) for place in third)[2]])
        chosen[f"{name}, slice {index}"] = index
    return chosen
