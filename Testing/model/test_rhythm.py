"""The shipped timing, held to what is known of real hearts."""

import numpy as np
import pytest

from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.folder import SHIPPED_MODEL
from PhaseFlowCore.methods.pooled import Rhythm
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.model.weights import load_statistics

POINTS = 400
TIMES = np.arange(POINTS) / POINTS


@pytest.fixture(scope="module")
def rhythm():
    return load_statistics(Rhythm, SHIPPED_MODEL / STAGE_FILES["rhythm"])


def curve(rhythm, rate, random=None):
    return contraction(rhythm.phases(POINTS, rate, 60, random))


def systole_ms(rhythm, rate):
    return TIMES[curve(rhythm, rate).argmax()] * 60_000 / rate


def filling(rhythm, rate):
    """Strokes a second, from ES to the end of the cycle."""
    emptied = curve(rhythm, rate)
    return -np.diff(emptied[emptied.argmax() :]) * POINTS * rate / 60


@pytest.mark.parametrize("rate", [None, 20, 60, 140, 250])
def test_any_beat_empties_once_fills_once_and_closes_its_loop(rhythm, rate):
    for random in (None, *map(np.random.default_rng, range(10))):
        phases = rhythm.phases(POINTS, rate, 60, random)
        assert phases[0] == 0 and np.pi in phases and (np.diff(phases) >= -1e-9).all()
        assert phases[-1] == pytest.approx(2 * np.pi, abs=0.05)


def test_systole_changes_little_with_the_rate_and_diastole_takes_the_rest(rhythm):
    slow, usual, fast = (systole_ms(rhythm, rate) for rate in (40, 70, 120))
    assert 450 > slow > usual > fast > 220 and slow < 1.8 * fast, "in proportion, it would be three times as long"
    assert 1500 - slow > 3.5 * (500 - fast)


def test_a_slow_heart_fills_fast_then_rests_and_ends_with_the_atrial_kick(rhythm):
    early, diastasis, kick = np.array_split(filling(rhythm, 45), 3)
    assert early.max() > kick.max() > 3 * diastasis.min()
    assert diastasis.min() < 0.1 * early.max()
    assert 0.1 < kick.sum() / (early.sum() + diastasis.sum() + kick.sum()) < 0.45


def test_a_fast_heart_has_no_diastasis(rhythm):
    flow = filling(rhythm, 120)
    assert np.array_split(flow, 3)[1].min() > 0.5 * flow.max()


def test_with_no_rate_the_beat_is_the_populations(rhythm):
    assert 60 < (usual := float(rhythm.usual_rate[0])) < 80
    assert np.array_equal(curve(rhythm, None), curve(rhythm, usual))


def test_a_few_frames_pull_the_curve_towards_their_own_heart(rhythm):
    errors = []
    for random in map(np.random.default_rng, range(6)):
        real = 0.45 * curve(rhythm, 65, random)
        fitted = rhythm.through(TIMES[::50], real[::50], TIMES, 65, 60)
        errors.append([np.abs(guess - real).mean() for guess in (fitted, 0.45 * curve(rhythm, 65))])
    fitted, usual = np.mean(errors, 0)
    assert fitted < 0.4 * usual
