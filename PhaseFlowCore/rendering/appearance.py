"""Repaint what a warp has damaged, by the appearance flow.

The flow repaints a few key frames of each gap, and their change is warped along the motion to the frames between.
That is quick, and nothing can flicker. The change is zero at an acquired image, so nothing jumps there either.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, LabelledStack
from PhaseFlowCore.geometry.fields import integrate, warp
from PhaseFlowCore.geometry.grids import blurred, resample, resample_vectors, tapered
from PhaseFlowCore.methods.interface import Motion
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.networks.appearance import CHANGE_UNIT, AppearanceFlow
from PhaseFlowCore.networks.rectified_flow import follow, velocity_towards
from PhaseFlowCore.rendering.drafts import DraftView, Scenes, damaged
from PhaseFlowCore.rendering.noise import Noise
from PhaseFlowCore.study.labels import box_around
from PhaseFlowCore.study.layout import as_type, to_planes
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, RV, Progress

_TAUS = (0.0, 0.25, 0.5, 0.72, 0.88)
_SLICES_AT_ONCE, _EDGE_PIXELS = 4, 5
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
        self._flow, self._motion, self._view = flow, motion, DraftView(stack)
        self._velocities = motion.velocities.holding(motion.velocities.vectors.cpu())
        self._progress, self._done = progress, 0.0
        self._generator = torch.Generator().manual_seed(hash((-2 if seed is None else seed, 1)))
        self._device, plane = next(flow.parameters()).device, motion.velocities.grid.plane
        self._batch = _SLICES_AT_ONCE if self._device.type == "cpu" else len(stack.planes)
        # Every key frame of a slice starts from one noise, so that they invent the same details.
        self._starts = torch.randn(len(stack.planes), 1, *self._view.shape, generator=self._generator)
        self._inside = tapered(self._view.shape, _EDGE_PIXELS)

        heart = torch.from_numpy(stack.anatomy.labels[:, None, *self._view.box] > 0).float()
        slices, rows, columns = (resample(heart, self._view.grid, plane)[:, 0] > 0.5).nonzero().T
        vectors = self._velocities.vectors[:, slices, :2, rows, columns].transpose(0, 1).flatten(1)
        to_mm = plane.spacing[0] * USUAL_RADIUS_MM / stack.anatomy.pose.radius_mm / max(len(slices), 1) ** 0.5
        self._apart_mm = to_mm * torch.cdist(vectors, vectors).numpy()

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
        present, frames = np.flatnonzero(beat.record.has_slice), np.arange(beat.frame_count)
        for index in np.setdiff1d(np.arange(present[0], present[-1]), present).tolist():
            sides = present[np.searchsorted(present, index) + np.array([-1, 0])]
            for part in np.array_split(frames, -(-len(frames) // 32)):
                change = self._change(self._view.between_slices(beat, index, part, sides), np.full(len(part), index))
                images = to_planes(beat.images[index, part, *self._view.box])
                beat.images[index, part, *self._view.box] = _stored(images + change, images, beat)

    def _repaint_gap(self, beat: Study, slices: np.ndarray, frames: np.ndarray) -> None:
        """Repaint some slices in all but the first and the last of `frames`."""
        apart, box = self._apart_mm[np.ix_(frames, frames)], self._view.box
        keys, last = _key_frames(apart, 0, len(frames) - 1), len(frames) - 1
        is_long = last > _LONG_GAP * beat.frame_count
        if not (keys or is_long):
            return
        changes = {}
        for key in keys:
            source = frames[0] if apart[key, 0] <= apart[key, last] else frames[last]
            changes[key] = self._change(self._scenes(beat, slices, frames[key], source), slices)
        ends = to_planes(beat.images[slices, frames[0]])
        noise = Noise(ends) if is_long else None
        white = torch.randn(ends.shape, generator=self._generator)
        travelled = np.concatenate([[0], (np.diag(apart, 1) + 1e-3).cumsum()])
        for before, after in pairwise([0, *keys, last]):
            for place in range(max(before, 1), after):
                images = to_planes(beat.images[slices, frame := frames[place]])
                fraction = (travelled[place] - travelled[before]) / (travelled[after] - travelled[before])
                for key, weight in ((before, 1 - fraction), (after, fraction)):
                    if key in changes and weight:
                        images[..., *box] += weight * self._propagated(changes[key], slices, frames[key], frame)
                if noise:
                    renewed = (1 - _LASTING_DETAIL) * (1 - _NOISE_MEMORY ** min(place, last - place))
                    white.mul_(_NOISE_MEMORY).add_(
                        torch.randn(ends.shape, generator=self._generator), alpha=(1 - _NOISE_MEMORY**2) ** 0.5
                    )
                    blood = torch.from_numpy(np.isin(beat.labels[slices, frame, *box], (LV, RV))).float()[:, None]
                    mottles = blurred(white[..., *box], _MOTTLE_PIXELS) * (2 * np.pi**0.5 * _MOTTLE_PIXELS)
                    images[..., *box] += _MOTTLING * mottles * blurred(blood, 1.0) * (images[..., *box] - ends.min())
                    images.add_(noise.coloured(white), alpha=(renewed * (2 - renewed)) ** 0.5)
                    images.sub_(noise.own, alpha=renewed)
                beat.images[slices, frame] = _stored(images, ends, beat)

    def _scenes(self, beat: Study, slices: np.ndarray, frame: int, source: int) -> Scenes:
        velocities = self._velocities
        vectors = velocities.vectors[[frame]] - velocities.vectors[[source]]
        if self._motion.from_input is None:  # a gap is filled within its plane
            vectors[:, :, 2] = 0
        pull = velocities.holding(vectors).integrated(4)
        return self._view.warped(beat, slices, frame, source, pull, self._motion.emptied)

    def _change(self, scenes: Scenes, slices: np.ndarray) -> Tensor:
        """Return what the flow adds to the drafts, (n, 1, rows, columns) on the crop and in the input's units."""
        view, change = self._view, damaged(scenes.planes) * self._inside
        for part in torch.nonzero(change.flatten(1).any(1))[:, 0].split(self._batch):
            self._progress("Generating the images", 0.85 + 0.1 * self._done)
            box = box_around(change[part, 0].amax(0).numpy() > 0, 1)
            planes = torch.cat([self._starts[slices[part.numpy()]][..., *box], scenes.planes[part][..., *box]], 1)
            rows, columns = planes.shape[2:]
            planes = functional.pad(
                planes, (0, -columns % self._flow.stride, 0, -rows % self._flow.stride), "replicate"
            )
            inputs = planes.to(self._device), scenes.conditions[part].to(self._device)
            change[part, :, *box] *= in_batches(self._sample, len(part), *inputs, bfloat16=True)[
                ..., :rows, :columns
            ].cpu()
        return CHANGE_UNIT * view.span * functional.interpolate(change, view.grid.shape, mode="bicubic")

    def _sample(self, planes: Tensor, conditions: Tensor) -> Tensor:
        """Follow the flow from the noise in the first of the planes. The rest are the scene."""

        def velocity(point: Tensor, tau: float) -> Tensor:
            expected = self._flow(point, point.new_full((len(point), 1, 1, 1), tau), planes[:, 1:], conditions)
            return velocity_towards(expected, point, tau)

        return follow(velocity, planes[:, :1], _TAUS)

    def _propagated(self, change: Tensor, slices: np.ndarray, key: int, frame: int) -> Tensor:
        """Return a key frame's change, warped within the plane to another frame."""
        if frame == key:
            return change
        velocities = self._velocities
        pull = integrate(velocities.vectors[frame, slices, :2] - velocities.vectors[key, slices, :2], 1)
        return warp(change, resample_vectors(pull, velocities.grid.plane, self._view.grid), mode="bicubic")


def _key_frames(apart_mm: np.ndarray, first: int, last: int) -> list[int]:
    """Return the frames to repaint between two: the furthest from both, and so on while any is out of reach."""
    nearest = apart_mm[[first, last], first:last].min(0)
    if nearest.max() <= _REACH_MM or not (key := first + int(nearest.argmax())) > first:
        return []
    return [*_key_frames(apart_mm, first, key), key, *_key_frames(apart_mm, key, last)]


def _stored(images: Tensor, acquired: Tensor, beat: Study) -> np.ndarray:
    """Return (n, 1, rows, columns) images in the beat's type, and within the range of some `acquired` ones."""
    return as_type(images[:, 0].clamp_(*torch.aminmax(acquired)), beat.images.dtype)
