"""The fits of the priors, on made-up hearts whose law is known."""

import numpy as np
import pytest

from PhaseFlowCore.anatomy.anatomy import MEASURES
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.training.priors import fit_prior, fit_rhythm, fit_strength

GROUP_EFS = np.array([60, 20, 68, 33, 54])
USUAL = np.log([2000, 2000, 1400, 10, 6, 150, 150, 120])
LV_SIZE, RV_SIZE, WHOLE_SIZE = np.array([[2, 0, 0, 0, 0, 3, 0, 0], [0, 2, 0, 0, 0, 0, 3, 0], [2, 2, 2, 1, 1, 3, 3, 3]])


def population(seed, count):
    """Heavy-tailed EFs, so that normal quantiles alone would be wrong."""
    random, groups = np.random.default_rng(seed), np.arange(count) % 5
    at_ed = 0.35 * np.eye(5, len(MEASURES))[groups] + random.normal(0, 0.1, (count, len(MEASURES)))
    efs = GROUP_EFS[groups] + 4 * random.standard_t(3, count)
    return np.stack([at_ed, at_ed - 0.5], 1), np.stack([efs, efs], 1), groups


def test_the_prior_finds_the_groups_and_its_interval_covers_new_patients():
    prior = fit_prior(*population(0, 300))
    measures, efs, groups = population(1, 1000)
    assert np.mean([prior.group_probabilities(m[0]).argmax() for m in measures] == groups) > 0.93
    for tail, given in zip(prior.interval_tails, ([None] * len(groups), groups), strict=True):
        low, high = np.array([prior.forecast(m[0], g).interval(tail) for m, g in zip(measures, given, strict=True)]).T
        assert np.mean((low <= efs[:, 0]) & (efs[:, 0] <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.mean([prior.resemblance(m[1], 1).argmax() for m in measures] == groups) > 0.93


def test_the_groups_leave_out_unknown_measures():
    prior, measures = fit_prior(*population(0, 100)), population(1, 5)[0][:, 0]
    measures[:, 5:] = np.nan
    assert [prior.group_probabilities(m).argmax() for m in measures] == [0, 1, 2, 3, 4]
    assert [prior.forecast(m, None).likeliest[0] for m in measures] == pytest.approx(GROUP_EFS, abs=6)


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


def test_the_forecast_leaves_out_unknown_measures(strength):
    dilated = USUAL + 0.15 * LV_SIZE
    one_slice = np.where(np.arange(8) < 5, dilated, np.nan)
    assert strength.forecast(one_slice).likeliest == pytest.approx(strength.forecast(dilated).likeliest, abs=3)


@pytest.mark.parametrize("power", [0, 0.5])
def test_the_fit_learns_how_systole_follows_the_rate(power):
    def true_ms(rate):
        return 300 * (60 / rate) ** power

    def volumes(rate):
        ms = np.arange(30) / 30 * 60_000 / rate
        return 100 + 30 * np.cos(np.interp(ms, [0, true_ms(rate), true_ms(rate) + 250], [0, np.pi, 2 * np.pi]))

    rates = np.linspace(45, 100, 12)
    learned = fit_rhythm(list(map(volumes, rates)), rates)
    for rate in (50, 95):
        es_time = contraction(learned.phases(400, rate, 46)).argmax() / 400
        assert es_time * 60_000 / rate == pytest.approx(true_ms(rate), rel=0.08)
