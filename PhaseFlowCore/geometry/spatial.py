"""Warping, integration and Jacobians in three dimensions, on bare tensors. `Field` gives them a grid and a unit.

Volumes are (slices, channels, rows, columns). Fields have three channels, in voxels: along a row, down a column,
and towards later slices. Several stacks may lie end to end; `ends` (slices, 2) then holds the first and last slice
of each slice's own stack.
"""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.kernels import slope


def ends_of(slices: int, stacks: int, device: torch.device) -> Tensor:
    """`ends` for stacks of one length."""
    first = torch.arange(slices * stacks, device=device) // slices * slices
    return torch.stack([first, first + slices - 1], 1)


def source_slices(displacement: Tensor, ends: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each (slices, rows, columns): the slice that a voxel is pulled from, held within its stack, and by how much."""
    wanted = displacement[:, 2] + torch.arange(len(displacement), device=displacement.device).view(-1, 1, 1)
    held = wanted.clamp(0, len(displacement) - 1) if ends is None else wanted.clamp(*ends.T[..., None, None])
    return held, (wanted - held).abs()


def pull(volume: Tensor, displacement: Tensor, ends: Tensor | None = None) -> Tensor:
    """result(x) = volume(x + displacement(x)), trilinearly. Past an edge, the edge's voxels repeat."""
    slices, _, rows, columns = displacement.shape
    x = displacement[:, 0] + torch.arange(0.5, columns, device=volume.device)
    y = displacement[:, 1] + torch.arange(0.5, rows, device=volume.device)[:, None]
    z = source_slices(displacement, ends)[0] + 0.5
    points = torch.stack([x * (2 / columns), y * (2 / rows), z * (2 / slices)], -1) - 1
    return functional.grid_sample(volume.transpose(0, 1)[None], points[None], "bilinear", "border", False)[0].transpose(
        0, 1
    )


def compose(first: Tensor, then: Tensor, ends: Tensor | None = None) -> Tensor:
    """The displacement of a point that follows `first`, and `then` from where it lands."""
    return first + pull(then, first, ends)


def integrate(velocity: Tensor, steps: int, ends: Tensor | None = None) -> Tensor:
    """The displacement after unit time in a stationary `velocity`, by scaling and squaring `steps` times."""
    displacement = velocity / 2**steps
    for _ in range(steps):
        displacement = compose(displacement, displacement, ends)
    return displacement


def plane_gradients(field: Tensor) -> tuple[Tensor, Tensor]:
    """Along x and y of (..., rows, columns): central differences, and one-sided ones at the edges."""
    down, across = (slope(length, field) for length in field.shape[-2:])
    return field @ across.T, down @ field


def gradients(field: Tensor, ends: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """As `plane_gradients`, and along z."""
    index = torch.arange(len(field), device=field.device)
    first, last = (0, len(field) - 1) if ends is None else ends.T
    before, after = (index - 1).clamp(min=first), (index + 1).clamp(max=last)
    change = field.index_select(0, after) - field.index_select(0, before)
    return *plane_gradients(field), change / (after - before).clamp_min(1).view(-1, 1, 1, 1)


def determinant(displacement: Tensor, ends: Tensor | None = None) -> Tensor:
    """(slices, rows, columns): det(I + grad u). It is 0 or less where the field folds."""
    (xx, yx, zx), (xy, yy, zy), (xz, yz, zz) = (along.unbind(1) for along in gradients(displacement, ends))
    xx, yy, zz = xx + 1, yy + 1, zz + 1
    return xx * (yy * zz - yz * zy) - xy * (yx * zz - yz * zx) + xz * (yx * zy - yy * zx)
