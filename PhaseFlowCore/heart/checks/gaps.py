"""Slices within the LV whose labels show little or none of it."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# Of the smaller of the largest areas on either side. In clean stacks no slice has under 0.6.
_LEAST_SHARE = 0.45
_LEAST_SIDE = 0.1


def gaps_in(areas: np.ndarray, blank: np.ndarray | bool = False) -> np.ndarray:
    """(slices,) bool, from each label's (4, slices) `areas`. `blank` slices between labelled ones count too."""
    gaps = np.zeros(areas.shape[1], bool)
    for sizes in np.where(blank, 0, [areas[LV] + areas[MYOCARDIUM], areas[MYOCARDIUM]]):
        sides = np.minimum(np.maximum.accumulate(sizes), np.maximum.accumulate(sizes[::-1])[::-1])
        gaps |= (sizes < _LEAST_SHARE * sides) & (sides > _LEAST_SIDE * sizes.max())
    return gaps & (np.maximum.accumulate(~gaps) & np.maximum.accumulate(~gaps[::-1])[::-1])


def bridged(labels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """A copy of (slices, rows, columns) `labels` whose outlines run straight through the `gaps`."""
    labels, kept = labels.copy(), np.flatnonzero(~gaps)
    for index in np.flatnonzero(gaps):
        before, after = kept[kept < index][-1], kept[kept > index][0]
        share = (index - before) / (after - before)
        labels[index] = painted((1 - share) * depths(labels[before]) + share * depths(labels[after]))
    return labels


def depths(labels: np.ndarray) -> np.ndarray:
    """(3, rows, columns) pixels inside the RV, the epicardium and the LV's cavity; negative outside them."""
    regions = labels == RV, labels >= MYOCARDIUM, labels == LV
    return np.stack([_depth(region) for region in regions])


def painted(inside: np.ndarray) -> np.ndarray:
    """The inverse of `depths`."""
    return np.select(list(inside[::-1] > 0), [LV, MYOCARDIUM, RV]).astype(np.uint8)


def _depth(region: np.ndarray) -> np.ndarray:
    if not region.any():
        return np.full(region.shape, -3.0)
    return np.where(region, ndimage.distance_transform_edt(region) - 0.5, 0.5 - ndimage.distance_transform_edt(~region))
