"""Group DICOM images into studies, series, slices and stacks. File names and folders play no part in this."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from statistics import median_high, median_low

import numpy as np

from PhaseFlowCore.imaging.dicom.contrast import MAPPING, PERFUSION
from PhaseFlowCore.imaging.dicom.planes import (
    SAME_PLACE_MM,
    Plane,
    are_parallel,
    cluster,
    commonest,
    distance,
    group,
    places_of,
    tilt_degrees,
)
from PhaseFlowCore.imaging.dicom.triggers import has_one_image_a_beat, stated_cycle_ms, step_of, trigger_times

UNKNOWN_STUDY = "unknown"
_FEWEST_PIECES = 3

_MOST_COPIES = 3
_FEWEST_PHASES = 3
_OTHER_ECHO_MS = 0.5
_WHOLE_FRACTION = 0.95

STRESS_RATE_RATIO = 1.25

_SAME_SLICE_FRACTION_OF_THICKNESS = 0.25
_CLEAR_FRACTION_OF_THICKNESS = 0.8
_NEIGHBOUR_THICKNESSES = 2.5
_USUAL_THICKNESS_MM = 10
_MOST_RETAKEN_SLICES = 3
# At this tilt, a wall 40 mm from the image's centre lies about half a slice gap from where the stack puts it.
_REPLANNED_DEGREES = 8
_SAME_VIEW_DEGREES = 30


def with_true_studies(planes: list[Plane]) -> list[Plane]:
    """Return the images with one UID for each study, where an anonymiser gave each file or slice its own.

    The rest of the header then identifies the study. Without a frame of reference, its UID starts with UNKNOWN_STUDY.
    """
    pieces = [study for study in group(planes, lambda plane: plane.study_uid) if _is_one_slice(study)]
    if len(pieces) < _FEWEST_PIECES:
        return planes
    shared = Counter(item for piece in pieces for item in enumerate(piece[0].visit))

    def study_of(plane: Plane) -> str:
        frame, *rest = (value if shared[index, value] > 1 else "" for index, value in enumerate(plane.visit))
        return "/".join([frame or UNKNOWN_STUDY, *rest])

    scattered = {piece[0].study_uid for piece in pieces}
    return [plane.changed(study_uid=study_of(plane)) if plane.study_uid in scattered else plane for plane in planes]


def find_series(planes: list[Plane]) -> list[list[Plane]]:
    """Group the images into sets of parallel images that were acquired together."""
    files_in_series = Counter(plane.series_uid for plane in planes)

    def key(plane: Plane) -> Hashable:
        # Some anonymisers give every file a series UID of its own.
        uid = plane.series_uid if files_in_series[plane.series_uid] > 1 else ""
        return protocol_of(plane), uid, plane.series_number, plane.description

    found = []
    for alike in group(planes, protocol_of):
        for parallel in cluster(alike, are_parallel):
            series = group(parallel, key)
            stills = [one for one in series if len(places_of(one)) == len(one)]
            if len(stills) > 1 and _are_phases(pooled := [plane for one in stills for plane in one]):
                series = [one for one in series if one not in stills] + [_numbered_by_series(pooled)]
            found += series
    return found


def protocol_of(plane: Plane) -> Hashable:
    """Return a key that is equal for the series of one scan, whose names may count slices or phases."""
    name = re.sub(r"[\d\s._%-]+", "", plane.description)
    return plane.study_uid, name, plane.image_type, plane.contrast, plane.named_contrast, plane.is_stress


def _is_one_slice(planes: list[Plane]) -> bool:
    return all(are_parallel(planes[0], one) and distance(planes[0], one.centre) < SAME_PLACE_MM for one in planes)


def _are_phases(planes: list[Plane]) -> bool:
    """Return whether single-phase series are the phases of one cine, and not repeats of a still scan."""
    places = places_of(planes)
    return 2 * sum(map(_is_beat, places)) > len(places)


def _is_beat(place: list[Plane]) -> bool:
    times = np.unique(trigger_times(place))
    is_stated = place[0].stated_phases > 1 or len({plane.order[0] for plane in place}) > 1
    if len(place) < (2 if is_stated else _FEWEST_PIECES):
        return False
    if len(times) > 1 and (is_stated or (len(times) >= _FEWEST_PIECES and step_of(times, sparse=True))):
        return True
    # With no usable trigger times: a slice's phases are acquired together, and repeats of it are not.
    is_one_acquisition = len({plane.acquired[0] for plane in place}) == 1 and bool(place[0].acquired[0])
    return len({plane.order[0] for plane in place}) == len(place) or (
        len(place) > _FEWEST_PIECES and is_one_acquisition
    )


def _numbered_by_series(planes: list[Plane]) -> list[Plane]:
    """Return the images as one acquisition, in which the series numbers count the phases unless the headers do."""
    if len({plane.order[0] for plane in planes}) > 1:
        return planes
    first = min(plane.series_number or 0 for plane in planes)
    return [plane.changed(order=((plane.series_number or 0) - first + 1, *plane.order[1:])) for plane in planes]


@dataclass(frozen=True, eq=False)
class Slice:
    """One acquisition at one place: an image for each phase, in no order yet."""

    planes: list[Plane]
    codes: frozenset[str] = frozenset()
    """Those of the notices that concern it, such as of what else there was at this place."""

    @property
    def first(self) -> Plane:
        """Return an image that represents the slice's geometry and sequence."""
        return self.planes[0]

    def noting(self, *codes: str) -> "Slice":
        """Return the slice with these codes beside its own."""
        return Slice(self.planes, self.codes.union(codes))


