"""Fill a study's missing images from each slice's nearest ones, warped along the beat's motion and then blended.

Images are warped within their own plane: what is drawn from the next slice, 10 mm away, is further from the truth.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.fields import compose, integrate, warp
from PhaseFlowCore.geometry.grids import blurred, resample_vectors, tapered
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.morphing import FULL_SIZE, Levels, lost_detail, mismatch, morph
from PhaseFlowCore.methods.interface import Motion
from PhaseFlowCore.study.labels import box_around, bridged
from PhaseFlowCore.study.layout import as_type, to_planes
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, Progress

# A blend follows the heart's change of size; and time, by this much of the ED volume a cycle, where it rests.
_TIME_WEIGHT = 0.5
# Fractions of the cycle. Across a short gap, matching its two ends does better than the beat's motion and pace.
_SHORT_GAP, _LONG_GAP = 0.15, 0.3
# How much of the beat's motion is taken where matching adds the rest: of the gap's ends, or of neighbouring slices.
_BESIDE_ENDS, _BESIDE_NEIGHBOURS = 0.85, 0.6
_SHADING, _SHADING_PIXELS = 0.7, 2.0
_STIFFNESS_PIXELS, _EDGE_PIXELS = 2.3, 6
# Every frame of a neighbouring slice is matched, so the first rounds are run on pixels twice as large.
_GUIDE_LEVELS = (2, 8), (1, 6)
_LOST_SLICE_MARGIN_PIXELS = 20
_PIXELS_AT_ONCE = 1_000_000


class Bridge(NamedTuple):
    """How to reach the n frames of a gap from its two ends, within the box around the heart."""

    fractions: Tensor
    """(n, 1, 1, 1): how far each lies from the first end towards the second."""
    pulls: tuple[Tensor, Tensor]
    """From each end: (n, 2, rows, columns) pixels."""
    shading: Tensor
    """What the neighbouring slices gain or lose in brightness beyond their motion, in the images' units."""


