"""How much of the LV's cavity is left at ES, sector by sector: the measure of a beat's regional variety."""

import numpy as np

from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.vocabulary import LV

_LEVELS, _WEDGES = 3, 6


def sector_shares(at_ed: Anatomy, es_labels: np.ndarray) -> np.ndarray:
    """(18,): six wedges about the ED cavity's middle, in each third of the LV. NaN where ED has none.

    `es_labels` is (slices, rows, columns), as the anatomy's own.
    """
    sizes = np.zeros((2, _LEVELS * _WEDGES))
    for place, index in enumerate(at_ed.lv_slices):
        cavities = [np.argwhere(labels[index] == LV)[:, ::-1] for labels in (at_ed.labels, es_labels)]
        for size, cavity in zip(sizes, cavities, strict=True):
            x, y = ((cavity - cavities[0].mean(0)) * at_ed.grid.spacing).T
            wedges = np.floor((np.arctan2(y, x) - at_ed.pose.angle) / (2 * np.pi) * _WEDGES).astype(int) % _WEDGES
            size += np.bincount(_WEDGES * (_LEVELS * place // len(at_ed.lv_slices)) + wedges, minlength=len(size))
    return sizes[1] / np.where(sizes[0] > 0, sizes[0], np.nan)
