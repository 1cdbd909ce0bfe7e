"""Pull a stack and its labels through 3D fields, many frames at a time.

A GPU takes every voxel at once. A CPU takes only those that move, as many at a time as fit its cache, and spares
those that stay in their slice the look at the next one.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.fields import Field, Kind, Unit, principal_stretches
from PhaseFlowCore.geometry.grids import Grid, blurred, few, lanczos, steps, tent
from PhaseFlowCore.geometry.masks import signed_distances
from PhaseFlowCore.geometry.morphing import halfway
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# Less motion than this is none: in pixels, and in slices.
_STILL_WITHIN, _STILL_THROUGH = 0.02, 0.01
_PLACES_AT_ONCE = 200_000

# The kernel is applied once, to make the slices this much finer. Each frame then needs only a bilinear look-up.
_FINER = 3
# Each ventricle leaves a slice while it moves between these fractions of a gap. The LV leaves from the septum, where
# its outflow tract opens.
_LEAVING, _RV_LEAVING, _DOME = (0.3, 0.7), (0.05, 0.95), (0.35, 0.8)
# A heart that the stack's end cuts off is near its valves if it narrows there, by the area of its last two slices.
_WIDENING, _LEAVES_LATER = (0.88, 0.98), (-0.2, 0.25)
BEYOND_THE_STACK = 2.5
"""Such a heart goes on beyond the stack, so the next slice there counts as this many gaps away."""
# Only the heart and this fraction of its width around it move through the plane, and need the costly parts.
_HEART_MARGIN = 0.1
PARTS = 8
"""Places come in a multiple of this, since a CPU divides a look-up among its threads only by such parts."""

# Tissue that is squeezed by the first factor begins to be blurred, and by the second is blurred over this many pixels.
_SQUEEZES, _SOFT_PIXELS = (1.5, 2.8), 0.9
_BLUR_REACH = 4


class Places(NamedTuple):
    """Float tensors of (PARTS, n, t), or that broadcast to it."""

    x: Tensor
    y: Tensor
    before: Tensor
    """The slice at or before the place, counted from the one beyond the first."""
    fraction: Tensor | None
    """Of the way from there to the next. None where all lie in their slices."""


class Axes(NamedTuple):
    """How the heart lies in its stack."""

    apex: int
    """1 if the slices run from base to apex, and else -1."""
    inferior: tuple[float, float]
    """The direction of the inferior wall, as (x, y) in pixels."""


_USUAL_AXES = Axes(1, (0.0, 1.0))


class Warper:
    """It works within `box`, the rows and columns that the fields' `plane` covers. Results are (t, slices, ...)."""

    def __init__(
        self,
        planes: Tensor,
        labels: np.ndarray,
        grid: Grid,
        plane: Grid,
        device: torch.device,
        axes: Axes = _USUAL_AXES,
    ) -> None:
        """`planes` (slices, 1, rows, columns) and `labels` lie on the host, on `grid`, whose axes `plane` shares."""
        self.box = rows, columns = grid.covering(plane)
        self._range = [float(end) for end in torch.aminmax(planes[:, 0, rows, columns])]
        self.stack = FineStack(planes[:, 0, rows, columns], labels[:, rows, columns], axes.apex, device)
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
        self._rv_base = _RvBase(labels[:, rows, columns], axes, self._from_field)

    def labels(self, field: Field) -> Tensor:
        """Return the stack's labels, pulled through each frame of the field."""
        labels = self.stack.labels.byte().view(1, -1).repeat(len(field), 1)
        for voxels, places, _ in self._sources(field, for_labels=True):
            labels.index_copy_(1, voxels, self.stack.labels_at(places).flatten(0, 1).T)
        return self._rv_base.cut(labels.unflatten(1, self.stack.image.shape), field)

    def warp(self, field: Field) -> tuple[Tensor, Tensor]:
        """Return the images and their labels. A voxel that no frame moves keeps its value exactly."""
        own = self.stack.image
        images, labels = (values.view(1, -1).repeat(len(field), 1) for values in (own, self.stack.labels.byte()))
        for voxels, places, may_change_label in self._sources(field):
            images.index_copy_(1, voxels, self.stack.image_at(places).clamp_(*self._range).flatten(0, 1).T)
            if may_change_label:
                labels.index_copy_(1, voxels, self.stack.labels_at(places).flatten(0, 1).T)
        images = images.unflatten(1, own.shape)
        soften(images, field.in_unit(Unit.VOXELS).vectors, *self._from_field)
        if own.is_cuda:
            images = torch.where(self._reach(field).amax(1) > 1, images, own)
        return images, self._rv_base.cut(labels.view(images.shape), field)

    def _reach(self, field: Field) -> Tensor:
        """Return how far any frame moves each voxel within the plane and through it, (slices, 2, rows, columns).

        Its unit is the least motion that counts.
        """
        reach = field.in_unit(Unit.VOXELS).vectors.abs().amax(0) * self._to_pixels
        reach = torch.stack([reach[:, :2].amax(1) / _STILL_WITHIN, reach[:, 2] / _STILL_THROUGH], 1)
        return self._from_field[0] @ (reach @ self._from_field[1].T)

    def _sources(self, field: Field, *, for_labels: bool = False) -> Iterator[tuple[Tensor, Places, bool]]:
        """Yield some voxels at a time, the places that they come from, and whether their labels may change."""
        if field.kind is not Kind.PULL:
            raise ValueError("A stack is warped by a pull-back field.")
        vectors = field.in_unit(Unit.VOXELS).vectors * self._to_pixels
        table = vectors.permute(2, 1, 3, 4, 0).flatten(1, 3).contiguous()
        slices, height, width = self.stack.image.shape
        for voxels, leaves_slice, may_change_label in self._groups(field, for_labels):
            corners, weights, own = (part.index_select(0, voxels) for part in (self._corners, self._weights, self._own))
            own = own.view(PARTS, -1, 3)
            moves = (
                functional.embedding_bag(corners, along, mode="sum", per_sample_weights=weights)
                for along in table[: 2 + leaves_slice]
            )
            x, y, *through = (
                move.view(PARTS, -1, len(field)).add_(own[..., axis, None]) for axis, move in enumerate(moves)
            )
            x, y = x.clamp_(0, width - 1), y.clamp_(0, height - 1)
            if through:
                z = _with_beyond(through[0], slices)
                yield voxels, Places(x, y, before := z.floor(), z.sub_(before)), may_change_label
            else:
                yield voxels, Places(x, y, own[..., 2:], None), may_change_label

    def _groups(self, field: Field, for_labels: bool) -> Iterator[tuple[Tensor, bool, bool]]:
        """Yield voxels, whether they may leave their slice, and whether they may cross an outline."""
        if self._own.is_cuda:
            yield _padded(torch.arange(len(self._own), device=self._own.device)), True, True
            return
        within, through = self._reach(field).numpy().swapaxes(0, 1)
        is_near = within * (_STILL_WITHIN * 2**0.5) + 1 > self.stack.clearance
        leaves, slides = through > 1, (within > 1) & (through <= 1)
        groups = (leaves, True, True), (slides & is_near, False, True), (slides & ~is_near, False, False)
        size = PARTS * max(1, _PLACES_AT_ONCE // len(field) // PARTS)
        for chosen, leaves_slice, may_cross in groups:
            if (may_cross or not for_labels) and chosen.any():
                for voxels in _padded(torch.from_numpy(np.flatnonzero(chosen))).split(size):
                    yield voxels, leaves_slice, may_cross


class _RvBase:
    """The RV leaves a slice in one piece, from the outflow tract towards the inferior wall.

    Its walls descend unequally, so each voxel's own descent would leave fragments. Their mean moves one straight cut.
    """

    def __init__(self, labels: np.ndarray, axes: Axes, from_field: tuple[Tensor, Tensor]) -> None:
        held = np.flatnonzero((labels == RV).any((1, 2)))[:: axes.apex]
        self._apex, self._top = axes.apex, int(held[0]) if held.size else None
        base = (labels[held[:2]] == RV).any(0)
        along = np.tensordot(axes.inferior[::-1], np.indices(base.shape), 1)
        before = np.searchsorted(np.sort(along[base]), along) / (base.sum() + 1)
        leaves_at, weights = from_field[0].new_tensor(np.array([np.interp(before, (0, 1), _RV_LEAVING), base]))
        self._leaves_at, self._weights = leaves_at, from_field[0].T @ weights @ from_field[1] / max(base.sum(), 1)

    def cut(self, labels: Tensor, field: Field) -> Tensor:
        """Clear what has left, in place, from the (t, slices, rows, columns) `labels` that the field made."""
        if self._top is None:
            return labels
        through = (field.in_unit(Unit.VOXELS).vectors[:, :, 2] * self._weights).sum((2, 3))
        sources = _with_beyond(through + 1 + steps(labels.shape[1], through).float(), labels.shape[1])
        above = self._apex * (self._top + 1 - sources)
        # A CPU looks first for the few slices that the RV leaves.
        for index in range(labels.shape[1]) if labels.is_cuda else np.flatnonzero(above.amax(0) > _RV_LEAVING[0]):
            planes = labels[:, index]
            planes.masked_fill_((planes == RV) & (above[:, index, None, None] > self._leaves_at), 0)
        return labels


def _with_beyond(z: Tensor, slices: int) -> Tensor:
    """Return places along the stack, counted from 1, with the longer gaps that lie beyond its ends."""
    return z.clamp(1, slices).lerp_(z, 1 / BEYOND_THE_STACK).clamp_(0, slices + 1)


def _padded(voxels: Tensor) -> Tensor:
    return torch.cat([voxels, voxels[-1:].expand(-len(voxels) % PARTS)])


def _neighbours(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The (places, 2) samples that a matrix of linear interpolation uses, and their weights."""
    largest, samples = weights.topk(2)
    return samples.int(), largest


class FineStack:
    def __init__(self, image: Tensor, labels: np.ndarray, apex: int, device: torch.device) -> None:
        """Both are (slices, rows, columns), on the host."""
        self._shape = slices, height, width = image.shape
        self._fine_shape = _FINER * (height - 1) + 1, _FINER * (width - 1) + 1
        self.image, self.labels = torch.stack([image, torch.from_numpy(labels.astype(np.float32))]).to(device)
        heart = _around(labels)
        fine_heart = [slice(_FINER * part.start, _FINER * (part.stop - 1) + 1) for part in heart]

        # The slices lie one below another, so that one 2D look-up reaches any of them.
        self._images = _finer(torch.cat([self.image[:1], self.image, self.image[-1:], self.image[-1:]]))
        self._bulges = torch.zeros_like(self._images)
        before, after = self.image[:-1, *heart], self.image[1:, *heart]
        self._bulges[1:slices, *fine_heart] = _finer(4 * halfway(before, after) - 2 * (before + after))

        # For each slice and the next, from the one beyond the first: the distances in both.
        self._corner = heart[0].start, heart[1].start
        self._outlines = _outline_pairs(labels[:, *heart], apex).transpose(0, 1).contiguous().to(device)

    @cached_property
    def clearance(self) -> np.ndarray:
        """Return how many pixels each voxel lies, at the least, from every outline of its slice."""
        distances = self._outlines[:3, 1:-1].numpy()
        nearest = np.where(distances.max((2, 3), keepdims=True) > 0, np.abs(distances), np.inf).min(0)
        after = np.subtract(self._shape[1:], nearest.shape[1:]) - self._corner
        return np.pad(nearest, [(0, 0), *zip(self._corner, after, strict=True)], "edge")

    def image_at(self, places: Places) -> Tensor:
        row = 2 / (len(self._images) * self._fine_shape[0] - 1)
        points = places.x.new_empty(2, *places.x.shape)
        torch.mul(places.x, 2 / max(self._shape[2] - 1, 1), out=points[0]).sub_(1)
        torch.add(places.before * (row * self._fine_shape[0]) - 1, places.y, alpha=row * _FINER, out=points[1])
        own = _looked_up(self._images, points)
        if places.fraction is None:
            return own
        bulge = _looked_up(self._bulges, points)
        points[1].add_(row * self._fine_shape[0])
        change = _looked_up(self._images, points).sub_(own)
        return own.addcmul_(change.addcmul_(bulge, 1 - places.fraction), places.fraction)

    def labels_at(self, places: Places) -> Tensor:
        _, pairs, height, width = self._outlines.shape
        points = places.x.new_empty(2, *places.x.shape)
        torch.sub(places.x, self._corner[1], out=points[0]).mul_(2 / max(width - 1, 1)).sub_(1)
        torch.sub(places.y, self._corner[0], out=points[1]).clamp_(0, height - 1).add_(places.before, alpha=height)
        points[1].mul_(2 / (pairs * height - 1)).sub_(1)
        if places.fraction is None:
            distances = _looked_up(self._outlines[:3], points)
        else:
            before, after = _looked_up(self._outlines, points).chunk(2)
            distances = torch.lerp(before, after, places.fraction)
        rv, left, cavity = distances.sign_().clamp_min_(0)
        return torch.maximum(rv * RV, left * MYOCARDIUM).maximum(cavity * LV).byte()


def _outline_pairs(labels: np.ndarray, apex: int) -> Tensor:
    """Return the `signed_distances` of each slice and the next, (slices + 2, 6, rows, columns).

    Where one of the two lacks an outline, its distances are such that the outline leaves the slice in one piece.
    """
    distances, has_shape = signed_distances(np.pad(labels, ((1, 2), (0, 0), (0, 0))))
    # The RV goes on above its base, where `_RvBase` cuts it.
    has_shape[::apex, 0] |= ~np.logical_or.accumulate(has_shape[::apex, 0])
    pairs = torch.stack([distances[:-1], distances[1:]], 1)
    pairs.masked_fill_(torch.from_numpy(~(has_shape[:-1] | has_shape[1:]))[:, None, :, None, None], -1)
    for pair, place in np.argwhere(has_shape[:-1] != has_shape[1:]).tolist():
        side = int(has_shape[pair + 1, place])
        own, index = pairs[pair, side, place], pair + side - 1
        if place and not has_shape[pair + 1 - side, 1]:
            leaves_at = _leaving(labels, index)
        else:  # both apices end in a dome
            leaves_at = _DOME[0] + np.ptp(_DOME) * (own / own.max()).clamp_min(0)
        if place and pair in (0, len(labels)):
            leaves_at = (leaves_at + np.interp(goes_on(labels, index), (0, 1), _LEAVES_LATER)).clamp_max(0.98)
        pairs[pair, 1 - side, place] = torch.minimum(own, own * (1 - 1 / leaves_at))
    return pairs.flatten(1, 2)


def goes_on(labels: np.ndarray, index: int) -> float:
    """Return from 0 to 1 how surely the heart goes on beyond a slice, which it can only at an end of the stack."""
    if index not in (0, len(labels) - 1) or len(labels) == 1:
        return 0.0
    last, inner = np.count_nonzero(labels[[index, -2 if index else 1]], axis=(1, 2))
    return float(np.interp(last / max(inner, 1), _WIDENING, (0, 1)))


def _leaving(labels: np.ndarray, index: int) -> Tensor:
    """Return the fraction of a gap after which the LV has left each pixel of its last slice, (rows, columns)."""
    left, right = np.argwhere(labels[index] >= MYOCARDIUM), np.argwhere((labels == RV).any(0))
    direction = left.mean(0) - right.mean(0) if right.size else np.ones(2)
    from_septum = np.tensordot(direction, np.indices(labels.shape[1:]), 1)
    return torch.from_numpy(np.interp(from_septum, np.percentile(left @ direction, (0, 100)), _LEAVING)).float()


def _looked_up(planes: Tensor, points: Tensor) -> Tensor:
    """Sample (..., slices, rows, columns) planes, which lie one below another, at (2, PARTS, n, t) points."""
    table = planes.view(1, -1, planes.shape[-3] * planes.shape[-2], planes.shape[-1]).expand(PARTS, -1, -1, -1)
    found = functional.grid_sample(table, points.movedim(0, -1), "bilinear", "border", True)
    return found.transpose(0, 1) if planes.ndim == 4 else found[:, 0]


def _finer(values: Tensor) -> Tensor:
    down, across = (_upsampling(count, values.device) for count in values.shape[-2:])
    return down @ (values @ across.T)


@lru_cache(maxsize=16)
def _upsampling(count: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # training may meet it in the cache later
        return lanczos(torch.arange(_FINER * (count - 1) + 1, dtype=torch.float64, device=device) / _FINER, count)


def _around(labels: np.ndarray) -> list[slice]:
    """The rows and the columns of the heart, with a margin."""
    held = np.argwhere(labels.any(0))
    if not held.size:
        return [slice(0, length) for length in labels.shape[1:]]
    margin = 4 + int(_HEART_MARGIN * np.ptp(held, axis=0).max())
    start, stop = (held.min(0) - margin).clip(0), (held.max(0) + margin + 1).clip(max=labels.shape[1:])
    return list(map(slice, start.tolist(), stop.tolist()))


def soften(images: Tensor, vectors: Tensor, down: Tensor, across: Tensor) -> None:
    """In place, (t, slices, rows, columns) `images` that (t, slices, 3, ...) `vectors` made.

    `down` and `across` interpolate from the vectors' grid to the images'.
    """
    if images.is_cuda:
        images.lerp_(blurred(images, _SOFT_PIXELS), down @ (_softness(vectors) @ across.T))
        return
    for index in range(images.shape[1]):  # a CPU looks first for the little that needs it
        softness = _softness(vectors[:, index])
        held = np.argwhere((down @ softness.amax(0) @ across.T).numpy())
        if held.size:
            rows, columns = map(slice, (held.min(0) - _BLUR_REACH).clip(0), held.max(0) + _BLUR_REACH + 1)
            first, last = np.flatnonzero(softness.amax((1, 2)).numpy())[[0, -1]]
            frames = slice(first, last + 1)
            part = images[frames, index, rows, columns]
            part.lerp_(blurred(part, _SOFT_PIXELS), down[rows] @ (softness[frames] @ across[columns].T))


def _softness(vectors: Tensor) -> Tensor:
    """From 0 to 1, by how much (..., 3, rows, columns) vectors squeeze the image in its worst direction."""
    _, squeeze = principal_stretches(vectors[..., :2, :, :])
    return ((squeeze - _SQUEEZES[0]) / (_SQUEEZES[1] - _SQUEEZES[0])).clamp_(0, 1)
