"""How much of the LV's cavity is left at ES, sector by sector: the measure of a beat's regional variety."""

import numpy as np

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.vocabulary import LV

_LEVELS, _WEDGES = 3, 6


def sector_fractions(at_ed: Anatomy, es_labels: np.ndarray) -> np.ndarray:
    """Return the (18,) fractions left in six wedges of each third of the LV. They are NaN where ED has none.

    `es_labels` is (slices, rows, columns), like the anatomy's own.
    """
    sizes = np.zeros((2, _LEVELS * _WEDGES))
    for place, index in enumerate(at_ed.lv_slices):
        cavities = [np.argwhere(labels[index] == LV)[:, ::-1] for labels in (at_ed.labels, es_labels)]
        for size, cavity in zip(sizes, cavities, strict=True):
            x, y = ((cavity - cavities[0].mean(0)) * at_ed.grid.spacing).T
            wedges = np.floor((np.arctan2(y, x) - at_ed.pose.angle) / (2 * np.pi) * _WEDGES).astype(int) % _WEDGES
            size += np.bincount(_WEDGES * (_LEVELS * place // len(at_ed.lv_slices)) + wedges, minlength=len(size))
    return sizes[1] / np.where(sizes[0] > 0, sizes[0], np.nan)
