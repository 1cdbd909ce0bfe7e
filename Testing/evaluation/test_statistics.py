import numpy as np
import pytest

from PhaseFlowCore.evaluation.statistics import bootstrap, paired_tests, summarise_scores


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


def test_patients_are_paired_by_name_and_only_where_both_have_a_score():
    first = by_patient([1, 20, 300, np.nan]) | {"only here": {"ef_error": 5}}
    second = dict(reversed((by_patient([0, 19, 299, 7]) | {"p2": {"refused": 1}}).items()))
    tests = paired_tests(first, second)
    assert list(tests) == ["ef_error"]
    assert (tests["ef_error"]["value"], tests["ef_error"]["patients"]) == (1, 2)
