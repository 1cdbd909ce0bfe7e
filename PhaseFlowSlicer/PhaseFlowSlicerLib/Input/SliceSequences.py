"""Stacks the sequences or MultiVolumes that Slicer makes of a study with one series for each slice."""

from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import even_levels
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.notices import Notice
from PhaseFlowSlicerLib.Input.Frames import Frame, framesOf

_SAME_PLACE_MM = 0.5


def inStacks(holders: list[Any], ofOneStudy: bool) -> list[list[Any]]:
    """The images in groups: cines of one slice that lie above each other go together, and any other stands alone.

    Two of the same slice may be two patients, unless they are known to be `ofOneStudy`.
    """
    groups: list[list[Frame]] = []
    piles: list[list[Frame]] = []
    for holder in holders:
        first, *later = framesOf(holder, most=2)
        if not (later and first.isSlice):
            groups.append([first])
        elif pile := next((pile for pile in piles if _isInLine(first, pile[0])), None):
            pile.append(first)
        else:
            piles.append([first])
    for pile in piles:
        areDistinct = len(_groupByPosition(pile, pile[0])[0]) == len(pile)
        groups += [pile] if ofOneStudy or areDistinct else [[frame] for frame in pile]
    return [[frame.owner for frame in group] for group in groups]


def sizeOfStack(frames: list[Frame]) -> tuple[int, int]:
    """The numbers of slices and of phases that single-slice frames hold."""
    counts = [len(cycle) for cycle in _groupByPosition(frames, frames[0])[0]]
    return len(counts), max(counts, key=counts.count)


def stackSlices(frames: list[Frame], chosen: Frame) -> tuple[Cine, list[Frame]]:
    """Return the cine of single-slice frames, and the frames that it uses, slice after slice.

    Where two sequences show the same slice, the later in `frames` counts.
    """
    if not all(_isInLine(frame, chosen) for frame in frames):
        raise InputError("its images are not one stack of parallel slices; load the short-axis series alone.")
    slices, warnings = _groupByPosition(frames, chosen)
    counts = [len(cycle) for cycle in slices]
    count = max(counts, key=counts.count)
    if len(set(counts)) > 1:
        uneven = f"The slices have {min(counts)} to {max(counts)} phases; each was resampled to {count}."
        warnings.append(Notice("uneven_phases", uneven))
    picks = [nearestFrames(len(cycle), count) for cycle in slices]
    slices = [[cycle[index] for index in own] for cycle, own in zip(slices, picks, strict=True)]

    levels, weights, gapWarnings = even_levels(np.array([_height(cycle[0], chosen) for cycle in slices]))
    affine = slices[0][0].affine.copy()
    if len(levels) > 1:
        affine[:3, 2] = (slices[-1][0].affine[:3, 3] - affine[:3, 3]) / (len(levels) - 1)
        stacked = f"{len(slices)} slices were stacked by their position, {levels[1] - levels[0]:.1f} mm apart."
        warnings.insert(0, Notice("slices_stacked", stacked))
    shape = (*chosen.voxels.shape[:2], len(levels), count)
    check_size(shape)
    voxels = np.empty(shape, np.result_type(*{cycle[0].voxels.dtype for cycle in slices}), order="F")
    acquired, triggers = np.zeros(shape[2:], bool), np.full(shape[2:], np.nan)
    for level, neighbours in enumerate(weights):
        blend = sum(weight * np.dstack([frame.voxels for frame in slices[at]]) for at, weight in neighbours.items())
        voxels[:, :, level] = blend if voxels.dtype.kind == "f" else np.rint(blend)
        if len(neighbours) == 1:
            [at] = neighbours
            # An image that is repeated to make up the count was acquired only once.
            acquired[level, np.unique(picks[at], return_index=True)[1]] = True
            triggers[level] = np.where(acquired[level], [frame.triggerMs for frame in slices[at]], np.nan)
    cine = Cine(
        voxels,
        affine,
        notices=(*warnings, *gapWarnings),
        chosen_slice_axis=2,
        acquired=None if acquired.all() else acquired,
        triggers_ms=None if np.isnan(triggers).all() else triggers,
        interpolated=tuple(level for level, neighbours in enumerate(weights) if len(neighbours) > 1),
    )
    return cine, [frame for cycle in slices for frame in cycle]


def nearestFrames(available: int, wanted: int) -> np.ndarray:
    """(wanted,) indices that sample a cycle of `available` frames evenly."""
    return np.round(np.arange(wanted) * available / wanted).astype(int) % available


def _groupByPosition(frames: list[Frame], reference: Frame) -> tuple[list[list[Frame]], list[Notice]]:
    cycles: dict[float, list[Frame]] = {}
    warnings: list[Notice] = []
    for frame in frames:
        height = _height(frame, reference)
        cycle = cycles.setdefault(next((key for key in cycles if abs(key - height) < _SAME_PLACE_MM), height), [])
        if cycle and cycle[0].owner is not frame.owner:
            cycle.clear()
            twice = "A slice is loaded twice; the chosen series, or else the one loaded last, was used."
            warnings = [Notice("slice_repeated", twice)]
        cycle.append(frame)
    return [sorted(cycles[key], key=lambda frame: frame.timeS or 0) for key in sorted(cycles)], warnings


def _height(frame: Frame, reference: Frame) -> float:
    normal = np.cross(reference.affine[:3, 0], reference.affine[:3, 1])
    return float((frame.affine[:3, 3] - reference.affine[:3, 3]) @ normal / np.linalg.norm(normal))


def _isInLine(frame: Frame, reference: Frame) -> bool:
    """Whether the two have the same pixels, but for a shift along their normal."""
    axes = reference.affine[:3, :2]
    shiftInPixels = np.linalg.lstsq(axes, frame.affine[:3, 3] - reference.affine[:3, 3], rcond=None)[0]
    return bool(
        frame.voxels.shape == reference.voxels.shape
        and np.allclose(frame.affine[:3, :2], axes, atol=0.005)
        and np.abs(shiftInPixels).max() < 1
    )
