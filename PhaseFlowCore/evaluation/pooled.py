"""Figures that are no mean over patients. Each is worked out from some of their scores, NaN where one is lacking."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.vocabulary import SEGMENT_NAMES


class Pooled(NamedTuple):
    metrics: tuple[str, ...]
    statistic: Callable[[np.ndarray], float]
    """Of (patients, metrics) scores."""


def of_segments(name: str) -> tuple[str, ...]:
    """The names of a score's values in each AHA segment."""
    return tuple(f"{name}_{number}" for number in range(1, 1 + len(SEGMENT_NAMES)))


def _ratio(first: float, second: float) -> float:
    return first / second if second else np.nan


def _ratio_of_means(scores: np.ndarray) -> float:
    return _ratio(*scores.mean(0))


def _ratio_of_medians(scores: np.ndarray) -> float:
    return _ratio(*np.median(scores, 0))


def _correlation(scores: np.ndarray) -> float:
    """Of the first half of the columns with the second."""
    pairs = np.stack([half.ravel() for half in np.hsplit(scores, 2)])
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    return float(np.corrcoef(pairs)[0, 1]) if pairs.size and np.ptp(pairs, axis=1).all() else np.nan


def _auc(scores: np.ndarray) -> float:
    """The chance that a patient of the first column scores above one of the second, with a tie as a half."""
    above, below = (column[np.isfinite(column)] for column in scores.T)
    return float((1 + np.sign(above[:, None] - below).mean()) / 2) if above.size and below.size else np.nan


POOLED = {
    "seeds_crps_ratio": Pooled(("seeds_crps", "sector_error"), _ratio_of_means),
    "seeds_plain_crps_ratio": Pooled(("seeds_plain_crps", "sector_error"), _ratio_of_means),
    "filling_ratio_over_true": Pooled(("filling_ratio", "true_filling_ratio"), _ratio_of_medians),
    "thickening_correlation": Pooled((*of_segments("thickening"), *of_segments("true_thickening")), _correlation),
    "infarct_auc": Pooled(("marked_in_infarcted", "marked_in_normal"), _auc),
}