class Bridges:
    """Find the fields that lead from the two ends of a gap to each frame within it."""

    def __init__(self, study: Study, motion: Motion, device: torch.device) -> None:
        self._study, self._velocities, self._device = study, motion.velocities, device
        self.box = study.layout.grid.covering(motion.velocities.grid.plane)
        self._grid = study.layout.grid.window(*self.box)
        steps = np.abs(np.diff(motion.emptied, append=motion.emptied[0])) + _TIME_WEIGHT / study.frame_count
        self._travelled = np.concatenate([[0], np.tile(steps, 2).cumsum()])
        self._inside = tapered(self._grid.shape, _EDGE_PIXELS).to(device)  # so that the box leaves no seam
        # The last four that `_missed` gave. Adjacent slices with the same gap have the same two guides at both ends.
        self._lent: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    def across(self, index: int, start: int, end: int) -> Bridge:
        """Return the bridge between two images of a slice. `end` may lie in the next cycle."""
        count, between = self._study.frame_count, np.arange(start + 1, end)
        length = float(np.interp((end - start) / count, (_SHORT_GAP, _LONG_GAP), (0, 1)))
        paced = (self._travelled[between] - self._travelled[start]) / (self._travelled[end] - self._travelled[start])
        paced = length * paced + (1 - length) * (between - start) / (end - start)
        fractions = torch.tensor(paced, dtype=torch.float32, device=self._device).view(-1, 1, 1, 1)
        frames, is_alone = between % count, end - start == count
        guides = self._guides(index, np.arange(start, end + 1) % count) if length == 1 else {}
        strength = length * (_BESIDE_NEIGHBOURS if guides else 1 if is_alone else _BESIDE_ENDS)
        onward, shading = self._moved(index, start, frames, strength, guides)
        if is_alone:
            return Bridge(fractions, (onward, onward), shading)
        back, late_shading = self._moved(index, end % count, frames, strength, guides)
        middle = [int(np.abs(paced - 0.5).argmin())]
        first, second = self._images(index, [start, end % count]).split(1)
        apart = self._mismatch(warp(first, onward[middle]), warp(second, back[middle]), float(paced[middle[0]]))
        pulls = compose(-fractions * apart, onward), compose((1 - fractions) * apart, back)
        return Bridge(fractions, pulls, torch.lerp(shading, late_shading, fractions))

    def _guides(self, index: int, frames: np.ndarray) -> dict[int, float]:
        """Return the nearest slice on either side that has all these frames, and its weight.

        Far ones count for less.
        """
        whole = np.flatnonzero(self._study.record.has_image[:, frames].all(1))
        sides = np.concatenate([whole[whole < index][-1:], whole[whole > index][:1]])
        weights = 1 / np.abs(sides - index)
        return dict(zip(sides.tolist(), (weights / max(weights.sum(), weights.sum() ** 0.5)).tolist(), strict=True))

    def _moved(
        self, index: int, source: int, frames: np.ndarray, strength: float, guides: dict[int, float]
    ) -> tuple[Tensor, Tensor]:
        """Return the pull-backs from `source`, and the shading.

        A guide adds what the beat's motion misses in its slice.
        """
        pulls = self._pulls(index, source, frames, strength)
        borrowed, shading = torch.zeros_like(pulls), torch.zeros_like(pulls[:, :1])
        for guide, weight in guides.items():
            if (key := (guide, source, *frames.tolist())) not in self._lent:
                self._lent = dict(list(self._lent.items())[-3:]) | {key: self._missed(guide, source, frames, strength)}
            borrowed += weight * self._lent[key][0]
            shading += weight * self._lent[key][1]
        return compose(borrowed, pulls) if guides else pulls, _SHADING * shading * self._inside

    def _missed(self, guide: int, source: int, frames: np.ndarray, strength: float) -> tuple[Tensor, Tensor]:
        """Return the motion and the change of brightness that the beat's motion misses in a whole slice."""
        pulls, real = self._pulls(guide, source, frames, strength), self._images(guide, frames)
        image = self._images(guide, [source]).expand_as(real)
        missed = self._mismatch(real, warp(image, pulls), 0.0, _GUIDE_LEVELS)
        return missed, blurred(real - warp(image, compose(missed, pulls)), _SHADING_PIXELS)

    def _pulls(self, index: int, source: int, frames: np.ndarray, strength: float) -> Tensor:
        vectors = self._velocities.vectors[:, index, :2]
        if not strength:
            return vectors.new_zeros(len(frames), 2, *self._grid.shape)
        pulls = integrate((vectors[frames] - vectors[source]) * strength, 4)
        return resample_vectors(pulls, self._velocities.grid.plane, self._grid)

    def _images(self, index: int, frames: np.ndarray | list[int]) -> Tensor:
        return to_planes(self._study.images[index, :, *self.box][frames]).to(self._device)

    def _mismatch(self, first: Tensor, second: Tensor, fraction: float, levels: Levels = FULL_SIZE) -> Tensor:
        scale = first.abs().amax().clamp_min(1e-30)
        return mismatch(first / scale, second / scale, fraction, _STIFFNESS_PIXELS, levels) * self._inside


def filled(study: Study, motion: Motion, device: torch.device, progress: Progress, *, draws_images: bool) -> Study:
    """Return the study with labels in every cell and, if it `draws_images`, with images too.

    It writes into the study's arrays, so give it a copy. A slice with no image at all is left to `with_lost_slices`.
    """
    bridges, count, has_image = Bridges(study, motion, device), study.frame_count, study.record.has_image
    for index in np.flatnonzero(study.record.has_slice).tolist():
        progress("Filling the missing images", 0.75 + 0.1 * index / len(has_image))
        for start, end in study.record.gaps(index):
            bridge = bridges.across(index, start, end)
            ends, frames = [start, end % count], np.arange(start + 1, end) % count
            study.labels[index, frames] = _labels(study.labels[index, ends], bridge, bridges.box)
            if draws_images:
                images = to_planes(study.images[index, ends]).to(device)
                study.images[index, frames] = as_type(_images(images, bridge, bridges.box), study.images.dtype)
    gaps = ~has_image & has_image.any(1, keepdims=True)
    record = study.record.updated(gaps, labels="predicted").updated(gaps & draws_images, origin="filled")
    return replace(study, record=record)


