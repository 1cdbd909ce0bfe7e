"""How far one image lies from another."""

import numpy as np
from scipy import fft

_REACH_MM = 36


def likeness(pair: np.ndarray, spacing: np.ndarray, window: np.ndarray | None = None) -> np.ndarray:
    """The correlation of (2, rows, columns) images for each offset of the second; the middle is no offset."""
    fixed, moved = pair
    window = np.ones(fixed.shape) if window is None else window
    reach = np.ceil(_REACH_MM / spacing).astype(int)
    size = [fft.next_fast_len(length, real=True) for length in np.maximum(fixed.shape, reach + 1) + reach]
    here = fft.rfft2(np.stack([window * fixed, window * fixed**2, window]), size).conj()
    there = fft.rfft2(np.stack([moved, np.ones(moved.shape), moved**2]), size)
    sums = np.roll(fft.irfft2(here * there, size), reach, (1, 2))[:, : 2 * reach[0] + 1, : 2 * reach[1] + 1]
    energy = sums[1] * sums[2]
    # The floor keeps a small overlap from seeming a good one.
    return sums[0] / np.sqrt(energy.clip(0.3 * energy.max() + 1e-30))


def peak(surface: np.ndarray) -> np.ndarray:
    """(2,) pixels, down and across, from the middle of `surface` to its top, which may lie between pixels."""
    top = np.array(np.unravel_index(surface.argmax(), surface.shape))
    around = np.pad(surface, 1, "reflect")[top[0] : top[0] + 3, top[1] : top[1] + 3]
    before, at, after = np.stack([around[:, 1], around[1]], axis=1)
    return top - np.array(surface.shape) // 2 + (after - before) / (2 * (2 * at - before - after) + 1e-12)
