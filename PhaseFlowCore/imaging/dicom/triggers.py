"""Whether a slice's times can be believed. They are often absent, constant or left over from something else."""

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE

LONGEST_CYCLE_MS = 60_000 / HEART_RATE_RANGE[0]
SHORTEST_STEP_MS = 5

_LONGEST_REAL_TIME_STEP_MS = 250
_MOST_LOST_IN_A_ROW = 3
# Some scanners round trigger times to 2.5 ms, so a finer grid than this would fit any times at all.
_ROUNDING_MS, _FINEST_SPARSE_STEP_MS = 2.6, 15
_WIDEST_SPARSE_GAP = 6


def trigger_times(planes: list[Plane]) -> np.ndarray:
    """Milliseconds after the R wave, NaN where absent."""
    return np.array([plane.trigger_ms for plane in planes], float)


def stated_cycle_ms(planes: list[Plane]) -> float | None:
    rates = [plane.heart_rate for plane in planes if plane.heart_rate]
    return 60_000 / float(np.median(rates)) if rates else None


def step_of(times: np.ndarray, *, sparse: bool = False) -> float | None:
    """The interval of the even grid that rising `times` lie on, though any number of them may be lost.

    With `sparse`, even the closest two may have lost images between them.
    """
    gaps = np.diff(times)
    if not gaps.size or not gaps.min() >= SHORTEST_STEP_MS:
        return None
    smallest = float(gaps[gaps < 1.5 * gaps.min()].mean())
    for parts in range(1, _WIDEST_SPARSE_GAP + 1 if sparse else 2):
        counts = np.rint(gaps * parts / smallest)
        step = float(gaps.sum() / counts.sum())
        tolerance = max(step / 8, _ROUNDING_MS) if parts == 1 else _ROUNDING_MS * (step > _FINEST_SPARSE_STEP_MS)
        if np.abs(gaps - counts * step).max() < tolerance:
            return step
    usual = float(np.median(gaps))
    return usual if gaps.min() > usual / 2 and gaps.max() < (_MOST_LOST_IN_A_ROW + 1.5) * usual else None


def clock_of(planes: list[Plane]) -> tuple[list[Plane], np.ndarray, float] | None:
    """For frames on one running clock: the images in its order, their frame numbers, and the interval in ms."""
    for times in (trigger_times(planes), np.array([plane.clock_ms for plane in planes], float)):
        order = np.argsort(times)
        if (step := step_of(times[order])) and step <= _LONGEST_REAL_TIME_STEP_MS:
            frames = np.append(0, np.cumsum(np.maximum(np.rint(np.diff(times[order]) / step), 1)))
            if frames[-1] < (_MOST_LOST_IN_A_ROW + 1) * len(planes):
                return [planes[index] for index in order], frames, step
    return None


def has_one_image_a_beat(planes: list[Plane]) -> bool:
    """As in a perfusion scan, whose trigger times either stay the same or run on from beat to beat."""
    times = trigger_times(planes)
    if np.ptp(times) < 50:
        times = np.array([plane.clock_ms for plane in planes], float)
    gaps = np.diff(np.sort(times))
    return len(planes) >= 8 and bool(((gaps > 300) & (gaps < LONGEST_CYCLE_MS)).mean() > 0.8)