def _images(ends: Tensor, bridge: Bridge, box: tuple[slice, slice]) -> Tensor:
    """Return the (n, rows, columns) images between the (2, 1, rows, columns) `ends`."""
    low, high = torch.aminmax(ends)
    span = (high - low).clamp_min(1e-30)
    ends, fractions = (ends - low) / span, bridge.fractions
    images = _crisp_blend(ends[0], ends[1], fractions)
    warped = _crisp_blend(*_warped(ends[..., *box], bridge, "bicubic"), fractions)
    # No more than half again, or a neighbour's bright tissue would haze this slice's lung.
    images[..., *box] = warped + torch.minimum(bridge.shading / span, warped / 2)
    return images[:, 0].clamp_(0, 1).mul_(span).add_(low)


def _crisp_blend(first: Tensor, second: Tensor, fractions: Tensor) -> Tensor:
    return torch.lerp(first, second, fractions).addcmul_(fractions * (1 - fractions), lost_detail(first, second))


def _labels(ends: np.ndarray, bridge: Bridge, box: tuple[slice, slice]) -> np.ndarray:
    labels = ends[(bridge.fractions.flatten() > 0.5).int().cpu().numpy()]
    if ends[:, *box].any():
        masks = smoothed_masks(to_masks(ends[:, *box]).to(bridge.fractions.device))
        labels[:, *box] = to_labels(torch.lerp(*_warped(masks, bridge, "bilinear"), bridge.fractions)).cpu().numpy()
    return labels


def _warped(ends: Tensor, bridge: Bridge, mode: str) -> tuple[Tensor, Tensor]:
    first, second = (
        warp(ends[[end]].expand(len(pull), -1, -1, -1), pull, mode=mode) for end, pull in enumerate(bridge.pulls)
    )
    return first, second


def with_lost_slices(study: Study, device: torch.device, *, draws_images: bool) -> Study:
    """Return the study with each slice that has no image interpolated between those on either side, in place.

    At an end of the stack such a slice repeats its neighbour, and has no labels.
    """
    is_lost = ~study.record.has_slice
    if not is_lost.any():
        return study
    box = box_around(study.labels.max((0, 1)) > 0, _LOST_SLICE_MARGIN_PIXELS)
    is_unlabelled = is_lost[:, None] & ~study.record.is_edited
    for frame in range(study.frame_count):
        study.labels[:, frame, *box] = bridged(study.labels[:, frame, *box], is_unlabelled[:, frame])
    for index in np.flatnonzero(is_lost & draws_images).tolist():
        sides = study.record.slices_beside(index)
        if sides[0] == sides[1]:
            study.images[index] = study.images[sides[0]]
            continue
        fraction = torch.tensor(float((index - sides[0]) / np.ptp(sides)), device=device)
        for start in range(0, study.frame_count, step := max(1, _PIXELS_AT_ONCE // study.images[0, 0].size)):
            frames = slice(start, start + step)
            first, second = (to_planes(study.images[side, frames])[:, 0].to(device) for side in sides)
            study.images[index, frames] = as_type(morph(first, second, fraction, box), study.images.dtype)
    record = study.record.updated(is_unlabelled, labels="interpolated")
    return replace(study, record=record.updated(is_lost[:, None] & draws_images, origin="filled"))


def within_key_frames(study: Study) -> Study:
    """Let no frame without an image hold more of the LV than ED or less than ES. It takes their labels, in place."""
    sizes, (ed, es) = study.areas[LV].sum(0), study.keys[:2]
    for frame in np.flatnonzero(~study.record.has_image.any(0) & ((sizes < sizes[es]) | (sizes > sizes[ed]))):
        study.labels[:, frame] = study.labels[:, es if sizes[frame] < sizes[es] else ed]
    return replace(study)  # without the areas that were cached before the change
