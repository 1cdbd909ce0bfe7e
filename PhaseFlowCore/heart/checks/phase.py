"""Whether a stack looks like the phase that it is taken for."""

import numpy as np

from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV

# A logistic regression on `phase_features`, and its bias. Testing/benchmarks/checks.py fits it.
_SYSTOLE_WEIGHTS = np.array([6.0, 5.73, -2.46, -8.73, -3.32, -6.07, 50.8])
_MOST_AT_ED, _LEAST_AT_ES = 2.4, -0.7
_LATERAL_RAYS = slice(8, 17)
_USUAL_SLENDERNESS = 1.15
# An adult's LV narrows in systole, but one that is narrower still is a child's: it counts as of the usual width.
_WIDTHS_MM = ((44, 54, 90), (70, 54, 90))


def ed_warnings(heart: Closeup, *, takes_phase: bool) -> list[Notice]:
    mend = "give its --phase, such as --phase es" if takes_phase else "give the ED stack"
    sentence = f"The image is probably far from end-diastole (a thick wall for its cavity); {mend}."
    return [Notice("not_end_diastole", sentence)] if systole_log_odds(heart) > _MOST_AT_ED else []


def es_warnings(heart: Closeup) -> list[Notice]:
    sentence = (
        "The image looks like end-diastole (a thin wall for its cavity), which would make the predicted ED far too "
        "large; unless this heart is very weak, leave out --phase."
    )
    return [Notice("not_end_systole", sentence)] if systole_log_odds(heart) < _LEAST_AT_ES else []


def systole_log_odds(heart: Closeup) -> float:
    return float(phase_features(heart) @ _SYSTOLE_WEIGHTS)


def phase_features(heart: Closeup) -> np.ndarray:
    """In systole the whole wall is thick, the free wall too. Hypertrophy is uneven, and leaves the heart large."""
    anatomy, middle = heart.anatomy, heart.middle
    width = 2 * np.sqrt(heart.outer_areas[middle].mean() / np.pi)
    walls = np.maximum(anatomy.walls[middle], 1) / width
    thin, usual, thick = np.percentile(walls, (10, 50, 95))
    is_whole = len(heart.labels) > 4 and heart.areas[LV, -1] < heart.areas[LV].max() / 2
    slenderness = np.clip(heart.length_mm / heart.width_mm, 0.95, 1.5) if is_whole else _USUAL_SLENDERNESS
    ratios = walls[:, _LATERAL_RAYS].mean(), usual, thick / thin, heart.ring[1], slenderness
    return np.array([*np.log([*ratios, np.interp(width, *_WIDTHS_MM)]), 1])
