"""Which intensities a network sees as 0 and 1."""

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid, resample

_WINDOW_PERCENTILES = (1, 99)
BRIGHTEST = 1.25
"""Windowed intensities are cut here, so that a spike weighs no more than bright fat."""

Window = tuple[float, float]


def intensity_window(values: np.ndarray) -> Window:
    ranked = np.sort(values, axis=None)  # several times quicker than np.percentile's partition
    low, high = np.interp(_WINDOW_PERCENTILES, np.linspace(0, 100, len(ranked)), ranked)
    if high <= low:
        raise NoHeartError("The image is blank; give a short-axis cardiac MRI stack.")
    return float(low), float(high)


def window_within(planes: Tensor, grid: Grid, view: Grid) -> Window:
    """The intensity window of what `view` shows of `planes`."""
    sparse = view.resized((48, 48))
    points = np.rint(grid.to_pixels(sparse.to_mm(np.indices(sparse.shape).reshape(2, -1).T))).astype(int)
    columns, rows = points[((points >= 0) & (points < grid.extent)).all(1)].T
    return intensity_window(planes.numpy()[..., rows, columns])


def apply_window(planes: Tensor, window: Window | np.ndarray) -> Tensor:
    """`window` is one for all, or (n, 2) with one for each of (n, t, rows, columns) `planes`."""
    low, high = planes.new_tensor(window).T[..., None, None, None] if np.ndim(window) == 2 else window
    return ((planes - low) / (high - low)).clamp_(0, BRIGHTEST)


def look(planes: Tensor, grid: Grid, view: Grid, window: Window | np.ndarray) -> Tensor:
    """What a network is shown: windowed `planes` on `view`, black outside the image."""
    return resample(apply_window(planes, window), grid, view)
