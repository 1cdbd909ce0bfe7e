"""How the engine sees an image: slices first, turned the same way however it was saved, finite and windowed."""

import mmap
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.imaging.stack import Stack

_FIELD_OF_VIEW_MM = (40, 1000)

_WINDOW_PERCENTILES = (1, 99)
BRIGHTEST = 1.25
"""Windowed intensities are cut here, so that a spike weighs no more than bright fat."""

Window = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Layout:
    """A lossless rearrangement of (x, y, z, ...) arrays into (slice, row, column, ...), and its geometry."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]
    shape: tuple[int, ...]
    affine: np.ndarray
    """(4, 4), from (column, row, slice) to RAS millimetres."""

    @classmethod
    def of(cls, stack: Stack) -> "Layout":
        """Choose the layout from where the brightness lies, so that a mirrored or transposed copy looks the same."""
        voxels = finite(stack.voxels)
        weights = apply_window(torch.from_numpy(voxels), intensity_window(voxels)).numpy()
        offsets = []
        for axis, length in enumerate(weights.shape):
            profile = weights.sum(tuple({0, 1, 2} - {axis}), dtype=np.float64)
            offsets.append(profile @ (np.arange(length) - (length - 1) / 2) * stack.spacing[axis])
        order = (stack.slice_axis, *sorted({0, 1, 2} - {stack.slice_axis}, key=lambda axis: abs(offsets[axis])))
        affine = stack.affine.astype(float)
        for axis in (flipped := tuple(axis for axis in range(3) if offsets[axis] < 0)):
            affine[:, 3] += affine[:, axis] * (weights.shape[axis] - 1)
            affine[:, axis] *= -1
        layout = cls(order, flipped, tuple(weights.shape[axis] for axis in order), affine[:, [*order[::-1], 3]])
        width, height = layout.grid.extent * layout.grid.spacing
        if min(width, height) < _FIELD_OF_VIEW_MM[0] or max(width, height) > _FIELD_OF_VIEW_MM[1]:
            raise InputError(
                f"Its slices are {width:.3g} x {height:.3g} mm, outside the {_FIELD_OF_VIEW_MM[0]} to "
                f"{_FIELD_OF_VIEW_MM[1]} mm of a cardiac image; check the voxel spacing and its unit."
            )
        return layout

    def to_slices(self, voxels: np.ndarray) -> np.ndarray:
        """Return (x, y, z, ...) voxels as (slices, rows, columns, ...). It is a view: writing to it writes to them."""
        return np.flip(voxels, self.flipped).transpose(*self.order, *range(3, voxels.ndim))

    def to_table(self, voxels: np.ndarray) -> np.ndarray:
        """Return (x, y, z, t) voxels as a view of (slices, t, rows, columns)."""
        return np.moveaxis(self.to_slices(voxels), 3, 1)

    def to_voxels(self, table: np.ndarray) -> np.ndarray:
        """Undo `to_table`, again as a view."""
        return np.flip(np.moveaxis(table, 1, 3).transpose(*np.argsort(self.order), 3), self.flipped)

    def in_file_order(self, by_slice: np.ndarray) -> np.ndarray:
        """Reorder an array's first axis from this layout's order of slices to the file's, or back."""
        return by_slice[::-1] if self.order[0] in self.flipped else by_slice

    def to_plane(self, plane: np.ndarray) -> np.ndarray:
        """Turn one slice, with the input's in-plane axes in their order, into (rows, columns)."""
        return self.to_slices(np.expand_dims(plane, self.order[0]))[0]

    @property
    def numbers(self) -> np.ndarray:
        """Return each slice's number in the file, (slices,)."""
        return self.in_file_order(np.arange(self.shape[0]))

    def empty_table(self, frames: int, dtype: DTypeLike) -> np.ndarray:
        """Return a table of zeros that lies in memory as the files of a result do."""
        shape = (*np.array(self.shape)[np.argsort(self.order)].tolist(), frames)
        if dtype is not np.uint8:
            return self.to_table(np.zeros(shape, dtype, order="F"))
        # Labels are written only around the heart. NumPy would ask for huge pages, each of which then takes memory.
        pages = mmap.mmap(-1, prod(shape), access=mmap.ACCESS_COPY)
        return self.to_table(np.ndarray(shape, dtype, pages, order="F"))

    @property
    def grid(self) -> Grid:
        """Return the pixel grid of one slice, centred on the origin."""
        return Grid(np.zeros(2), np.diag(np.linalg.norm(self.affine[:3, :2], axis=0)), (self.shape[1], self.shape[2]))

    @property
    def gap_mm(self) -> float:
        """Return the distance between slices, along their normal."""
        return float(abs(np.linalg.det(self.affine[:3, :3])) / self.grid.spacing.prod())

    def affine_of(self, grid: Grid) -> np.ndarray:
        """Return the (4, 4) matrix from (column, row, slice) of another grid in these slices to RAS millimetres."""
        step = np.eye(4)
        step[:2, :2] = np.linalg.inv(self.grid.axes) @ grid.axes
        step[:2, 3] = self.grid.to_pixels(grid.to_mm(np.zeros(2)))
        return self.affine @ step

    def planes(self, voxels: np.ndarray) -> Tensor:
        """Return (x, y, z) voxels as finite float32 (slices, 1, rows, columns)."""
        return to_planes(self.to_slices(voxels))


