"""Sort slices into stacks. File names and folders decide nothing here."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from PhaseFlowCore.imaging.dicom.grouping import are_parallel, cluster, commonest, distance
from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane
from PhaseFlowCore.imaging.dicom.series import find_series, protocol_of
from PhaseFlowCore.imaging.dicom.takes import Slice, latest, slices_of
from PhaseFlowCore.imaging.dicom.triggers import stated_cycle_ms, step_of, trigger_times

STRESS_RATE_RATIO = 1.25

_SAME_SLICE_SHARE_OF_THICKNESS = 0.25
_CLEAR_SHARE_OF_THICKNESS = 0.8
_NEIGHBOUR_THICKNESSES = 2.5
_MOST_RETAKEN_SLICES = 3


def find_stacks(planes: list[Plane]) -> list[list[Slice]]:
    """Sets of parallel slices of one study and one kind of sequence, from one series or from several."""
    parts = [slices_of(series) for series in find_series(planes)]
    stacks: list[list[Slice]] = []
    names = Counter(part[0].first.description for part in parts)

    def likelihood(part: list[Slice]) -> tuple[int, ...]:
        return phase_count(part) > 1, len(part), names[part[0].first.description], part[0].first.series_number or 0

    # The likeliest members go first, so that a stray planning slice cannot crowd them out.
    parts.sort(key=likelihood, reverse=True)
    while parts:
        stacks.append(stack := parts.pop(0))
        # A lone image belongs only next to the stack, so it may have to wait for its neighbour.
        while (index := next((index for index, part in enumerate(parts) if _belongs(part, stack)), None)) is not None:
            stack += parts.pop(index)
    return [_one_take_each(stack) for stack in stacks]


def phase_count(stack: list[Slice]) -> int:
    """The commonest number of images in the slices that have several; 1 if the stack is no cine."""
    counts = [len(one.planes) for one in stack]
    return commonest(count for count in counts if count > 1) if commonest(counts) > 1 or max(counts) > 2 else 1


def heart_rate_of(one: Slice) -> float:
    """As stated, or else as its trigger times span; NaN if neither is known."""
    times = np.sort(trigger_times(one.planes))
    step = step_of(times) if len(times) > 2 else None
    return 60_000 / (stated_cycle_ms(one.planes) or (times[-1] + step if step else np.nan))


def _one_take_each(stack: list[Slice]) -> list[Slice]:
    places = cluster(stack, _are_one_slice)
    slowest = [min(rates) for takes in places if (rates := [r for r in map(heart_rate_of, takes) if np.isfinite(r)])]
    limit = STRESS_RATE_RATIO * np.median(slowest) if slowest else np.inf
    chosen = []
    for takes in places:
        longest = max(len(take.planes) for take in takes)
        # A slice that is taken again at a much higher rate was taken under stress. A fragment only seems fast.
        calm = [take for take in takes if not heart_rate_of(take) > limit or len(take.planes) < longest / 2]
        if not any(len(take.planes) >= longest / 2 for take in calm):
            calm = takes
        one = latest(calm, phase_count(stack))
        chosen.append(Slice(one.planes, one.left_out | {"stress_left_out"}) if len(calm) < len(takes) else one)
    return chosen


def _belongs(part: list[Slice], stack: list[Slice]) -> bool:
    """Whether a series extends a stack or retakes a few of its slices, as opposed to being a stack of its own."""
    if _kind(part[0].first) != _kind(stack[0].first) or not are_parallel(part[0].first, stack[0].first):
        return False
    if (phase_count(part) > 1) != (phase_count(stack) > 1) and not _is_remnant(part, stack):
        return False
    retaken = [any(_are_one_slice(one, other) for other in stack) for one in part]
    clearance = _CLEAR_SHARE_OF_THICKNESS * part[0].first.thickness
    return sum(retaken) <= min(_MOST_RETAKEN_SLICES, max(len(stack) - 1, 1)) and all(
        is_retaken or min(distance(one.first, other.first) for other in stack) >= clearance
        for one, is_retaken in zip(part, retaken, strict=True)
    )


def _is_remnant(part: list[Slice], stack: list[Slice]) -> bool:
    """Whether single images are all that is left of slices of this cine."""
    plane, model = part[0].first, stack[0].first
    gaps = [min(distance(one.first, other.first) for other in stack) for one in part]
    return (
        protocol_of(plane) == protocol_of(model)
        and (plane.stated_phases, plane.size) == (model.stated_phases, model.size)
        and (plane.trigger_ms is None) == (model.trigger_ms is None)
        and not any(_are_one_slice(one, other) for one in part for other in stack)
        and (plane.stated_phases > 1 or min(gaps) < _NEIGHBOUR_THICKNESSES * (plane.thickness or 10))
    )


def _kind(plane: Plane) -> Hashable:
    looks = plane.scanning_sequence, round(plane.thickness), plane.contrast, plane.is_stress, plane.is_synthetic
    return plane.study_uid, looks


def _are_one_slice(a: Slice, b: Slice) -> bool:
    return distance(a.first, b.first) < max(SAME_PLACE_MM, _SAME_SLICE_SHARE_OF_THICKNESS * a.first.thickness)