def slices_of(series: list[Plane]) -> list[Slice]:
    """Divide a series into slices, each with one echo, one acquisition and one beat."""
    places = [_first_echo(place) for place in places_of(series)]
    places = [replace(one, planes=_without_copies(one.planes)) for one in places]
    if series[0].is_export:
        return places
    if 2 * sum(has_one_image_a_beat(one.planes) for one in places) > len(places):
        places = [_as_contrast(one, PERFUSION) for one in places]
    twins = [_twins(one.planes) for one in places]
    if len(places) > 1 and all(twins):
        # Scanners number a magnitude image before its phase image, and anonymisers remove what else tells them apart.
        return [Slice(first, one.codes | {"twin_images"}) for one, first in zip(places, twins, strict=True)]
    usual_count = median_low(len(one.planes) for one in places)
    has_losses = any(len(one.planes) % usual_count for one in places)
    return [_one_beat(one.planes, usual_count, has_losses).noting(*one.codes) for one in places]


def _latest(takes: list[Slice], usual_count: int) -> Slice:
    """Return the last complete acquisition of a slice, which was presumably repeated because the first was poor."""
    enough = _WHOLE_FRACTION * min(usual_count, max(len(take.planes) for take in takes))
    complete = {take.first: take for take in takes if len(take.planes) >= enough}
    last = complete[
        max(complete, key=lambda one: (one.acquired[0], one.series_number or 0, one.acquired, one.order[1]))
    ]
    return last.noting("slice_repeated") if len(takes) > 1 else last


def _as_contrast(one: Slice, contrast: str) -> Slice:
    return replace(one, planes=[plane.changed(contrast=plane.contrast or contrast) for plane in one.planes])


def _first_echo(place: list[Plane]) -> Slice:
    shortest = min(plane.echo_ms for plane in place)
    first = [plane for plane in place if plane.echo_ms < shortest + _OTHER_ECHO_MS]
    if len(first) == len(place):
        return Slice(place)
    return Slice(first).noting("later_echoes") if len(first) > 1 else _as_contrast(Slice(first), MAPPING)


def _without_copies(place: list[Plane]) -> list[Plane]:
    # Of two copies the larger is kept: the other may be a transfer that broke off.
    place = sorted(place, key=lambda plane: plane.file.size)
    unique = {(plane.acquired, plane.order, plane.trigger_ms): plane for plane in place}
    if len(unique) == 1 and len({plane.sop_instance_uid for plane in place}) > _MOST_COPIES:
        return place  # Phases that nothing tells apart, to be refused if this stack is chosen.
    return [unique[key] for key in sorted(unique, key=lambda key: (*key[:2], key[2] or 0))]


