"""Pull a stack and its labels through 3D fields, many frames at a time.

A GPU takes every voxel at once. A CPU takes only those that move, as many at a time as fit its cache, and spares
those that stay in their slice the look at the next one.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.constants import few, steps
from PhaseFlowCore.geometry.field import Field, Kind, Unit
from PhaseFlowCore.geometry.fine_stack import PARTS, FineStack, Places
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.geometry.kernels import tent
from PhaseFlowCore.geometry.softening import soften

# Less motion than this is none: in pixels, and in slices.
_STILL_WITHIN, _STILL_THROUGH = 0.02, 0.01
_PLACES_AT_ONCE = 200_000


class Warper:
    """It works within `box`, the rows and columns that the fields' `plane` covers. Results are (t, slices, ...)."""

    def __init__(self, planes: Tensor, labels: np.ndarray, grid: Grid, plane: Grid, device: torch.device) -> None:
        """`planes` (slices, 1, rows, columns) and `labels` lie on the host, on `grid`, whose axes `plane` shares."""
        self.box = rows, columns = grid.covering(plane)
        self._range = [float(end) for end in torch.aminmax(planes[:, 0, rows, columns])]
        self.stack = FineStack(planes[:, 0, rows, columns], labels[:, rows, columns], device)
        image = self.stack.image
        slices, height, width = image.shape
        corner = plane.to_pixels(grid.to_mm(np.array([columns.start, rows.start]))).tolist()
        step = (grid.spacing / plane.spacing).tolist()
        x, y = (corner[axis] + step[axis] * steps(count, image) for axis, count in enumerate((width, height)))
        self._from_field = tent(y, plane.shape[0]), tent(x, plane.shape[1])
        self._to_pixels = few([1 / step[0], 1 / step[1], 1], image).view(3, 1, 1)

        # For every voxel: its own place, and the four points of the field around it with their weights.
        (above, down), (left, across) = map(_neighbours, self._from_field)
        within = (above[:, None, :, None] * plane.shape[1] + left[:, None]).view(-1, 4)
        first = torch.arange(slices, device=device, dtype=torch.int32) * plane.shape[0] * plane.shape[1]
        self._corners = (first[:, None, None] + within).flatten(0, 1)
        self._weights = (down[:, None, :, None] * across[:, None]).view(-1, 4).repeat(slices, 1)
        indices = torch.meshgrid(*(steps(count, image).float() for count in image.shape), indexing="ij")
        self._own = torch.stack([indices[2], indices[1], indices[0] + 1], -1).view(-1, 3)

    def labels(self, field: Field) -> Tensor:
        labels = self.stack.labels.byte().view(1, -1).repeat(len(field), 1)
        for voxels, places in self._sources(field):
            labels.index_copy_(1, voxels, self.stack.labels_at(places).T)
        return labels.unflatten(1, self.stack.image.shape)

    def warp(self, field: Field) -> tuple[Tensor, Tensor]:
        """The images and their labels. A voxel that no frame moves keeps its value exactly."""
        own = self.stack.image
        images, labels = (values.view(1, -1).repeat(len(field), 1) for values in (own, self.stack.labels.byte()))
        for voxels, places in self._sources(field):
            images.index_copy_(1, voxels, self.stack.image_at(places).clamp_(*self._range).T)
            labels.index_copy_(1, voxels, self.stack.labels_at(places).T)
        images = images.unflatten(1, own.shape)
        soften(images, field.in_unit(Unit.VOXELS).vectors, *self._from_field)
        if own.is_cuda:
            images = torch.where(self._moving(field).any(1), images, own)
        return images, labels.view(images.shape)

    def _moving(self, field: Field) -> Tensor:
        """(slices, 2, rows, columns): where some frame moves a voxel within the plane, and through it."""
        reach = field.in_unit(Unit.VOXELS).vectors.abs().amax(0) * self._to_pixels
        reach = torch.stack([reach[:, :2].amax(1) / _STILL_WITHIN, reach[:, 2] / _STILL_THROUGH], 1)
        return self._from_field[0] @ (reach @ self._from_field[1].T) > 1

    def _sources(self, field: Field) -> Iterator[tuple[Tensor, Places]]:
        """Some (n,) voxels at a time, with the (n, t) places that they come from."""
        if field.kind is not Kind.PULL:
            raise ValueError("A stack is warped by a pull-back field.")
        vectors = field.in_unit(Unit.VOXELS).vectors * self._to_pixels
        table = vectors.permute(2, 1, 3, 4, 0).flatten(1, 3).contiguous()
        slices, height, width = self.stack.image.shape
        for voxels, leaves_slice in self._groups(field):
            corners, weights, own = (part.index_select(0, voxels) for part in (self._corners, self._weights, self._own))
            x, y, *through = (
                functional.embedding_bag(corners, table[axis], mode="sum", per_sample_weights=weights)
                .add_(own[:, axis, None])
                .clamp_(0, most)
                for axis, most in enumerate((width - 1, height - 1, slices + 1)[: 2 + leaves_slice])
            )
            if through:
                yield voxels, Places(x, y, before := through[0].floor(), through[0].sub_(before))
            else:
                yield voxels, Places(x, y, own[:, 2:], None)

    def _groups(self, field: Field) -> Iterator[tuple[Tensor, bool]]:
        """Voxels, and whether they may leave their slice."""
        if self._own.is_cuda:
            yield _padded(torch.arange(len(self._own), device=self._own.device)), True
            return
        within, through = self._moving(field).numpy().swapaxes(0, 1)
        size = PARTS * max(1, _PLACES_AT_ONCE // len(field) // PARTS)
        for chosen, leaves_slice in ((within & ~through, False), (through, True)):
            if chosen.any():
                for voxels in _padded(torch.from_numpy(np.flatnonzero(chosen))).split(size):
                    yield voxels, leaves_slice


def _padded(voxels: Tensor) -> Tensor:
    return torch.cat([voxels, voxels[-1:].expand(-len(voxels) % PARTS)])


def _neighbours(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The (places, 2) samples that a matrix of linear interpolation uses, and their weights."""
    largest, samples = weights.topk(2)
    return samples.int(), largest
