"""Check a slice's trigger times, and place its images in the cycle by them, even where many images are missing.

Each slice is acquired in other heartbeats, so slices are matched by their cardiac phase, never by milliseconds.
"""

from dataclasses import dataclass, replace

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import Plane, commonest
from PhaseFlowCore.imaging.limits import HEART_RATE_RANGE

LONGEST_CYCLE_MS = 60_000 / HEART_RATE_RANGE[0]
SHORTEST_STEP_MS = 5

_LONGEST_REAL_TIME_STEP_MS = 250
_LONGEST_CINE_STEP_MS, _SHORTEST_SYSTOLE_MS = 300, 200
_MOST_LOST_IN_A_ROW = 3
# Some scanners round trigger times to 2.5 ms, so a finer grid than this would fit any times at all.
_ROUNDING_MS, _FINEST_SPARSE_STEP_MS = 2.6, 15
_WIDEST_SPARSE_GAP = 6

_FEWEST_TO_VOTE = 4
_SAME_STEP, _MOST_STEP_ERROR = 0.015, 0.3
_RATE_ERRORS = np.linspace(-0.1, 0.1, 81)


def trigger_times(planes: list[Plane]) -> np.ndarray:
    """Return each image's milliseconds after the R wave, or NaN where it states none."""
    return np.array([plane.trigger_ms for plane in planes], float)


def stated_cycle_ms(planes: list[Plane]) -> float | None:
    """Return the median R-R interval that the images state, if any do."""
    rates = [plane.heart_rate for plane in planes if plane.heart_rate]
    return 60_000 / float(np.median(rates)) if rates else None


def step_of(times: np.ndarray, *, sparse: bool = False) -> float | None:
    """Return the interval of the even grid on which ascending `times` lie, or None. Any of them may be missing.

    With `sparse`, images may be missing even between the closest two.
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
    """Return the images in order, their frame numbers and the interval in ms, if they are on one running clock."""
    for times in (trigger_times(planes), np.array([plane.clock_ms for plane in planes], float)):
        order = np.argsort(times)
        if (step := step_of(times[order])) and step <= _LONGEST_REAL_TIME_STEP_MS:
            frames = np.append(0, np.cumsum(np.maximum(np.rint(np.diff(times[order]) / step), 1)))
            if frames[-1] < (_MOST_LOST_IN_A_ROW + 1) * len(planes):
                return [planes[index] for index in order], frames, step
    return None


def samples_a_beat(planes: list[Plane]) -> bool:
    """Return whether a slice's trigger times step through one heartbeat, as those of a cine do."""
    gaps = np.diff(np.sort(trigger_times(planes)))
    is_stepped = len(gaps) > 1 and gaps.min() >= SHORTEST_STEP_MS and np.median(gaps) <= _LONGEST_CINE_STEP_MS
    return bool(is_stepped and gaps.max() < _SHORTEST_SYSTOLE_MS * 3 and gaps.sum() > _SHORTEST_SYSTOLE_MS)


def has_one_image_a_beat(planes: list[Plane]) -> bool:
    """Return whether a slice has one image in each heartbeat, as a perfusion scan has."""
    times = trigger_times(planes)
    if np.ptp(times) < 50:
        times = np.array([plane.clock_ms for plane in planes], float)
    gaps = np.diff(np.sort(times))
    return len(planes) >= 8 and bool(((gaps > _LONGEST_CINE_STEP_MS) & (gaps < LONGEST_CYCLE_MS)).mean() > 0.8)


@dataclass(frozen=True, eq=False)
class Timed:
    """One slice's images, in order of their plausible trigger times."""

    planes: list[Plane]
    times: np.ndarray
    cycle: float | None
    """The R-R interval, as stated."""
    step: float
    """The interval of the grid on which its times lie, or NaN if they show none, as a single image does."""
    is_thinned: bool = False
    """Its header shows that it has lost all but every n-th image, so its step misleads."""
    is_whole: bool = False
    """It seems to have lost no image."""

    @property
    def offset(self) -> float:
        """Return the time of phase 0, in steps."""
        steps = self.times[0] / self.step
        return float(steps if self.is_whole else steps - np.floor(steps + 0.1))

    @property
    def count(self) -> int:
        """Return into how many phases it seems to have been divided."""
        least, stated = round(self.times[-1] / self.step - self.offset) + 1, self.planes[0].stated_phases
        if self.is_whole:
            return len(self.times)
        return stated if least <= stated < LONGEST_CYCLE_MS / self.step else least


def timed(planes: list[Plane], stride: int) -> Timed | None:
    """Return a slice's timing, or None if it is implausible. Image numbers rise by `stride` from phase to phase."""
    skips = np.diff(np.sort([plane.order[1] for plane in planes]))
    planes = sorted(planes, key=lambda plane: plane.trigger_ms or 0)
    times, cycle, stated, length = trigger_times(planes), stated_cycle_ms(planes), planes[0].stated_phases, len(planes)
    if not ((times >= 0) & (times < LONGEST_CYCLE_MS)).all() or (np.diff(times) < SHORTEST_STEP_MS).any():
        return None
    step = step_of(times, sparse=True) or np.nan
    fills_cycle = length * step > cycle - step / 2 if cycle else times[0] < 1.25 * step
    # Only a series that was resampled and numbered afresh fills its cycle with far fewer images than it states.
    is_resampled = cycle and fills_cycle and skips.sum() < length and stated > 1.5 * length
    if stated > length and cycle and not step < 1.5 * cycle / stated and not is_resampled:
        return Timed(planes, times, cycle, step, is_thinned=True)
    if np.isnan(step):
        return Timed(planes, times, cycle, step) if length < _FEWEST_TO_VOTE else None
    is_gapless = np.diff(times).max() < 1.5 * step and skips.max() <= stride
    is_whole = stated == length or bool(is_gapless and fills_cycle and (stated < length or is_resampled))
    return Timed(planes, times, cycle, step, bool(skips.min() > stride), is_whole)


