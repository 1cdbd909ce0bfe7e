"""Repaint what a warp has damaged, by the appearance flow.

The flow repaints a few key frames of each gap, and their change is warped along the motion to the frames between.
That is quick, and nothing can flicker. The change is zero at an acquired image, so nothing jumps there either.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, LabelledStack
from PhaseFlowCore.geometry.fields import integrate, warp
from PhaseFlowCore.geometry.grids import blurred, few, resample, resample_vectors, tapered
from PhaseFlowCore.methods.interface import Motion
from PhaseFlowCore.model.device import Part, in_batches, in_parts
from PhaseFlowCore.networks.appearance import CHANGE_UNIT, SCENE_CHANNELS, AppearanceFlow
from PhaseFlowCore.rendering.drafts import DraftView, Scenes, damaged
from PhaseFlowCore.rendering.noise import Noise, white_noise
from PhaseFlowCore.study.labels import box_around
from PhaseFlowCore.study.layout import as_type, to_planes
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, RV, Progress

_SCENES_AT_ONCE, _EDGE_PIXELS = 4, 5
_VALUES_AT_ONCE = {"cpu": 2_000_000, "cuda": 32_000_000}
# No frame lies further than this from a key frame or an acquired one, in an adult heart's mean motion.
_REACH_MM = 2.2
# In real cines this much of the finest detail is the same in every frame, and the rest changes over about two frames.
_LASTING_DETAIL, _NOISE_MEMORY = 0.75, 0.5
# Flowing blood is mottled, by this fraction of its brightness and over this many pixels, and differently in each frame.
_MOTTLING, _MOTTLE_PIXELS = 0.025, 1.5
# Across a shorter part of the cycle, the noise of a gap's two ends says more of its own than new noise would.
_LONG_GAP = 0.3


class Painter:
    """Repaint the drafts of one beat, in place. The same beat and seed give the same pictures."""

    def __init__(
        self, flow: AppearanceFlow, stack: LabelledStack, motion: Motion, seed: int | None, progress: Progress
    ) -> None:
        self._velocities, self._device = motion.velocities, next(flow.parameters()).device
        self._flow, self._emptied, self._view = flow, motion.emptied, DraftView(stack, self._device)
        self._seed, self._progress, self._done = seed, progress, 0.0
        # Every key frame of a slice starts from one noise, so that they invent the same details.
        self._starts = white_noise(torch.empty(len(stack.planes), 1, *self._view.shape), seed)
        self._inside = tapered(self._view.shape, _EDGE_PIXELS).to(self._device)
        self._scene_size = SCENE_CHANNELS * int(np.prod(self._view.grid.shape))

        plane = self._velocities.grid.plane
        heart = torch.from_numpy(stack.anatomy.labels[:, None, *self._view.box] > 0).float()
        slices, rows, columns = (resample(heart, self._view.grid, plane)[:, 0] > 0.5).nonzero().to(self._device).T
        vectors = self._velocities.vectors[:, slices, :2, rows, columns].transpose(0, 1).flatten(1)
        to_mm = plane.spacing[0] * USUAL_RADIUS_MM / stack.anatomy.pose.radius_mm / max(len(slices), 1) ** 0.5
        self._apart_mm = to_mm * torch.cdist(vectors, vectors).cpu().numpy()

    def repaint_gaps(self, beat: Study) -> None:
        """Repaint the images that were drawn between each slice's acquired ones."""
        gaps = defaultdict(list)
        for index in range(len(beat.images)):
            for ends in beat.record.gaps(index):
                gaps[ends].append(index)
        for done, ((start, end), indices) in enumerate(gaps.items()):
            self._done = done / len(gaps)
            self._repaint_gap(beat, np.array(indices), np.arange(start, end + 1) % beat.frame_count)

    def repaint_lost_slices(self, beat: Study) -> None:
        """Repaint each slice that was interpolated between two others."""
        present, view = np.flatnonzero(beat.record.has_slice), self._view

        def repaint(index: int, frames: np.ndarray) -> None:
            scenes = view.between_slices(beat, index, frames, beat.record.slices_beside(index))
            images = to_planes(beat.images[index, frames, *view.box]).to(self._device)
            images = (images + self._change(scenes, np.full(len(frames), index))).clamp_(*torch.aminmax(images))
            beat.images[index, frames, *view.box] = as_type(images[:, 0], beat.images.dtype)

        for index in np.setdiff1d(np.arange(present[0], present[-1]), present).tolist():
            self._in_parts(partial(repaint, index), np.arange(beat.frame_count), self._scene_size)

    def _repaint_gap(self, beat: Study, slices: np.ndarray, frames: np.ndarray) -> None:
        """Repaint some slices in all but the first and the last of `frames`."""
        apart, last = self._apart_mm[np.ix_(frames, frames)], len(frames) - 1
        keys, is_long = np.array(_key_frames(apart, 0, last), int), last > _LONG_GAP * beat.frame_count
        if not (keys.size or is_long):
            return
        sources = np.where(apart[keys, 0] <= apart[keys, last], 0, last)
        changes = self._key_changes(beat, slices, frames[np.column_stack([keys, sources])]) if keys.size else []
        travelled = np.concatenate([[0], (np.diag(apart, 1) + 1e-3).cumsum()])
        weights = [np.interp(travelled, travelled[[0, *keys, last]], unit) for unit in np.eye(len(keys) + 2)[1:-1]]
        acquired = to_planes(beat.images[slices, frames[0]]).to(self._device)
        renewal, limits = _Renewal(acquired, self._seed) if is_long else None, torch.aminmax(acquired)

        def repaint(places: np.ndarray) -> None:
            cells = slices[:, None], frames[places]
            images = to_planes(beat.images[cells])[:, 0].to(self._device)
            for key, change, weight in zip(keys, changes, weights, strict=True):
                if (near := np.flatnonzero(weight[places])).size:
                    moved = self._propagated(change, slices, frames[key], frames[places[near]])
                    shares = few(weight[places[near], None, None], moved)
                    images[:, near[0] : near[-1] + 1, *self._view.box].addcmul_(moved, shares)
            if renewal:
                labels = torch.from_numpy(beat.labels[*cells, *self._view.box]).to(self._device)
                renewal.apply(images, labels, self._view.box, frames[places], np.minimum(places, last - places))
            beat.images[cells] = as_type(images.clamp_(*limits), beat.images.dtype)

        self._in_parts(repaint, np.arange(1, last), acquired.numel())

    def _in_parts(self, work: Callable[[np.ndarray], Part], indices: np.ndarray, values: int) -> list[Part]:
        """Do `work` on as many `indices` at a time as suit the device, if each stands for so many `values`."""
        size = max(1, _VALUES_AT_ONCE[self._device.type] // values)
        return in_parts(lambda part: work(indices[part]), len(indices), size)

    def _key_changes(self, beat: Study, slices: np.ndarray, keys: np.ndarray) -> Sequence[Tensor]:
        """Return a (slices, 1, ...) change for each of the (k, 2) `keys`, which are a frame and its draft's source."""
        vectors = self._velocities.vectors
        pulls = self._velocities.holding(torch.stack([vectors[frame] - vectors[source] for frame, source in keys]))
        pulls = pulls.integrated(4)

        def change(part: np.ndarray) -> Tensor:
            scenes = self._view.warped(beat, part, keys, pulls, self._emptied)
            return self._change(scenes, part.repeat(len(keys)))

        changes = self._in_parts(change, slices, len(keys) * self._scene_size)
        return torch.cat(changes).unflatten(0, (len(slices), -1)).unbind(1)

    def _change(self, scenes: Scenes, slices: np.ndarray) -> Tensor:
        """Return what the flow adds to the drafts, (n, 1, rows, columns) on the crop and in the input's units."""
        change, stride = damaged(scenes.planes) * self._inside, self._flow.stride
        is_damaged = (change[:, 0] > 0).cpu().numpy()
        planes = torch.cat([self._starts[slices].to(self._device), scenes.planes], 1)
        planes = functional.pad(planes, (0, -planes.shape[3] % stride, 0, -planes.shape[2] % stride), "replicate")
        size = len(slices) if planes.is_cuda else _SCENES_AT_ONCE
        for part in (slice(start, start + size) for start in range(0, len(slices), size)):
            self._progress("Generating the images", 0.85 + 0.1 * self._done)
            if is_damaged[part].any():
                # In whole strides, so that a scene's details do not depend on the others in its batch.
                tight = box_around(is_damaged[part].max(0), 1)
                box = [slice(one.start // stride * stride, -(-one.stop // stride) * stride) for one in tight]
                crop, weights = planes[part, :, *box], change[part, :, *box]
                inputs = crop[:, :1], crop[:, 1:], scenes.conditions[part]
                drawn = in_batches(self._flow.sample, size, *inputs, bfloat16=True)
                weights *= drawn[..., : weights.shape[2], : weights.shape[3]]
        return CHANGE_UNIT * self._view.span * functional.interpolate(change, self._view.grid.shape, mode="bicubic")

    def _propagated(self, change: Tensor, slices: np.ndarray, key: int, frames: np.ndarray) -> Tensor:
        """Return a key frame's change, warped within the plane to n frames: (slices, n, rows, columns)."""
        vectors, plane = self._velocities.vectors[:, :, :2], self._velocities.grid.plane
        onward = torch.stack([vectors[frame] for frame in frames.tolist()], 1) - vectors[key][:, None]
        onward = torch.cat([onward[index] for index in slices.tolist()])
        pulls = resample_vectors(integrate(onward, 1), plane, self._view.grid)
        moved = warp(change.expand(-1, len(frames), -1, -1).flatten(0, 1)[:, None], pulls, mode="bicubic")
        return moved.view(len(slices), len(frames), *moved.shape[2:])


class _Renewal:
    """Exchange a part of the noise of some slices for new noise, frame after frame, and mottle their blood."""

    def __init__(self, acquired: Tensor, seed: int | None) -> None:
        self._noise = Noise(acquired, seed)
        self._grain = self._noise.grain(-1)

    def apply(
        self, images: Tensor, labels: Tensor, box: tuple[slice, slice], frames: np.ndarray, distances: np.ndarray
    ) -> None:
        """Change (slices, n, rows, columns) `images` in place. Their `labels` are cut to the `box`.

        They are the n `frames`, in order, which lie so many frames away from an acquired image.
        """
        noise, grains = self._noise, []
        for image, frame, distance in zip(images.split(1, 1), frames.tolist(), distances.tolist(), strict=True):
            self._grain = noise.grain(frame).mul_((1 - _NOISE_MEMORY**2) ** 0.5).add_(self._grain, alpha=_NOISE_MEMORY)
            renewed = (1 - _LASTING_DETAIL) * (1 - _NOISE_MEMORY**distance)
            image.addcmul_(self._grain, noise.level, value=(renewed * (2 - renewed)) ** 0.5)
            image.sub_(noise.own, alpha=renewed)
            grains.append(self._grain[..., *box])
        mottles = blurred(torch.cat(grains, 1), _MOTTLE_PIXELS)
        mottles *= _MOTTLING / (mottles.square().mean((0, 2, 3), keepdim=True).sqrt() + 1e-30)
        blood = blurred(((labels == LV) | (labels == RV)).float(), 1.0)
        images[..., *box].addcmul_(mottles.mul_(blood), images[..., *box] - noise.floor)


def _key_frames(apart_mm: np.ndarray, first: int, last: int) -> list[int]:
    """Return the frames to repaint between two: the furthest from both, and so on while any is out of reach."""
    nearest = apart_mm[[first, last], first:last].min(0)
    if nearest.max() <= _REACH_MM or not (key := first + int(nearest.argmax())) > first:
        return []
    return [*_key_frames(apart_mm, first, key), key, *_key_frames(apart_mm, key, last)]
