"""Vector fields over a stack that know their grid, their unit and their direction."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry import spatial
from PhaseFlowCore.geometry.constants import few, steps
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.kernels import tent
from PhaseFlowCore.geometry.unfolding import unfold_stacks


class Unit(Enum):
    VOXELS = "steps of the field's own grid, along its own axes"
    MILLIMETRES = "along the axes of the slices' plane, and their normal"


class Kind(Enum):
    VELOCITY = "stationary; integrated, it pulls back"
    PULL = "moved(x) = source(x + u(x))"


@dataclass(frozen=True, eq=False)
class StackGrid:
    plane: Grid
    slices: int
    gap_mm: float
    """From one slice to the next, along the normal. It is negative where they run against the stack's own."""
    first_mm: float = 0.0

    @property
    def axes(self) -> np.ndarray:
        """(3, 3): its columns are the steps of one voxel, in millimetres."""
        return np.block([[self.plane.axes, np.zeros((2, 1))], [0, 0, self.gap_mm]])


@dataclass(frozen=True, eq=False)
class Field:
    vectors: Tensor
    """(t, slices, 3, rows, columns), x first."""
    grid: StackGrid
    unit: Unit
    kind: Kind
    folded_fraction: float | None = None
    """The share of its points that fold, once `unfolded` has looked."""

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, frames: slice | list[int]) -> "Field":
        return self.holding(self.vectors[frames])

    def __add__(self, other: "Field") -> "Field":
        """Of two velocities on one grid."""
        return self.holding(self.vectors + other.in_unit(self.unit).vectors)

    def holding(self, vectors: Tensor) -> "Field":
        return replace(self, vectors=vectors, folded_fraction=None)

    def scaled(self, factor: Tensor | float) -> "Field":
        return self.holding(self.vectors * factor)

    def in_unit(self, unit: Unit) -> "Field":
        if unit is self.unit:
            return self
        change = self.grid.axes if unit is Unit.MILLIMETRES else np.linalg.inv(self.grid.axes)
        vectors = few(change, self.vectors) @ self.vectors.flatten(3)
        return Field(vectors.view(self.vectors.shape), self.grid, unit, self.kind)

    def on(self, grid: StackGrid) -> "Field":
        """The same field in voxels of another grid: linear between this one's points, and zero beyond them."""
        vectors = self.in_unit(Unit.MILLIMETRES).vectors
        planes = resample(vectors.flatten(0, 1), self.grid.plane, grid.plane).unflatten(0, vectors.shape[:2])
        depths = (grid.first_mm - self.grid.first_mm + grid.gap_mm * steps(grid.slices, planes)) / self.grid.gap_mm
        vectors = (tent(depths, self.grid.slices) @ planes.flatten(2)).unflatten(2, planes.shape[2:])
        return Field(vectors, grid, Unit.MILLIMETRES, self.kind).in_unit(Unit.VOXELS)

    def integrated(self, squarings: int = 5) -> "Field":
        """The pull-back of a velocity. That of the velocity times -1 is its inverse."""
        flat, ends = self._end_to_end(Kind.VELOCITY)
        return self._pull(spatial.integrate(flat, squarings, ends))

    def then(self, other: "Field") -> "Field":
        """From a moved image through this field's source, and on to the source of `other`, frame by frame."""
        flat, ends = self._end_to_end(Kind.PULL)
        onward, _ = other.holding(other.vectors.expand_as(self.vectors))._end_to_end(Kind.PULL)
        return self._pull(spatial.compose(flat, onward, ends))

    def determinant(self) -> Tensor:
        """(t, slices, rows, columns): the Jacobian's, in three dimensions."""
        return spatial.determinant(*self._end_to_end(Kind.PULL)).unflatten(0, self.vectors.shape[:2])

    def unfolded(self) -> "Field":
        if self.folded_fraction is not None:
            return self
        vectors, fraction = unfold_stacks(self._end_to_end(Kind.PULL)[0].view(self.vectors.shape))
        return replace(self._pull(vectors), folded_fraction=fraction)

    def _end_to_end(self, kind: Kind) -> tuple[Tensor, Tensor]:
        if self.kind is not kind:
            raise ValueError(f"This needs a field of the kind {kind.name}, not {self.kind.name}.")
        ends = spatial.ends_of(self.grid.slices, len(self), self.vectors.device)
        return self.in_unit(Unit.VOXELS).vectors.flatten(0, 1), ends

    def _pull(self, flat: Tensor) -> "Field":
        return Field(flat.reshape(self.vectors.shape), self.grid, Unit.VOXELS, Kind.PULL)


def joined(fields: list[Field]) -> Field:
    """One after another in time. They share a grid, a unit and a kind."""
    return fields[0].holding(torch.cat([field.vectors for field in fields]))
