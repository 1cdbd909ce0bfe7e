"""The few numbers of ED anatomy from which the group and the EF are predicted."""

import numpy as np

from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.model.prior import MEASURES, MID_LV_MEASURES
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_FLOORS = np.array([50, 50, 50, 1, 1, 2, 2, 2])


def trusted_measures(anatomy: Anatomy) -> np.ndarray:
    """As `measure`, with NaN for the volumes of a heart that the stack does not cover, and for a missing RV."""
    measures = measure(anatomy)
    if not anatomy.is_covered:
        measures[len(MID_LV_MEASURES) :] = np.nan
    if not anatomy.areas[RV].any():
        measures[[name.startswith("rv_") for name in MEASURES]] = np.nan
    return measures


def measure(anatomy: Anatomy) -> np.ndarray:
    """The logarithms of MEASURES. Areas and walls are those of the middle of the LV, which even one slice shows."""
    slices = anatomy.lv_slices
    positions = anatomy.depth_mm[slices] / anatomy.length_mm if len(slices) > 2 else np.full(len(slices), 0.45)
    weights = (1 - ((positions - 0.45) / 0.42) ** 4).clip(1e-3)
    areas = np.average(anatomy.areas[[LV, RV, MYOCARDIUM]][:, slices], axis=1, weights=weights)
    walls = anatomy.walls
    walls = ((walls + np.roll(walls, 1, 1) + np.roll(walls, -1, 1)) / 3).ravel()
    order = walls.argsort()
    shares = np.repeat(weights, len(walls) // len(slices))[order].cumsum()
    extremes = np.interp([0.95, 0.08], shares / shares[-1], walls[order])
    volumes = anatomy.areas[[LV, RV, MYOCARDIUM]].sum(1) * anatomy.gap_mm / 1000
    return np.log(np.maximum([*areas, *extremes, *volumes], _FLOORS))
