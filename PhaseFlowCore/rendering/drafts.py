"""What the appearance network is shown of a draft, which is a warped or blended image. Training uses this code too."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, LabelledStack
from PhaseFlowCore.geometry.fields import Field, principal_stretches, warp
from PhaseFlowCore.geometry.grids import blurred, few, ramp, resample, resample_vectors
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.study.labels import box_around
from PhaseFlowCore.study.layout import intensity_window, to_planes
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import MYOCARDIUM

IMAGES, MASKS, SOURCE_LV, STRETCHES, THROUGH = (slice(*ends) for ends in pairwise((0, 3, 6, 7, 9, 10)))
"""The channels of a scene: the draft; the slice that it was warped from and the next along the motion, both warped
within the plane; its labels; where the first of those slices had the LV; the logarithms of the most and the least
stretch; and how many slices away the tissue comes from."""
DRAFT = slice(0, 1)
GRAIN = 3
"""The place among the conditions of the source's level of noise."""

# In an adult. Finer pixels hold little more detail, and are repainted at this size.
_FINEST_MM, _MARGIN_MM = 1.15, 14.0
_GREY_RANGE = (-0.2, 1.6)
_STRETCHED = (1.3, 1.6)


class Scenes(NamedTuple):
    """Some images of a beat, as the network sees them."""

    planes: Tensor
    """(n, SCENE_CHANNELS, rows, columns)."""
    conditions: Tensor
    """(n, CONDITIONS)."""


