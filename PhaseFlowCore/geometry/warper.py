"""Pull a stack and its labels through 3D fields, sharply and many frames at a time.

Within the plane the image is interpolated by a Lanczos kernel, and softened where tissue is squeezed finer than a
scanner resolves. Between two slices it follows a parabola through their morph, as a plain blend would show both.
Beyond the first and the last slice lies that slice's own image with no label: what enters at the base is atrium.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.field import Field, Kind, Unit
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.geometry.masks import to_labels, to_smooth_masks
from PhaseFlowCore.geometry.morphing import halfway
from PhaseFlowCore.geometry.smoothing import blurred

# The kernel is applied once, to make the slices this much finer. Each frame then needs only a bilinear look-up.
_FINER = 3
_LANCZOS_LOBES = 3
_SURE_LEAD = 0.5
# Tissue that is squeezed by the first factor begins to be blurred, and by the second is blurred over this many pixels.
_SQUEEZES, _SOFT_PIXELS = (1.5, 2.8), 0.9


class Sources(NamedTuple):
    """All but the last are (t, slices, rows, columns)."""

    x: Tensor
    y: Tensor
    before: Tensor
    """The slice before the place, counted from the one beyond the first."""
    share: Tensor
    """Of the way from there to the next."""
    vectors: Tensor
    """The field that they came from, in its own voxels."""


class Warper:
    """It works within `box`, the rows and columns that the fields' `plane` covers. Results are (t, slices, ...)."""

    def __init__(self, planes: Tensor, labels: np.ndarray, grid: Grid, plane: Grid) -> None:
        """`planes` (slices, 1, rows, columns) and `labels` lie on `grid`, whose axes `plane` shares."""
        self.box = rows, columns = grid.covering(plane)
        image = planes[:, 0, rows, columns]
        self._shape = slices, height, width = image.shape
        corner = plane.to_pixels(grid.to_mm(np.array([columns.start, rows.start])))
        step = grid.spacing / plane.spacing
        self._from_field = [
            image.new_tensor(_weights(corner[axis] + step[axis] * np.arange(count), plane.shape[1 - axis], _tent))
            for axis, count in ((1, height), (0, width))
        ]

        def finer(values: Tensor, kernel: Callable[[np.ndarray], np.ndarray]) -> Tensor:
            down, across = (image.new_tensor(_weights(_fine_places(count), count, kernel)) for count in (height, width))
            return down @ (values @ across.T)

        images = torch.cat([image[:1], image, image[-1:], image[-1:]])
        before, after = images[:-1], images[1:]
        masks = functional.pad(to_smooth_masks(labels[:, rows, columns]).to(image.device), (0, 0, 0, 0, 0, 0, 1, 2))
        # Between two slices a label gives way to the next where their leads over the other labels balance.
        lead = blurred((2 * torch.maximum(masks.amax(1), 1 - masks.sum(1)) - 1).clamp(0.02, _SURE_LEAD), 0.7)
        self._range = torch.aminmax(image)
        # The slices lie one below another, so that one 2D look-up reaches any of them.
        bulge = functional.pad(4 * halfway(image[:-1], image[1:]) - 2 * (image[:-1] + image[1:]), (0, 0, 0, 0, 1, 2))
        self._images = finer(torch.stack([before, after - before, bulge]), _lanczos).flatten(1, 2)
        self._changeover = (lead[:-1] / (lead[:-1] + lead[1:])).clamp(0.1, 0.9).flatten()
        self._labels = to_labels(finer(masks, _tent)).flatten()
        self._to_pixels = [*(plane.spacing / grid.spacing).tolist(), 1.0]
        self._own = [
            torch.arange(start, start + count, device=image.device, dtype=image.dtype).view(shape)
            for start, count, shape in ((0, width, (-1,)), (0, height, (-1, 1)), (1, slices, (-1, 1, 1)))
        ]

    def sources(self, field: Field) -> Sources:
        """Where each voxel of the box comes from."""
        if field.kind is not Kind.PULL:
            raise ValueError("A stack is warped by a pull-back field.")
        down, across = self._from_field
        slices, height, width = self._shape
        vectors = field.in_unit(Unit.VOXELS).vectors
        x, y, z = (
            (down @ ((vectors[:, :, axis] * scale) @ across.T)).add_(own).clamp_(0, most)
            for axis, (scale, own, most) in enumerate(
                zip(self._to_pixels, self._own, (width - 1, height - 1, slices + 1), strict=True)
            )
        )
        whole = z.floor()
        return Sources(x, y, whole, z.sub_(whole), vectors)

    def images(self, sources: Sources) -> Tensor:
        down, across = self._from_field
        softness = down @ (_softness(sources.vectors) @ across.T)
        _, height, width = self._shape
        fine_height, last_row = len(_fine_places(height)), self._images.shape[1] - 1
        x = torch.add(-1, sources.x, alpha=2 / max(width - 1, 1))
        y = torch.add(-1, sources.y, alpha=2 * _FINER / last_row).add_(sources.before, alpha=2 * fine_height / last_row)
        points = torch.stack([x, y]).flatten(1, 2).movedim(0, -1)
        table = self._images.expand(len(points), -1, -1, -1)
        before, change, bulge = functional.grid_sample(table, points, "bilinear", "zeros", True).unbind(1)
        share = sources.share.flatten(0, 1)
        before.addcmul_(change.addcmul_(bulge, 1 - share), share)
        return before.lerp_(blurred(before, _SOFT_PIXELS), softness.flatten(0, 1)).clamp_(*self._range).view(x.shape)

    def labels(self, sources: Sources) -> Tensor:
        _, height, width = self._shape
        fine_height, fine_width = len(_fine_places(height)), len(_fine_places(width))
        x, y, before = sources.x, sources.y, sources.before.int()
        nearest = (x + 0.5).int().add_((y + 0.5).int(), alpha=width).add_(before, alpha=height * width)
        is_past = sources.share > self._changeover.index_select(0, nearest.flatten()).view(x.shape)
        place = torch.add(0.5, x, alpha=_FINER).int().add_(torch.add(0.5, y, alpha=_FINER).int(), alpha=fine_width)
        place.add_(before.add_(is_past), alpha=fine_height * fine_width)
        return self._labels.index_select(0, place.flatten()).view(x.shape)

    def moving(self, field: Field) -> Tensor:
        """(slices, rows, columns): where any of the field's frames moves anything."""
        down, across = self._from_field
        return down @ (field.vectors.abs().amax((0, 2)) @ across.T) > 0


