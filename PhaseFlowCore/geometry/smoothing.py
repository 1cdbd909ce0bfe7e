"""Smoothing and soft edges within the plane. Planes are (..., rows, columns)."""

from functools import lru_cache

import torch
from torch import Tensor


@lru_cache(maxsize=256)
def _gaussian(length: int, sigma: float, device: torch.device) -> Tensor:
    """(length, length), mirrored at the ends."""
    with torch.inference_mode(False):  # training may meet it in the cache later
        reach = int(4 * sigma + 0.5)
        offsets = torch.arange(-reach, reach + 1, device=device)
        weights = (-0.5 * (offsets.double() / sigma) ** 2).softmax(0).expand(length, -1)
        places = (torch.arange(length, device=device)[:, None] + offsets) % (2 * length)
        places = torch.minimum(places, 2 * length - 1 - places)
        return weights.new_zeros(length, length).scatter_add_(1, places, weights).float()


def blurred(planes: Tensor, sigma: float) -> Tensor:
    """By a Gaussian of `sigma` pixels. At these sizes two matrix products are quicker than a convolution."""
    down, across = (_gaussian(length, sigma, planes.device) for length in planes.shape[-2:])
    return down @ (planes @ across.T)


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """Rises smoothly from exactly 0 at `start` to exactly 1 at `end`, which may be the lesser."""
    share = ((values - start) / (end - start)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def lost_detail(first: Tensor, second: Tensor) -> Tensor:
    """What a blend of two images loses: added at share * (1 - share), it keeps the blend as crisp as its sources.

    Their finest detail, noise above all, is unrelated, and a plain half-and-half blend keeps only 0.7 of it.
    """
    ours, theirs = (image - blurred(image, 1.0) for image in (first, second))
    apart, together = (blurred(values.square(), 3.0) for values in (ours - theirs, ours + theirs))
    return 2 * (ours + theirs) * ((1 + apart / (together + 1e-30)).clamp_max(2).sqrt() - 1)