def to_planes(slices: np.ndarray) -> Tensor:
    """Return (slices, rows, columns) of any type as finite float32 (slices, 1, rows, columns)."""
    return torch.from_numpy(finite(slices))[:, None]


def finite(voxels: np.ndarray) -> np.ndarray:
    """Return a float32 copy in which NaNs and infinities take the value of the nearest finite voxel."""
    values = voxels.astype(np.float32, order="C")
    if voxels.dtype.kind != "f" or not (missing := ~np.isfinite(values)).any():
        return values
    if missing.all():
        raise NoHeartError("The image holds no finite value; export it again.")
    return values[tuple(ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True))]


def intensity_window(values: np.ndarray) -> Window:
    """Return the intensities that a network sees as 0 and 1: the 1st and the 99th percentile."""
    ranked = np.sort(values, axis=None)  # several times quicker than np.percentile's partition
    places = np.array(_WINDOW_PERCENTILES) / 100 * (len(ranked) - 1)
    below, above = (ranked[rounded(places).astype(int)].astype(float) for rounded in (np.floor, np.ceil))
    low, high = below + places % 1 * (above - below)
    if high <= low:
        raise NoHeartError("The image is blank; give a short-axis cardiac MRI stack.")
    return float(low), float(high)


def window_within(planes: Tensor, grid: Grid, view: Grid) -> Window:
    """Return the intensity window of what `view` shows of `planes`."""
    sparse = view.resized((48, 48))
    points = np.rint(grid.to_pixels(sparse.to_mm(np.indices(sparse.shape).reshape(2, -1).T))).astype(int)
    columns, rows = points[((points >= 0) & (points < grid.extent)).all(1)].T
    return intensity_window(planes.numpy()[..., rows, columns])


def apply_window(planes: Tensor, window: Window | np.ndarray) -> Tensor:
    """Scale planes to a window: one for all, or (n, 2) with one for each of (n, t, rows, columns)."""
    low, high = planes.new_tensor(window).T[..., None, None, None] if np.ndim(window) == 2 else window
    return ((planes - low) / (high - low)).clamp_(0, BRIGHTEST)


def look(planes: Tensor, grid: Grid, view: Grid, window: Window | np.ndarray) -> Tensor:
    """Return what a network is shown: the windowed `planes` on `view`, black outside the image."""
    return resample(apply_window(planes, window), grid, view)


def as_type(image: Tensor, dtype: np.dtype) -> np.ndarray:
    """Convert a float image to an array of the input's type, with rounding and within its range."""
    if np.issubdtype(dtype, np.integer):
        # As a float32, a wide integer type's largest value rounds up past the type's range.
        most = float(np.nextafter(np.float32(np.iinfo(dtype).max), np.float32(0)))
        image = image.clamp(np.iinfo(dtype).min, most).round_()
    return image.cpu().numpy().astype(dtype, copy=False)
