"""Whether the stack reaches the LV's base and its apex."""

import numpy as np

from PhaseFlowCore.heart.checks.closeup import Closeup, core_of
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_MOST_APICAL_SHARE, _ABRUPT_SHARE = 0.52, 0.8
_LEAST_SLENDERNESS = 0.55
_MOST_GAP_MM = 16.5
# A logistic regression on `base_features`, and its bias. Testing/benchmarks/checks.py fits it.
_BASE_WEIGHTS = np.array([11.46, -3.61, -4.04, -1.93, 1.54, 15.25, -8.24, -13.95, -5.84])
_MOST_BASE_LOG_ODDS = 1.55


def open_ends(heart: Closeup, shown: np.ndarray) -> tuple[bool, bool]:
    """At the base and at the apex: whether no image lies next beyond the LV. `shown` (slices,) have one."""
    anatomy, shown = heart.anatomy, np.pad(shown, 1)
    base, apex = shown[1 + anatomy.lv_slices[[0, -1]] + anatomy.apex_direction * np.array([-1, 1])]
    return not base, not apex


def coverage_warnings(heart: Closeup, ends: tuple[bool, bool]) -> list[Notice]:
    """`ends` are the `open_ends`."""
    cavity, gap = heart.areas[LV], heart.anatomy.gap_mm
    if ends[1] and cavity[-1] > _MOST_APICAL_SHARE * cavity.max():
        cause = "it is still wide in the last slice"
    elif cavity[-1] > _ABRUPT_SHARE * cavity.max():
        cause = "it narrows at neither end"
    elif any(ends) and heart.length_mm < _LEAST_SLENDERNESS * heart.width_mm:
        cause = f"only {heart.length_mm:.0f} mm of it show"
    elif ends[0] and base_features(heart) @ _BASE_WEIGHTS > _MOST_BASE_LOG_ODDS:
        cause = "the most basal slice looks like one from its middle"
    elif gap > _MOST_GAP_MM:
        sentence = f"The slices are {gap:.0f} mm apart, as in perfusion or mapping, so the volumes are rough."
        return [Notice("slices_far_apart", sentence)]
    else:
        return []
    sentence = (
        f"The stack does not seem to cover the LV from base to apex ({cause}), so its volumes are unreliable and "
        "probably too small; give every slice, with their true spacing."
    )
    return [Notice("lv_not_covered", sentence)]


def base_features(heart: Closeup) -> np.ndarray:
    """Free of scale. Without its base a heart is widest in the first slice, short, and has papillary muscle there."""
    outer, rv, anatomy = heart.outer_areas, heart.areas[RV], heart.anatomy
    depths = np.arange(len(outer)) * anatomy.gap_mm / heart.width_mm
    length = outer.sum() * anatomy.gap_mm / outer.max()
    first, third = (_darkness(heart, min(index, len(outer) - 1)) for index in (0, 2))
    return np.array(
        [
            outer[0] / outer.max(),
            np.interp(0.7, depths, outer) / outer.max(),
            np.interp(0.3, depths, rv) / rv.max() if rv.any() else 0.75,
            np.log(length / anatomy.pose.radius_mm),
            np.log(length / np.sqrt((outer + rv).max())),
            np.sqrt(np.mean(first > 0.5)),
            first.mean(),
            third.mean(),
            1,
        ]
    )


def _darkness(heart: Closeup, index: int) -> np.ndarray:
    """Of each pixel of one slice's cavity: from 0 for bright blood to 1 for muscle."""
    image, labels = heart.image[index], heart.labels[index]
    blood, wall = core_of(image, labels == LV), image[labels == MYOCARDIUM]
    if blood.size and wall.size and (step := (bright := np.percentile(blood, 75)) - np.median(wall)) > 0:
        return ((bright - blood) / step).clip(0, 1)
    return np.zeros(1)
