"""Label maps as soft masks, which can be resampled and warped without jagged edges."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.geometry.grids import blurred
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV

_SMOOTHING_PIXELS = 1.4
_LEAST_LEAD = 0.02


def to_masks(labels: np.ndarray | Tensor) -> Tensor:
    """Convert (n, rows, columns) labels to (n, 3, rows, columns) float32 masks of the RV, the myocardium and the LV."""
    return torch.stack([torch.as_tensor(labels == label) for label in range(1, LABEL_COUNT)], 1).float()


def smoothed_masks(masks: Tensor) -> Tensor:
    """Smooth away the pixel staircase of hard masks, as far as `to_labels` still gives back their labels.

    When they are warped, their outlines stay smooth and respond to a motion of less than half a pixel.
    """
    hard = torch.cat([1 - masks.sum(1, keepdim=True), masks], 1)
    soft = blurred(hard, _SMOOTHING_PIXELS)
    own = soft * hard
    lead = own.sum(1, keepdim=True) - (soft - own).amax(1, keepdim=True)
    return torch.lerp(soft[:, 1:], masks, (_LEAST_LEAD - lead).clamp_min(0) / (1 - lead.clamp_max(_LEAST_LEAD)))


def to_labels(masks: Tensor) -> Tensor:
    """Convert (n, 3, rows, columns) soft masks to (n, rows, columns) uint8 labels.

    The background has what they leave.
    """
    # Plain arithmetic, which a CPU runs several times quicker than comparisons or an argmax over a leading axis.
    best = torch.maximum(masks.amax(1, keepdim=True), 1 - masks.sum(1, keepdim=True))
    is_best = (masks - best).sign_().add_(1)
    return is_best.mul_(torch.arange(1.0, LABEL_COUNT, device=masks.device).view(-1, 1, 1)).amax(1).to(torch.uint8)


def signed_distances(labels: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Return each pixel's depth within the RV, the epicardium and the endocardium, and which slices have each.

    They are (n, 3, rows, columns) pixels and (n, 3), for (n, rows, columns) labels. A slice that lacks an outline has
    its nearest one's. Between slices, a blend of distances moves an outline, where one of masks breaks a thin wall.
    """
    shapes = np.stack([labels == RV, labels >= MYOCARDIUM, labels == LV], 1)
    has_shape, distances = np.asarray(shapes.any((2, 3))), np.full(shapes.shape, -1, np.float32)
    for index, place in np.argwhere(has_shape):
        shape = shapes[index, place]
        inside = ndimage.find_objects(shape.view(np.uint8))[0]
        distances[index, place] = 0.5 - ndimage.distance_transform_edt(~shape)
        distances[index, place][inside] += (
            ndimage.distance_transform_edt(np.pad(shape[inside], 1))[1:-1, 1:-1] - 1
        ).clip(0)
    # Without the pixels' staircase, outlines stay smooth and respond to a motion of less than half a pixel.
    signs = torch.from_numpy(shapes) * 2.0 - 1
    smooth = (blurred(torch.from_numpy(distances), 1.0) * signs).clamp_min(_LEAST_LEAD) * signs
    for place, held in enumerate(map(np.flatnonzero, has_shape.T)):
        if held.size:
            smooth[:, place] = smooth[held[np.abs(np.arange(len(labels))[:, None] - held).argmin(1)], place]
    return smooth, has_shape
