"""Label maps as soft masks, which can be resampled and warped without jagged edges."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.vocabulary import LABEL_COUNT


def to_masks(labels: np.ndarray) -> Tensor:
    """(n, rows, columns) labels to (n, 3, rows, columns) float32 masks of the RV, the myocardium and the LV."""
    return torch.from_numpy(np.stack([labels == label for label in range(1, LABEL_COUNT)], axis=1)).float()


def to_labels(masks: Tensor) -> Tensor:
    """(n, 3, rows, columns) soft masks to (n, rows, columns) uint8 labels; the background has what they leave."""
    best = 1 - masks.sum(1)
    labels = torch.zeros_like(best, dtype=torch.uint8)
    for label, mask in enumerate(masks.unbind(1), start=1):  # far quicker on a CPU than argmax over a leading axis
        labels.masked_fill_(mask > best, label)
        best = torch.maximum(best, mask)
    return labels