def _twins(place: list[Plane]) -> list[Plane]:
    """Return the first image of each moment if every moment has two to four, and otherwise none."""
    moments = group(place, lambda plane: (plane.acquired[0], plane.trigger_ms))
    counts = {len(moment) for moment in moments}
    is_timed = len({plane.trigger_ms for plane in place}) == len(moments) >= _FEWEST_PHASES
    return [moment[0] for moment in moments] if is_timed and counts in ({2}, {3}, {4}) else []


def _one_beat(place: list[Plane], usual_count: int, has_losses: bool) -> Slice:
    times = trigger_times(place)
    is_still_again = usual_count == 1 and len({plane.acquired for plane in place}) == len(place) <= _FEWEST_PHASES
    if step_of(np.sort(times)) and not is_still_again:
        return Slice(place)
    # A new beat begins where the trigger time falls back to the R wave.
    runs = np.split(np.arange(len(place)), np.flatnonzero(np.diff(times) < 0) + 1)
    if len(runs) > 1 and max(map(len, runs)) >= _FEWEST_PHASES:
        steps = [step_of(times[run], sparse=True) or 0 for run in runs if len(run) > 1]
        if max(steps) < 2 * min(steps):
            return _whole_beat([[place[index] for index in run] for run in runs], min(steps))
    takes, left_over = divmod(len(place), usual_count)
    is_one_cine = place[0].stated_phases >= len(place) or (usual_count == 1 and takes > _FEWEST_PHASES)
    # Where files are lost, a slice may have twice as many as most by chance.
    is_one_cine |= has_losses and len({plane.acquired for plane in place}) == 1 < len({plane.order for plane in place})
    if left_over or takes == 1 or is_one_cine or (step_of(np.sort(times), sparse=True) and not is_still_again):
        return Slice(place)
    if len({plane.order for plane in place}) == usual_count:  # Each take is numbered afresh.
        split = [sorted(place, key=lambda plane: plane.order)[take::takes] for take in range(takes)]
    else:
        split = [place[start : start + usual_count] for start in range(0, len(place), usual_count)]
    return _latest([Slice(take) for take in split], usual_count)


def _whole_beat(runs: list[list[Plane]], step: float) -> Slice:
    """Return the last beat of the usual length. The first may begin late, the last be cut, and any be ectopic."""
    starts, ends = (trigger_times([run[end] for run in runs]) for end in (0, -1))
    from_r_wave = starts < starts.min() + step / 2
    is_retake = len(runs) == 2 and from_r_wave.all() and len(runs[1]) >= len(runs[0])
    code = frozenset({"slice_repeated" if is_retake else "one_beat"})
    if not (ended := [len(run) for run, early in zip(runs[:-1], from_r_wave, strict=False) if early]):
        # The end of one beat and the start of the next.
        return Slice(runs[-1] + [plane for plane in runs[-2] if (plane.trigger_ms or 0) > ends[-1] + step / 2], code)
    cycle = stated_cycle_ms(runs[0])
    usual = min(ended, key=lambda count: abs(count - cycle / step)) if cycle else median_high(ended)
    if from_r_wave[-1] and len(runs[-1]) >= usual and (len(ended) == 1 or len(runs[-1]) == usual):
        return Slice(runs[-1], code)
    return Slice([run for run, early in zip(runs, from_r_wave, strict=True) if early and len(run) == usual][-1], code)


def find_stacks(planes: list[Plane]) -> list[list[Slice]]:
    """Group the images into stacks: nearly parallel slices of one study and one kind of sequence."""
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
    """Return the most common number of images in the slices that have several, or 1 if the stack is no cine."""
    counts = [len(one.planes) for one in stack]
    return commonest(count for count in counts if count > 1) if commonest(counts) > 1 or max(counts) > 2 else 1


def heart_rate_of(one: Slice) -> float:
    """Return a slice's rate in beats a minute, from its header or its trigger times, or NaN if neither gives one."""
    times = np.sort(trigger_times(one.planes))
    step = step_of(times) if len(times) > 2 else None
    if step and one.first.gating == "RETROSPECTIVE" and one.first.stated_phases == len(times):
        return 60_000 / (step * len(times))
    return 60_000 / (stated_cycle_ms(one.planes) or (times[-1] + step if step else np.nan))


