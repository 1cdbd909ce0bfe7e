import numpy as np
import pytest

from PhaseFlowCore.methods.interface import BeatPlan
from PhaseFlowCore.metrics.phase import contraction

TEMPLATE = np.interp(np.arange(600) / 600, [0, 0.35, 1], [0, np.pi, 2 * np.pi])


def planned(count, input_time=0.0):
    return BeatPlan(np.ones(5) / 5, 60, 50, "user", None, TEMPLATE, input_time).schedule(count)


@pytest.mark.parametrize(("count", "es"), [(2, 1), (3, 1), (7, 3), (40, 14)])
def test_ed_and_es_are_frames_however_many_there_are(count, es):
    phases, input_frame = planned(count)
    assert contraction(phases)[[0, es]].tolist() == [0, 1] and input_frame == 0
    assert (np.diff(phases) > 0).all()


@pytest.mark.parametrize(("time", "frame"), [(0.02, 0), (0.17, 2), (0.35, 4), (0.62, 7), (0.98, 0)])
def test_the_input_is_the_frame_nearest_to_its_phase(time, frame):
    phases, input_frame = planned(12, time)
    assert input_frame == frame
    assert phases[frame] == pytest.approx(TEMPLATE[round(600 * time)] if frame else 0)


@pytest.mark.parametrize(("time", "frame"), [(0.1, 1), (0.89, 3)])
def test_a_contracted_input_is_never_called_ed_for_want_of_frames(time, frame):
    assert planned(4, time)[1] == frame
