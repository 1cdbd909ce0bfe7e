"""Fill a study's missing images from each slice's nearest ones, warped along the beat's motion and then blended.

Images are warped within their own plane: what is drawn from the next slice, 10 mm away, is further from the truth.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.fields import integrate, warp
from PhaseFlowCore.geometry.grids import blurred, ramp, resample_vectors
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.morphing import lost_detail, mismatch, morph
from PhaseFlowCore.study.layout import as_type, to_planes
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import Progress

# A blend follows the heart's change of size; and time, by this much of the ED volume a cycle, where it rests.
_TIME_WEIGHT = 0.5
# Fractions of the cycle. Across a short gap, matching its two ends does better than the beat's motion and pace.
_SHORT_GAP, _LONG_GAP = 0.15, 0.3
# How much of the beat's motion is taken where matching adds the rest: of the gap's ends, or of neighbouring slices.
_BESIDE_ENDS, _BESIDE_NEIGHBOURS = 0.85, 0.6
_SHADING, _SHADING_PIXELS = 0.7, 2.0
_STIFFNESS_PIXELS, _EDGE_PIXELS = 2.3, 6


class Bridge(NamedTuple):
    """For the n frames of a gap, within the box."""

    fractions: Tensor
    """(n, 1, 1, 1): how far each lies from the first end towards the second."""
    pulls: tuple[Tensor, Tensor]
    """From each end: (n, 2, rows, columns) pixels."""
    shading: Tensor
    """What the neighbouring slices gain or lose in brightness beyond their motion, in the images' units."""


class Bridges:
    def __init__(self, study: Study, timeline: Timeline, device: torch.device) -> None:
        self._study, self._velocities, self._device = study, timeline.velocities, device
        self.box = study.layout.grid.covering(timeline.velocities.grid.plane)
        self._grid = study.layout.grid.window(*self.box)
        steps = np.abs(np.diff(timeline.emptied, append=timeline.emptied[0])) + _TIME_WEIGHT / study.frame_count
        self._travelled = np.concatenate([[0], np.tile(steps, 2).cumsum()])
        down, across = (ramp(torch.arange(length, device=device), 0, _EDGE_PIXELS) for length in self._grid.shape)
        self._inside = (down * down.flip(0))[:, None] * across * across.flip(0)  # so that the box leaves no seam

    def across(self, index: int, start: int, end: int) -> Bridge:
        """Between two acquired frames of a slice. `end` may lie in the next cycle."""
        count, between = self._study.frame_count, np.arange(start + 1, end)
        length = float(np.interp((end - start) / count, (_SHORT_GAP, _LONG_GAP), (0, 1)))
        paced = (self._travelled[between] - self._travelled[start]) / (self._travelled[end] - self._travelled[start])
        paced = length * paced + (1 - length) * (between - start) / (end - start)
        fractions = torch.tensor(paced, dtype=torch.float32, device=self._device).view(-1, 1, 1, 1)
        frames, is_alone = between % count, end - start == count
        lenders = self._lenders(index, np.arange(start, end + 1) % count) if length == 1 else {}
        strength = length * (_BESIDE_NEIGHBOURS if lenders else 1 if is_alone else _BESIDE_ENDS)
        onward, shading = self._moved(index, start, frames, strength, lenders)
        if is_alone:
            return Bridge(fractions, (onward, onward), shading)
        back, late_shading = self._moved(index, end % count, frames, strength, lenders)
        middle = [int(np.abs(paced - 0.5).argmin())]
        first, second = self._images(index, [start, end % count]).split(1)
        apart = self._mismatch(warp(first, onward[middle]), warp(second, back[middle]), float(paced[middle[0]]))
        pulls = _followed(-fractions * apart, onward), _followed((1 - fractions) * apart, back)
        return Bridge(fractions, pulls, torch.lerp(shading, late_shading, fractions))

    def _lenders(self, index: int, frames: np.ndarray) -> dict[int, float]:
        """The nearest slice on either side that has all these frames, and its weight. Far ones count for less."""
        whole = np.flatnonzero(self._study.acquired[:, frames].all(1))
        sides = np.concatenate([whole[whole < index][-1:], whole[whole > index][:1]])
        weights = 1 / np.abs(sides - index)
        return dict(zip(sides.tolist(), (weights / max(weights.sum(), weights.sum() ** 0.5)).tolist(), strict=True))

    def _moved(
        self, index: int, source: int, frames: np.ndarray, strength: float, lenders: dict[int, float]
    ) -> tuple[Tensor, Tensor]:
        """The pull-backs from `source`, and the shading. A lender adds what the beat's motion misses in its slice."""
        pulls = self._pulls(index, source, frames, strength)
        lent, shading = torch.zeros_like(pulls), torch.zeros_like(pulls[:, :1])
        for lender, weight in lenders.items():
            theirs, real = self._pulls(lender, source, frames, strength), self._images(lender, frames)
            image = self._images(lender, [source]).expand_as(real)
            missed = self._mismatch(real, warp(image, theirs), 0.0)
            lent += weight * missed
            shading += weight * blurred(real - warp(image, _followed(missed, theirs)), _SHADING_PIXELS)
        return _followed(lent, pulls) if lenders else pulls, _SHADING * shading * self._inside

    def _pulls(self, index: int, source: int, frames: np.ndarray, strength: float) -> Tensor:
        vectors = self._velocities.vectors[:, index, :2]
        if not strength:
            return vectors.new_zeros(len(frames), 2, *self._grid.shape)
        pulls = integrate((vectors[frames] - vectors[source]) * strength, 4)
        return resample_vectors(pulls, self._velocities.grid.plane, self._grid)

    def _images(self, index: int, frames: np.ndarray | list[int]) -> Tensor:
        return to_planes(self._study.images[index, :, *self.box][frames]).to(self._device)

    def _mismatch(self, first: Tensor, second: Tensor, fraction: float) -> Tensor:
        scale = first.abs().amax().clamp_min(1e-30)
        return mismatch(first / scale, second / scale, fraction, _STIFFNESS_PIXELS) * self._inside


