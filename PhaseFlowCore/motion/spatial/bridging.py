"""How a slice gets from one acquired image to the next: by the beat's motion, by its neighbours', and by matching.

Images are carried within their own plane. What is drawn from the next slice, 10 mm away, is further from the truth.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.grids import resample_vectors
from PhaseFlowCore.geometry.morphing import mismatch
from PhaseFlowCore.geometry.planar import integrate, warp
from PhaseFlowCore.geometry.smoothing import blurred, ramp
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.motion.spatial.timeline import Timeline

# A blend follows the heart's change of size; and time, by this much of the ED volume a cycle, where it rests.
_TIME_WEIGHT = 0.5
# Shares of the cycle. Across a short gap, matching its two ends does better than the beat's motion and pace.
_SHORT_GAP, _LONG_GAP = 0.15, 0.3
# How much of the beat's motion is taken where matching adds the rest: of the gap's ends, or of neighbouring slices.
_BESIDE_ENDS, _BESIDE_NEIGHBOURS = 0.85, 0.6
_SHADING, _SHADING_PIXELS = 0.7, 2.0
_STIFFNESS_PIXELS, _EDGE_PIXELS = 2.3, 6


class Bridge(NamedTuple):
    """For the n frames of a gap, within the box."""

    shares: Tensor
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
        shares = torch.tensor(paced, dtype=torch.float32, device=self._device).view(-1, 1, 1, 1)
        frames, is_alone = between % count, end - start == count
        lenders = self._lenders(index, np.arange(start, end + 1) % count) if length == 1 else {}
        strength = length * (_BESIDE_NEIGHBOURS if lenders else 1 if is_alone else _BESIDE_ENDS)
        onward, shading = self._moved(index, start, frames, strength, lenders)
        if is_alone:
            return Bridge(shares, (onward, onward), shading)
        back, late_shading = self._moved(index, end % count, frames, strength, lenders)
        middle = [int(np.abs(paced - 0.5).argmin())]
        first, second = self._images(index, [start, end % count]).split(1)
        apart = self._mismatch(warp(first, onward[middle]), warp(second, back[middle]), float(paced[middle[0]]))
        pulls = _followed(-shares * apart, onward), _followed((1 - shares) * apart, back)
        return Bridge(shares, pulls, torch.lerp(shading, late_shading, shares))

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

    def _mismatch(self, first: Tensor, second: Tensor, share: float) -> Tensor:
        scale = first.abs().amax().clamp_min(1e-30)
        return mismatch(first / scale, second / scale, share, _STIFFNESS_PIXELS) * self._inside


def _followed(first: Tensor, then: Tensor) -> Tensor:
    return first + warp(then, first)
