"""Smoothing and soft edges within the plane. Planes are (..., rows, columns)."""

from functools import lru_cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor


@lru_cache(maxsize=64)
def _gaussian(length: int, sigma: float, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # training may meet it in the cache later
        return torch.from_numpy(gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0)).to(device)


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
