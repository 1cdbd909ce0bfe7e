"""Vector fields: warping, integration, composition, Jacobians and unfolding.

Bare fields are (slices, 2 or 3, rows, columns), in voxels: along a row, down a column, and towards later slices. One
with two components moves each slice within its plane. Several stacks may lie end to end, and then `ends`, (slices, 2),
holds the first and the last slice of each slice's own stack. `Field` gives a bare field its grid, unit and kind.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.grids import Grid, blurred, few, resample, slope, steps, tent
from PhaseFlowCore.imaging.stack import DisplacementSequence

# A margin above zero, so that the field is still unfolded after rounding and another reader's interpolation.
LEAST_DETERMINANT = 0.03
_SMOOTHING_ROUNDS = 30
_BACK_OFF = 0.85
_VALUES_AT_ONCE, _FRAMES_AT_ONCE = 400_000, 32


def ends_of(slices: int, stacks: int, device: torch.device) -> Tensor:
    """Return `ends` for `stacks` stacks of one length."""
    first = torch.arange(slices * stacks, device=device) // slices * slices
    return torch.stack([first, first + slices - 1], 1)


def source_slices(displacement: Tensor, ends: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the slice that each voxel is pulled from, held within its stack, and how far beyond the stack it lay.

    Both are (slices, rows, columns).
    """
    wanted = displacement[:, 2] + torch.arange(len(displacement), device=displacement.device).view(-1, 1, 1)
    held = wanted.clamp(0, len(displacement) - 1) if ends is None else wanted.clamp(*ends.T[..., None, None])
    return held, (wanted - held).abs()


def warp(planes: Tensor, displacement: Tensor, ends: Tensor | None = None, mode: str = "bilinear") -> Tensor:
    """Pull (slices, channels, rows, columns) `planes` back: result(x) = planes(x + displacement(x)).

    Past an edge, the edge's voxels repeat. The `mode` "bicubic" is for in-plane fields alone.
    """
    slices, components, rows, columns = displacement.shape
    x = displacement[:, 0] * (2 / columns) + (torch.arange(1, 2 * columns, 2, device=planes.device) / columns - 1)
    y = displacement[:, 1] * (2 / rows) + (torch.arange(1, 2 * rows, 2, device=planes.device) / rows - 1)[:, None]
    if components == 2:
        return functional.grid_sample(planes, torch.stack([x, y], -1), mode, "border", False)
    z = source_slices(displacement, ends)[0] * (2 / slices) + (1 / slices - 1)
    volume, points = planes.transpose(0, 1)[None], torch.stack([x, y, z], -1)[None]
    return functional.grid_sample(volume, points, mode, "border", False)[0].transpose(0, 1)


def compose(first: Tensor, then: Tensor, ends: Tensor | None = None) -> Tensor:
    """Return the displacement of a point that follows `first`, and `then` from where it lands."""
    return first + warp(then, first, ends)


def integrate(velocity: Tensor, steps: int, ends: Tensor | None = None) -> Tensor:
    """Return the displacement after unit time in a stationary `velocity`, by scaling and squaring `steps` times."""
    displacement = velocity / 2**steps
    for _ in range(steps):
        displacement = compose(displacement, displacement, ends)
    return displacement


def _integrate_moving(velocity: Tensor, steps: int) -> Tensor:
    """Return what `integrate` does, for (t, slices, 3, rows, columns), in about half of the time on a CPU.

    Only the points that move are followed. The slices lie one below another, since a look-up in 3D costs four in 2D.
    """
    frames, slices, _, rows, columns = velocity.shape
    table = (velocity / 2**steps).transpose(1, 2).reshape(frames, 3, slices * rows, columns).contiguous()
    reach = table.abs().amax(0).view(3, -1).numpy()
    if not (moving := np.flatnonzero(reach.any(0))).size:
        return velocity.clone()
    own = torch.from_numpy(np.array(np.unravel_index(moving, (slices, rows, columns))[::-1], np.float32))
    index = torch.from_numpy(moving).expand(frames, 3, -1)
    displacement, row = table.flatten(2).gather(2, index), 2 / max(slices * rows - 1, 1)

    def looked_up(points: Tensor) -> Tensor:
        return functional.grid_sample(table, points[:, None], "bilinear", "border", True)[:, :, 0]

    for _ in range(steps):
        x, y, z = (own + displacement).unbind(1)
        before = z.clamp_(0, slices - 1).floor()
        y = y.clamp_(0, rows - 1).add_(before, alpha=rows).mul_(row)
        points = torch.stack([x.mul_(2 / max(columns - 1, 1)), y], -1).sub_(1)
        onward = looked_up(points)
        if reach[2].any():
            points[..., 1] += rows * row
            onward.lerp_(looked_up(points), z.sub_(before)[:, None])
        table.flatten(2).scatter_(2, index, displacement.add_(onward))
    return table.unflatten(2, (slices, rows)).transpose(1, 2).contiguous()


