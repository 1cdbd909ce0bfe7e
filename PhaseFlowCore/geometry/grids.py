"""Pixel grids within a slice's plane, and interpolation and smoothing on them.

Planes are (n, channels, rows, columns). Points and vectors are (x, y): along a row, and down a column.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

# Past this ratio of pixel sizes, bilinear sampling skips source pixels and aliases their noise.
_ALIASING_RATIO = 1.7

_LANCZOS_LOBES = 3


def few(values: ArrayLike, like: Tensor) -> Tensor:
    """Make a tensor of a few dozen numbers, with the type and the device of `like`.

    It is filled on the device, since a copy from the host would wait for all of a GPU's queued work.
    """
    values = np.asarray(values, float)
    if not like.is_cuda:
        return like.new_tensor(values)
    return torch.stack([like.new_full((), value) for value in values.ravel().tolist()]).view(values.shape)


def steps(count: int, like: Tensor) -> Tensor:
    """Return 0, 1, ... as float64, in which whole numbers stay whole through a change of grid."""
    return torch.arange(count, dtype=torch.float64, device=like.device)


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid of pixels in a plane. It may be turned or mirrored."""

    centre: np.ndarray
    """(2,) millimetres."""
    axes: np.ndarray
    """(2, 2): its columns are the steps, in millimetres, of one pixel in x and in y."""
    shape: tuple[int, int]
    """(rows, columns)."""

    @classmethod
    def square(cls, centre: np.ndarray, spacing_mm: float, size: int, angle: float = 0.0) -> "Grid":
        """Return a square grid whose x axis points `angle` radians from the plane's."""
        cos, sin = np.cos(angle), np.sin(angle)
        return cls(centre, spacing_mm * np.array([[cos, -sin], [sin, cos]]), (size, size))

    @property
    def spacing(self) -> np.ndarray:
        """Return the (2,) millimetres between pixels in x and y."""
        return np.linalg.norm(self.axes, axis=0)

    @property
    def extent(self) -> np.ndarray:
        """Return the (2,) numbers of pixels in x and y."""
        return np.array(self.shape[::-1], dtype=float)

    def resized(self, shape: tuple[int, int]) -> "Grid":
        """Return the same field of view with another number of pixels."""
        return Grid(self.centre, self.axes * self.extent / shape[::-1], shape)

    def window(self, rows: slice, columns: slice) -> "Grid":
        """Return the part of this grid that the rows and columns select."""
        start, stop = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        return Grid(self.to_mm((start + stop - 1) / 2), self.axes, shape)

    def to_mm(self, pixels: np.ndarray) -> np.ndarray:
        """Convert (..., 2) pixel indices to millimetres."""
        return self.centre + (pixels - (self.extent - 1) / 2) @ self.axes.T

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 2) millimetres to pixel indices."""
        return (points - self.centre) @ np.linalg.inv(self.axes).T + (self.extent - 1) / 2

    def covering(self, other: "Grid") -> tuple[slice, slice]:
        """Return the rows and columns of this grid that `other` overlaps."""
        corners = self.to_pixels(other.to_mm(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (other.extent - 1)))
        start = np.floor(corners.min(0)).clip(0, self.extent - 1).astype(int).tolist()
        stop = (np.ceil(corners.max(0)) + 1).clip(1, self.extent).astype(int).tolist()
        return slice(start[1], stop[1]), slice(start[0], stop[0])


def resample(planes: Tensor, source: Grid, target: Grid) -> Tensor:
    """Bilinearly resample `planes` from `source` to `target`, averaging first where `target` is much coarser."""
    ratio = target.spacing.min() / source.spacing.max()
    if ratio > _ALIASING_RATIO:
        rows, columns = (max(1, round(1.2 * length / ratio)) for length in source.shape)
        planes = functional.interpolate(planes, (rows, columns), mode="bilinear", antialias=True)
        source = source.resized((rows, columns))
    to_unit_square = np.linalg.inv(source.axes * source.extent / 2)
    theta = to_unit_square @ np.column_stack([target.axes * target.extent / 2, target.centre - source.centre])
    theta = few(theta, planes)
    y, x = ((2 * torch.arange(length, device=planes.device) + 1) / length - 1 for length in target.shape)
    points = (x[:, None] * theta[:, 0] + theta[:, 2]) + y[:, None, None] * theta[:, 1]
    return functional.grid_sample(planes, points.expand(len(planes), -1, -1, -1), "bilinear", "zeros", False)


def resample_vectors(vectors: Tensor, source: Grid, target: Grid) -> Tensor:
    """Resample (n, 2, rows, columns) vectors from pixels of `source` to pixels of `target`.

    They are zero outside it.
    """
    change = few(np.linalg.inv(target.axes) @ source.axes, vectors)
    return resample((change @ vectors.flatten(2)).view_as(vectors), source, target)


def tent(places: Tensor, count: int) -> Tensor:
    """Return the (places, count) matrix of linear interpolation, which falls to zero one step beyond the samples."""
    return (1 - (places[:, None] - steps(count, places)).abs()).round(decimals=6).clamp_min(0).float()


def lanczos(places: Tensor, count: int) -> Tensor:
    """Return the (places, count) matrix of Lanczos interpolation."""
    distances = places[:, None] - steps(count, places)
    weights = torch.sinc(distances) * torch.sinc(distances / _LANCZOS_LOBES) * (distances.abs() < _LANCZOS_LOBES)
    return (weights / weights.sum(1, keepdim=True)).round(decimals=7).float()


@lru_cache(maxsize=256)
def slope(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the (count, count) matrix of central differences, one-sided at the ends. It is zero for one sample."""
    with torch.inference_mode(False):  # training may meet it in the cache later
        index = torch.arange(count, device=device)
        before, after = (index - 1).clamp_min(0)[:, None], (index + 1).clamp_max(count - 1)[:, None]
        return ((index == after).to(dtype) - (index == before).to(dtype)) / (after - before).clamp_min(1)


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
    """Blur (..., rows, columns) by a Gaussian of `sigma` pixels.

    Two matrix products beat a convolution at this size.
    """
    down, across = (_gaussian(length, sigma, planes.device) for length in planes.shape[-2:])
    return down @ (planes @ across.T)


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """Rise smoothly from exactly 0 at `start` to exactly 1 at `end`, which may be the lesser."""
    fraction = ((values - start) / (end - start)).clamp(0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def tapered(shape: tuple[int, ...], pixels: int) -> Tensor:
    """Return (rows, columns) weights that rise from 0 at every edge to 1 at so many `pixels` from it."""
    down, across = (ramp(torch.arange(length), 0, pixels) for length in shape)
    return (down * down.flip(0))[:, None] * across * across.flip(0)
