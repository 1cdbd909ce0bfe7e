"""From per-case scores to figures with intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from PhaseFlowCore.evaluation.pooled import POOLED, Pooled

_RESAMPLES, _POOLED_RESAMPLES = 5000, 1000
_ALSO_BY_MEDIAN = ("curve_r2", "filling_ratio", "true_filling_ratio")
"""A few odd hearts rule the mean of these."""
_ALSO_BY_WORST = ("asked_ef_miss", "asked_ef_drag", "asked_rv_ef_miss", "asked_rv_ef_drag")
"""Promises, which should hold for everybody."""
TESTED = ("ef_error", "volume_mae", "curve_correlation", "curve_r2", "es_dice_lv", "psnr_db", "ssim", "lpips")


def bootstrap(values: np.ndarray, statistic: Callable[..., np.ndarray] = np.mean) -> dict[str, Any]:
    """`statistic` of the patients' `values`, with a seeded 95% percentile interval."""
    resampled = statistic(np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))), axis=1)
    interval = [float(bound) for bound in np.percentile(resampled, (2.5, 97.5))]
    return {"value": float(statistic(values)), "interval": interval, "patients": len(values)}


def summarise_scores(cases: list[dict[str, float]]) -> dict[str, dict[str, Any]]:
    """Each metric's mean over the patients for whom it is defined, and the pooled figures that the scores allow."""
    figures = {}
    for metric in dict.fromkeys(metric for scores in cases for metric in scores):
        values = np.array([scores.get(metric, np.nan) for scores in cases])
        if len(values := values[np.isfinite(values)]):
            figures[metric] = bootstrap(values)
            if metric in _ALSO_BY_MEDIAN:
                figures[f"{metric}_median"] = bootstrap(values, np.median)
            if metric in _ALSO_BY_WORST:
                figures[f"{metric}_worst"] = {"value": float(values.max()), "interval": None, "patients": len(values)}
    return figures | {name: figure for name, pooled in POOLED.items() if (figure := _pooled(cases, pooled))}


def _pooled(cases: list[dict[str, float]], pooled: Pooled) -> dict[str, Any] | None:
    """As `bootstrap`. A resample that leaves the figure undefined is passed over."""
    table = np.reshape([scores.get(m, np.nan) for scores in cases for m in pooled.metrics], (-1, len(pooled.metrics)))
    table = table[np.isfinite(table).any(1)]
    if not len(table) or not np.isfinite(value := pooled.statistic(table)):
        return None
    resamples = np.random.default_rng(0).choice(table, (_POOLED_RESAMPLES, len(table)))
    interval = np.nanpercentile([pooled.statistic(resample) for resample in resamples], (2.5, 97.5))
    return {"value": float(value), "interval": interval.tolist(), "patients": len(table)}


def paired_tests(first: dict[str, dict[str, float]], second: dict[str, dict[str, float]]) -> dict[str, dict[str, Any]]:
    """Of two methods' scores by patient: the mean of first minus second, and the two-sided signed-rank test's `p`."""
    tests = {}
    for metric in TESTED:
        pairs = [
            (first[name].get(metric, np.nan), second[name].get(metric, np.nan)) for name in first if name in second
        ]
        if differences := [ours - theirs for ours, theirs in pairs if np.isfinite(ours - theirs)]:
            unequal = [difference for difference in differences if difference]
            tests[metric] = bootstrap(np.array(differences)) | {
                "p": float(wilcoxon(unequal).pvalue) if unequal else 1.0
            }
    return tests
