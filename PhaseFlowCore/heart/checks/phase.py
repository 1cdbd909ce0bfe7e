"""Whether a stack looks like the phase that it is taken for."""

import numpy as np

from PhaseFlowCore.heart.checks.closeup import Closeup, cavity_shape
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

# A logistic regression on `phase_features`, and its bias. Testing/benchmarks/checks.py fits it.
_SYSTOLE_WEIGHTS = np.array([7.59, 4.7, -3.9, -19.77, -5.2, 48.53])
_MOST_AT_ED, _LEAST_AT_ES = 1.7, -2.5
_LATERAL_RAYS = slice(8, 17)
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
    """In systole the LV is round and its whole wall thick. Hypertrophy is uneven, and leaves the heart large."""
    anatomy, middle = heart.anatomy, heart.middle
    width = 2 * np.sqrt(heart.outer_areas[middle].mean() / np.pi)
    walls = np.maximum(anatomy.walls[middle], 1) / width
    thin, usual, thick = np.percentile(walls, (10, 50, 95))
    outlines = (np.where(labels >= MYOCARDIUM, LV, 0) for labels in heart.labels[middle])
    elongation = np.mean([cavity_shape(outline, anatomy.grid.spacing)[1] for outline in outlines])
    ratios = walls[:, _LATERAL_RAYS].mean(), usual, thick / thin, elongation
    return np.array([*np.log([*ratios, np.interp(width, *_WIDTHS_MM)]), 1])
