"""Separate an image's noise from its tissue, and give each synthesized frame noise of its own, as a scanner would."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.grids import blurred
from PhaseFlowCore.study.layout import as_type, to_planes
from PhaseFlowCore.study.study import Study

_PATCH = 6
# The flattest patches hold noise alone. Choosing them understates it, which the gain makes up for.
_FLAT_FRACTION, _FLAT_GAIN = 0.35, 1.25
_THRESHOLD = 2.7
# All frames share one draw of noise, each shifted by these further fractions of the image, which never come back.
_SHIFTS = np.array([0.7548777, 0.5698403])


class Noise:
    """The noise of (slices, 1, rows, columns) `planes`: its level at each frequency, and where it is."""

    def __init__(self, planes: Tensor, seed: int | None) -> None:
        cosines = dct(np.eye(_PATCH), norm="ortho", axis=0)
        basis = planes.new_tensor(np.einsum("ai,bj->abij", cosines, cosines)).flatten(0, 1)[:, None]
        levels = _levels(planes, basis)

        def noise_of(plane: Tensor) -> Tensor:
            padded = functional.pad(plane[None], (_PATCH - 2, _PATCH - 1) * 2, "reflect")
            parts = functional.conv2d(padded, basis, stride=2)
            parts *= (parts / (_THRESHOLD * levels + 1e-30)).square_().clamp_max_(50).neg_().exp_()
            parts[:, 0] = 0
            noise = functional.conv_transpose2d(parts, basis, stride=2, padding=_PATCH - 2)[0] * 4 / _PATCH**2
            return noise[:, : plane.shape[1], : plane.shape[2]]

        self.own = torch.stack([noise_of(plane) for plane in planes])
        self._planes, self._seed, self.floor = planes, seed, planes.min()

    @cached_property
    def level(self) -> Tensor:
        """Return the noise's standard deviation in every place, shaped like the planes."""
        return blurred(self.own.square(), 4.0).sqrt()

    @cached_property
    def _grain(self) -> Tensor:
        own = self.own
        spectrum = torch.stack([torch.fft.fft2(one).abs().square_() for one in own / (self.level + 1e-30)]).mean(0)
        colour = blurred(spectrum, 2.0).div(own[0].numel()).sqrt()[..., : own.shape[-1] // 2 + 1]
        return torch.fft.irfft2(torch.fft.rfft2(white_noise(own, self._seed)).mul_(colour), own.shape[2:])

    @property
    def clean(self) -> Tensor:
        """Return the planes without their noise."""
        return self._planes - self.own

    def grain(self, frame: int) -> Tensor:
        """Return a frame's own noise, shaped like the planes: with their noise's spectrum, and of unit level."""
        return self._grain.roll((frame * _SHIFTS % 1 * self._grain.shape[2:]).astype(int).tolist(), (2, 3))

    def added(self, planes: Tensor, frame: int) -> Tensor:
        """Return clean `planes` with new noise, of the same spectrum and the same level in every place."""
        # A magnitude is folded back at zero.
        return self.floor + (planes.addcmul(self.grain(frame), self.level) - self.floor).abs()


def _levels(planes: Tensor, basis: Tensor) -> Tensor:
    """Return the noise's level at each frequency of the `basis`, (frequencies, 1, 1)."""
    patches = functional.conv2d(planes, basis, stride=3).movedim(1, -1).flatten(0, 2)
    roughness = torch.linalg.vector_norm(patches[:, 1:], dim=1)
    # Air and padding are flatter than tissue's noise, being cut off at zero.
    roughness = torch.where((roughness > 0) & (patches[:, 0] >= patches[:, 0].median()), roughness, torch.nan)
    is_flat = (roughness <= roughness.nanquantile(_FLAT_FRACTION)).float()
    levels = _FLAT_GAIN * (is_flat @ patches.square_() / is_flat.sum().clamp_min(1)).sqrt()
    # The lowest frequencies hold tissue even there. Noise is no stronger in them than in the middle ones.
    return levels.clamp_max(levels.view(_PATCH, _PATCH)[1:3, 1:3].mean()).view(-1, 1, 1)


def white_noise(like: Tensor, seed: int | None) -> Tensor:
    """Return normal noise in the shape and on the device of `like`. It is the same on every device."""
    generator = torch.Generator().manual_seed(hash((-2 if seed is None else seed, *like.shape)))
    return torch.randn(like.shape, generator=generator).to(like.device)


def filled_with_fresh_noise(study: Study, fill: Callable[[Study], Study], seed: int | None) -> Study:
    """Return what `fill` makes of the study, drawn from its images without their noise and then given new noise."""
    clean, frames = (
        replace(study, images=study.images.astype(np.float32)),
        np.flatnonzero(study.record.has_image.any(0)).tolist(),
    )
    noises = [Noise(study.planes(frame), seed) for frame in frames]
    for frame, noise in zip(frames, noises, strict=True):
        clean.images[:, frame] = noise.clean[:, 0].numpy()
    is_new = (beat := fill(clean)).record["origin"] == "filled"
    for frame in np.flatnonzero(is_new.any(0)).tolist():
        noisy = as_type(noises[0].added(to_planes(beat.images[:, frame]), frame)[:, 0], study.images.dtype)
        study.images[is_new[:, frame], frame] = noisy[is_new[:, frame]]
    return replace(beat, images=study.images)