def _one_take_each(stack: list[Slice]) -> list[Slice]:
    places = cluster(stack, _are_one_slice)
    slowest = [min(rates) for takes in places if (rates := [r for r in map(heart_rate_of, takes) if np.isfinite(r)])]
    limit = STRESS_RATE_RATIO * np.median(slowest) if slowest else np.inf
    chosen = []
    for takes in places:
        longest = max(len(take.planes) for take in takes)
        # A slice that is repeated at a much higher rate was acquired under stress. A fragment only seems fast.
        at_rest = [take for take in takes if not heart_rate_of(take) > limit or len(take.planes) < longest / 2]
        if not any(len(take.planes) >= longest / 2 for take in at_rest):
            at_rest = takes
        one = _latest(at_rest, phase_count(stack))
        chosen.append(one.noting("stress_left_out") if len(at_rest) < len(takes) else one)
    return chosen


def _belongs(part: list[Slice], stack: list[Slice]) -> bool:
    """Return whether a series extends a stack or repeats a few of its slices, and is no stack of its own."""
    plane, reference = part[0].first, stack[0].first
    if _kind(plane) != _kind(reference):
        return False
    is_replanned = tilt_degrees(plane, reference) < _REPLANNED_DEGREES and _is_adjacent(part, stack)
    if not (are_parallel(plane, reference) or is_replanned):
        return False
    if (phase_count(part) > 1) != (phase_count(stack) > 1) and not _is_remnant(part, stack):
        return False
    retaken = [any(_are_one_slice(one, other) for other in stack) for one in part]
    clearance = _CLEAR_FRACTION_OF_THICKNESS * part[0].first.thickness
    return sum(retaken) <= min(_MOST_RETAKEN_SLICES, max(len(stack) - 1, 1)) and all(
        is_retaken or _gap_mm(one, stack) >= clearance for one, is_retaken in zip(part, retaken, strict=True)
    )


def tilted_neighbours(stack: list[Slice], others: list[list[Slice]]) -> list[Slice]:
    """Return the slices of `others` that would extend the stack, but are tilted too far to join it."""
    reference = stack[0].first
    return [
        one
        for other in others
        if protocol_of(other[0].first) == protocol_of(reference) and len(other) <= len(stack)
        if _REPLANNED_DEGREES <= tilt_degrees(other[0].first, reference) < _SAME_VIEW_DEGREES
        if (phase_count(other) > 1) == (phase_count(stack) > 1) and _is_adjacent(other, stack)
        for one in other
        if _gap_mm(one, stack) >= _CLEAR_FRACTION_OF_THICKNESS * (reference.thickness or _USUAL_THICKNESS_MM)
    ]


def _gap_mm(one: Slice, stack: list[Slice]) -> float:
    return min(distance(other.first, one.first.centre) for other in stack)


def _is_adjacent(part: list[Slice], stack: list[Slice]) -> bool:
    limit = _NEIGHBOUR_THICKNESSES * (part[0].first.thickness or _USUAL_THICKNESS_MM)
    return any(_gap_mm(one, stack) < limit for one in part)


def _is_remnant(part: list[Slice], stack: list[Slice]) -> bool:
    """Return whether single images are all that is left of slices of this cine."""
    plane, reference = part[0].first, stack[0].first
    return (
        protocol_of(plane) == protocol_of(reference)
        and (plane.stated_phases, plane.size) == (reference.stated_phases, reference.size)
        and (plane.trigger_ms is None) == (reference.trigger_ms is None)
        and not any(_are_one_slice(one, other) for one in part for other in stack)
        and (plane.stated_phases > 1 or _is_adjacent(part, stack))
    )


def _kind(plane: Plane) -> Hashable:
    sequence = plane.scanning_sequence, round(plane.thickness), plane.contrast, plane.named_contrast
    return plane.study_uid, sequence, plane.is_stress, plane.is_synthetic


def _are_one_slice(a: Slice, b: Slice) -> bool:
    return _gap_mm(b, [a]) < max(SAME_PLACE_MM, _SAME_SLICE_FRACTION_OF_THICKNESS * a.first.thickness)
