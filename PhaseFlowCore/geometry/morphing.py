"""Blend two images that nearly match, without ghosts and without blur. Images are (n, rows, columns)."""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.fields import warp
from PhaseFlowCore.geometry.grids import blurred

_ROUNDS = 12
_COARSE_SIZE = 48
_WINDOW_PIXELS = 2.0


def morph(first: Tensor, second: Tensor, fraction: Tensor, box: tuple[slice, slice]) -> Tensor:
    """Morph `first` by the (n,) `fraction` of the way to `second`. Within `box`, each is moved to meet the other."""
    fraction, low, high = fraction.view(-1, 1, 1), *torch.aminmax(torch.stack([first, second]))
    first, second = ((image - low) / (high - low).clamp_min(1e-30) for image in (first, second))
    ours, theirs = first[:, None, *box], second[:, None, *box]
    apart = mismatch(ours, theirs, fraction[:, None])
    first[:, *box] = warp(ours, -fraction[:, None] * apart, mode="bicubic")[:, 0]
    second[:, *box] = warp(theirs, (1 - fraction[:, None]) * apart, mode="bicubic")[:, 0]
    blend = torch.lerp(first, second, fraction) + fraction * (1 - fraction) * lost_detail(first, second)
    return low + blend.clamp(0, 1) * (high - low)


def halfway(first: Tensor, second: Tensor) -> Tensor:
    """Return the image halfway between neighbouring slices, whose outlines may lie several pixels apart."""
    if not len(first):
        return first
    low, high = torch.aminmax(torch.stack([first, second]))
    first, second = ((image[:, None] - low) / (high - low).clamp_min(1e-30) for image in (first, second))
    scale = max(1.0, max(first.shape[2:]) / _COARSE_SIZE)
    size = [max(2, round(length / scale)) for length in first.shape[2:]]
    coarse = (functional.interpolate(image, size, mode="bilinear", antialias=True) for image in (first, second))
    apart = functional.interpolate(mismatch(next(coarse), next(coarse), 0.5) * scale, first.shape[2:], mode="bilinear")
    first, second = warp(first, -apart / 2, mode="bicubic")[:, 0], warp(second, apart / 2, mode="bicubic")[:, 0]
    return low + ((first + second) / 2 + lost_detail(first, second) / 4) * (high - low)


def mismatch(first: Tensor, second: Tensor, fraction: Tensor | float, stiffness: float = 1.0) -> Tensor:
    """Register `first` to `second` by symmetric demons, and return (n, 2, rows, columns) displacements in pixels.

    The field is defined at `fraction` of the way between them. `stiffness` is its blur in each round, in pixels.
    """
    first, second = blurred(first, 0.6), blurred(second, 0.6)
    apart = torch.zeros_like(first).repeat(1, 2, 1, 1)
    for _ in range(_ROUNDS):
        ours, theirs = warp(first, -fraction * apart), warp(second, (1 - fraction) * apart)
        slopes = torch.cat(torch.gradient(torch.lerp(theirs, ours, fraction), dim=(3, 2)), 1)
        difference = ours - theirs
        scale = blurred(slopes.square().sum(1, keepdim=True) + difference.square() / 4, _WINDOW_PIXELS)
        step = blurred(difference * slopes, _WINDOW_PIXELS) / (scale + 0.05 * scale.mean((2, 3), keepdim=True) + 1e-12)
        apart = blurred(apart + step, stiffness)
    return apart


def lost_detail(first: Tensor, second: Tensor) -> Tensor:
    """Return the fine detail that a blend loses. Added at f * (1 - f), it keeps the blend as crisp as its sources.

    Their finest detail, noise above all, is unrelated, and a plain half-and-half blend keeps only 0.7 of it.
    """
    ours, theirs = (image - blurred(image, 1.0) for image in (first, second))
    apart, together = (blurred(values.square(), 3.0) for values in (ours - theirs, ours + theirs))
    return 2 * (ours + theirs) * ((1 + apart / (together + 1e-30)).clamp_max(2).sqrt() - 1)
