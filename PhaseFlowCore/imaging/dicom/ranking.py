"""Which of a study's stacks is likeliest to be the short-axis cine at rest."""

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.pixels import read_pixels
from PhaseFlowCore.imaging.dicom.slices import STRESS_RATE_RATIO, heart_rate_of, phase_count
from PhaseFlowCore.imaging.dicom.takes import Slice
from PhaseFlowCore.imaging.dicom.triggers import stated_cycle_ms, trigger_times
from PhaseFlowCore.imaging.dicom.views import looks_short_axis, objection
from PhaseFlowCore.imaging.stripes import is_striped

_FEWEST_STACK_SLICES = 4
_WHOLE_BEAT_SHARE = 0.6


def ranked(stacks: list[list[Slice]]) -> list[list[Slice]]:
    """The best first."""
    rivals = [stack for stack in stacks if is_whole(stack) and not objection(stack[0].first, len(stack))]
    tagged = [stack for stack in rivals if len(rivals) > 1 and shows_tags(stack)]
    slowest = min((rate for stack in rivals if (rate := _rate(stack)) > 0), default=np.inf)

    def merit(stack: list[Slice]) -> tuple[int, ...]:
        plane, is_cine = stack[0].first, phase_count(stack) > 1
        is_plain = not (plane.contrast or plane.is_synthetic or stack in tagged)
        kind = is_plain, is_whole(stack) and is_cine, looks_short_axis(plane), is_whole(stack), is_cine
        beat = not plane.is_stress, not _is_fragment(stack), not _rate(stack) > STRESS_RATE_RATIO * slowest
        return (
            *kind,
            *beat,
            len(stack),
            not plane.is_real_time,
            "DERIVED" not in plane.image_type,
            plane.series_number or 0,
        )

    return sorted(stacks, key=merit, reverse=True)


def is_whole(stack: list[Slice]) -> bool:
    return len(stack) >= _FEWEST_STACK_SLICES


def shows_tags(stack: list[Slice]) -> bool:
    """Headers often say nothing of tagging. Tags fade, so the first phase is looked at, in up to three slices."""
    earliest = [min(one.planes, key=lambda plane: (plane.trigger_ms or 0, plane.order)) for one in stack]
    try:
        return all(
            is_striped(read_pixels([plane])[plane], np.linalg.norm(plane.steps, axis=1))
            for plane in earliest[:: -(-len(stack) // 3)]
        )
    except InputError:  # It is refused if it is chosen.
        return False


def _rate(stack: list[Slice]) -> float:
    """NaN if unknown."""
    rates = [rate for rate in map(heart_rate_of, stack) if rate > 0]
    return float(np.median(rates)) if rates else np.nan


def _is_fragment(stack: list[Slice]) -> bool:
    """Whether most slices hold only a part of their beat."""

    def is_short(one: Slice) -> bool:
        count, span = len(one.planes), np.ptp(trigger_times(one.planes))
        is_brief = count > 1 and 0 < span * count / (count - 1) < _WHOLE_BEAT_SHARE * (
            stated_cycle_ms(one.planes) or 500
        )
        return is_brief or count < _WHOLE_BEAT_SHARE * one.first.stated_phases

    return 2 * sum(map(is_short, stack)) > len(stack)
