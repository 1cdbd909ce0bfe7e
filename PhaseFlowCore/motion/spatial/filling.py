"""Make the missing images of a study from each slice's nearest acquired ones, carried along the beat's motion."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.masks import blended_labels, smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.morphing import morph
from PhaseFlowCore.geometry.planar import warp
from PhaseFlowCore.geometry.smoothing import lost_detail
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.motion.spatial.bridging import Bridge, Bridges
from PhaseFlowCore.motion.spatial.timeline import Timeline
from PhaseFlowCore.motion.voxels import as_type
from PhaseFlowCore.vocabulary import Progress


def fill(study: Study, timeline: Timeline, device: torch.device, progress: Progress) -> None:
    """Write images and labels into the cells of `study` that were not acquired."""
    bridges, count = Bridges(study, timeline, device), study.frame_count
    for index in np.flatnonzero(study.acquired.any(1)).tolist():
        progress("Filling the missing images", 0.75 + 0.25 * index / len(study.acquired))
        known = np.flatnonzero(study.acquired[index]).tolist()
        for start, end in pairwise([*known, known[0] + count]):
            if end - start > 1:
                bridge = bridges.across(index, start, end)
                ends, frames = [start, end % count], np.arange(start + 1, end) % count
                images = to_planes(study.images[index, ends]).to(device)
                study.images[index, frames] = as_type(_images(images, bridge, bridges.box), study.images.dtype)
                study.labels[index, frames] = _labels(study.labels[index, ends], bridge, bridges.box)
    _fill_lost_slices(study, bridges.box, device)


def _images(ends: Tensor, bridge: Bridge, box: tuple[slice, slice]) -> Tensor:
    """(n, rows, columns) between the (2, 1, rows, columns) `ends`."""
    low, high = torch.aminmax(ends)
    span = (high - low).clamp_min(1e-30)
    ends, shares = (ends - low) / span, bridge.shares
    images = _crisp_blend(ends[0], ends[1], shares)
    carried = _crisp_blend(*_carried(ends[..., *box], bridge, "bicubic"), shares)
    # No more than half again, or a neighbour's bright tissue would haze this slice's lung.
    images[..., *box] = carried + torch.minimum(bridge.shading / span, carried / 2)
    return images[:, 0].clamp_(0, 1).mul_(span).add_(low)


def _crisp_blend(first: Tensor, second: Tensor, shares: Tensor) -> Tensor:
    return torch.lerp(first, second, shares).addcmul_(shares * (1 - shares), lost_detail(first, second))


def _labels(ends: np.ndarray, bridge: Bridge, box: tuple[slice, slice]) -> np.ndarray:
    labels = ends[(bridge.shares.flatten() > 0.5).int().cpu().numpy()]
    if ends[:, *box].any():
        masks = smoothed_masks(to_masks(ends[:, *box]).to(bridge.shares.device))
        labels[:, *box] = to_labels(torch.lerp(*_carried(masks, bridge, "bilinear"), bridge.shares)).cpu().numpy()
    return labels


def _carried(ends: Tensor, bridge: Bridge, mode: str) -> tuple[Tensor, Tensor]:
    first, second = (
        warp(ends[[end]].expand(len(pull), -1, -1, -1), pull, mode) for end, pull in enumerate(bridge.pulls)
    )
    return first, second


def _fill_lost_slices(study: Study, box: tuple[slice, slice], device: torch.device) -> None:
    """From the slices on either side. One at the end of the stack repeats its neighbour, with no labels."""
    present = np.flatnonzero(study.acquired.any(1))
    for index in np.flatnonzero(~study.acquired.any(1)):
        place = np.searchsorted(present, index)
        sides = present[np.clip([place - 1, place], 0, len(present) - 1)]
        if sides[0] == sides[1]:
            study.images[index], study.labels[index] = study.images[sides[0]], 0
            continue
        share = torch.full((study.frame_count,), float((index - sides[0]) / np.ptp(sides)), device=device)
        first, second = (to_planes(study.images[side])[:, 0].to(device) for side in sides)
        study.images[index] = as_type(morph(first, second, share, box), study.images.dtype)
        first, second = torch.from_numpy(study.labels[sides].copy()).to(device)
        study.labels[index] = blended_labels(first, second, share).cpu().numpy()
