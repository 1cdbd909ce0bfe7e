"""Of the images at one place in one series, those of one whole beat."""

from dataclasses import dataclass, replace
from statistics import median_high, median_low

import numpy as np

from PhaseFlowCore.imaging.dicom.contrast import MAPPING, PERFUSION
from PhaseFlowCore.imaging.dicom.grouping import group, places_of
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.triggers import has_one_image_a_beat, stated_cycle_ms, step_of, trigger_times

_MOST_COPIES = 3
_FEWEST_PHASES = 3
_OTHER_ECHO_MS = 0.5
_WHOLE_SHARE = 0.95


@dataclass(frozen=True, eq=False)
class Slice:
    """One acquisition at one place: an image for each phase, in no order yet."""

    planes: list[Plane]
    left_out: frozenset[str] = frozenset()
    """The codes of the notices that say what else there was at this place."""

    @property
    def first(self) -> Plane:
        return self.planes[0]


def slices_of(series: list[Plane]) -> list[Slice]:
    places = [_first_echo(place) for place in places_of(series)]
    places = [replace(one, planes=_without_copies(one.planes)) for one in places]
    if 2 * sum(has_one_image_a_beat(one.planes) for one in places) > len(places):
        places = [_as_contrast(one, PERFUSION) for one in places]
    twins = [_twins(one.planes) for one in places]
    if len(places) > 1 and all(twins):
        # Scanners number a magnitude image before its phase image, and anonymisers remove what else tells them apart.
        return [Slice(first, one.left_out | {"twin_images"}) for one, first in zip(places, twins, strict=True)]
    usual_count = median_low(len(one.planes) for one in places)
    has_losses = any(len(one.planes) % usual_count for one in places)
    beats = [_one_beat(one.planes, usual_count, has_losses) for one in places]
    return [Slice(beat.planes, one.left_out | beat.left_out) for one, beat in zip(places, beats, strict=True)]


def latest(takes: list[Slice], usual_count: int) -> Slice:
    """A slice is repeated because the first try was poor, so take the last that was not broken off."""
    enough = _WHOLE_SHARE * min(usual_count, max(len(take.planes) for take in takes))
    last = max(
        (take for take in takes if len(take.planes) >= enough),
        key=lambda take: (
            take.first.acquired[0],
            take.first.series_number or 0,
            take.first.acquired,
            take.first.order[1],
        ),
    )
    return Slice(last.planes, last.left_out | {"slice_repeated"}) if len(takes) > 1 else last


def _as_contrast(one: Slice, contrast: str) -> Slice:
    return replace(one, planes=[replace(plane, contrast=plane.contrast or contrast) for plane in one.planes])


def _first_echo(place: list[Plane]) -> Slice:
    shortest = min(plane.echo_ms for plane in place)
    first = [plane for plane in place if plane.echo_ms < shortest + _OTHER_ECHO_MS]
    if len(first) == len(place):
        return Slice(place)
    return Slice(first, frozenset({"later_echoes"})) if len(first) > 1 else _as_contrast(Slice(first), MAPPING)


def _without_copies(place: list[Plane]) -> list[Plane]:
    # Of two copies the larger is kept: the other may be a transfer that broke off.
    place = sorted(place, key=lambda plane: plane.file.size)
    unique = {(plane.acquired, plane.order, plane.trigger_ms): plane for plane in place}
    if len(unique) == 1 and len({plane.sop_instance_uid for plane in place}) > _MOST_COPIES:
        return place  # Phases that nothing tells apart, to be refused if this stack is chosen.
    return [unique[key] for key in sorted(unique, key=lambda key: (*key[:2], key[2] or 0))]


def _twins(place: list[Plane]) -> list[Plane]:
    """The first image of each moment, if there are two to four for every one; else nothing."""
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
    return latest([Slice(take) for take in split], usual_count)


def _whole_beat(runs: list[list[Plane]], step: float) -> Slice:
    """The last run of the usual length: the first may begin late, the last be cut, and any be an ectopic beat."""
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
