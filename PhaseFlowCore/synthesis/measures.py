"""The few numbers of ED anatomy from which the group and the EF are predicted."""

import numpy as np

from PhaseFlowCore.synthesis.anatomy import Anatomy
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

MEASURES = ("lv_area_mm2", "rv_area_mm2", "myocardium_area_mm2", "thickest_wall_mm", "thinnest_wall_mm")
_FLOORS = np.array([50, 50, 50, 1, 1])


def measure(anatomy: Anatomy) -> np.ndarray:
    """The logarithms of MEASURES.

    They are taken over the middle of the LV. Volumes predict no better, and jump when a basal slice is in doubt.
    """
    slices = anatomy.lv_slices
    positions = anatomy.depth_mm[slices] / anatomy.length_mm if len(slices) > 2 else np.full(len(slices), 0.45)
    weights = (1 - ((positions - 0.45) / 0.42) ** 4).clip(1e-3)
    areas = np.average(anatomy.areas[[LV, RV, MYOCARDIUM]][:, slices], axis=1, weights=weights)
    walls = np.array([anatomy.wall_thickness(index) for index in slices])
    walls = ((walls + np.roll(walls, 1, 1) + np.roll(walls, -1, 1)) / 3).ravel()
    order = walls.argsort()
    shares = np.repeat(weights, len(walls) // len(slices))[order].cumsum()
    return np.log(np.maximum([*areas, *np.interp([0.95, 0.08], shares / shares[-1], walls[order])], _FLOORS))
