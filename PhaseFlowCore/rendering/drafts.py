"""What the appearance network is shown of a draft, which is a warped or blended image. Training uses this code too."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, LabelledStack
from PhaseFlowCore.geometry.fields import Field, principal_stretches, warp
from PhaseFlowCore.geometry.grids import blurred, ramp, resample, resample_vectors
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
GRAIN, _TRUST = 3, 6
"""The places of two conditions."""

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

    def with_trust(self, trust: float) -> "Scenes":
        """Say how well the drafts' outlines match the real ones: from 0, as motion leaves them, to 1, for aligned."""
        conditions = self.conditions.clone()
        conditions[:, _TRUST] = 2 * trust - 1
        return self._replace(conditions=conditions)


class DraftView:
    """The crop around the heart in which the drafts of one beat are repainted. It keeps the input's own pixels."""

    def __init__(self, stack: LabelledStack) -> None:
        self._anatomy = anatomy = stack.anatomy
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
        """Return the crop of (n, rows, columns) images as (n, 1, ...) fractions of the grey range."""
        return ((to_planes(images[:, *self.box]) - self._low) / self.span).clamp_(*_GREY_RANGE)

    def resized(self, planes: Tensor) -> Tensor:
        """Return (n, channels, ...) planes of the crop at the network's size."""
        if planes.shape[2:] == self.shape:
            return planes
        return functional.interpolate(planes, self.shape, mode="bicubic", antialias=True)

    def warped(
        self, beat: Study, slices: np.ndarray, frame: int, source: int, pull: Field, emptied: np.ndarray
    ) -> Scenes:
        """Return the scenes of some slices of a `frame`, which `pull` leads to from the frame `source`.

        `emptied`, (t,), is the fraction of the LV's ED volume that has left.
        """
        vectors = pull.vectors[0, slices]
        through = resample(vectors[:, 2:], pull.grid.plane, self.grid)
        within = resample_vectors(vectors[:, :2], pull.grid.plane, self.grid)
        beside = (slices + int(through.sum().sign())).clip(0, len(beat.images) - 1)
        images = torch.cat([self.greys(beat.images[indices, source]) for indices in (slices, beside)], 1)
        left = torch.from_numpy(beat.labels[slices, source, *self.box] >= MYOCARDIUM).float()[:, None]
        stretches = -torch.stack(principal_stretches(within), 1).clamp(0.1, 10).log()
        # In training, the finer stretch would give away the real image, to which the draft was aligned.
        stretches = blurred(stretches, 2.5)
        moved = warp(torch.cat([images, left], 1), within, mode="bicubic")
        course = emptied[frame] - emptied[source], _flow_rates(emptied)[frame]
        return self._scenes(beat, slices, frame, moved, torch.cat([stretches, through.abs()], 1), images, course)

    def between_slices(self, beat: Study, index: int, frames: np.ndarray, sides: np.ndarray) -> Scenes:
        """Return the scenes of some `frames` of a slice that was interpolated between the two slices `sides`."""
        images = torch.cat([self.greys(beat.images[side, frames]) for side in sides], 1)
        left = torch.from_numpy(beat.labels[index, frames, *self.box] >= MYOCARDIUM).float()[:, None]
        motion = images.new_tensor([0, 0, 0.5]).view(3, 1, 1).expand(len(frames), -1, *self.grid.shape)
        slices = np.full(len(frames), index)
        return self._scenes(beat, slices, frames, torch.cat([images, left], 1), motion, images, (0.0, 0.0))

    def _scenes(
        self,
        beat: Study,
        slices: np.ndarray,
        frames: np.ndarray | int,
        sources: Tensor,
        motion: Tensor,
        acquired: Tensor,
        course: tuple[float, float],
    ) -> Scenes:
        images = self.resized(torch.cat([self.greys(beat.images[slices, frames]), sources[:, :2]], 1))
        masks = self.resized(torch.cat([to_masks(beat.labels[slices, frames, *self.box]), sources[:, 2:]], 1))
        planes = torch.cat([as_seen(images), 2 * blurred(masks, 1.0), 2 * self.resized(motion)], 1)
        acquired = self.resized(acquired[:, :1])
        grain = (acquired - blurred(acquired, 0.8)).abs().flatten(1).median(1).values.numpy()
        depth, anatomy = self._anatomy.depth_mm[slices], self._anatomy
        columns = [
            (2 * depth / anatomy.length_mm - 1).clip(-2, 2),
            np.tanh(depth / 15),
            np.clip(3 * np.log(self.pixel_mm / 1.5), -1.5, 1.5),
            np.clip(2 * np.log(grain / 0.012 + 1e-3), -2.5, 2.5),
            3 * course[0],
            np.clip(course[1] / 2, -2, 2),
            0.0,
        ]
        return Scenes(planes, torch.tensor(np.stack(np.broadcast_arrays(*columns), 1), dtype=torch.float32))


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


def _flow_rates(emptied: np.ndarray) -> np.ndarray:
    """Return the (t,) ED volumes a cycle that leave the LV. Fast blood changes its brightness."""
    return (np.roll(emptied, -1) - np.roll(emptied, 1)) * len(emptied) / 2
