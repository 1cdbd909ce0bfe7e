"""Label one stack, and run every check on it that no option changes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.heart.checks.contrast import contrast_warnings
from PhaseFlowCore.heart.checks.coverage import coverage_warnings, open_ends
from PhaseFlowCore.heart.checks.gaps import bridged, gaps_in
from PhaseFlowCore.heart.checks.masks import mask_warnings, overlap, with_rv
from PhaseFlowCore.heart.checks.presence import find_heart
from PhaseFlowCore.heart.checks.scale import scale_warnings
from PhaseFlowCore.heart.checks.slices import gap_warnings, sequence_warnings
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.mending.blanks import blank_images
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.notices import Notice

_SINGLE_SLICE = Notice(
    "single_slice", "A single slice has no volumes: sizes are areas, and the EF is this slice's change of area."
)


class Checked(NamedTuple):
    anchor: Anchor
    warnings: list[Notice]


def checked_anchor(
    stack: Stack, segmenter: HeartSegmenter, masks: Sequence[np.ndarray] = (), acquired: np.ndarray | None = None
) -> Checked:
    """Of the user's `masks`, shaped like the voxels, the one that fits best is used, or in doubt the first.

    Of a cine's frame, `acquired` (slices,) says in the file's order which are no stand-ins.
    """
    layout = Layout.of(stack)
    planes, blank = layout.planes(stack.voxels), blank_slices(layout, stack)
    seen = without_blanks(planes, blank)
    image, shown = seen[:, 0].numpy(), ~blank if acquired is None else ~blank & layout.in_file_order(acquired)
    try:
        found = find_heart(segmenter, seen, layout)
    except NoHeartError:
        if not masks:  # a mask is also the way past a heart that our segmenter misses
            raise
        found = None
    given = [Anatomy(layout.to_slices(mask).copy(), layout.grid, layout.gap_mm) for mask in masks]
    anatomy = max(given, key=partial(overlap, found=found.anatomy), default=found.anatomy) if found else given[0]

    warnings = sequence_warnings(seen, anatomy, layout, shown)
    # Among slices that are out of order, one with little LV is no gap.
    gaps = gaps_in(anatomy.areas, blank & (not masks)) & (blank | (not warnings))
    if gaps.any():
        anatomy = replace(anatomy, labels=bridged(anatomy.labels, gaps))
    if found and masks:
        warnings += mask_warnings(anatomy, found.anatomy, layout)
        anatomy = with_rv(anatomy, found.anatomy)
    heart = found if found and anatomy is found.anatomy else Closeup.of(anatomy, image)

    ends = open_ends(heart, shown)
    warnings = [*scale_warnings(heart, has_ends=not any(ends)), *warnings]
    if len(image) == 1:
        warnings.append(_SINGLE_SLICE)
    elif not warnings:  # any of those explains a strange shape better
        warnings += coverage_warnings(heart, ends)
    warnings += gap_warnings(anatomy, layout, gaps, blank)
    warnings += contrast_warnings(found or heart, image[anatomy.lv_slices[len(anatomy.lv_slices) // 2]])
    if stack.voxels.dtype.kind == "f" and (missing := int((~np.isfinite(stack.voxels)).sum())):
        sentence = f"{missing} voxels are NaN or infinite; where they move, their neighbours' values stand in."
        warnings.append(Notice("voxels_not_finite", sentence))
    return Checked(Anchor(stack, layout, planes, anatomy), warnings)


def blank_slices(layout: Layout, stack: Stack) -> np.ndarray:
    """(slices,). Where all seem so, as in heavy noise, the segmenter is the better judge."""
    blank = blank_images(layout.to_slices(stack.voxels)[:, None])[:, 0]
    return blank & ~blank.all()


def without_blanks(planes: Tensor, blank: np.ndarray) -> Tensor:
    """Neighbours stand in for blank slices between them, so that the segmenter keeps the heart on either side."""
    kept = np.flatnonzero(~blank)
    if not (between := np.flatnonzero(blank[: kept[-1]] & (np.arange(kept[-1]) > kept[0]))).size:
        return planes
    planes = planes.clone()
    planes[between] = planes[kept[np.abs(between[:, None] - kept).argmin(1)]]
    return planes
