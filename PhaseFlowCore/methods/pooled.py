"""Statistics pooled over all cohorts: the EFs of the most similar hearts, and the timing at each heart rate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit, softmax

from PhaseFlowCore.anatomy.anatomy import MEASURES
from PhaseFlowCore.methods.groups import EfForecast, require_shapes

# In standard deviations of the features. It widens where fewer hearts than this would have a say.
_BANDWIDTHS, _LEAST_HEARTS = 0.3 * 1.2 ** np.arange(20), 8
_SLOPE_PENALTY = 1.0
_EF_BLUR = 6.0
_DIMENSIONS = np.array([2, 2, 2, 1, 1, 3, 3, 3])
"""The power of length in each of MEASURES."""

LANDMARKS = ("systole_s", "ejection_rise", "ejection_fall", "filling_s", "filling_rise", "filling_odds", "kick_s")
"""A beat's shape is the logarithms of these: how long ejection, early filling and the atrial kick last, how each
begins and ends, and early filling's fraction of the stroke as odds."""
_FILLING_FALL = 5.0
# What the fraction of the stroke that is not early filling owes to the slow filling of diastasis.
_DIASTASIS_FRACTION = 0.15
_LATEST_ES = 0.62
_RATES_SEEN = (40.0, 140.0)
USUAL_EF, _EF_SPREAD = 58.0, 12.0
# How far a measured volume may be off, as a fraction of the ED volume.
_VOLUME_SPREAD = 0.015


@dataclass(frozen=True, eq=False)
class Strength:
    """Kernel regression of both EFs on one frame's anatomy measures."""

    measures: np.ndarray
    """(hearts, 2, MEASURES): logarithms, at ED and at ES."""
    efs: np.ndarray
    """(hearts, 2): of the LV and the RV, in percent."""
    interval_tail: np.ndarray
    """(1,): the tail that gave 90% coverage of left-out patients."""

    def __post_init__(self) -> None:
        require_shapes(self, (len(self.efs), 2, len(MEASURES)), (len(self.efs), 2), (1,))

    def forecast(self, measures: np.ndarray, contraction: float = 0.0) -> EfForecast:
        """Forecast from the `measures`, NaN where unknown, of a frame whose `contraction` is 0 at ED and 1 at ES."""
        offsets = self._offsets(measures, contraction)
        for bandwidth in _BANDWIDTHS:
            weights = softmax(-np.mean(offsets**2, 1) / (2 * bandwidth**2))
            if 1 / np.sum(weights**2) >= min(_LEAST_HEARTS, len(weights) / 2):
                break
        around = offsets - weights @ offsets
        gram = (around.T * weights) @ around + _SLOPE_PENALTY * np.eye(around.shape[1])
        slopes = np.linalg.solve(gram, (around.T * weights) @ self.efs)
        # Each known heart's EFs are corrected for how this one differs from it.
        efs = self.efs - offsets.clip(-3, 3) @ slopes
        return EfForecast(weights, efs, np.full(len(efs), _EF_BLUR), by_median=True)

    def as_adult(self, measures: np.ndarray, contraction: float = 0.0) -> np.ndarray:
        """Scale a heart that is smaller than any learned one to the usual size, so that it is judged by its shape."""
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


def contraction_curve(shape: np.ndarray, cycle_s: float, times: np.ndarray) -> np.ndarray:
    """Return the contraction, 0 at ED and 1 at ES, at fractions `times` of the cycle. `shape` is log LANDMARKS."""
    systole_s, rise, fall, filling_s, filling_rise, _, kick_s = np.exp(shape)
    systole_s = min(systole_s, _LATEST_ES * cycle_s)
    diastole_s, after_es = cycle_s - systole_s, times * cycle_s - systole_s

    def early(seconds: np.ndarray | float) -> np.ndarray:
        return betainc(filling_rise, _FILLING_FALL, np.clip(seconds / filling_s, 0, 1))

    # In a short diastole the kick begins before early filling is over, and the two fuse.
    kick = betainc(2, 2, np.clip(1 - (diastole_s - after_es) / min(kick_s, diastole_s), 0, 1))
    late = (1 - _DIASTASIS_FRACTION) * kick + _DIASTASIS_FRACTION * np.clip(after_es / diastole_s, 0, 1) ** 1.5
    fraction = expit(shape[5])
    filled = (fraction * early(after_es) + (1 - fraction) * late) / (fraction * early(diastole_s) + 1 - fraction)
    return betainc(rise, fall, np.clip(times * cycle_s / systole_s, 0, 1)) - filled


def predictors(heart_rate: np.ndarray | float, ef: np.ndarray | float) -> np.ndarray:
    """Return what a beat's shape is regressed on, (..., 3)."""
    return np.stack(np.broadcast_arrays(1.0, np.log(heart_rate / 60), (np.clip(ef, 15, 75) - USUAL_EF) / 20), -1)


@dataclass(frozen=True, eq=False)
class Rhythm:
    """A regression of the LV curve's landmarks on the heart rate and the EF."""

    slopes: np.ndarray
    """(3, LANDMARKS), on `predictors`."""
    covariance: np.ndarray
    """(LANDMARKS, LANDMARKS): how hearts of one rate and EF differ."""
    usual_rate: np.ndarray
    """(1,) beats a minute: the population's, for a heart whose own is not known."""

    def __post_init__(self) -> None:
        require_shapes(self, (3, len(LANDMARKS)), (len(LANDMARKS),) * 2, (1,))

    def phases(
        self, count: int, heart_rate: float | None, ef: float, random: np.random.Generator | None = None
    ) -> np.ndarray:
        """Return (count,) radians at evenly spaced times: of the most likely beat, or of one drawn at `random`."""
        shape, cycle_s = self._usual(heart_rate, ef)
        if random is not None:
            shape = shape + np.linalg.cholesky(self.covariance) @ random.standard_normal(len(shape)).clip(-2, 2)
        curve = contraction_curve(shape, cycle_s, np.arange(count) / count)
        return np.pi * np.where(np.arange(count) <= curve.argmax(), curve / curve.max(), 2 - curve / curve.max())

    def through(
        self, seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray, heart_rate: float | None, ef: float
    ) -> np.ndarray:
        """Fit the most likely curve to what was seen, as `Priors.emptying` describes."""
        from scipy.optimize import least_squares  # slow to import, and a plain synthesis needs none

        usual, cycle_s = self._usual(heart_rate, ef)
        root = np.linalg.cholesky(self.covariance)

        def curve(surprises: np.ndarray, at: np.ndarray) -> np.ndarray:
            stroke = np.clip(ef + _EF_SPREAD * surprises[0], 1, 95) / 100
            return stroke * contraction_curve(usual + root @ surprises[1:].clip(-4, 4), cycle_s, at)

        def errors(surprises: np.ndarray) -> np.ndarray:
            return np.append((curve(surprises, seen_at) - emptied) / _VOLUME_SPREAD, surprises)

        return curve(least_squares(errors, np.zeros(1 + len(usual)), method="lm", xtol=1e-3).x, times)

    def _usual(self, heart_rate: float | None, ef: float) -> tuple[np.ndarray, float]:
        """The shape, and its cycle in seconds. Past the rates seen, diastasis grows or the whole beat is hurried."""
        rate = heart_rate or float(self.usual_rate[0])
        return predictors(np.clip(rate, *_RATES_SEEN), ef) @ self.slopes, 60 / min(rate, _RATES_SEEN[1])