def _followed(first: Tensor, then: Tensor) -> Tensor:
    return first + warp(then, first)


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
    ends, fractions = (ends - low) / span, bridge.fractions
    images = _crisp_blend(ends[0], ends[1], fractions)
    carried = _crisp_blend(*_carried(ends[..., *box], bridge, "bicubic"), fractions)
    # No more than half again, or a neighbour's bright tissue would haze this slice's lung.
    images[..., *box] = carried + torch.minimum(bridge.shading / span, carried / 2)
    return images[:, 0].clamp_(0, 1).mul_(span).add_(low)


def _crisp_blend(first: Tensor, second: Tensor, fractions: Tensor) -> Tensor:
    return torch.lerp(first, second, fractions).addcmul_(fractions * (1 - fractions), lost_detail(first, second))


def _labels(ends: np.ndarray, bridge: Bridge, box: tuple[slice, slice]) -> np.ndarray:
    labels = ends[(bridge.fractions.flatten() > 0.5).int().cpu().numpy()]
    if ends[:, *box].any():
        masks = smoothed_masks(to_masks(ends[:, *box]).to(bridge.fractions.device))
        labels[:, *box] = to_labels(torch.lerp(*_carried(masks, bridge, "bilinear"), bridge.fractions)).cpu().numpy()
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
        fraction = torch.full((study.frame_count,), float((index - sides[0]) / np.ptp(sides)), device=device)
        first, second = (to_planes(study.images[side])[:, 0].to(device) for side in sides)
        study.images[index] = as_type(morph(first, second, fraction, box), study.images.dtype)
        first, second = torch.from_numpy(study.labels[sides].copy()).to(device)
        study.labels[index] = blended_labels(first, second, fraction).cpu().numpy()
