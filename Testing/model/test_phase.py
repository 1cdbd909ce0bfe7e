import numpy as np
import pytest

from PhaseFlowCore.metrics.phase import closed_phase, contraction, open_phase, phase_at, resample_cycle, smoothed


def test_the_published_phase_of_a_known_curve():
    assert open_phase(np.array([10.0, 7, 4, 5, 10])) == pytest.approx(2 * np.pi * np.array([0, 3, 6, 7, 12]) / 12)


def test_the_closed_phase_counts_the_step_back_to_the_first_frame():
    assert closed_phase(np.array([10.0, 7, 4, 5, 8]), 2) == pytest.approx(np.pi * np.array([0, 3, 6, 7, 10]) / 6)


def test_an_overshoot_is_not_counted_as_filling():
    assert closed_phase(np.array([10.0, 4, 7, 12, 11]), 1) == pytest.approx(np.pi * np.array([0, 1, 1.5, 2, 2]))


def test_contraction_gives_back_the_curve_that_the_phase_came_from():
    squeeze = np.sin(np.pi * np.linspace(0, 1, 30, endpoint=False) ** 0.7) ** 2
    phases = closed_phase(150 - 90 * squeeze, int(squeeze.argmax()))
    assert contraction(phases) == pytest.approx(squeeze / squeeze.max())


def test_an_empty_slice_has_an_even_phase():
    assert open_phase(np.zeros(4)) == pytest.approx([0, np.pi / 2, np.pi, 3 * np.pi / 2])
    phases = closed_phase(np.zeros(6), 2)
    assert phases[2] == np.pi and (np.diff(phases) > 0).all() and phases[-1] < 2 * np.pi


def test_smoothing_removes_frame_to_frame_jitter():
    assert smoothed(np.array([5, 7, 5, 7, 5, 7]))[1:-1] == pytest.approx(6)


def test_resampling_closes_the_loop():
    assert resample_cycle(np.array([10.0, 4]), 4) == pytest.approx([10, 7, 4, 7])
    assert phase_at(np.array([0, np.pi]), np.array([0.75])) == pytest.approx(1.5 * np.pi)
