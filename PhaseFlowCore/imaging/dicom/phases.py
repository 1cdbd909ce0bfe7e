"""Arrange a stack's images as a table of slices by frames, and find its heart rate."""

from dataclasses import dataclass, field, replace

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

Row = tuple[list[Plane], np.ndarray]
"""A slice's image for every frame, and (t,) bool: whether it is the frame's own, and no placeholder."""


@dataclass(frozen=True, eq=False)
class Table:
    """The images of a stack by slice and frame. The slices are in no particular order."""

    rows: list[Row]
    codes: list[frozenset[str]]
    """For each row, the codes of the notices that concern it."""
    references: list[Timed] = field(default_factory=list)
    """The slices whose trigger times define the frames, if any do."""
    step_ms: float | None = None
    is_free_running: bool = False


def table_of(stack: list[Slice]) -> Table:
    """Give each image of a stack its frame. Raises InputError if nothing puts a slice's images in order."""
    codes = [one.left_out for one in stack]
    if stack[0].first.is_export and not all(map(_is_timed_as_acquired, stack)):
        places = [np.array([plane.order[0] - 1 for plane in one.planes]) for one in stack]
        count = max(stack[0].first.stated_phases, *(int(frames.max()) + 1 for frames in places))
        check_size((1, 1, len(stack), count))
        rows = [_row(one.planes, frames, count, is_cyclic=True) for one, frames in zip(stack, places, strict=True)]
        return Table(rows, codes)
    if phase_count(stack) == 1:
        usual = np.median([one.first.trigger_ms or 0 for one in stack])
        nearest = (min(one.planes, key=lambda plane: abs((plane.trigger_ms or 0) - usual)) for one in stack)
        return Table([([plane], np.ones(1, bool)) for plane in nearest], codes)
    slices = [sorted(one.planes, key=lambda plane: (plane.order, plane.acquired)) for one in stack]
    clocks = [clock_of(planes) for planes in slices]
    steps = [clock[2] for clock in clocks if clock]
    step = float(np.median(steps)) if 2 * len(steps) > len(slices) else None
    # Times that restart in each beat come from a trigger, whatever else the headers suggest.
    if not any("one_beat" in own for own in codes) and _runs_free(slices, step):
        timelines = [clock[:2] if clock else _in_order(planes) for clock, planes in zip(clocks, slices, strict=True)]
        count = max(int(frames[-1]) for _, frames in timelines) + 1
        rows = [_row(planes, frames, count, is_cyclic=False) for planes, frames in timelines]
        return Table(rows, codes, step_ms=step, is_free_running=True)
    table = _gated(slices, step)
    return replace(table, codes=[own | more for own, more in zip(codes, table.codes, strict=True)])


def _is_timed_as_acquired(one: Slice) -> bool:
    """Return whether an exported slice is timed as a scanner's is. Synthetic frames may be uneven or untimed."""
    is_real = not any(plane.is_synthetic for plane in one.planes)
    is_whole = len(one.planes) == one.first.stated_phases > 3
    gaps = np.diff(trigger_times(one.planes))
    return bool(is_real and is_whole and one.first.heart_rate and np.ptp(gaps) < gaps.min() / 4)


def _runs_free(slices: list[list[Plane]], step: float | None) -> bool:
    first, cycle = slices[0][0], stated_cycle_ms([planes[0] for planes in slices])
    span = float(np.median([len(planes) for planes in slices])) * (step or 0)
    if first.is_real_time and (cycle is None or first.gating == "NONE" or span > 1.1 * cycle):
        return True
    is_triggered = any(np.ptp(trigger_times(planes)) > 0 for planes in slices)
    is_late = step is not None and any(trigger_times(planes).max() >= LONGEST_CYCLE_MS for planes in slices)
    return span >= LONGEST_CYCLE_MS or is_late or (not is_triggered and span > 1.1 * (cycle or np.inf))


