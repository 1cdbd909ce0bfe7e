"""From per-case scores to figures with intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

_RESAMPLES = 5000
_ALSO_BY_MEDIAN = ("curve_r2",)
"""A few weak hearts given too strong a beat rule the mean of these."""


def bootstrap(values: np.ndarray, statistic: Callable[..., np.ndarray] = np.mean) -> dict[str, Any]:
    """`statistic` of the patients' `values`, with a seeded 95% percentile interval."""
    resampled = statistic(np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))), axis=1)
    interval = [float(bound) for bound in np.percentile(resampled, (2.5, 97.5))]
    return {"value": float(statistic(values)), "interval": interval, "patients": len(values)}


def summarise_scores(cases: list[dict[str, float]]) -> dict[str, dict[str, Any]]:
    """Each metric's mean over the patients for whom it is defined."""
    figures = {}
    for metric in dict.fromkeys(metric for scores in cases for metric in scores):
        values = np.array([scores.get(metric, np.nan) for scores in cases])
        if len(values := values[np.isfinite(values)]):
            figures[metric] = bootstrap(values)
            if metric in _ALSO_BY_MEDIAN:
                figures[f"{metric}_median"] = bootstrap(values, np.median)
    return figures