def place_by_time(slices: list[Timed]) -> tuple[int, dict[Timed, np.ndarray], list[Timed]]:
    """Return the number of frames, each image's position in frames, and the slices that define the frames.

    At least one slice must have several images, and a step or a header that implies one.
    """
    count = len(slices[0].times)
    if all(len(one.times) == count and _may_be_complete(one) for one in slices):  # No stated rate is needed then.
        return count, dict.fromkeys(slices, np.arange(count)), [one for one in slices if one.step > 0]
    voters = [one for one in slices if len(one.times) >= _FEWEST_TO_VOTE and not one.is_thinned]
    voters = voters or [one for one in map(_as_stated, slices) if len(one.times) > 1 and one.step > 0]
    count = commonest(one.count for one in voters)
    references = [one for one in voters if one.count == count]
    references = [one for one in references if one.is_whole] or references
    # Prospective gating keeps its step whatever the rate; retrospective gating divides each beat.
    steps, cycles = np.array([(one.step, one.cycle) for one in voters], float).T
    is_fixed = np.ptp(steps) < _SAME_STEP * steps[0] and np.ptp(cycles) > 2 * _SAME_STEP * cycles[0]
    places = {one: _places(one, references, is_fixed) for one in slices}
    if not (references[0].planes[0].stated_phases == count or (references[0].is_whole and references[0].cycle)):
        count = max([count] + [int(frames[-1]) + 1 for frames in places.values() if not (frames % 1).any()])
    return count, places, references


def _may_be_complete(one: Timed) -> bool:
    """Return whether a slice has every phase from the R wave on, or a few, such as ED and ES, of an unknown grid."""
    is_unbroken = one.times[0] < 0.9 * one.step and np.diff(one.times).max() < 1.5 * one.step
    return len(one.times) >= one.planes[0].stated_phases and (len(one.times) < _FEWEST_TO_VOTE or bool(is_unbroken))


def _as_stated(one: Timed) -> Timed:
    """Return a slice that has few images left with the step that its header implies, if it implies one."""
    if not (one.cycle and (stated := one.planes[0].stated_phases) > len(one.times)):
        return one
    return replace(one, step=_fitted(one.times - one.times[0], one.cycle / stated, 0))


def _places(one: Timed, references: list[Timed], is_fixed: bool) -> np.ndarray:
    """Return a slice's frames, which are fractional if it divides the cycle in another way than the references."""
    count, offset = references[0].count, float(np.median([other.offset for other in references]))
    if one.is_whole and one.count == count:
        return np.arange(count)
    steps, cycles = np.array([(other.step, other.cycle) for other in references], float).T
    expected = np.median(steps * (one.cycle / cycles if one.cycle and cycles.min() > 0 and not is_fixed else 1))
    stated = one.planes[0].stated_phases
    # This many of its own phases fall in one frame.
    finer = stated / count if stated >= len(one.times) and references[0].planes[0].stated_phases == count else 1
    step = one.step / max(np.rint(one.step * finer / expected), 1)  # Only every n-th image may be left.
    error, frames = abs(step * finer / expected - 1), (one.times - one.times[0]) / step
    # A few images tell their own step only if they lie closely on its grid.
    is_on_grid = 2 * len(frames) > count or np.ptp(frames - np.rint(frames)) < _MOST_STEP_ERROR
    has_step = len(frames) >= _FEWEST_TO_VOTE and one.step > 0 and is_on_grid
    is_measured = one.planes[0].is_rate_measured or np.ptp(cycles) > 0
    # It has either lost images or divided the cycle in its own way. Its step tells which is likelier.
    if (one.is_whole or (has_step and one.count > count)) and abs(one.step * one.count / count / expected - 1) <= error:
        step, finer = one.step, one.count / count
    elif not (has_step and error < _MOST_STEP_ERROR):
        step = _fitted(one.times, expected / finer, offset)
    elif is_measured and not stated and step == one.step and error > _RATE_ERRORS[-1]:
        finer = expected / step
    return np.maximum(np.rint(one.times / step - offset), 0) / finer


def _fitted(times: np.ndarray, expected: float, offset: float) -> float:
    """Return the step near `expected` whose grid fits the times best. A stated rate is rounded or outdated."""
    frames = times / (expected * (1 + _RATE_ERRORS[:, None])) - offset
    misfit = ((frames - np.rint(frames)) ** 2).sum(axis=1) + (3 * _RATE_ERRORS) ** 2
    return float(expected * (1 + _RATE_ERRORS[misfit.argmin()]))
