"""From patients' scores to a cohort's estimates, with bootstrap intervals and paired tests."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from PhaseFlowCore.vocabulary import SEGMENT_NAMES

Estimate = dict[str, Any]
"""Its `value`, its 95% `interval` or None, and the number of `patients`."""
TESTED = (
    *("ef_error", "volume_mae", "curve_correlation", "curve_r2", "curve_ef_error"),
    *("es_dice_lv", "psnr_db", "ssim", "lpips"),
)

_RESAMPLES, _POOLED_RESAMPLES = 5000, 1000
# A few outliers dominate the mean of these.
_ALSO_BY_MEDIAN = ("curve_r2", "filling_ratio", "true_filling_ratio")
# These should be small for every patient.
_ALSO_BY_WORST = ("asked_ef_miss", "asked_ef_drag", "asked_rv_ef_miss", "asked_rv_ef_drag")


def of_segments(name: str) -> tuple[str, ...]:
    """Return the names of a score's values in each AHA segment."""
    return tuple(f"{name}_{number}" for number in range(1, 1 + len(SEGMENT_NAMES)))


def _ratio_of(average: Callable[..., np.ndarray], scores: np.ndarray) -> float:
    first, second = average(scores, 0)
    return first / second if second else np.nan


def _correlation(scores: np.ndarray) -> float:
    """Correlate the first half of the columns with the second."""
    pairs = np.stack([half.ravel() for half in np.hsplit(scores, 2)])
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    return float(np.corrcoef(pairs)[0, 1]) if pairs.size and np.ptp(pairs, axis=1).all() else np.nan


def _auc(scores: np.ndarray) -> float:
    """Return the chance that a patient of the first column scores above one of the second, with a tie as a half."""
    above, below = (column[np.isfinite(column)] for column in scores.T)
    return float((1 + np.sign(above[:, None] - below).mean()) / 2) if above.size and below.size else np.nan


# These are no means over patients. Each is a statistic of (patients, metrics) scores, with NaN where one is lacking.
_POOLED: dict[str, tuple[Callable[[np.ndarray], float], tuple[str, ...]]] = {
    "seeds_crps_ratio": (partial(_ratio_of, np.mean), ("seeds_crps", "sector_error")),
    "seeds_plain_crps_ratio": (partial(_ratio_of, np.mean), ("seeds_plain_crps", "sector_error")),
    "filling_ratio_over_true": (partial(_ratio_of, np.median), ("filling_ratio", "true_filling_ratio")),
    "thickening_correlation": (_correlation, (*of_segments("thickening"), *of_segments("true_thickening"))),
    "akinetic_marked": (partial(_ratio_of, np.mean), ("akinetic_segments_marked", "akinetic_segments")),
    "infarct_auc": (_auc, ("marked_in_infarcted", "marked_in_normal")),
}


def exact(value: float, patients: int = 1) -> Estimate:
    """Return an estimate that has no interval."""
    return {"value": float(value), "interval": None, "patients": patients}


def bootstrap(values: np.ndarray, statistic: Callable[..., np.ndarray] = np.mean) -> Estimate:
    """Return a statistic of the (patients,) `values`, with a seeded 95% percentile interval."""
    resampled = statistic(np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))), axis=1)
    interval = np.percentile(resampled, (2.5, 97.5)).tolist()
    return {"value": float(statistic(values)), "interval": interval, "patients": len(values)}


def summarise_scores(patients: Iterable[Mapping[str, float]]) -> dict[str, Estimate]:
    """Return each metric's mean over the patients for whom it is defined, and whichever pooled statistics follow."""
    cases, estimates = list(patients), {}
    for metric in dict.fromkeys(metric for scores in cases for metric in scores):
        values = np.array([scores.get(metric, np.nan) for scores in cases])
        if len(values := values[np.isfinite(values)]):
            estimates[metric] = bootstrap(values)
            if metric in _ALSO_BY_MEDIAN:
                estimates[f"{metric}_median"] = bootstrap(values, np.median)
            if metric in _ALSO_BY_WORST:
                estimates[f"{metric}_worst"] = exact(values.max(), len(values))
    for name, (statistic, metrics) in _POOLED.items():
        table = np.reshape([scores.get(metric, np.nan) for scores in cases for metric in metrics], (-1, len(metrics)))
        table = table[np.isfinite(table).any(1)]
        if len(table) and np.isfinite(value := statistic(table)):
            resamples = np.random.default_rng(0).choice(table, (_POOLED_RESAMPLES, len(table)))
            interval = np.nanpercentile([statistic(resample) for resample in resamples], (2.5, 97.5))
            estimates[name] = {"value": float(value), "interval": interval.tolist(), "patients": len(table)}
    return estimates


def paired_tests(first: dict[str, dict[str, float]], second: dict[str, dict[str, float]]) -> dict[str, Estimate]:
    """Compare two methods' scores by patient: the mean of first minus second, and Wilcoxon's two-sided `p`."""
    tests, names = {}, [name for name in first if name in second]
    for metric in TESTED:
        differences = np.array([first[name].get(metric, np.nan) - second[name].get(metric, np.nan) for name in names])
        if len(differences := differences[np.isfinite(differences)]):
            p = float(wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0
            tests[metric] = bootstrap(differences) | {"p": p}
    return tests
