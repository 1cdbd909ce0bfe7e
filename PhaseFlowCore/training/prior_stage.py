"""Fit the group classifier and the EF predictor, and calibrate the interval on patients left out of the fit."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.prior import EfForecast, Prior
from PhaseFlowCore.model.records import record_bytes
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.phase_stage import group_index
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS

COVERAGE = 0.9
_COVARIANCE_SHRINKAGE = 0.1
# About 3% of each measure: what a segmentation can be trusted to. It also keeps a tiny cohort's fit defined.
_MEASURE_VARIANCE = 1e-3
_SLOPE_PENALTY = 30.0
# Each group's EF spread is pulled towards the common one as if by this many more patients.
_SPREAD_PATIENTS = 8


def fit_prior(measures: np.ndarray, efs: np.ndarray, groups: np.ndarray) -> Prior:
    """From (n, 2, m) measures at ED and ES, (n, 2) LV and RV EFs in percent, and (n,) `group_index` values."""
    tails = []
    for forecasts in left_out_forecasts(measures, efs, groups):
        below = np.array([forecast.share_below(ef) for forecast, ef in zip(forecasts, efs[:, 0], strict=True)])
        tails.append(covering_tail(below))
    return replace(_uncalibrated(measures, efs, groups), interval_tails=np.array(tails))


def covering_tail(below: np.ndarray) -> float:
    """The tail to leave out of a forecast, from the share of each left-out forecast that lay `below` the truth."""
    # The conformal rank: a new patient then falls outside with a chance of at most 1 - COVERAGE.
    rank = int((1 - COVERAGE) * (len(below) + 1) + 1e-9)
    return max(1e-4, np.sort(np.minimum(below, 1 - below))[rank - 1] if rank else (1 - COVERAGE) / 2)


def left_out_forecasts(measures: np.ndarray, efs: np.ndarray, groups: np.ndarray) -> tuple[list[EfForecast], ...]:
    """Each patient's forecast from a fit to all the others: with the group guessed, and with it given."""
    guessed, given = [], []
    for patient, group in enumerate(groups):
        others = np.arange(len(groups)) != patient
        prior = _uncalibrated(measures[others], efs[others], groups[others])
        guessed.append(prior.forecast(measures[patient, 0], None))
        given.append(prior.forecast(measures[patient, 0], group))
    return guessed, given


def _uncalibrated(measures: np.ndarray, efs: np.ndarray, groups: np.ndarray) -> Prior:
    members = groups == np.arange(len(GROUPS))[:, None]

    def group_means(values: np.ndarray) -> np.ndarray:
        return np.array([values[member if member.any() else slice(None)].mean(0) for member in members])

    means, ef_means = group_means(measures), group_means(efs)
    offsets, ef_offsets = measures - means[groups], (efs - ef_means[groups])[:, 0]
    freedom = max(1, len(groups) - len(GROUPS))
    ed_covariance, es_covariance = (_covariance(offsets[:, frame], freedom) for frame in (0, 1))
    at_ed = offsets[:, 0]
    slopes = np.linalg.solve(at_ed.T @ at_ed + _SLOPE_PENALTY * np.diag(ed_covariance.diagonal()), at_ed.T @ ef_offsets)
    squares = (ef_offsets - at_ed @ slopes) ** 2
    variances = (members @ squares + _SPREAD_PATIENTS * squares.sum() / freedom) / (members.sum(1) + _SPREAD_PATIENTS)
    return Prior(
        ed_means=means[:, 0],
        ed_covariance=ed_covariance,
        es_means=means[:, 1],
        es_covariance=es_covariance,
        ef_means=ef_means[:, 0],
        ef_spreads=np.sqrt(variances).clip(3),
        ef_slopes=slopes,
        rv_ef_means=ef_means[:, 1],
        interval_tails=np.full(2, (1 - COVERAGE) / 2),
    )


def _covariance(offsets: np.ndarray, freedom: int) -> np.ndarray:
    sample = offsets.T @ offsets / freedom
    return (1 - _COVARIANCE_SHRINKAGE) * sample + np.diag(_COVARIANCE_SHRINKAGE * sample.diagonal() + _MEASURE_VARIANCE)


def train_prior(run: Run) -> bytes:
    if not (patients := run.prior_patients) and (inherited := run.inherited("prior")):
        return inherited
    if len(patients) < 2:
        raise InputError(f"The EF prior needs patients of the groups {', '.join(GROUPS)}; add some, or use --from.")
    cases = observations(run, patients)
    measures, efs = (np.array([case[name] for case in cases]) for name in ("measures", "efs"))
    return record_bytes(fit_prior(measures, efs, np.array([group_index(run.group_of(one)) for one in patients])))
