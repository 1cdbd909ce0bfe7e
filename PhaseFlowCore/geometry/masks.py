"""Label maps as soft masks, which can be resampled and warped without jagged edges."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.vocabulary import LABEL_COUNT

_SMOOTHING_PIXELS = 1.4
_LEAST_LEAD = 0.02


def to_masks(labels: np.ndarray | Tensor) -> Tensor:
    """(n, rows, columns) labels to (n, 3, rows, columns) float32 masks of the RV, the myocardium and the LV."""
    return torch.stack([torch.as_tensor(labels == label) for label in range(1, LABEL_COUNT)], 1).float()


def smoothed_masks(masks: Tensor) -> Tensor:
    """Hard masks with the pixel staircase smoothed away, as far as `to_labels` still gives back their labels.

    Warped, their outlines stay smooth where tissue stretches, and answer to a motion of less than half a pixel.
    """
    hard = torch.cat([1 - masks.sum(1, keepdim=True), masks], 1)
    soft = blurred(hard, _SMOOTHING_PIXELS)
    own = soft * hard
    lead = own.sum(1, keepdim=True) - (soft - own).amax(1, keepdim=True)
    return torch.lerp(soft[:, 1:], masks, (_LEAST_LEAD - lead).clamp_min(0) / (1 - lead.clamp_max(_LEAST_LEAD)))


def to_labels(masks: Tensor) -> Tensor:
    """(n, 3, rows, columns) soft masks to (n, rows, columns) uint8 labels; the background has what they leave."""
    # Plain arithmetic, which a CPU runs several times quicker than comparisons or an argmax over a leading axis.
    best = torch.maximum(masks.amax(1, keepdim=True), 1 - masks.sum(1, keepdim=True))
    is_best = (masks - best).sign_().add_(1)
    return is_best.mul_(torch.arange(1.0, LABEL_COUNT, device=masks.device).view(-1, 1, 1)).amax(1).to(torch.uint8)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Of two boolean masks; 1 where both are empty."""
    size = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / size if size else 1.0


def label_counts(labels: np.ndarray) -> np.ndarray:
    """(4, t) voxels of each label in (t, ...) uint8 labels; the background's row is not filled."""
    return np.array([[label and np.count_nonzero(frame == label) for frame in labels] for label in range(LABEL_COUNT)])


def blended_labels(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """(n, rows, columns) labels whose outlines lie `share` (n,) of the way from the `first`'s to the `second`'s."""
    masks = torch.lerp(to_masks(first), to_masks(second), share.view(-1, 1, 1, 1))
    share = share.view(-1, 1, 1)
    between = torch.where(first == second, first, to_labels(blurred(masks, _SMOOTHING_PIXELS)))
    return torch.where(share <= 0, first, torch.where(share >= 1, second, between))
