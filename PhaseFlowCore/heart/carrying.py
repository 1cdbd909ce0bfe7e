"""Carry a user's masks to the frames between them, so that the whole beat is outlined in one way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.geometry.morphing import mismatch
from PhaseFlowCore.geometry.planar import warp
from PhaseFlowCore.heart.checks.gaps import depths, painted
from PhaseFlowCore.heart.drawn import SAME_HEART
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.windowing import apply_window, intensity_window
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_MARGIN_MM = 16
# Of the stroke: frames this close to a mask's in size are taken to hold the LV in the same slices.
_SAME_FILLING = 0.4


def is_seen(mask: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the segmenter's `labels` show the LV of `mask`, in the slices in which that has one."""
    drawn = (mask >= MYOCARDIUM).any((-2, -1))
    return bool(drawn.any()) and dice(mask[drawn] >= MYOCARDIUM, labels[drawn] >= MYOCARDIUM) > SAME_HEART


def carried(study: Study, masks: dict[int, np.ndarray]) -> np.ndarray:
    """Labels for `study`, which holds the segmenter's. `masks` are (slices, rows, columns), by frame."""
    labels, keys, count = study.labels.copy(order="K"), sorted(masks), study.frame_count
    outline = np.any([mask.any(0) for mask in masks.values()], 0)
    if any(is_seen(mask, labels[:, frame]) for frame, mask in masks.items()):
        outline |= labels.any((0, 1))
    reach = 2 * round(_MARGIN_MM / study.layout.grid.spacing.min()) + 1
    box: tuple[slice, slice] = ndimage.find_objects(ndimage.maximum_filter(outline, reach).astype(np.uint8))[0]
    beat = _Beat(study.images[..., *box], study.labels[..., *box])
    labels[...] = 0
    for start, stop in zip(keys, [*keys[1:], keys[0] + count], strict=True):
        frames, stop = (np.arange(start + 1, stop) % count).tolist(), stop % count
        onward, back = (
            beat.follow(masks[start][:, *box], start, frames),
            beat.follow(masks[stop][:, *box], stop, frames[::-1]),
        )
        for step, (frame, first, second) in enumerate(zip(frames, onward, list(back)[::-1], strict=True), start=1):
            share = step / (len(frames) + 1)
            labels[:, frame, *box] = painted(((1 - share) * first + share * second).swapaxes(0, 1))
    for frame, mask in masks.items():
        borrows_rv = not (mask == RV).any() and is_seen(mask, study.labels[:, frame])
        labels[:, frame] = np.where(borrows_rv & (mask == 0) & (study.labels[:, frame] == RV), RV, mask)
    return labels


@dataclass(frozen=True, eq=False)
class _Beat:
    """Both are (slices, t, rows, columns)."""

    images: np.ndarray
    labels: np.ndarray

    def follow(self, mask: np.ndarray, key: int, frames: list[int]) -> Iterator[np.ndarray]:
        """For each of `frames`, which run on from `key`: (slices, 3, rows, columns) `depths`.

        Where the segmenter sees what the mask shows, its outlines are moved by as much as the two differ. Where they
        differ on whether the LV reaches a slice, frames of a like size follow the mask. Other slices are registered.
        """
        if not frames:
            return
        own, sizes = self.labels[:, key], np.count_nonzero(self.labels == LV, axis=(0, 2, 3))
        drawn, found = (np.array([depths(plane) for plane in stack]) for stack in (mask, own))
        has_lv, had_lv = (stack.max((1, 2)) >= MYOCARDIUM for stack in (mask, own))
        agrees = np.array([is_seen(ours[None], theirs[None]) for ours, theirs in zip(mask, own, strict=True)])
        in_both = (drawn.max((2, 3)) > 0) & (found.max((2, 3)) > 0) & (agrees | ~has_lv)[:, None]
        offsets = np.where(in_both[..., None, None], drawn - found, 0)
        if is_seen(mask, own):
            within = np.maximum.accumulate(had_lv) & np.maximum.accumulate(had_lv[::-1])[::-1]
            added, tracked = has_lv & ~within, has_lv & within & ~agrees
        else:
            added, tracked = np.zeros_like(has_lv), np.ones_like(has_lv)
        for frame, moved in zip(frames, self._registered(drawn[tracked], tracked, key, frames), strict=True):
            inside = np.array([depths(plane) for plane in self.labels[:, frame]]) + offsets
            fuller = (sizes[frame] - sizes[key]) / max(np.ptp(sizes), 1)
            as_drawn = (added & (fuller > -_SAME_FILLING)) | (~has_lv & had_lv & (fuller < _SAME_FILLING))
            inside[as_drawn, 1:] = drawn[as_drawn, 1:]
            inside[tracked] = moved
            yield inside

    def _registered(self, inside: np.ndarray, slices: np.ndarray, key: int, frames: list[int]) -> Iterator[np.ndarray]:
        if not slices.any():
            yield from [inside] * len(frames)
            return
        before = to_planes(self.images[slices, key])
        window, moved = intensity_window(before.numpy()), torch.from_numpy(inside).float()
        for frame in frames:
            after = to_planes(self.images[slices, frame])
            apart = mismatch(apply_window(after, window), apply_window(before, window), share=0.0)
            moved, before = warp(moved, apart), after
            yield moved.numpy()
