"""Blend two images that nearly match, without ghosts and without blur. Images are (n, rows, columns)."""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.planar import warp
from PhaseFlowCore.geometry.smoothing import blurred, lost_detail

_ROUNDS = 12
_COARSE_SIZE = 48
_WINDOW_PIXELS = 2.0


def morph(first: Tensor, second: Tensor, share: Tensor, box: tuple[slice, slice]) -> Tensor:
    """`share` (n,) of the way from `first` to `second`. Within `box`, each is first moved to meet the other."""
    share, low, high = share.view(-1, 1, 1), *torch.aminmax(torch.stack([first, second]))
    first, second = ((image - low) / (high - low).clamp_min(1e-30) for image in (first, second))
    ours, theirs = first[:, None, *box], second[:, None, *box]
    apart = mismatch(ours, theirs, share[:, None])
    first[:, *box] = warp(ours, -share[:, None] * apart, "bicubic")[:, 0]
    second[:, *box] = warp(theirs, (1 - share[:, None]) * apart, "bicubic")[:, 0]
    blend = torch.lerp(first, second, share) + share * (1 - share) * lost_detail(first, second)
    return low + blend.clamp(0, 1) * (high - low)


def halfway(first: Tensor, second: Tensor) -> Tensor:
    """Between neighbouring slices, whose outlines may lie several pixels apart."""
    if not len(first):
        return first
    low, high = torch.aminmax(torch.stack([first, second]))
    first, second = ((image[:, None] - low) / (high - low).clamp_min(1e-30) for image in (first, second))
    scale = max(1.0, max(first.shape[2:]) / _COARSE_SIZE)
    size = [max(2, round(length / scale)) for length in first.shape[2:]]
    coarse = (functional.interpolate(image, size, mode="bilinear", antialias=True) for image in (first, second))
    apart = functional.interpolate(mismatch(next(coarse), next(coarse), 0.5) * scale, first.shape[2:], mode="bilinear")
    first, second = warp(first, -apart / 2, "bicubic")[:, 0], warp(second, apart / 2, "bicubic")[:, 0]
    return low + ((first + second) / 2 + lost_detail(first, second) / 4) * (high - low)


def mismatch(first: Tensor, second: Tensor, share: Tensor | float, stiffness: float = 1.0) -> Tensor:
    """(n, 2, rows, columns) pixels from what `first` shows to the same in `second`, by symmetric demons.

    `stiffness` is the blur of the field in each round, in pixels.
    """
    first, second = blurred(first, 0.6), blurred(second, 0.6)
    apart = torch.zeros_like(first).repeat(1, 2, 1, 1)
    for _ in range(_ROUNDS):
        ours, theirs = warp(first, -share * apart), warp(second, (1 - share) * apart)
        slopes = torch.cat(torch.gradient(torch.lerp(theirs, ours, share), dim=(3, 2)), 1)
        difference = ours - theirs
        scale = blurred(slopes.square().sum(1, keepdim=True) + difference.square() / 4, _WINDOW_PIXELS)
        step = blurred(difference * slopes, _WINDOW_PIXELS) / (scale + 0.05 * scale.mean((2, 3), keepdim=True) + 1e-12)
        apart = blurred(apart + step, stiffness)
    return apart
