"""Whether trigger times can be believed. They are often absent, constant or left over from something else."""

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE, heart_rate_of_cycle

_MOST_IMAGES_LOST_IN_A_ROW = 3


def trigger_times(planes: list[Plane]) -> np.ndarray:
    """Milliseconds after the R wave, NaN where absent."""
    return np.array([plane.trigger_ms for plane in planes], float)


def is_evenly_rising(times: np.ndarray) -> bool:
    if len(times) < 2 or not ((times >= 0) & (times < 60_000 / HEART_RATE_RANGE[0])).all():
        return False
    steps = np.diff(times)
    usual = np.median(steps)
    return bool(steps.min() > usual / 2 and steps.max() < (_MOST_IMAGES_LOST_IN_A_ROW + 1.5) * usual)


def spanned_ms(times: np.ndarray) -> float:
    """The length of the cycle that evenly rising `times` divide."""
    return float(times[-1] - times[0] + np.median(np.diff(times)))


def is_one_heartbeat(times: np.ndarray) -> bool:
    return is_evenly_rising(times) and heart_rate_of_cycle(spanned_ms(times) / 1000) is not None
