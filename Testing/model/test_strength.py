"""The EF forecast, fitted to made-up hearts whose law is known."""

import numpy as np
import pytest

from PhaseFlowCore.training.strength_stage import fit_strength

USUAL = np.log([2000, 2000, 1400, 10, 6, 150, 150, 120])
LV_SIZE, RV_SIZE, WHOLE_SIZE = np.array([[2, 0, 0, 0, 0, 3, 0, 0], [0, 2, 0, 0, 0, 0, 3, 0], [2, 2, 2, 1, 1, 3, 3, 3]])


def hearts(count, seed):
    """A wide ventricle ejects less, each on its own account. Returns measures at ED and ES, and both EFs."""
    random = np.random.default_rng(seed)
    widths = random.normal(0, 0.12, (count, 2))
    efs = (50 - 100 * widths + random.normal(0, 4, (count, 2))).clip(10, 85)
    at_ed = USUAL + widths @ [LV_SIZE, RV_SIZE] + random.normal(0, 0.02, (count, 8))
    return np.stack([at_ed, at_ed + np.log(1 - efs / 100) @ [LV_SIZE, RV_SIZE] / 3], 1), efs


@pytest.fixture(scope="module")
def strength():
    return fit_strength(*hearts(100, 0))


@pytest.mark.parametrize("frame", [0, 1], ids=["from ED", "from ES"])
def test_both_efs_of_new_hearts_are_predicted(strength, frame):
    measures, efs = hearts(50, 1)
    predicted = np.array([strength.forecast(own[frame], frame).likeliest for own in measures])
    assert (np.abs(predicted - efs).mean(0) < 0.55 * np.abs(efs - np.median(efs, 0)).mean(0)).all()


def test_the_interval_covers_nine_new_hearts_in_ten(strength):
    measures, efs = hearts(120, 2)
    low, high = np.transpose([strength.forecast(own[0]).interval(strength.interval_tail[0]) for own in measures])
    assert np.mean((low < efs[:, 0]) & (efs[:, 0] < high)) == pytest.approx(0.9, abs=0.07)
    assert np.median(high - low) < 25


def test_a_dilated_rv_lowers_its_own_ef_alone(strength):
    (lv, rv), (beside, dilated) = (strength.forecast(USUAL + wider * RV_SIZE).likeliest for wider in (0, 0.2))
    assert dilated < rv - 12 and beside == pytest.approx(lv, abs=3)


def test_a_childs_heart_is_judged_by_its_shape(strength):
    adult, child = (strength.forecast(USUAL + np.log(scale) * WHOLE_SIZE).likeliest for scale in (1, 0.5))
    assert child == pytest.approx(adult, abs=2)


def test_unknown_measures_are_left_out(strength):
    dilated = USUAL + 0.15 * LV_SIZE
    one_slice = np.where(np.arange(8) < 5, dilated, np.nan)
    assert strength.forecast(one_slice).likeliest == pytest.approx(strength.forecast(dilated).likeliest, abs=3)
