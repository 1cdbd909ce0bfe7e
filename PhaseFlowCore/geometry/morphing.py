"""Blend two images that nearly match, without ghosts and without blur. Images are (n, rows, columns)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.fields import plane_gradients, warp
from PhaseFlowCore.geometry.grids import blurred

Levels = Sequence[tuple[float, int]]
"""For each level of a registration: how many times as large its pixels are, and how many rounds it takes."""
FULL_SIZE: Levels = ((1, 12),)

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
    coarse = (_resized(image, _coarser(image, scale)) for image in (first, second))
    apart = _resized(mismatch(next(coarse), next(coarse), 0.5) * scale, first.shape[2:])
    first, second = warp(first, -apart / 2, mode="bicubic")[:, 0], warp(second, apart / 2, mode="bicubic")[:, 0]
    return low + ((first + second) / 2 + lost_detail(first, second) / 4) * (high - low)


def mismatch(
    first: Tensor, second: Tensor, fraction: Tensor | float, stiffness: float = 1.0, levels: Levels = FULL_SIZE
) -> Tensor:
    """Register `first` to `second` by symmetric demons, and return (n, 2, rows, columns) displacements in pixels.

    The field is defined at `fraction` of the way between them. `stiffness` is its blur in each round, in pixels.
    """
    images = blurred(torch.cat([first, second], 1), 0.6)
    apart, is_at_first = torch.zeros_like(images), isinstance(fraction, float) and not fraction
    for scale, rounds in levels:
        first, second = _resized(images, size := _coarser(images, scale)).split(1, 1)
        apart, window = _resized(apart, size) / scale, _WINDOW_PIXELS / scale
        for _ in range(rounds):
            ours = first if is_at_first else warp(first, -fraction * apart)
            theirs = warp(second, (1 - fraction) * apart)
            across, down = plane_gradients(theirs if is_at_first else torch.lerp(theirs, ours, fraction))
            difference = ours - theirs
            norm = across.square().addcmul_(down, down).addcmul_(difference, difference, value=scale**2 / 4)
            norm = blurred(norm, window)
            norm += 0.05 * norm.mean((2, 3), keepdim=True) + 1e-12
            step = blurred(torch.cat([across, down], 1).mul_(difference), window)
            apart = blurred(apart.addcdiv_(step, norm), stiffness / scale)
        apart = apart * scale
    return _resized(apart, images.shape[2:])


def _coarser(planes: Tensor, scale: float) -> tuple[int, ...]:
    return tuple(max(2, round(length / scale)) for length in planes.shape[2:])


def _resized(planes: Tensor, size: Sequence[int]) -> Tensor:
    if planes.shape[2:] == size:
        return planes
    return functional.interpolate(planes, size, mode="bilinear", antialias=size[0] < planes.shape[2])


def lost_detail(first: Tensor, second: Tensor) -> Tensor:
    """Return the fine detail that a blend loses. Added at f * (1 - f), it keeps the blend as crisp as its sources.

    Their finest detail, noise above all, is unrelated, and a plain half-and-half blend keeps only 0.7 of it.
    """
    ours, theirs = (image - blurred(image, 1.0) for image in (first, second))
    apart, together = (blurred(values.square(), 3.0) for values in (ours - theirs, ours + theirs))
    return 2 * (ours + theirs) * ((1 + apart / (together + 1e-30)).clamp_max(2).sqrt() - 1)
