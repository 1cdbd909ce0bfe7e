"""Intervals, paired tests, and the scores that pool patients or samples."""

import numpy as np
import pytest

from PhaseFlowCore.evaluation.protocols import SEEDS
from PhaseFlowCore.evaluation.scoring import curve_metrics, score_ensemble
from PhaseFlowCore.evaluation.statistics import bootstrap, of_segments, paired_tests, summarise_scores
from PhaseFlowCore.evaluation.timing import score_shape


def by_patient(values):
    return {f"p{index}": {"ef_error": value} for index, value in enumerate(values)}


def test_the_interval_of_a_mean_is_the_normal_one_and_is_repeatable():
    values = np.random.default_rng(1).normal(10, 3, 200)
    reach = 1.96 * values.std() / len(values) ** 0.5
    assert bootstrap(values)["interval"] == pytest.approx([values.mean() - reach, values.mean() + reach], abs=0.03)
    assert bootstrap(values) == bootstrap(values)


def test_a_metric_is_averaged_over_the_patients_who_have_it():
    figures = summarise_scores([{"curve_r2": 0.9, "ssim": np.nan}, {"curve_r2": 0.6}, {"curve_r2": -6.0}, {}])
    assert set(figures) == {"curve_r2", "curve_r2_median"}
    assert (figures["curve_r2"]["value"], figures["curve_r2"]["patients"]) == pytest.approx((-1.5, 3))
    assert figures["curve_r2_median"]["value"] == 0.6


@pytest.mark.parametrize(
    ("differences", "p"),
    [([1, 2, 3, 4, 5, 6], 2 / 64), ([-1, 2, 3, 4, 5, 6], 4 / 64), ([0, 0, -1, -2, -3], 2 / 8), ([0, 0], 1), ([3], 1)],
)
def test_the_signed_rank_test_has_its_exact_p_value(differences, p):
    base = 100.0 * np.arange(len(differences))
    test = paired_tests(by_patient(base + differences), by_patient(base))["ef_error"]
    assert (test["p"], test["value"]) == pytest.approx((p, np.mean(differences)))


def test_each_of_the_papers_curve_scores_is_tested():
    scores = {"one": curve_metrics(np.array([9.0, 5, 7]), np.array([9.0, 4, 8]))}
    assert set(paired_tests(scores, scores)) == set(scores["one"])


def test_patients_are_paired_by_name_and_only_where_both_have_a_score():
    first = by_patient([1, 20, 300, np.nan]) | {"only here": {"ef_error": 5}}
    second = dict(reversed((by_patient([0, 19, 299, 7]) | {"p2": {"refused": 1}}).items()))
    tests = paired_tests(first, second)
    assert list(tests) == ["ef_error"]
    assert (tests["ef_error"]["value"], tests["ef_error"]["patients"]) == (1, 2)


def test_perfect_draws_have_the_known_span_and_crps_and_the_plain_estimator_overstates_it():
    truth, *draws = np.random.default_rng(0).standard_normal((1 + SEEDS, 20_000))
    scores = score_ensemble(truth, 0 * truth, np.array(draws))
    assert scores["seeds_span"] == pytest.approx(11 / 13, abs=0.01)
    assert scores["seeds_crps"] == pytest.approx(np.pi**-0.5, abs=0.01)
    assert scores["seeds_plain_crps"] == pytest.approx(13 / 12 * np.pi**-0.5, abs=0.01)
    assert summarise_scores([scores])["seeds_crps_ratio"]["value"] == pytest.approx(0.5**0.5, abs=0.01)


def test_draws_that_are_all_the_plain_beat_earn_nothing_and_an_empty_sector_is_left_out():
    plain = np.array([0.4, 0.5, 0.6])
    scores = score_ensemble(np.array([0.5, 0.3, np.nan]), plain, np.tile(plain, (SEEDS, 1)))
    assert (scores["seeds_span"], scores["seeds_sd"]) == pytest.approx((0, 0))
    assert (scores["seeds_crps"], scores["sector_error"]) == pytest.approx((0.15, 0.15))


def test_a_ratio_is_that_of_the_means_and_a_promise_shows_its_worst_patient():
    estimates = summarise_scores(
        [
            {"seeds_crps": 1, "sector_error": 1, "asked_ef_miss": 0.1},
            {"seeds_crps": 1, "sector_error": 3, "asked_ef_miss": 4},
            {"refused": 1},
        ]
    )
    assert estimates["seeds_crps_ratio"] == {"value": 0.5, "interval": [1 / 3, 1], "patients": 2}
    assert estimates["asked_ef_miss_worst"]["value"] == 4


def test_the_auc_counts_a_tie_as_a_half_and_needs_both_kinds_of_patient():
    normal, infarcted = (
        [{f"marked_in_{name}": n} for n in ns] for name, ns in (("normal", (0, 3)), ("infarcted", (3, 9)))
    )
    assert summarise_scores(normal + infarcted)["infarct_auc"]["value"] == 3.5 / 4
    assert "infarct_auc" not in summarise_scores(normal)


def test_the_correlation_pools_every_patients_segments():
    ours, theirs = np.random.default_rng(0).normal(np.arange(3)[:, None], 1, (2, 3, 16))
    ours[0, 0] = np.nan
    names = (*of_segments("thickening"), *of_segments("true_thickening"))
    figure = summarise_scores([dict(zip(names, row, strict=True)) for row in np.hstack([ours, theirs])])
    assert figure["thickening_correlation"]["value"] == pytest.approx(np.corrcoef(ours.flat[1:], theirs.flat[1:])[0, 1])


def test_a_curves_shape_is_scored_whatever_its_size():
    real = np.array([100.0, 80, 60, 70, 80, 90])
    assert score_shape(3 * real + 7, real) == pytest.approx(
        {"curve_correlation": 1, "filling_ratio": 0.5, "true_filling_ratio": 0.5}
    )
    assert score_shape(real[::-1], real)["filling_ratio"] == 2


def test_the_marked_fraction_of_akinetic_segments_pools_every_patients_segments():
    cases = [
        {"akinetic_segments": total, "akinetic_segments_marked": marked} for total, marked in ((1, 0), (9, 9), (0, 0))
    ]
    assert summarise_scores(cases)["akinetic_marked"]["value"] == pytest.approx(0.9)