def plane_gradients(field: Tensor) -> tuple[Tensor, Tensor]:
    """Return the derivatives of (..., rows, columns) along x and y: central differences, and one-sided at the edges."""
    down, across = (slope(length, field.dtype, field.device) for length in field.shape[-2:])
    return field @ across.T, down @ field


def principal_stretches(displacement: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least and the greatest stretch within the plane of x + u(x), for u of (..., 2, rows, columns)."""
    (xx, yx), (xy, yy) = (along.unbind(-3) for along in plane_gradients(displacement))
    mean, difference = torch.hypot(2 + xx + yy, yx - xy) / 2, torch.hypot(xx - yy, yx + xy) / 2
    return mean - difference, mean + difference


def gradients(field: Tensor, ends: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the derivatives along x, y and z."""
    index = torch.arange(len(field), device=field.device)
    first, last = (0, len(field) - 1) if ends is None else ends.T
    before, after = (index - 1).clamp(min=first), (index + 1).clamp(max=last)
    change = field.index_select(0, after) - field.index_select(0, before)
    return *plane_gradients(field), change / (after - before).clamp_min(1).view(-1, 1, 1, 1)


def determinant(displacement: Tensor, ends: Tensor | None = None) -> Tensor:
    """Return the Jacobian determinant det(I + grad u), (slices, rows, columns).

    It is 0 or less where the field folds.
    """
    (xx, yx, zx), (xy, yy, zy), (xz, yz, zz) = (along.unbind(1) for along in gradients(displacement, ends))
    xx, yy, zz = xx + 1, yy + 1, zz + 1
    return xx * (yy * zz - yz * zy) - xy * (yx * zz - yz * zx) + xz * (yx * zy - yy * zx)


def _unfold(fields: Tensor) -> tuple[Tensor, float]:
    """Smooth (t, slices, 3, rows, columns) fields around each fold until it is gone, or else weaken them there.

    What is zero stays zero. It also returns the fraction of points that fold even so.
    """
    result, frames = fields, torch.arange(len(fields), device=fields.device)
    for rounds in range(4 * _SMOOTHING_ROUNDS):
        folds = _determinants(fields) < LEAST_DETERMINANT
        if not (folded := folds.flatten(1).any(1).nonzero()[:, 0]).numel():
            return result, 0.0
        result = result if rounds else result.clone()
        frames, fields = frames[folded], fields[folded]
        near = functional.max_pool3d(folds[folded, None].float(), 3, 1, 1)[:, 0, :, None]
        near = blurred(near, 0.8 if rounds < _SMOOTHING_ROUNDS else 2.5) * (fields != 0)
        fields = torch.lerp(fields, _smoothed(fields) * (1 if rounds < _SMOOTHING_ROUNDS else _BACK_OFF), near)
        result[frames] = fields
    return result, float((_determinants(result) <= 0).float().mean())


def _determinants(fields: Tensor) -> Tensor:
    parts = fields.split(len(fields) if fields.is_cuda else max(1, _VALUES_AT_ONCE // fields[0].numel()))
    found = [determinant(part.flatten(0, 1), ends_of(part.shape[1], len(part), part.device)) for part in parts]
    return torch.cat(found).unflatten(0, fields.shape[:2])


def _smoothed(fields: Tensor) -> Tensor:
    planes = blurred(fields, 0.8)
    padded = torch.cat([planes[:, :1], planes, planes[:, -1:]], 1)
    return 0.8 * planes + 0.1 * (padded[:, :-2] + padded[:, 2:])


class Unit(Enum):
    """What a field's vectors are measured in."""

    VOXELS = "steps of the field's own grid, along its own axes"
    MILLIMETRES = "along the axes of the slices' plane, and their normal"


class Kind(Enum):
    """What a field's vectors mean."""

    VELOCITY = "stationary; integrated, it pulls back"
    PULL = "moved(x) = source(x + u(x))"


@dataclass(frozen=True, eq=False)
class StackGrid:
    """A grid in each of several evenly spaced slices."""

    plane: Grid
    slices: int
    gap_mm: float
    """From one slice to the next, along the normal. It is negative where they run against the stack's own."""
    first_mm: float = 0.0

    @property
    def axes(self) -> np.ndarray:
        """Return a (3, 3) matrix whose columns are the steps of one voxel, in millimetres."""
        return np.block([[self.plane.axes, np.zeros((2, 1))], [0, 0, self.gap_mm]])


@dataclass(frozen=True, eq=False)
class Field:
    """A sequence of 3D vector fields that knows its grid, its unit and its kind. In-plane motion has z = 0."""

    vectors: Tensor
    """(t, slices, 3, rows, columns), x first."""
    grid: StackGrid
    unit: Unit
    kind: Kind
    folded_fraction: float | None = None
    """The fraction of its points that still fold. It is None until the field has been unfolded."""

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, frames: slice | list[int]) -> "Field":
        return self.holding(self.vectors[frames])

    def __add__(self, other: "Field") -> "Field":
        """Add two velocities on one grid."""
        return self.holding(self.vectors + other.in_unit(self.unit).vectors)

    def holding(self, vectors: Tensor) -> "Field":
        """Return a field like this one, with other vectors."""
        return replace(self, vectors=vectors, folded_fraction=None)

    def scaled(self, factor: Tensor | float) -> "Field":
        """Multiply the vectors by a number, or by a map that broadcasts to them."""
        return self.holding(self.vectors * factor)

    def in_unit(self, unit: Unit) -> "Field":
        """Return the same field in another unit."""
        if unit is self.unit:
            return self
        change = self.grid.axes if unit is Unit.MILLIMETRES else np.linalg.inv(self.grid.axes)
        vectors = few(change, self.vectors) @ self.vectors.flatten(3)
        return Field(vectors.view(self.vectors.shape), self.grid, unit, self.kind)

    def on(self, grid: StackGrid) -> "Field":
        """Return the same field in voxels of another grid: linear between this one's points, and zero beyond them."""
        vectors = self.in_unit(Unit.MILLIMETRES).vectors
        planes = resample(vectors.flatten(0, 1), self.grid.plane, grid.plane).unflatten(0, vectors.shape[:2])
        depths = (grid.first_mm - self.grid.first_mm + grid.gap_mm * steps(grid.slices, planes)) / self.grid.gap_mm
        vectors = (tent(depths, self.grid.slices) @ planes.flatten(2)).unflatten(2, planes.shape[2:])
        return Field(vectors, grid, Unit.MILLIMETRES, self.kind).in_unit(Unit.VOXELS)

    def integrated(self, squarings: int = 5) -> "Field":
        """Return the pull-back of a velocity. That of the velocity times -1 is its inverse."""
        flat, ends = self._end_to_end(Kind.VELOCITY)
        if flat.is_cpu and not flat.requires_grad:
            return self._pull(_integrate_moving(flat.view(self.vectors.shape), squarings))
        return self._pull(integrate(flat, squarings, ends))

    def then(self, other: "Field") -> "Field":
        """Compose pull-backs frame by frame: through this field to its source, and on to the source of `other`."""
        flat, ends = self._end_to_end(Kind.PULL)
        onward, _ = other.holding(other.vectors.expand_as(self.vectors))._end_to_end(Kind.PULL)
        return self._pull(compose(flat, onward, ends))

    def determinant(self) -> Tensor:
        """Return the Jacobian determinant in three dimensions, (t, slices, rows, columns)."""
        return determinant(*self._end_to_end(Kind.PULL)).unflatten(0, self.vectors.shape[:2])

    def unfolded(self) -> "Field":
        """Return the pull-back smoothed wherever it would fold."""
        if self.folded_fraction is not None:
            return self
        vectors, fraction = _unfold(self._end_to_end(Kind.PULL)[0].view(self.vectors.shape))
        return replace(self._pull(vectors), folded_fraction=fraction)

    def in_patient(self, affine: np.ndarray) -> DisplacementSequence:
        """Return pull-backs as they are saved.

        `affine` leads from (column, row, slice) of the grid to RAS millimetres.
        """
        own = self.in_unit(Unit.VOXELS).vectors
        vectors = (few(affine[:3, :3], own) @ own.flatten(3)).view(own.shape)
        return DisplacementSequence(vectors.cpu().numpy().transpose(4, 3, 1, 0, 2), affine)

    def _end_to_end(self, kind: Kind) -> tuple[Tensor, Tensor]:
        if self.kind is not kind:
            raise ValueError(f"This needs a field of the kind {kind.name}, not {self.kind.name}.")
        ends = ends_of(self.grid.slices, len(self), self.vectors.device)
        return self.in_unit(Unit.VOXELS).vectors.flatten(0, 1), ends

    def _pull(self, flat: Tensor) -> "Field":
        return Field(flat.reshape(self.vectors.shape), self.grid, Unit.VOXELS, Kind.PULL)


def joined(fields: list[Field]) -> Field:
    """Join fields of one grid, unit and kind in time."""
    return fields[0].holding(torch.cat([field.vectors for field in fields]))


def in_chunks(make: Callable[[slice], Field], count: int) -> Field:
    """Return a field of `count` frames, of which `make` gives a few at a time, so that only one whole copy is held."""
    whole, folded = None, []
    for start in range(0, count, _FRAMES_AT_ONCE):
        part = make(frames := slice(start, start + _FRAMES_AT_ONCE))
        whole = whole or part.holding(part.vectors.new_empty(count, *part.vectors.shape[1:]))
        whole.vectors[frames] = part.vectors
        folded.append(part.folded_fraction and part.folded_fraction * len(part) / count)
    assert whole is not None
    return replace(whole, folded_fraction=None if None in folded else sum(filter(None, folded), 0.0))
