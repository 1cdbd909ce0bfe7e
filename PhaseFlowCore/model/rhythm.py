"""The timing of a beat at a given heart rate: ejection, early filling, diastasis and the atrial kick."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit

LANDMARKS = ("systole_s", "ejection_rise", "ejection_fall", "filling_s", "filling_rise", "filling_odds", "kick_s")
"""A beat's shape is the logarithms of these: how long ejection, early filling and the atrial kick last, how each
begins and ends, and early filling's share of the stroke as odds."""
_FILLING_FALL = 5.0
# What the share of the stroke that is not early filling owes to the slow filling of diastasis.
_DIASTASIS_SHARE = 0.15
_LATEST_ES = 0.62
_RATES_SEEN = (40.0, 140.0)
USUAL_EF, _EF_SPREAD = 58.0, 12.0
# How far a measured volume may be off, as a share of the ED volume.
_VOLUME_SPREAD = 0.015


def contraction_curve(shape: np.ndarray, cycle_s: float, times: np.ndarray) -> np.ndarray:
    """0 at ED and 1 at ES, at `times` that are shares of the cycle. `shape` is the logarithms of LANDMARKS."""
    systole_s, rise, fall, filling_s, filling_rise, _, kick_s = np.exp(shape)
    systole_s = min(systole_s, _LATEST_ES * cycle_s)
    diastole_s, after_es = cycle_s - systole_s, times * cycle_s - systole_s

    def early(seconds: np.ndarray | float) -> np.ndarray:
        return betainc(filling_rise, _FILLING_FALL, np.clip(seconds / filling_s, 0, 1))

    # In a short diastole the kick begins before early filling is over, and the two fuse.
    kick = betainc(2, 2, np.clip(1 - (diastole_s - after_es) / min(kick_s, diastole_s), 0, 1))
    late = (1 - _DIASTASIS_SHARE) * kick + _DIASTASIS_SHARE * np.clip(after_es / diastole_s, 0, 1) ** 1.5
    share = expit(shape[5])
    filled = (share * early(after_es) + (1 - share) * late) / (share * early(diastole_s) + 1 - share)
    return betainc(rise, fall, np.clip(times * cycle_s / systole_s, 0, 1)) - filled


def predictors(heart_rate: np.ndarray | float, ef: np.ndarray | float) -> np.ndarray:
    """(..., 3): what a beat's shape is regressed on."""
    return np.stack(np.broadcast_arrays(1.0, np.log(heart_rate / 60), (np.clip(ef, 15, 75) - USUAL_EF) / 20), -1)


@dataclass(frozen=True, eq=False)
class Rhythm:
    slopes: np.ndarray
    """(3, LANDMARKS), on `predictors`."""
    covariance: np.ndarray
    """(LANDMARKS, LANDMARKS): how hearts of one rate and EF differ."""
    usual_rate: np.ndarray
    """(1,) beats a minute: the population's, for a heart whose own is not known."""

    def __post_init__(self) -> None:
        count = len(LANDMARKS)
        if [array.shape for array in vars(self).values()] != [(3, count), (count, count), (1,)]:
            raise ValueError("the tables have the wrong shape")

    def phases(
        self, count: int, heart_rate: float | None, ef: float, random: np.random.Generator | None = None
    ) -> np.ndarray:
        """(count,) radians at evenly spaced times: of the likeliest beat, or of one drawn at `random`."""
        shape, cycle_s = self._usual(heart_rate, ef)
        if random is not None:
            shape = shape + np.linalg.cholesky(self.covariance) @ random.standard_normal(len(shape)).clip(-2, 2)
        return _phases(contraction_curve(shape, cycle_s, np.arange(count) / count))

    def through(
        self, seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray, heart_rate: float | None, ef: float
    ) -> np.ndarray:
        """The share of the LV that has `emptied` at `times`, on the likeliest curve that agrees with what was seen.

        All times are shares of the cycle after ED. `ef`, in percent, is what was expected before anything was seen.
        """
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


def _phases(curve: np.ndarray) -> np.ndarray:
    rising = np.arange(len(curve)) <= curve.argmax()
    return np.pi * np.where(rising, curve / curve.max(), 2 - curve / curve.max())