def _gated(slices: list[list[Plane]], clock_step: float | None) -> Table:
    stride = _number_stride(slices)
    timings = [timed(planes, stride) for planes in slices]
    several = [timing for timing, planes in zip(timings, slices, strict=True) if len(planes) > 1]
    by_time: dict[Timed, np.ndarray] = {}
    references: list[Timed] = []
    count, by_number = _place_by_number(slices)
    if 2 * sum(bool(timing and timing.step) for timing in several) >= len(several):
        usable = [timing for timing in timings if timing]
        timed_count, places, references = place_by_time(usable)
        by_time = dict(zip(usable, places, strict=True))
        count, by_number = timed_count, by_number if count == timed_count else [None] * len(slices)
    check_size((1, 1, len(slices), count))

    rows, codes = [], []
    for planes, timing, frames in zip(slices, timings, by_number, strict=True):
        if timing and timing in by_time:
            # A time says little about the frame of a lone image whose beat is of unknown length.
            if frames is None or timing.cycle or len(planes) > 2:
                planes, frames = timing.planes, by_time[timing]
        else:
            planes = _in_order(planes)[0]
        is_placed = frames is not None or len(planes) > count / 2
        frames = np.arange(len(planes)) * count / len(planes) if frames is None else frames
        images, own = _row(planes, frames, count, is_cyclic=True)
        rows.append((images, own & is_placed))
        applies = {
            "phases_by_number": timing not in by_time,
            "uneven_phases": is_placed and (len(planes) > count or (frames % 1).any()),
            "unplaced_slices": not is_placed,
        }
        codes.append(frozenset(code for code in applies if applies[code]))
    step = float(np.median([one.step for one in references if one.step])) if references else clock_step
    return Table(rows, codes, references, step)


def _in_order(planes: list[Plane]) -> tuple[list[Plane], np.ndarray]:
    if len({(plane.order, plane.acquired) for plane in planes}) < len(planes):
        raise InputError("its phases have neither trigger times nor image numbers; export it with these kept.")
    return planes, np.arange(len(planes))


def _row(planes: list[Plane], frames: np.ndarray, count: int, *, is_cyclic: bool) -> Row:
    """Give each frame its nearest image, which counts as acquired only once. `frames` may be fractional."""
    offsets = np.arange(count)[:, None] - frames
    distances = np.abs((offsets + count / 2) % count - count / 2 if is_cyclic else offsets)
    nearest, own = distances.argmin(axis=1), np.zeros(count, bool)
    for image in set(nearest):
        own[np.where(nearest == image, distances[:, image], np.inf).argmin()] = True
    return [planes[image] for image in nearest], own


def _number_stride(slices: list[list[Plane]]) -> int:
    """Return by how much the image number rises from one phase to the next, or 0 if it does not."""
    gaps = [np.diff(np.sort([int(plane.order[1]) for plane in planes])) for planes in slices]
    return int(np.gcd.reduce(np.concatenate(gaps).astype(int)))


