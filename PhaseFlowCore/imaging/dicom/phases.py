"""Lay a stack's images out as a table, slices by frames, and say which cells hold their own image."""

from dataclasses import dataclass, field

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.by_number import number_stride, place_by_number
from PhaseFlowCore.imaging.dicom.by_time import Timed, place_by_time, timed
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.slices import phase_count
from PhaseFlowCore.imaging.dicom.takes import Slice
from PhaseFlowCore.imaging.dicom.triggers import LONGEST_CYCLE_MS, clock_of, stated_cycle_ms, trigger_times
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.notices import Notice

Row = tuple[list[Plane], np.ndarray]


@dataclass(frozen=True, eq=False)
class Table:
    rows: list[Row]
    """For each slice, an image for every frame, and whether that is the frame's own or the nearest stand-in."""
    warnings: list[Notice] = field(default_factory=list)
    models: list[Timed] = field(default_factory=list)
    """The slices whose trigger times set the frames, if any did."""
    step_ms: float | None = None
    is_free_running: bool = False


def table_of(stack: list[Slice]) -> Table:
    if phase_count(stack) == 1:
        usual = np.median([one.first.trigger_ms or 0 for one in stack])
        nearest = (min(one.planes, key=lambda plane: abs((plane.trigger_ms or 0) - usual)) for one in stack)
        return Table([([plane], np.ones(1, bool)) for plane in nearest])
    slices = [sorted(one.planes, key=lambda plane: (plane.order, plane.acquired)) for one in stack]
    clocks = [clock_of(planes) for planes in slices]
    steps = [clock[2] for clock in clocks if clock]
    step = float(np.median(steps)) if 2 * len(steps) > len(slices) else None
    # Times that restart in each beat are a trigger's, whatever else the headers hint.
    if not any("one_beat" in one.left_out for one in stack) and _runs_free(slices, step):
        places = [clock[:2] if clock else _in_order(planes) for clock, planes in zip(clocks, slices, strict=True)]
        count = max(int(frames[-1]) for _, frames in places) + 1
        rows = [_row(planes, frames, count, is_cyclic=False) for planes, frames in places]
        return Table(rows, _missing(rows), step_ms=step, is_free_running=True)
    return _gated(slices, step)


def _runs_free(slices: list[list[Plane]], step: float | None) -> bool:
    first, cycle = slices[0][0], stated_cycle_ms([planes[0] for planes in slices])
    span = float(np.median([len(planes) for planes in slices])) * (step or 0)
    if first.is_real_time and (cycle is None or first.gating == "NONE" or span > 1.1 * cycle):
        return True
    is_triggered = any(np.ptp(trigger_times(planes)) > 0 for planes in slices)
    is_late = step is not None and any(trigger_times(planes).max() >= LONGEST_CYCLE_MS for planes in slices)
    return span >= LONGEST_CYCLE_MS or is_late or (not is_triggered and span > 1.1 * (cycle or np.inf))


def _gated(slices: list[list[Plane]], clock_step: float | None) -> Table:
    stride = number_stride(slices)
    timings = [timed(planes, stride) for planes in slices]
    several = [timing for timing, planes in zip(timings, slices, strict=True) if len(planes) > 1]
    by_time: dict[Timed, np.ndarray] = {}
    models: list[Timed] = []
    count, by_number = place_by_number(slices)
    if 2 * sum(bool(timing and timing.step) for timing in several) >= len(several):
        usable = [timing for timing in timings if timing]
        timed_count, places, models = place_by_time(usable)
        by_time = dict(zip(usable, places, strict=True))
        count, by_number = timed_count, by_number if count == timed_count else [None] * len(slices)
    check_size((1, 1, len(slices), count))

    rows, uneven, unplaced, untimed = [], 0, 0, False
    for planes, timing, frames in zip(slices, timings, by_number, strict=True):
        if timing and timing in by_time:
            # A time says little about the place of a lone image whose beat is of unknown length.
            if frames is None or timing.cycle or len(planes) > 2:
                planes, frames = timing.planes, by_time[timing]
        else:
            planes, untimed = _in_order(planes)[0], True
        is_placed = frames is not None or len(planes) > count / 2
        frames = np.arange(len(planes)) * count / len(planes) if frames is None else frames
        images, own = _row(planes, frames, count, is_cyclic=True)
        rows.append((images, own & is_placed))
        unplaced += not is_placed
        uneven += is_placed and (len(planes) > count or bool((frames % 1).any()))

    notices = {
        "phases_by_number": untimed
        and "Trigger times are absent or implausible, so the phases were put in order of image number.",
        "uneven_phases": uneven
        and f"Slices without exactly {count} phases took their nearest image for each phase: {uneven}.",
        "unplaced_slices": unplaced
        and f"Slices whose few images have no known place in the cycle count as missing: {unplaced}.",
    }
    warnings = [Notice(code, sentence) for code, sentence in notices.items() if sentence]
    step = float(np.median([one.step for one in models if one.step])) if models else clock_step
    return Table(rows, warnings + _missing(rows), models, step)


def _in_order(planes: list[Plane]) -> tuple[list[Plane], np.ndarray]:
    if len({(plane.order, plane.acquired) for plane in planes}) < len(planes):
        raise InputError("its phases have neither trigger times nor image numbers; export it with these kept.")
    return planes, np.arange(len(planes))


def _row(planes: list[Plane], frames: np.ndarray, count: int, *, is_cyclic: bool) -> Row:
    """`frames` are the images' places, whole or not. Each frame takes its nearest image, which counts only once."""
    offsets = np.arange(count)[:, None] - frames
    distances = np.abs((offsets + count / 2) % count - count / 2 if is_cyclic else offsets)
    nearest, own = distances.argmin(axis=1), np.zeros(count, bool)
    for image in set(nearest):
        own[np.where(nearest == image, distances[:, image], np.inf).argmin()] = True
    return [planes[image] for image in nearest], own


def _missing(rows: list[Row]) -> list[Notice]:
    own = np.array([own for _, own in rows])
    sentence = (
        f"{(~own).sum()} of {own.size} images are missing, in {(~own).any(axis=1).sum()} of {len(own)} slices; "
        "each slice's nearest image stands in for them."
    )
    return [] if own.all() else [Notice("images_missing", sentence)]
