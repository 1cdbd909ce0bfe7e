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
_MOST_LOST_IN_A_ROW = 3
# Some scanners round trigger times to 2.5 ms, so a finer grid than this would fit any times at all.
_ROUNDING_MS, _FINEST_SPARSE_STEP_MS = 2.6, 15
_WIDEST_SPARSE_GAP = 6

_FEWEST_TO_VOTE = 4
_SAME_STEP = 0.015
_RATE_ERRORS = np.linspace(-0.1, 0.1, 81)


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
        """The time of phase 0, in steps."""
        steps = self.times[0] / (self.step or np.inf)
        return float(steps if self.is_whole else steps - np.floor(steps + 0.1))


def timed(planes: list[Plane], stride: int) -> Timed | None:
    """None if the times are implausible. The stack's image numbers rise by `stride` from phase to phase."""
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
    """The number of frames; each image's place among them, in frames; and the slices that set the pace.

    At least one slice must have a step.
    """
    stepped = [one for one in slices if one.step]
    voters = [one for one in stepped if len(one.times) >= _FEWEST_TO_VOTE and not one.is_thinned] or stepped
    count = commonest(one.count for one in voters)
    models = [one for one in voters if one.count == count]
    models = [one for one in models if one.is_whole] or models
    if max(len(one.times) for one in slices) < _FEWEST_TO_VOTE and _are_alike(slices):
        return len(slices[0].times), [np.arange(len(one.times)) for one in slices], slices
    offset = float(np.median([one.offset for one in models]))
    places = [_places(one, models, offset) for one in slices]
    last = max(
        int(np.rint(frames[-1])) for one, frames in zip(slices, places, strict=True) if not _is_other(one, models)
    )
    is_known = models[0].planes[0].stated_phases == count or (models[0].is_whole and models[0].cycle)
    return (count if is_known else last + 1), places, models


def _are_alike(slices: list[Timed]) -> bool:
    """Such as ED and ES alone, with nothing to say what grid they came from."""
    first = slices[0].times
    return all(
        len(one.times) == len(first) >= one.planes[0].stated_phases
        and (len(first) == 2 or one.count <= 1 or one.is_whole)
        for one in slices
    )


def _is_other(one: Timed, models: list[Timed]) -> bool:
    """Whether it divides the cycle in another way, as opposed to having lost images."""
    model = models[0]
    if not (one.step and model.step) or one.count == model.count or len(one.times) < _FEWEST_TO_VOTE:
        return False
    if one.planes[0].stated_phases == one.count:
        return True
    if one.is_whole:
        return bool(one.cycle or abs(one.step / model.step - 1) > _SAME_STEP)
    differs = min(abs(one.step / model.step - 1), abs(one.count / model.count - 1)) > _RATE_ERRORS[-1]
    return bool(one.cycle and differs and not one.is_thinned)


def _places(one: Timed, models: list[Timed], offset: float) -> np.ndarray:
    model = max(models, key=lambda other: len(other.times))
    assert model.step
    if one.is_whole and one.count == model.count:
        return np.arange(one.count)
    if _is_other(one, models):
        return one.times / _cycle(one) * _cycle(model) / model.step - offset
    # Prospective gating keeps its step whatever the rate; retrospective gating divides each beat.
    steps, cycles = np.array([(other.step, other.cycle) for other in models], float).T
    is_fixed = np.ptp(steps) < _SAME_STEP * model.step and np.ptp(cycles) > 2 * _SAME_STEP * cycles[0]
    expected = model.step * (one.cycle / model.cycle if one.cycle and model.cycle and not is_fixed else 1)
    is_dense = one.step and len(one.times) >= _FEWEST_TO_VOTE and abs(one.step / expected - 1) < 0.3
    step = one.step if one.step and is_dense else _fitted(one.times, expected, offset)
    return np.maximum(np.rint(one.times / step - offset), 0)


def _cycle(one: Timed) -> float:
    return max(one.count * (one.step or 0), one.cycle or 0)


def _fitted(times: np.ndarray, expected: float, offset: float) -> float:
    """The step near `expected` whose grid the times lie on best: a stated rate is rounded, or a little stale."""
    frames = times / (expected * (1 + _RATE_ERRORS[:, None])) - offset
    misfit = ((frames - np.rint(frames)) ** 2).sum(axis=1) + (3 * _RATE_ERRORS) ** 2
    return float(expected * (1 + _RATE_ERRORS[misfit.argmin()]))
