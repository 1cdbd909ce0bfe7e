"""A stack as the engine sees it: slices first, and turned the same way however the file was saved."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.windowing import apply_window, intensity_window
from PhaseFlowCore.imaging.stack import Stack

_FIELD_OF_VIEW_MM = (40, 1000)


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
        """Chosen from where the brightness lies, so that a mirrored or transposed copy gives the very same slices."""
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
        """A view, never a copy: writing to it writes to `voxels`."""
        return np.flip(voxels, self.flipped).transpose(*self.order, *range(3, voxels.ndim))

    def to_table(self, voxels: np.ndarray) -> np.ndarray:
        """(x, y, z, t) to a view of (slices, t, rows, columns)."""
        return np.moveaxis(self.to_slices(voxels), 3, 1)

    def to_voxels(self, table: np.ndarray) -> np.ndarray:
        """The inverse of `to_table`, and a view too."""
        return np.flip(np.moveaxis(table, 1, 3).transpose(*np.argsort(self.order), 3), self.flipped)

    def in_file_order(self, by_slice: np.ndarray) -> np.ndarray:
        """With its first axis in the file's order of slices; or, of such an array, in this layout's."""
        return by_slice[::-1] if self.order[0] in self.flipped else by_slice

    @property
    def numbers(self) -> np.ndarray:
        """(slices,): each one's number in the file."""
        return self.in_file_order(np.arange(self.shape[0]))

    def empty_table(self, frames: int, dtype: np.dtype) -> np.ndarray:
        """Zeros, laid out in memory as the files of a result are."""
        return self.to_table(np.zeros((*np.array(self.shape)[np.argsort(self.order)], frames), dtype, order="F"))

    @property
    def grid(self) -> Grid:
        return Grid(np.zeros(2), np.diag(np.linalg.norm(self.affine[:3, :2], axis=0)), (self.shape[1], self.shape[2]))

    @property
    def gap_mm(self) -> float:
        """The distance between slices, along their normal."""
        return float(abs(np.linalg.det(self.affine[:3, :3])) / self.grid.spacing.prod())

    def affine_of(self, grid: Grid) -> np.ndarray:
        """(4, 4), from (column, row, slice) of another grid in these slices' planes to RAS millimetres."""
        step = np.eye(4)
        step[:2, :2] = np.linalg.inv(self.grid.axes) @ grid.axes
        step[:2, 3] = self.grid.to_pixels(grid.to_mm(np.zeros(2)))
        return self.affine @ step

    def planes(self, voxels: np.ndarray) -> Tensor:
        """(x, y, z) to float32 (slices, 1, rows, columns), all finite."""
        return to_planes(self.to_slices(voxels))


def to_planes(slices: np.ndarray) -> Tensor:
    """(slices, rows, columns) of any type to float32 (slices, 1, rows, columns), all finite."""
    return torch.from_numpy(finite(slices))[:, None]


def finite(voxels: np.ndarray) -> np.ndarray:
    """A float32 copy in which NaNs and infinities take the value of the nearest finite voxel."""
    values = voxels.astype(np.float32, order="C")
    missing = ~np.isfinite(values)
    if missing.all():
        raise NoHeartError("The image holds no finite value; export it again.")
    if missing.any():
        from scipy.ndimage import distance_transform_edt

        values = values[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
    return values
