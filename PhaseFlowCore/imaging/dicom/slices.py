"""Sort images into slices, and slices into stacks. File names and folders decide nothing here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import TypeVar

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane
from PhaseFlowCore.imaging.dicom.triggers import is_evenly_rising, is_one_heartbeat, trigger_times
from PhaseFlowCore.imaging.dicom.views import is_other_contrast

_PARALLEL = np.cos(np.radians(2))
_SAME_SLICE_SHARE_OF_THICKNESS = 0.25
_CLEAR_SHARE_OF_THICKNESS = 0.8
_MOST_RETAKEN_SLICES = 3
_MOST_COPIES = 3
_FEWEST_PHASES = 3

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Slice:
    """One acquisition at one place: an image for each phase, in no order yet."""

    planes: list[Plane]
    was_repeated: bool = False

    @property
    def first(self) -> Plane:
        return self.planes[0]


def find_stacks(planes: list[Plane]) -> list[list[Slice]]:
    """Sets of parallel slices of one study and one kind of sequence, from one series or from several."""
    files_in_series = Counter(plane.series_uid for plane in planes)

    def series_key(plane: Plane) -> Hashable:
        # Some anonymisers give every file a series UID of its own.
        uid = plane.series_uid if files_in_series[plane.series_uid] > 1 else ""
        return plane.study_uid, uid, plane.series_number, plane.description, plane.image_type

    parts = [
        _slices_of(parallel) for series in _group(planes, series_key) for parallel in _cluster(series, _are_parallel)
    ]
    stacks: list[list[Slice]] = []
    names = Counter(part[0].first.description for part in parts)
    # The likeliest members go first, so that a stray planning slice cannot crowd them out.
    parts.sort(key=lambda part: (len(part), names[part[0].first.description], part[0].first.series_number or 0))
    for part in reversed(parts):
        if stack := next((stack for stack in stacks if _belongs(part, stack)), None):
            stack += part
        else:
            stacks.append(part)
    return [[_latest(takes) for takes in _cluster(stack, _are_one_slice)] for stack in stacks]


def phase_count(stack: list[Slice]) -> int:
    """The commonest number of phases; of two equally common, the larger."""
    counts = Counter(len(one.planes) for one in stack)
    return max(counts, key=lambda count: (counts[count], count))


def _slices_of(series: list[Plane]) -> list[Slice]:
    places = [_without_copies(place) for place in _cluster(series, lambda a, b: _distance(a, b) < SAME_PLACE_MM)]
    usual_count = median_low(map(len, places))
    return [_latest([Slice(take) for take in _takes(place, usual_count)]) for place in places]


def _without_copies(place: list[Plane]) -> list[Plane]:
    # Of two copies the larger is kept: the other may be a transfer that broke off.
    place = sorted(place, key=lambda plane: plane.path.stat().st_size)
    unique = {(plane.acquired, plane.order, plane.trigger_ms): plane for plane in place}
    if len(unique) == 1 and len({plane.sop_instance_uid for plane in place}) > _MOST_COPIES:
        return place  # Phases that nothing tells apart, to be refused if this stack is chosen.
    return [unique[key] for key in sorted(unique, key=lambda key: (*key[:2], key[2] or 0))]


def _takes(place: list[Plane], usual_count: int) -> list[list[Plane]]:
    """Split the images at one place, in order of acquisition, into the separate times that it was acquired."""
    times = trigger_times(place)
    if is_one_heartbeat(np.sort(times)):
        return [place]
    # A new take begins where the trigger time falls back to the R wave.
    spans = [slice(*ends) for ends in pairwise([0, *np.flatnonzero(np.diff(times) < 0) + 1, len(place)])]
    runs = sorted((times[span] for span in spans), key=len)
    if len(runs[-1]) >= _FEWEST_PHASES and is_one_heartbeat(runs[-1]) and all(map(is_evenly_rising, runs)):
        return [place[span] for span in spans]
    takes, left_over = divmod(len(place), usual_count)
    if left_over:
        return [place]
    if len({plane.order for plane in place}) == usual_count:  # Each take is numbered afresh.
        return [sorted(place, key=lambda plane: plane.order)[take::takes] for take in range(takes)]
    return [place[start : start + usual_count] for start in range(0, len(place), usual_count)]


def _latest(takes: list[Slice]) -> Slice:
    """A slice is repeated because the first try was poor, so take the last that was not broken off."""
    longest = max(len(take.planes) for take in takes)
    whole = [take for take in takes if len(take.planes) >= 0.75 * longest]
    last = max(
        whole,
        key=lambda take: (
            take.first.acquired[0],
            take.first.series_number or 0,
            take.first.acquired,
            take.first.order[1],
        ),
    )
    return Slice(last.planes, len(takes) > 1 or last.was_repeated)


def _belongs(part: list[Slice], stack: list[Slice]) -> bool:
    """Whether a series extends a stack or retakes a few of its slices, as opposed to being a stack of its own."""
    if _kind(part) != _kind(stack) or not _are_parallel(part[0].first, stack[0].first):
        return False
    retaken = [any(_are_one_slice(one, other) for other in stack) for one in part]
    clearance = _CLEAR_SHARE_OF_THICKNESS * part[0].first.thickness
    return sum(retaken) <= min(_MOST_RETAKEN_SLICES, max(len(stack) - 1, 1)) and all(
        is_retaken or min(_distance(one.first, other.first) for other in stack) >= clearance
        for one, is_retaken in zip(part, retaken, strict=True)
    )


def _kind(stack: list[Slice]) -> Hashable:
    plane = stack[0].first
    is_cine = phase_count(stack) > 1
    return plane.study_uid, plane.scanning_sequence, round(plane.thickness), is_cine, is_other_contrast(plane)


def _are_parallel(a: Plane, b: Plane) -> bool:
    return bool(abs(a.normal @ b.normal) > _PARALLEL)


def _are_one_slice(a: Slice, b: Slice) -> bool:
    return _distance(a.first, b.first) < max(SAME_PLACE_MM, _SAME_SLICE_SHARE_OF_THICKNESS * a.first.thickness)


def _distance(a: Plane, b: Plane) -> float:
    return abs(float((a.centre - b.centre) @ a.normal))


def _group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _cluster(items: Iterable[T], match: Callable[[T, T], bool]) -> list[list[T]]:
    clusters: list[list[T]] = []
    for item in items:
        if cluster := next((cluster for cluster in clusters if match(cluster[0], item)), None):
            cluster.append(item)
        else:
            clusters.append([item])
    return clusters
