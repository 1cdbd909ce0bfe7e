"""Arrange a stack's images as a table of slices by frames, and find its heart rate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.planes import Plane, commonest
from PhaseFlowCore.imaging.dicom.stacks import Slice, phase_count
from PhaseFlowCore.imaging.dicom.triggers import (
    LONGEST_CYCLE_MS,
    Timed,
    clock_of,
    place_by_time,
    stated_cycle_ms,
    timed,
    trigger_times,
)
from PhaseFlowCore.imaging.limits import check_size, heart_rate_of_cycle
from PhaseFlowCore.imaging.similarity import SEVERAL_BEATS, holds_several_beats, loops_smoothly
from PhaseFlowCore.notices import Notice

# A stated rate may be this far off, so a smaller shortfall proves nothing unless the header names prospective gating.
_CLEARLY_SHORT, _SHORT_IF_PROSPECTIVE, _CLEARLY_LONG = 0.9, 0.97, 1.1
_NEARLY_TWO_BEATS, _FASTEST_AT_REST = 1.75, 150
_TOO_SHORT_FOR_A_CYCLE = 0.55
_VARIED, _WORTH_A_NOTE = 0.02, 0.05
_FREE_RUNNING = Notice(
    "free_running", "The frames were acquired in real time, without gating, and are in order of acquisition."
)

_Placed = tuple[int, list[np.ndarray | None]]
"""The number of frames, and for each slice its images' frames, or None if they are ambiguous."""


class Row(NamedTuple):
    """A slice's image for every frame."""

    planes: list[Plane]
    own: np.ndarray
    """(t,) bool: whether the image is the frame's own, and no placeholder."""
    codes: frozenset[str] = frozenset()
    """Those of the notices that concern the slice."""


class Table(NamedTuple):
    """The images of a stack by slice and frame. The slices are in no particular order."""

    rows: list[Row]
    references: Sequence[Timed] = ()
    """The slices whose trigger times define the frames, if any do."""
    step_ms: float | None = None
    is_free_running: bool = False


def table_of(stack: list[Slice]) -> Table:
    """Give each image of a stack its frame. Raises InputError if nothing puts a slice's images in order."""
    if stack[0].first.is_export and not all(map(_is_timed_as_acquired, stack)):
        places = [np.array([plane.order[0] - 1 for plane in one.planes]) for one in stack]
        count = max(stack[0].first.stated_phases, *(int(frames.max()) + 1 for frames in places))
        return Table([_row(one, frames, count) for one, frames in zip(stack, places, strict=True)])
    if phase_count(stack) == 1:  # Each slice gives its image that is nearest to the usual time.
        usual = np.median([one.first.trigger_ms or 0 for one in stack])
        return Table([_row(one, np.nan_to_num(trigger_times(one.planes)) - usual, 1, is_cyclic=False) for one in stack])
    stack = [Slice(sorted(one.planes, key=lambda plane: (plane.order, plane.acquired)), one.codes) for one in stack]
    clocks = [clock_of(one.planes) for one in stack]
    steps = [clock[2] for clock in clocks if clock]
    step = float(np.median(steps)) if 2 * len(steps) > len(stack) else None
    # Times that restart in each beat come from a trigger, whatever else the headers suggest.
    if any("one_beat" in one.codes for one in stack) or not _runs_free(stack, step):
        return _gated(stack, step)
    timelines = [
        (Slice(clock[0], one.codes), clock[1]) if clock else (one, _in_order(one))
        for clock, one in zip(clocks, stack, strict=True)
    ]
    count = max(int(frames[-1]) for _, frames in timelines) + 1
    return Table([_row(*timeline, count, is_cyclic=False) for timeline in timelines], (), step, is_free_running=True)


def _is_timed_as_acquired(one: Slice) -> bool:
    """Return whether an exported slice is timed as a scanner's is. Synthetic frames may be uneven or untimed."""
    is_real = not any(plane.is_synthetic for plane in one.planes)
    is_whole = len(one.planes) == one.first.stated_phases > 3
    gaps = np.diff(trigger_times(one.planes))
    return bool(is_real and is_whole and one.first.heart_rate and np.ptp(gaps) < gaps.min() / 4)


def _runs_free(stack: list[Slice], step: float | None) -> bool:
    first, cycle = stack[0].first, stated_cycle_ms([one.first for one in stack])
    span = float(np.median([len(one.planes) for one in stack])) * (step or 0)
    if first.is_real_time and (cycle is None or first.gating == "NONE" or span > _CLEARLY_LONG * cycle):
        return True
    is_triggered = any(np.ptp(trigger_times(one.planes)) > 0 for one in stack)
    is_late = step is not None and any(trigger_times(one.planes).max() >= LONGEST_CYCLE_MS for one in stack)
    return span >= LONGEST_CYCLE_MS or is_late or (not is_triggered and span > _CLEARLY_LONG * (cycle or np.inf))


