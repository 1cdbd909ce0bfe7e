"""Where in the beat each output frame lies."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.model.phase import contraction, phase_at
from PhaseFlowCore.motion.beat import Beat


class Schedule(NamedTuple):
    phases: np.ndarray
    """(t,) radians."""
    input_frame: int
    """The frame that the acquired stack is."""

    @property
    def contractions(self) -> np.ndarray:
        """(t,): 0 at ED, 1 at ES."""
        return contraction(self.phases)


def schedule(beat: Beat, count: int) -> Schedule:
    """The frames nearest to ES and to the input's phase are put right on them, so that neither depends on `count`."""
    phases = phase_at(beat.template, np.arange(count) / count)
    es = 1 + int(np.abs(phases[1:] - np.pi).argmin())
    own = float(phase_at(beat.template, np.array(beat.input_time)))
    input_frame = round(beat.input_time * count) % count
    if contraction(np.array(own)) > 0.98:
        input_frame = es
    elif input_frame == 0 and contraction(np.array(own)) > 0.1:
        input_frame = 1 if beat.input_time < 0.5 else count - 1
    phases[input_frame] = own
    phases[[0, es]] = 0, np.pi
    return Schedule(phases, input_frame)
