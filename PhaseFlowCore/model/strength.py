"""How much both ventricles will eject, from one frame's measures: as the most alike of the hearts that were learned."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from PhaseFlowCore.model.prior import MEASURES, PLAUSIBLE_EF

_EF_GRID = np.linspace(-20, 120, 281)
# In standard deviations of the features. It widens where fewer hearts than this would have a say.
_BANDWIDTHS, _LEAST_HEARTS = 0.3 * 1.2 ** np.arange(20), 8
_SLOPE_PENALTY = 1.0
_EF_BLUR = 6.0
_DIMENSIONS = np.array([2, 2, 2, 1, 1, 3, 3, 3])
"""The power of length in each of MEASURES."""


@dataclass(frozen=True, eq=False)
class StrengthForecast:
    weights: np.ndarray
    """(hearts,)."""
    efs: np.ndarray
    """(hearts, 2): each one's LV and RV EF in percent, corrected for how this heart differs from it."""

    def share_below(self, ef: np.ndarray, ventricle: int = 0) -> np.ndarray:
        return ndtr((ef[..., None] - self.efs[:, ventricle]) / _EF_BLUR) @ self.weights

    def quantile(self, share: float, ventricle: int = 0) -> float:
        return float(np.interp(share, self.share_below(_EF_GRID, ventricle), _EF_GRID))

    @property
    def likeliest(self) -> tuple[float, float]:
        """The medians, which have the least absolute error."""
        lv, rv = np.clip([self.quantile(0.5, ventricle) for ventricle in (0, 1)], *PLAUSIBLE_EF)
        return float(lv), float(rv)

    def interval(self, tail: float) -> tuple[float, float]:
        """Of the LV's EF, leaving out `tail` on either side."""
        low, high = np.clip([self.quantile(tail), self.quantile(1 - tail)], 1, 99)
        return min(float(low), self.likeliest[0]), max(float(high), self.likeliest[0])

    def sample(self, random: np.random.Generator) -> tuple[float, float]:
        lv, rv = random.normal(random.choice(self.efs, p=self.weights), _EF_BLUR).clip(*PLAUSIBLE_EF)
        return float(lv), float(rv)


@dataclass(frozen=True, eq=False)
class Strength:
    measures: np.ndarray
    """(hearts, 2, MEASURES): logarithms, at ED and at ES."""
    efs: np.ndarray
    """(hearts, 2): of the LV and the RV, in percent."""
    interval_tail: np.ndarray
    """(1,): the tail that gave 90% coverage of left-out patients."""

    def __post_init__(self) -> None:
        hearts = len(self.efs)
        if [array.shape for array in vars(self).values()] != [(hearts, 2, len(MEASURES)), (hearts, 2), (1,)]:
            raise ValueError("the tables have the wrong shape")

    def forecast(self, measures: np.ndarray, contraction: float = 0.0) -> StrengthForecast:
        """From `measures`, NaN where unknown, of a frame whose `contraction` is 0 at ED and 1 at ES."""
        offsets = self._offsets(measures, contraction)
        for bandwidth in _BANDWIDTHS:
            weights = softmax(-np.mean(offsets**2, 1) / (2 * bandwidth**2))
            if 1 / np.sum(weights**2) >= min(_LEAST_HEARTS, len(weights) / 2):
                break
        around = offsets - weights @ offsets
        gram = (around.T * weights) @ around + _SLOPE_PENALTY * np.eye(around.shape[1])
        slopes = np.linalg.solve(gram, (around.T * weights) @ self.efs)
        return StrengthForecast(weights, self.efs - offsets.clip(-3, 3) @ slopes)

    def as_adult(self, measures: np.ndarray, contraction: float = 0.0) -> np.ndarray:
        """A heart smaller than any that was learned is judged by its shape, as if it had the usual size."""
        usual = np.median(_size(self._at(contraction)))
        return measures + _DIMENSIONS * self._smallness(measures, contraction) * (usual - _size(measures))

    def _smallness(self, measures: np.ndarray, contraction: float) -> float:
        """From 0 to 1, gradually, so that no heart's EF jumps with a pixel more or less."""
        least = np.percentile(_size(self._at(contraction)), 1)
        return float(np.interp(_size(measures), [least - 0.15, least], [1, 0]))

    def _at(self, contraction: float) -> np.ndarray:
        return np.log(np.exp(self.measures).transpose(0, 2, 1) @ [1 - contraction, contraction])

    def _offsets(self, measures: np.ndarray, contraction: float) -> np.ndarray:
        """(hearts, features): from this heart to each of the others."""
        table, features = _features(self._at(contraction)), _features(self.as_adult(measures, contraction))
        offsets = (table - features) / (table.std(0) + 0.02)
        offsets[:, :2] *= 1 - self._smallness(measures, contraction)  # a child's size tells nothing of dilation
        return offsets[:, np.isfinite(features)]


def _size(measures: np.ndarray) -> np.ndarray:
    """The logarithm of the LV's width, wall included."""
    return np.logaddexp(measures[..., 0], measures[..., 2]) / 2


def _features(measures: np.ndarray) -> np.ndarray:
    """The LV's size, and everything else relative to it."""
    lv, rv, wall, thickest, thinnest, lv_ml, rv_ml, wall_ml = measures.T
    ratios = rv - lv, wall - lv, thickest - lv / 2, thinnest - lv / 2, rv_ml - lv_ml, wall_ml - lv_ml
    return np.stack([lv, lv_ml, *ratios], -1)
