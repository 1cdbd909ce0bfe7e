"""Blur warped tissue where it is squeezed finer than a scanner resolves, or a small cavity would show a starburst."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.geometry.spatial import plane_gradients

# Tissue that is squeezed by the first factor begins to be blurred, and by the second is blurred over this many pixels.
_SQUEEZES, _SOFT_PIXELS = (1.5, 2.8), 0.9
_BLUR_REACH = 4


def soften(images: Tensor, vectors: Tensor, down: Tensor, across: Tensor) -> None:
    """In place, (t, slices, rows, columns) `images` that (t, slices, 3, ...) `vectors` made.

    `down` and `across` interpolate from the vectors' grid to the images'.
    """
    if images.is_cuda:
        images.lerp_(blurred(images, _SOFT_PIXELS), down @ (_softness(vectors) @ across.T))
        return
    for index in range(images.shape[1]):  # a CPU looks first for the little that needs it
        softness = _softness(vectors[:, index])
        held = np.argwhere((down @ softness.amax(0) @ across.T).numpy())
        if held.size:
            rows, columns = map(slice, (held.min(0) - _BLUR_REACH).clip(0), held.max(0) + _BLUR_REACH + 1)
            first, last = np.flatnonzero(softness.amax((1, 2)).numpy())[[0, -1]]
            frames = slice(first, last + 1)
            part = images[frames, index, rows, columns]
            part.lerp_(blurred(part, _SOFT_PIXELS), down[rows] @ (softness[frames] @ across[columns].T))


def _softness(vectors: Tensor) -> Tensor:
    """From 0 to 1, by how much (..., 3, rows, columns) vectors squeeze the image in its worst direction."""
    (xx, yx), (xy, yy) = (along.unbind(-3) for along in plane_gradients(vectors[..., :2, :, :]))
    squeeze = (torch.hypot(2 + xx + yy, yx - xy) + torch.hypot(xx - yy, yx + xy)) / 2
    return ((squeeze - _SQUEEZES[0]) / (_SQUEEZES[1] - _SQUEEZES[0])).clamp_(0, 1)
