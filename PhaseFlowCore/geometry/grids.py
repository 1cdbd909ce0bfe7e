"""Pixel grids within a slice's plane, and resampling between them.

Planes are (n, channels, rows, columns). Points and vectors are (x, y) = (along a row, down a column).
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.constants import few

# Past this ratio of pixel sizes, bilinear sampling skips source pixels and aliases their noise.
_ALIASING_RATIO = 1.7


@dataclass(frozen=True, eq=False)
class Grid:
    centre: np.ndarray
    """(2,) millimetres."""
    axes: np.ndarray
    """(2, 2): its columns are the steps, in millimetres, of one pixel in x and in y."""
    shape: tuple[int, int]
    """(rows, columns)."""

    @classmethod
    def square(cls, centre: np.ndarray, spacing_mm: float, size: int, angle: float = 0.0) -> "Grid":
        """A square grid whose x axis points `angle` radians from the plane's."""
        cos, sin = np.cos(angle), np.sin(angle)
        return cls(centre, spacing_mm * np.array([[cos, -sin], [sin, cos]]), (size, size))

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.axes, axis=0)

    @property
    def extent(self) -> np.ndarray:
        """(2,) pixels in x and y."""
        return np.array(self.shape[::-1], dtype=float)

    def resized(self, shape: tuple[int, int]) -> "Grid":
        """The same field of view with another number of pixels."""
        return Grid(self.centre, self.axes * self.extent / shape[::-1], shape)

    def window(self, rows: slice, columns: slice) -> "Grid":
        start, stop = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        return Grid(self.to_mm((start + stop - 1) / 2), self.axes, shape)

    def to_mm(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) pixel indices to millimetres."""
        return self.centre + (pixels - (self.extent - 1) / 2) @ self.axes.T

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) millimetres to pixel indices."""
        return (points - self.centre) @ np.linalg.inv(self.axes).T + (self.extent - 1) / 2

    def covering(self, other: "Grid") -> tuple[slice, slice]:
        """The rows and columns of this grid that `other` overlaps."""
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
    points = functional.affine_grid(few(theta, planes)[None], [1, 1, *target.shape], align_corners=False)
    return functional.grid_sample(planes, points.expand(len(planes), -1, -1, -1), "bilinear", "zeros", False)


def resample_vectors(vectors: Tensor, source: Grid, target: Grid) -> Tensor:
    """Carry (n, 2, rows, columns) vectors from pixels of `source` to pixels of `target`. Zero outside `source`."""
    change = few(np.linalg.inv(target.axes) @ source.axes, vectors)
    return resample((change @ vectors.flatten(2)).view_as(vectors), source, target)
