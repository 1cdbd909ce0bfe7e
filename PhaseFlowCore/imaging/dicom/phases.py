"""Put each slice's images in the order of the cycle, and give every slice the same number of them."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.slices import Slice, phase_count
from PhaseFlowCore.imaging.dicom.triggers import is_one_heartbeat, spanned_ms, trigger_times
from PhaseFlowCore.imaging.limits import heart_rate_of_cycle


@dataclass(frozen=True)
class _Cycle:
    planes: list[Plane]
    fractions: np.ndarray
    """How far through the cycle each image lies, from 0 to 1."""
    heart_rate: float | None
    is_timed: bool


def align_phases(stack: list[Slice]) -> tuple[list[list[Plane]], float | None, list[str]]:
    """The image for each slice and phase, the heart rate, and warnings.

    Each slice is a different heartbeat, so slices are matched by their place in the cycle, never by milliseconds.
    """
    count = phase_count(stack)
    cycles = [_cycle(one.planes) for one in stack if len(one.planes) > count / 2]
    reference = next(cycle.fractions for cycle in cycles if len(cycle.planes) == count)
    table = []
    for cycle in cycles:
        distances = np.abs((reference[:, None] - cycle.fractions + 0.5) % 1 - 0.5)
        nearest = range(count) if len(cycle.planes) == count else distances.argmin(axis=1)
        table.append([cycle.planes[index] for index in nearest])

    warnings = []
    if broken := len(stack) - len(cycles):
        warnings.append(f"Slices with no more than half of the {count} phases were left out: {broken}.")
    if uneven := sum(len(cycle.planes) != count for cycle in cycles):
        warnings.append(f"Slices without exactly {count} phases took their nearest image for each phase: {uneven}.")
    if count > 1 and not all(cycle.is_timed for cycle in cycles):
        warnings.append("Trigger times are absent or implausible, so the phases were put in order of image number.")
    rates = [cycle.heart_rate for cycle in cycles if cycle.heart_rate]
    return table, round(float(np.median(rates)), 2) if rates else None, warnings


def _cycle(planes: list[Plane]) -> _Cycle:
    stated_rate = planes[0].heart_rate
    times = np.sort(trigger_times(planes))
    if not is_one_heartbeat(times):
        if len({(plane.order, plane.acquired) for plane in planes}) < len(planes):
            raise InputError("its phases have neither trigger times nor image numbers; export it with these kept.")
        planes = sorted(planes, key=lambda plane: (plane.order, plane.acquired))
        return _Cycle(planes, np.arange(len(planes)) / len(planes), stated_rate, is_timed=False)

    # A rate typed in at the console can contradict the images, which cannot be later than the cycle is long.
    if stated_rate is None or times[-1] - times[0] > 1.1 * 60_000 / stated_rate:
        stated_rate = heart_rate_of_cycle(spanned_ms(times) / 1000)
    # The rate knows the cycle's length even where the first or last image is missing.
    cycle_ms = max(spanned_ms(times), 60_000 / stated_rate if stated_rate else 0)
    return _Cycle(sorted(planes, key=lambda plane: plane.trigger_ms or 0), times / cycle_ms, stated_rate, is_timed=True)
