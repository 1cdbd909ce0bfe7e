"""A stack and its labels, ready to be read sharply at any place.

Within the plane the image is interpolated by a Lanczos kernel. Between two slices it follows a parabola through their
morph, as a plain blend would show both. Beyond the first and the last slice lies that slice's own image with no label:
what enters at the base is atrium.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.constants import steps
from PhaseFlowCore.geometry.kernels import lanczos, tent
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.morphing import halfway
from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.vocabulary import RV

# The kernel is applied once, to make the slices this much finer. Each frame then needs only a bilinear look-up.
_FINER = 3
_SURE_LEAD = 0.5
# The RV ends in a dome. Its middle descends the most, and would otherwise leave a slice first, as a hole.
_RV_LEADS, _DOME_WIDTH = (0.3, 5.0), 0.07
# Only the heart and this share of its width around it move through the plane, and need the costly parts.
_HEART_MARGIN = 0.1
PARTS = 8
"""Places come in a multiple of this, since a CPU shares a look-up among its threads only by such parts."""


class Places(NamedTuple):
    """Float tensors of one shape."""

    x: Tensor
    y: Tensor
    before: Tensor
    """The slice at or before the place, counted from the one beyond the first."""
    share: Tensor | None
    """Of the way from there to the next. None where all lie in their slices."""


class FineStack:
    def __init__(self, image: Tensor, labels: np.ndarray, device: torch.device) -> None:
        """Both are (slices, rows, columns), on the host."""
        self._shape = slices, height, width = image.shape
        self._fine_shape = _FINER * (height - 1) + 1, _FINER * (width - 1) + 1
        self.image, self.labels = torch.stack([image, torch.from_numpy(labels.astype(np.float32))]).to(device)
        heart = _around(labels)
        fine_heart = [slice(_FINER * part.start, _FINER * (part.stop - 1) + 1) for part in heart]

        # The slices lie one below another, so that one 2D look-up reaches any of them.
        self._images = _finer(torch.cat([self.image[:1], self.image, self.image[-1:], self.image[-1:]]), lanczos)
        self._bulges = torch.zeros_like(self._images)
        before, after = self.image[:-1, *heart], self.image[1:, *heart]
        self._bulges[1:slices, *fine_heart] = _finer(4 * halfway(before, after) - 2 * (before + after), lanczos)

        masks = smoothed_masks(to_masks(self.labels[:, *heart]))
        self._labels = torch.zeros_like(self._images, dtype=torch.uint8)
        self._labels[1:-2, *fine_heart] = to_labels(_finer(masks, tent))
        # Between two slices a label gives way to the next where their leads over the other labels balance.
        lead = self.image.new_full((slices + 3, height, width), _SURE_LEAD)
        own_lead = 2 * torch.maximum(masks.amax(1), 1 - masks.sum(1)) - 1
        depth = (2 * blurred(masks[:, 0], _DOME_WIDTH * max(masks.shape[2:])) - 1).clamp_min(0)
        dome = torch.where(self.labels[:, *heart] == RV, _RV_LEADS[0] + _RV_LEADS[1] * depth, 1)
        lead[1:-2, *heart] = blurred(own_lead.clamp(0.02, _SURE_LEAD) * dome, 0.7)
        self._changeover = (lead[:-1] / (lead[:-1] + lead[1:])).clamp(0.1, 0.9).flatten()

    def image_at(self, places: Places) -> Tensor:
        row = 2 / (len(self._images) * self._fine_shape[0] - 1)
        points = places.x.new_empty(2, *places.x.shape)
        torch.mul(places.x, 2 / max(self._shape[2] - 1, 1), out=points[0]).sub_(1)
        torch.add(places.before * (row * self._fine_shape[0]) - 1, places.y, alpha=row * _FINER, out=points[1])
        own = _looked_up(self._images, points)
        if places.share is None:
            return own
        bulge = _looked_up(self._bulges, points)
        points[1].add_(row * self._fine_shape[0])
        change = _looked_up(self._images, points).sub_(own)
        return own.addcmul_(change.addcmul_(bulge, 1 - places.share), places.share)

    def labels_at(self, places: Places) -> Tensor:
        _, height, width = self._shape
        x, y, before = places.x, places.y, places.before.int()
        if places.share is not None:
            nearest = (x + 0.5).int().add_((y + 0.5).int(), alpha=width).add_(before, alpha=height * width)
            before += places.share > self._changeover.index_select(0, nearest.flatten()).view(x.shape)
        place = (x * _FINER).add_(0.5).int().add_((y * _FINER).add_(0.5).int(), alpha=self._fine_shape[1])
        place.add_(before, alpha=self._fine_shape[0] * self._fine_shape[1])
        return self._labels.flatten().index_select(0, place.flatten()).view(x.shape)


def _looked_up(planes: Tensor, points: Tensor) -> Tensor:
    table = planes.flatten(0, 1).expand(PARTS, 1, -1, -1)
    found = functional.grid_sample(table, points.view(2, PARTS, 1, -1).movedim(0, -1), "bilinear", "border", True)
    return found.view(points.shape[1:])


def _finer(values: Tensor, kernel: Callable[[Tensor, int], Tensor]) -> Tensor:
    down, across = (kernel(steps(_FINER * (count - 1) + 1, values) / _FINER, count) for count in values.shape[-2:])
    return down @ (values @ across.T)


def _around(labels: np.ndarray) -> list[slice]:
    """The rows and the columns of the heart, with a margin."""
    held = np.argwhere(labels.any(0))
    if not held.size:
        return [slice(0, length) for length in labels.shape[1:]]
    margin = 4 + int(_HEART_MARGIN * np.ptp(held, axis=0).max())
    start, stop = (held.min(0) - margin).clip(0), (held.max(0) + margin + 1).clip(max=labels.shape[1:])
    return list(map(slice, start.tolist(), stop.tolist()))
