"""Warping and integration. Fields are (n, 2, rows, columns), in pixels of their own grid, x first."""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.constants import few


def _pixel_centres(field: Tensor) -> tuple[Tensor, Tensor]:
    """The identity in grid_sample's coordinates, (1, 2, rows, columns), and one pixel's size in them."""
    rows, columns = field.shape[-2:]
    x, y = (
        (2 * torch.arange(length, device=field.device, dtype=field.dtype) + 1) / length - 1
        for length in (columns, rows)
    )
    centres = torch.stack(torch.meshgrid(x, y, indexing="xy"))[None]
    return centres, few([2 / columns, 2 / rows], field).view(1, 2, 1, 1)


def _sample(planes: Tensor, points: Tensor, mode: str = "bilinear") -> Tensor:
    return functional.grid_sample(planes, points.permute(0, 2, 3, 1), mode, "border", False)


def warp(planes: Tensor, displacement: Tensor, mode: str = "bilinear") -> Tensor:
    """Pull back (n, channels, rows, columns): result(x) = planes(x + displacement(x))."""
    centres, pixel = _pixel_centres(displacement)
    return _sample(planes, torch.addcmul(centres, displacement, pixel), mode)


def integrate(velocity: Tensor, steps: int) -> Tensor:
    """The displacement after unit time in a stationary `velocity`, by scaling and squaring `steps` times."""
    centres, pixel = _pixel_centres(velocity)
    displacement = velocity * (pixel / 2**steps)
    for _ in range(steps):
        displacement = displacement + _sample(displacement, centres + displacement)
    return displacement / pixel


def resize_field(field: Tensor, size: int) -> Tensor:
    """A square field on `size` pixels across the same field of view."""
    if size == field.shape[-1]:
        return field
    return functional.interpolate(field * (size / field.shape[-1]), (size, size), mode="bilinear")