def _softness(vectors: Tensor) -> Tensor:
    """(t, slices, rows, columns) from 0 to 1, by how much the field squeezes the image in its worst direction."""
    along_y, along_x = torch.gradient(vectors[:, :, :2], dim=(3, 4))
    (xx, yx), (xy, yy) = along_x.unbind(2), along_y.unbind(2)
    squeeze = (torch.hypot(2 + xx + yy, yx - xy) + torch.hypot(xx - yy, yx + xy)) / 2
    return ((squeeze - _SQUEEZES[0]) / (_SQUEEZES[1] - _SQUEEZES[0])).clamp_(0, 1)


def _fine_places(count: int) -> np.ndarray:
    return np.arange(_FINER * (count - 1) + 1) / _FINER


def _tent(distances: np.ndarray) -> np.ndarray:
    return (1 - np.abs(distances)).clip(0)


def _lanczos(distances: np.ndarray) -> np.ndarray:
    weights = np.sinc(distances) * np.sinc(distances / _LANCZOS_LOBES) * (np.abs(distances) < _LANCZOS_LOBES)
    return weights / weights.sum(1, keepdims=True)


def _weights(places: np.ndarray, count: int, kernel: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(places, count): the matrix that interpolates `count` samples at `places`."""
    return kernel(places[:, None] - np.arange(count)).round(7)