def _gated(stack: list[Slice], clock_step: float | None) -> Table:
    stride = _stride(_numbers(stack, 1))
    timings = [timed(one.planes, stride) for one in stack]
    several = [timing for timing, one in zip(timings, stack, strict=True) if len(one.planes) > 1]
    by_time: dict[Timed, np.ndarray] = {}
    references: list[Timed] = []
    count, by_number = _place_by_number(stack, 0) or _place_by_number(stack, 1) or _place_by_length(stack)
    if 2 * sum(bool(one and (one.step > 0 or one.is_thinned)) for one in several) >= len(several):
        timed_count, by_time, references = place_by_time([timing for timing in timings if timing])
        count, by_number = timed_count, by_number if count == timed_count else [None] * len(stack)

    rows = []
    for one, timing, frames in zip(stack, timings, by_number, strict=True):
        if timing not in by_time:
            _in_order(one := one.noting("phases_by_number"))
        # A time says little about the frame of a lone image whose beat is of unknown length.
        elif frames is None or timing.cycle or len(one.planes) > 2:
            one, frames = Slice(timing.planes, one.codes), by_time[timing]
        is_placed = frames is not None or len(one.planes) > count / 2
        frames = np.arange(len(one.planes)) * count / len(one.planes) if frames is None else frames
        if not is_placed or len(frames) > count or (frames % 1).any():
            one = one.noting("uneven_phases" if is_placed else "unplaced_slices")
        row = _row(one, frames, count)
        rows.append(row._replace(own=row.own & is_placed))
    step = float(np.median([one.step for one in references])) if references else clock_step
    return Table(rows, references, step)


def _in_order(one: Slice) -> np.ndarray:
    """Return a frame for each image in turn. Raises InputError if nothing shows that this is their order."""
    if len({(plane.order, plane.acquired) for plane in one.planes}) < len(one.planes):
        raise InputError("its phases have neither trigger times nor image numbers; export it with these kept.")
    return np.arange(len(one.planes))


def _row(one: Slice, frames: np.ndarray, count: int, *, is_cyclic: bool = True) -> Row:
    """Give each frame its nearest image, which counts as acquired only once. `frames` may be fractional."""
    check_size((*one.first.size, 1, count))
    offsets = np.arange(count)[:, None] - frames
    distances = np.abs((offsets + count / 2) % count - count / 2 if is_cyclic else offsets)
    nearest, own = distances.argmin(axis=1), np.zeros(count, bool)
    for image in set(nearest):
        own[np.where(nearest == image, distances[:, image], np.inf).argmin()] = True
    return Row([one.planes[image] for image in nearest], own, one.codes)


def _numbers(stack: list[Slice], kind: int) -> list[np.ndarray]:
    """Return each slice's temporal positions if `kind` is 0, or its image numbers if it is 1."""
    return [np.array([int(plane.order[kind]) for plane in one.planes]) for one in stack]


def _stride(numbers: list[np.ndarray]) -> int:
    """Return by how much the numbers rise from one phase to the next, or 0 if they do not."""
    return int(np.gcd.reduce(np.concatenate([np.diff(own) for own in numbers])))


