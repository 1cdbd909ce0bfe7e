"""Label maps as soft masks, which can be resampled and warped without jagged edges."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.grids import blurred
from PhaseFlowCore.vocabulary import LABEL_COUNT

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
