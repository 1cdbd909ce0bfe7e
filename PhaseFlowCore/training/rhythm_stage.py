"""Fit the timing of a beat to timed LV curves."""

import numpy as np
from scipy.optimize import least_squares

from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.heart.volumes import curve_ejection_fraction
from PhaseFlowCore.model.folder import SHIPPED_MODEL, STAGE_FILES
from PhaseFlowCore.model.records import record_bytes
from PhaseFlowCore.model.rhythm import Rhythm, contraction_curve, predictors
from PhaseFlowCore.training.run import Run

_START = np.log([0.34, 2.0, 2.5, 0.45, 3.0, 2.5, 0.15])
# A weak pull towards _START settles what one curve leaves open, as the kick's length in a fast beat.
_PULL = 0.03
_WORST_FIT = 0.06
_FEWEST_CURVES = 20


def fit_rhythm(curves: list[np.ndarray], heart_rates: np.ndarray) -> Rhythm:
    """From (t,) LV volumes that start at the R wave. Landmarks are averaged: a mean of curves has no sharp ones."""
    shapes, misfits = map(np.array, zip(*map(_shape, curves, heart_rates), strict=True))
    good = misfits <= max(_WORST_FIT, np.median(misfits))
    given = predictors(heart_rates, np.array([curve_ejection_fraction(curve) for curve in curves]))[good]
    slopes = np.linalg.solve(given.T @ given + np.diag([0, 0.1, 0.1]), given.T @ shapes[good])
    residuals = shapes[good] - given @ slopes
    covariance = residuals.T @ residuals / len(residuals) + 1e-3 * np.eye(len(_START))
    return Rhythm(slopes, covariance, np.median(heart_rates, keepdims=True))


def train_rhythm(run: Run) -> bytes:
    """With too few timed curves to learn from, the timing stays the fine-tuned model's, or else the shipped one's."""
    curves = run.data.curves(*DEVELOPMENT)
    if len(curves) < _FEWEST_CURVES:
        run.fabric.print(f"rhythm: with fewer than {_FEWEST_CURVES} timed curves, the timing is not learned anew.")
        return run.inherited("rhythm") or (SHIPPED_MODEL / STAGE_FILES["rhythm"]).read_bytes()
    return record_bytes(fit_rhythm([one.volumes for one in curves], np.array([one.heart_rate for one in curves])))


def _shape(curve: np.ndarray, heart_rate: float) -> tuple[np.ndarray, float]:
    times, full = np.arange(len(curve)) / len(curve), curve[[0, -1]].mean()
    real = (full - curve) / (full - curve.min())

    def errors(shape: np.ndarray) -> np.ndarray:
        return np.append(contraction_curve(shape, 60 / heart_rate, times) - real, _PULL * (shape - _START))

    start = np.append(np.log(max(int(curve.argmin()), 1) / len(curve) * 60 / heart_rate), _START[1:])
    fit = least_squares(errors, start, method="lm", xtol=1e-3, ftol=1e-4)
    return fit.x, float(np.sqrt(np.mean(fit.fun[: len(curve)] ** 2)))
