"""The heart rate, and how the frames relate to the cycle."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.imaging.beats import SEVERAL_BEATS, holds_several_beats
from PhaseFlowCore.imaging.dicom.phases import Table
from PhaseFlowCore.imaging.dicom.triggers import LONGEST_CYCLE_MS, trigger_times
from PhaseFlowCore.imaging.limits import heart_rate_of_cycle
from PhaseFlowCore.notices import Notice

# A stated rate may be this stale, so a shorter shortfall proves nothing unless the header names prospective gating.
_CLEARLY_SHORT, _SHORT_IF_PROSPECTIVE, _CLEARLY_LONG = 0.9, 0.97, 1.1
_NEARLY_TWO_BEATS, _FASTEST_AT_REST = 1.75, 150
_VARIED = 0.02
_FREE_RUNNING = Notice(
    "free_running", "The frames were taken in real time, with no regard to the beat, and are in order of acquisition."
)


@dataclass(frozen=True)
class Timing:
    """Fields of a Stack or a Cine."""

    heart_rate: float | None
    frame_interval_s: float | None = None
    covers: float | None = None
    trigger_ms: float | None = None
    warnings: tuple[Notice, ...] = ()


def timing_of(table: Table, voxels: np.ndarray) -> Timing:
    """`voxels`, (x, y, z, t), settle what the headers leave open."""
    firsts, count = [planes[0] for planes, _ in table.rows], voxels.shape[3]
    rates = [plane.heart_rate for plane in firsts if plane.heart_rate]
    stated = round(float(np.median(rates)), 2) if rates else None
    if count == 1:
        times = trigger_times(firsts)
        times = times[(times >= 0) & (times < LONGEST_CYCLE_MS)]
        return Timing(stated, trigger_ms=float(np.median(times)) if 2 * len(times) > len(firsts) else None)
    interval = table.step_ms and table.step_ms / 1000
    if table.is_free_running:
        return Timing(stated, interval, warnings=(_FREE_RUNNING,))
    if not table.models or not interval:
        return Timing(stated, interval)

    spanned = heart_rate_of_cycle(count * interval) if count > 2 else None
    steps, cycles = np.array([(one.step, one.cycle) for one in table.models], float).T
    beats = (
        float(np.median(count * steps / cycles)) if np.isfinite(cycles).all() else count * interval * (stated or 0) / 60
    )
    if stated is None or beats > _CLEARLY_LONG:
        # A rate that was measured differs from slice to slice; one typed in at the console does not.
        is_true = stated and (_varies(cycles) or (beats > _NEARLY_TWO_BEATS and stated <= _FASTEST_AT_REST))
        if (is_true and not _varies(steps)) or holds_several_beats(voxels):
            return Timing(stated, interval, warnings=(SEVERAL_BEATS,))
        return Timing(spanned or stated, interval)

    gating = firsts[0].gating
    is_retrospective = gating == "RETROSPECTIVE" or (_varies(steps) and not _varies(cycles))
    if is_retrospective or beats > (_SHORT_IF_PROSPECTIVE if gating == "PROSPECTIVE" else _CLEARLY_SHORT) + 1e-3:
        return Timing(stated, interval)
    short = f"The trigger times stop short of the R-R interval, so the frames cover only {beats:.0%} of the cycle."
    return Timing(stated, interval, round(beats, 3), warnings=(Notice("cycle_cut_short", short),))


def _varies(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > _VARIED * np.median(values))
