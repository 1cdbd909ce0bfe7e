"""Check a slice's trigger times, and place its images in the cycle by them, even where many images are missing.

Each slice is acquired in other heartbeats, so slices are matched by their cardiac phase, never by milliseconds.
"""

from dataclasses import dataclass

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
_SAME_STEP = 0.015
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
    step: float | None
    """The interval between its phases; None for a single image."""
    count: int
    """Into how many phases it seems to have been divided."""
    is_whole: bool
    is_thinned: bool = False
    """Its image numbers show that it has lost all but every n-th image, so its step and count mislead."""

    @property
    def offset(self) -> float:
        """Return the time of phase 0, in steps."""
        steps = self.times[0] / (self.step or np.inf)
        return float(steps if self.is_whole else steps - np.floor(steps + 0.1))


def timed(planes: list[Plane], stride: int) -> Timed | None:
    """Return a slice's timing, or None if it is implausible. Image numbers rise by `stride` from phase to phase."""
    skips = np.diff(np.sort([plane.order[1] for plane in planes])) > stride
    planes = sorted(planes, key=lambda plane: plane.trigger_ms or 0)
    times, cycle, stated, length = trigger_times(planes), stated_cycle_ms(planes), planes[0].stated_phases, len(planes)
    if not ((times >= 0) & (times < LONGEST_CYCLE_MS)).all() or (np.diff(times) < SHORTEST_STEP_MS).any():
        return None
    if length == 1:
        return Timed(planes, times, cycle, None, 1, is_whole=False)
    step = step_of(times, sparse=True)
    if stated > length and cycle and (step is None or step > 1.5 * cycle / stated):
        # Only a series that was resampled and numbered afresh fills its cycle with far fewer images than it states.
        is_resampled = (
            step and length * step > cycle - step / 2 and np.ptp([plane.order[1] for plane in planes]) < length
        )
        if not is_resampled:
            return Timed(planes, times, cycle, _fitted(times - times[0], cycle / stated, 0), stated, is_whole=False)
        stated = length
    if step is None:
        return None if length >= _FEWEST_TO_VOTE else Timed(planes, times, cycle, None, 1, is_whole=False)
    if stated == length:
        return Timed(planes, times, cycle, step, length, is_whole=True)
    if stated > length and times[-1] / step < stated + 0.5 and stated * step < LONGEST_CYCLE_MS:
        return Timed(planes, times, cycle, step, stated, is_whole=False)
    is_gapless = np.diff(times).max() < 1.5 * step and not skips.any()
    if is_gapless and (length * step > cycle - step / 2 if cycle else times[0] < 1.25 * step):
        return Timed(planes, times, cycle, step, length, is_whole=True)
    return Timed(
        planes,
        times,
        cycle,
        step,
        max(round((cycle or 0) / step), int(times[-1] / step + 1.1)),
        False,
        bool(skips.all()),
    )


def place_by_time(slices: list[Timed]) -> tuple[int, list[np.ndarray], list[Timed]]:
    """Return the number of frames, each image's position in frames, and the slices that define the frames.

    At least one slice must have a step.
    """
    if _are_all_complete(slices):
        return len(slices[0].times), [np.arange(len(one.times)) for one in slices], slices
    stepped = [one for one in slices if one.step]
    voters = [one for one in stepped if len(one.times) >= _FEWEST_TO_VOTE and not one.is_thinned] or stepped
    count = commonest(one.count for one in voters)
    references = [one for one in voters if one.count == count]
    references = [one for one in references if one.is_whole] or references
    if max(len(one.times) for one in slices) < _FEWEST_TO_VOTE and _are_alike(slices):
        return len(slices[0].times), [np.arange(len(one.times)) for one in slices], slices
    offset = float(np.median([one.offset for one in references]))
    places = [_places(one, references, offset) for one in slices]
    last = max(
        int(np.rint(frames[-1])) for one, frames in zip(slices, places, strict=True) if not _is_other(one, references)
    )
    is_known = references[0].planes[0].stated_phases == count or (references[0].is_whole and references[0].cycle)
    return (count if is_known else last + 1), places, references


def _are_all_complete(slices: list[Timed]) -> bool:
    """Return whether all slices have equally many phases from the R wave on, so that no stated rate is needed."""
    count = len(slices[0].times)
    return count >= _FEWEST_TO_VOTE and all(
        len(one.times) == count >= one.planes[0].stated_phases
        and one.step
        and one.times[0] < 0.9 * one.step
        and np.diff(one.times).max() < 1.5 * one.step
        for one in slices
    )


def _are_alike(slices: list[Timed]) -> bool:
    """Return whether all slices have the same few phases, such as ED and ES, of an unknown grid."""
    first = slices[0].times
    return all(
        len(one.times) == len(first) >= one.planes[0].stated_phases
        and (len(first) == 2 or one.count <= 1 or one.is_whole)
        for one in slices
    )


def _is_other(one: Timed, references: list[Timed]) -> bool:
    """Return whether a slice divides the cycle in another way, and has not merely lost images."""
    reference = references[0]
    if not (one.step and reference.step) or one.count == reference.count or len(one.times) < _FEWEST_TO_VOTE:
        return False
    if one.planes[0].stated_phases == one.count:
        return True
    if one.is_whole:
        return bool(one.cycle or abs(one.step / reference.step - 1) > _SAME_STEP)
    differs = min(abs(one.step / reference.step - 1), abs(one.count / reference.count - 1)) > _RATE_ERRORS[-1]
    return bool(one.cycle and differs and not one.is_thinned)


def _places(one: Timed, references: list[Timed], offset: float) -> np.ndarray:
    reference = max(references, key=lambda other: len(other.times))
    assert reference.step
    if one.is_whole and one.count == reference.count:
        return np.arange(one.count)
    if _is_other(one, references):
        return one.times / _cycle(one) * _cycle(reference) / reference.step - offset
    # Prospective gating keeps its step whatever the rate; retrospective gating divides each beat.
    steps, cycles = np.array([(other.step, other.cycle) for other in references], float).T
    is_fixed = np.ptp(steps) < _SAME_STEP * reference.step and np.ptp(cycles) > 2 * _SAME_STEP * cycles[0]
    expected = reference.step * (one.cycle / reference.cycle if one.cycle and reference.cycle and not is_fixed else 1)
    is_dense = one.step and len(one.times) >= _FEWEST_TO_VOTE and abs(one.step / expected - 1) < 0.3
    step = one.step if one.step and is_dense else _fitted(one.times, expected, offset)
    return np.maximum(np.rint(one.times / step - offset), 0)


def _cycle(one: Timed) -> float:
    return max(one.count * (one.step or 0), one.cycle or 0)


def _fitted(times: np.ndarray, expected: float, offset: float) -> float:
    """Return the step near `expected` whose grid fits the times best. A stated rate is rounded or outdated."""
    frames = times / (expected * (1 + _RATE_ERRORS[:, None])) - offset
    misfit = ((frames - np.rint(frames)) ** 2).sum(axis=1) + (3 * _RATE_ERRORS) ** 2
    return float(expected * (1 + _RATE_ERRORS[misfit.argmin()]))