def _place_by_number(slices: list[list[Plane]]) -> tuple[int, list[np.ndarray | None]]:
    """Return the number of frames, and each image's frame by its number, or None for an ambiguous slice."""
    lengths = [len(planes) for planes in slices]
    stated = commonest(planes[0].stated_phases for planes in slices)
    positions = [np.array([int(plane.order[0]) for plane in planes]) for planes in slices]
    if all((np.diff(own) > 0).all() for own in positions):
        stride = max(int(np.gcd.reduce(np.concatenate([np.diff(own) for own in positions]))), 1)
        first = min(own[0] for own in positions)
        frames = [(own - first) // stride for own in positions]
        count = max(int(own[-1]) for own in frames) + 1
        if count <= max(2 * max(lengths), stated):
            usual = commonest(length for length in lengths if length > 1)
            # Slices numbered from the start without a gap may have fewer phases, or have lost their last.
            is_sure = [own[-1] >= len(own) or len(own) in (1, count) or stated == count for own in frames]
            if 2 * sum(is_sure) > len(slices) or usual == count:
                return count, [own if sure else None for own, sure in zip(frames, is_sure, strict=True)]
    elif (stride := _number_stride(slices)) and (placed := _by_image_number(slices, stride, stated)):
        return placed
    count = commonest(length for length in lengths if length > 1)
    return count, [np.arange(count) if length == count else None for length in lengths]


def _has_a_block_each(ranks: list[np.ndarray], count: int) -> bool:
    firsts, lasts = (np.array([own[end] for own in ranks]) // count for end in (0, -1))
    return bool((firsts == lasts).all()) and len(set(firsts)) in (1, len(ranks))


def _by_image_number(slices: list[list[Plane]], stride: int, stated: int) -> tuple[int, list[np.ndarray | None]] | None:
    """Place images that are numbered on from slice to slice, afresh in each slice, or phase by phase."""
    numbers = [np.array([int(plane.order[1]) for plane in planes]) for planes in slices]
    if not all((np.diff(own) > 0).all() for own in numbers):
        return None
    ranks = [(own - min(1, *(own[0] for own in numbers))) // stride for own in numbers]
    widest = max(ranks, key=np.ptp)
    count, start = int(np.ptp(widest)) + 1, widest[0]
    if stride == 1 and stated > count:
        count, start = stated, 0
    elif any((own[0] - start) // count != (own[-1] - start) // count for own in ranks):
        # No slice has kept both its ends.
        count, start = next((n for n in range(count, 2 * count) if _has_a_block_each(ranks, n)), count), 0
    frames = [(own - start) % count for own in ranks]
    if count > max(3 * max(map(len, slices)), stated) or any((np.diff(own) < 0).any() for own in frames):
        return None

    def is_sure(index: int) -> bool:
        """Return False if the slice may have fewer phases as well as have lost its last."""
        series, own = slices[index][0].series_uid, frames[index]
        is_followed = any(one[0].series_uid == series and one[0].order[1] > numbers[index][-1] for one in slices)
        return own[-1] >= len(own) or len(own) in (1, count) or slices[index][0].stated_phases == count or is_followed

    placed = [own if is_sure(index) else None for index, own in enumerate(frames)]
    return (count, placed) if 2 * sum(own is not None for own in placed) > len(slices) else None


@dataclass(frozen=True)
class Timing:
    """The timing of a Stack or a Cine, under the names of their fields."""

    heart_rate: float | None
    frame_interval_s: float | None = None
    covers: float | None = None
    trigger_ms: float | None = None
    notices: tuple[Notice, ...] = ()


def timing_of(table: Table, voxels: np.ndarray) -> Timing:
    """Find the heart rate and how much of the cycle is covered. (x, y, z, t) `voxels` settle what is ambiguous.

    A stated rate may have been entered before the scan, so the trigger times prevail where they span one cycle.
    """
    firsts, count = [planes[0] for planes, _ in table.rows], voxels.shape[3]
    rates = [plane.heart_rate for plane in firsts if plane.heart_rate]
    stated = round(float(np.median(rates)), 2) if rates else None
    if count == 1:
        times = trigger_times(firsts)
        times = times[(times >= 0) & (times < LONGEST_CYCLE_MS)]
        return Timing(stated, trigger_ms=float(np.median(times)) if 2 * len(times) > len(firsts) else None)
    interval = table.step_ms and table.step_ms / 1000
    if table.is_free_running:
        return Timing(stated, interval, notices=(_FREE_RUNNING,))
    if not table.references or not interval:
        return Timing(stated, interval)

    spanned = heart_rate_of_cycle(count * interval) if count > 2 else None
    steps, cycles = np.array([(one.step, one.cycle) for one in table.references], float).T
    beats = (
        float(np.median(count * steps / cycles)) if np.isfinite(cycles).all() else count * interval * (stated or 0) / 60
    )
    if stated is None or beats > _CLEARLY_LONG:
        # A measured rate differs from slice to slice, and one that was typed in at the console does not.
        is_true = stated and (_varies(cycles) or (beats > _NEARLY_TWO_BEATS and stated <= _FASTEST_AT_REST))
        is_true = is_true and firsts[0].gating != "RETROSPECTIVE"
        if (is_true and not _varies(steps)) or holds_several_beats(voxels):
            return Timing(stated, interval, notices=(SEVERAL_BEATS,))
        return _overruled(stated, spanned, interval)
    if abs(beats - 1) <= _VARIED:
        return Timing(stated, interval)
    if spanned and _spans_the_cycle(firsts[0], beats, steps, cycles, voxels):
        return _overruled(stated, spanned, interval)
    if beats > (_SHORT_IF_PROSPECTIVE if firsts[0].gating == "PROSPECTIVE" else _CLEARLY_SHORT) + 1e-3:
        return Timing(stated, interval)
    short = f"The trigger times stop short of the R-R interval, so the frames cover only {beats:.0%} of the cycle."
    return Timing(stated, interval, round(beats, 3), notices=(Notice("cycle_cut_short", short),))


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


def _overruled(stated: float | None, spanned: float | None, interval: float) -> Timing:
    if not (stated and spanned) or abs(spanned / stated - 1) < _WORTH_A_NOTE:
        return Timing(spanned or stated, interval)
    message = f"The header states {stated:.0f} bpm, but the trigger times give {spanned:.0f} bpm, which was used."
    return Timing(spanned, interval, notices=(Notice("heart_rate_from_triggers", message),))


def _varies(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > _VARIED * np.median(values))