def _place_by_number(stack: list[Slice], kind: int) -> _Placed | None:
    """Place images whose `_numbers` run on from slice to slice, start afresh in each, or go phase by phase."""
    numbers, stated = _numbers(stack, kind), commonest(one.first.stated_phases for one in stack)
    if not all((np.diff(own) > 0).all() for own in numbers):
        return None
    stride, lowest = _stride(numbers), min(1, *(own[0] for own in numbers))
    ranks = [(own - lowest) // stride for own in numbers]
    widest = max(ranks, key=np.ptp)
    count, start = int(np.ptp(widest)) + 1, widest[0]
    if count > (most := max(3 * max(map(len, numbers)), stated)):
        return None
    if stride == 1 and stated > count:
        count, start = stated, 0
    elif any((own[0] - start) // count != (own[-1] - start) // count for own in ranks):
        # No slice has kept both its ends.
        count, start = next((n for n in range(count, 2 * count) if _has_a_block_each(ranks, n)), count), 0
    frames = [(own - start) % count for own in ranks]
    if count > most or any((np.diff(own) < 0).any() for own in frames):
        return None

    def is_sure(one: Slice, own: np.ndarray) -> bool:
        """Return False if the slice may have fewer phases as well as have lost its last."""
        series = (other.first for other in stack if other.first.series_uid == one.first.series_uid)
        is_followed = any(first.order[kind] > one.planes[-1].order[kind] for first in series)
        return own[-1] >= len(own) or len(own) in (1, count) or one.first.stated_phases == count or is_followed

    placed = [own if is_sure(one, own) else None for one, own in zip(stack, frames, strict=True)]
    return (count, placed) if 2 * sum(own is not None for own in placed) > len(stack) else None


def _has_a_block_each(ranks: list[np.ndarray], count: int) -> bool:
    firsts, lasts = (np.array([own[end] for own in ranks]) // count for end in (0, -1))
    return bool((firsts == lasts).all()) and len(set(firsts)) in (1, len(ranks))


def _place_by_length(stack: list[Slice]) -> _Placed:
    """Place the images of those slices that have the usual number of them."""
    count = phase_count(stack)
    return count, [np.arange(count) if len(one.planes) == count else None for one in stack]


def timing_of(table: Table, voxels: np.ndarray) -> tuple[dict[str, Any], list[Notice]]:
    """Return the fields of a Stack or a Cine that tell its timing, and notices.

    A stated rate may have been entered before the scan, so the trigger times prevail where they span one cycle. The
    (x, y, z, t) `voxels` settle what is ambiguous.
    """
    firsts, count = [row.planes[0] for row in table.rows], voxels.shape[3]
    rates = [plane.heart_rate for plane in firsts if plane.heart_rate]
    stated = round(float(np.median(rates)), 2) if rates else None
    if count == 1:
        times = trigger_times(firsts)
        times = times[(times >= 0) & (times < LONGEST_CYCLE_MS)]
        trigger = float(np.median(times)) if 2 * len(times) > len(firsts) else None
        return {"heart_rate": stated, "trigger_ms": trigger}, []
    interval = table.step_ms and table.step_ms / 1000
    timing = {"heart_rate": stated, "frame_interval_s": interval}
    if not table.references or not interval:
        return timing, [_FREE_RUNNING] if table.is_free_running else []

    spanned = heart_rate_of_cycle(count * interval) if count > 2 else None
    steps, cycles = np.array([(one.step, one.cycle) for one in table.references], float).T
    beats = float(np.median(count * steps / cycles)) if cycles.min() > 0 else count * interval * (stated or 0) / 60
    if stated is None or beats > _CLEARLY_LONG:
        # A measured rate differs from slice to slice, and one that was typed in at the console does not.
        is_true = stated and (_varies(cycles) or (beats > _NEARLY_TWO_BEATS and stated <= _FASTEST_AT_REST))
        if (is_true and firsts[0].gating != "RETROSPECTIVE" and not _varies(steps)) or holds_several_beats(voxels):
            return timing, [SEVERAL_BEATS]
    elif abs(beats - 1) <= _VARIED:
        return timing, []
    elif not (spanned and _spans_the_cycle(firsts[0], beats, steps, cycles, voxels)):
        if beats > (_SHORT_IF_PROSPECTIVE if firsts[0].gating == "PROSPECTIVE" else _CLEARLY_SHORT) + 1e-3:
            return timing, []
        short = f"The trigger times stop short of the R-R interval, so the frames cover only {beats:.0%} of the cycle."
        return timing | {"covers": round(beats, 3)}, [Notice("cycle_cut_short", short)]
    timing["heart_rate"] = spanned or stated
    if not (stated and spanned) or abs(spanned / stated - 1) < _WORTH_A_NOTE:
        return timing, []
    message = f"The header states {stated:.0f} bpm, but the trigger times give {spanned:.0f} bpm, which was used."
    return timing, [Notice("heart_rate_from_triggers", message)]


def _spans_the_cycle(plane: Plane, beats: float, steps: np.ndarray, cycles: np.ndarray, voxels: np.ndarray) -> bool:
    """Return whether the frames are one whole cycle, although they span `beats` of the stated R-R interval.

    `steps` and `cycles` hold each slice's frame interval and stated R-R interval.
    """
    is_measured = plane.is_rate_measured or _varies(cycles)
    if plane.gating == "PROSPECTIVE":
        return beats > 1 and not is_measured
    # Only retrospective gating fits the frame interval to each slice's own heartbeats.
    if plane.gating == "RETROSPECTIVE" or (_varies(steps) and not _varies(cycles)):
        is_complete = plane.stated_phases == voxels.shape[3] or beats > (1 if is_measured else _TOO_SHORT_FOR_A_CYCLE)
        return is_complete or loops_smoothly(voxels)
    return not is_measured and (beats > 1 or loops_smoothly(voxels))


def _varies(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > _VARIED * np.median(values))