class DraftView:
    """The crop around the heart in which the drafts of one beat are repainted. It keeps the input's own pixels."""

    def __init__(self, stack: LabelledStack, device: torch.device) -> None:
        self._anatomy = anatomy = stack.anatomy
        self._device = device
        scale, spacing = anatomy.pose.radius_mm / USUAL_RADIUS_MM, anatomy.grid.spacing.mean()
        self.box = box_around(anatomy.labels.max(0) > 0, round(_MARGIN_MM * scale / spacing))
        self.grid = anatomy.grid.window(*self.box)
        zoom = min(1.0, spacing / (_FINEST_MM * scale))
        self.shape = tuple(max(1, round(length * zoom)) for length in self.grid.shape)
        self.pixel_mm = float(spacing / zoom / scale)
        """The size of the network's pixels, as if the heart were an adult's."""
        self._low, high = intensity_window(stack.planes[..., *self.box].numpy())
        self.span = high - self._low
        """The grey range, in the input's units."""

    def greys(self, images: np.ndarray) -> Tensor:
        """Return (n, channels, rows, columns) `images` of the crop as fractions of the grey range."""
        return ((to_planes(images)[:, 0].to(self._device) - self._low) / self.span).clamp_(*_GREY_RANGE)

    def resized(self, planes: Tensor) -> Tensor:
        """Return (n, channels, ...) planes of the crop at the network's size."""
        if planes.shape[2:] == self.shape:
            return planes
        return functional.interpolate(planes, self.shape, mode="bicubic", antialias=True)

    def warped(self, beat: Study, slices: np.ndarray, keys: np.ndarray, pulls: Field, emptied: np.ndarray) -> Scenes:
        """Return the scenes of some slices in k frames, slice by slice.

        `keys`, (k, 2), holds each frame and the one that `pulls` lead to it from. `emptied`, (t,), is the fraction of
        the LV's ED volume that has left.
        """
        vectors = torch.stack([pulls.vectors[:, index] for index in slices.tolist()]).flatten(0, 1)
        onward = pulls.vectors[:, :, 2].sum((1, 2, 3)).sign().long().cpu().numpy()
        beside = (slices[:, None] + onward).clip(0, len(beat.images) - 1).ravel()
        slices, (frames, sources) = slices.repeat(len(keys)), np.tile(keys, (len(slices), 1)).T
        through = resample(vectors[:, 2:], pulls.grid.plane, self.grid)
        within = resample_vectors(vectors[:, :2], pulls.grid.plane, self.grid)
        images, labels = self._cells(beat, (slices, slices, beside), (frames, sources, sources))
        stretches = -torch.stack(principal_stretches(within), 1).clamp(0.1, 10).log()
        # In training, the finer stretch would give away the real image, to which the draft was aligned.
        motion = torch.cat([blurred(stretches, 2.5), through.abs()], 1)
        moved = warp(torch.cat([images[:, 1:], (labels[:, 1:2] >= MYOCARDIUM).float()], 1), within, mode="bicubic")
        flow_rates = (np.roll(emptied, -1) - np.roll(emptied, 1)) * len(emptied) / 2  # fast blood changes its grey
        course = 3 * (emptied[frames] - emptied[sources]), np.clip(flow_rates[frames] / 2, -2, 2)
        return self._scenes(slices, images, labels[:, 0], moved, motion, course)

    def between_slices(self, beat: Study, index: int, frames: np.ndarray, sides: np.ndarray) -> Scenes:
        """Return the scenes of some `frames` of a slice that was interpolated between the two slices `sides`."""
        images, labels = self._cells(beat, (index, *sides), (frames,) * 3)
        sources = torch.cat([images[:, 1:], (labels[:, :1] >= MYOCARDIUM).float()], 1)
        motion = few([0, 0, 0.5], images).view(3, 1, 1).expand_as(images)
        return self._scenes(np.full(len(frames), index), images, labels[:, 0], sources, motion, (0, 0))

    def _cells(self, beat: Study, slices: Sequence[ArrayLike], frames: Sequence[ArrayLike]) -> tuple[Tensor, Tensor]:
        """Return the (n, 3, ...) greys and labels of the drafts and of their two sources."""
        cells = np.array(slices).T, np.array(frames).T, *self.box
        return self.greys(beat.images[cells]), torch.from_numpy(beat.labels[cells]).to(self._device)

    def _scenes(
        self,
        slices: np.ndarray,
        images: Tensor,
        labels: Tensor,
        sources: Tensor,
        motion: Tensor,
        course: tuple[ArrayLike, ...],
    ) -> Scenes:
        seen = as_seen(self.resized(torch.cat([images[:, :1], sources[:, :2]], 1)))
        masks = self.resized(torch.cat([to_masks(labels), sources[:, 2:]], 1))
        planes = torch.cat([seen, 2 * blurred(masks, 1.0), 2 * self.resized(motion)], 1)
        depth = self._anatomy.depth_mm[slices]
        place = (2 * depth / self._anatomy.length_mm - 1).clip(-2, 2), np.tanh(depth / 15)
        pixel = np.clip(3 * np.log(self.pixel_mm / 1.5), -1.5, 1.5)
        conditions = planes.new_tensor(np.stack(np.broadcast_arrays(*place, pixel, 0, *course), 1))
        acquired = self.resized(images[:, 1:2])
        grain = (acquired - blurred(acquired, 0.8)).abs().flatten(1).median(1).values
        conditions[:, GRAIN] = (2 * (grain / 0.012 + 1e-3).log()).clamp(-2.5, 2.5)
        return Scenes(planes, conditions)


def damaged(planes: Tensor) -> Tensor:
    """Return the (n, 1, rows, columns) weight with which scenes are repainted: the heart, and what is stretched."""
    heart = planes[:, MASKS].sum(1, keepdim=True).maximum(planes[:, SOURCE_LV]) / 2
    stretched = ramp(planes[:, STRETCHES].abs().amax(1, keepdim=True) / 2, *np.log(_STRETCHED))
    return ramp(blurred(heart.maximum(stretched), 3.0), 0.03, 0.35)


def as_seen(greys: Tensor) -> Tensor:
    """Return fractions of the grey range as a scene holds them."""
    return 4 * greys - 1.5


def as_greys(seen: Tensor) -> Tensor:
    """Undo `as_seen`."""
    return (seen + 1.5) / 4
