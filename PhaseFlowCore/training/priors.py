"""Fit the priors that both methods can use: the five groups, the EFs of similar hearts, and the timing of a beat."""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from PhaseFlowCore.anatomy.anatomy import Anatomy, anatomy_measures
from PhaseFlowCore.cohorts.data import diagnosed
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.groups import GroupPrior
from PhaseFlowCore.methods.pooled import Rhythm, Strength, contraction_curve, predictors
from PhaseFlowCore.model.weights import load_statistics, statistics_bytes
from PhaseFlowCore.study.labels import ejection_fraction, label_counts
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.training.cycles import expert_labels, model_labels
from PhaseFlowCore.training.run import SEGMENTERS, Run, Stage
from PhaseFlowCore.vocabulary import GROUPS, LV, RV

_COVERAGE = 0.9
_COVARIANCE_SHRINKAGE = 0.1
# About 3% of each measure: what a segmentation can be trusted to. It also keeps a tiny cohort's fit defined.
_MEASURE_VARIANCE = 1e-3
_SLOPE_PENALTY = 30.0
# Each group's EF spread is pulled towards the common one as if by this many more patients.
_SPREAD_PATIENTS = 8

_START = np.log([0.34, 2.0, 2.5, 0.45, 3.0, 2.5, 0.15])
# A weak pull towards _START settles what one curve leaves open, as the kick's length in a fast beat.
_PULL = 0.03
_WORST_FIT = 0.06
_FEWEST_CURVES = 20


def heart_statistics(run: Run, patients: list[Patient]) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 2, m) measures at ED and ES by the run's segmenter, and experts' (n, 2) LV and RV EFs in percent."""

    def prepare(patient: Patient) -> dict[str, np.ndarray]:
        layout = Layout.of(patient.image(patient.ed))
        ours, theirs = model_labels(patient, layout, run.segmenter), expert_labels(patient, layout)
        return {
            "measures": np.array([anatomy_measures(Anatomy(labels, layout.grid, layout.gap_mm)) for labels in ours]),
            "efs": np.array([ejection_fraction(*label_counts(theirs)[ventricle]) for ventricle in (LV, RV)]),
        }

    cases = run.cached(run.segmented_kind("measures"), patients, prepare)
    return np.array([case["measures"] for case in cases]), np.array([case["efs"] for case in cases])


def group_patients(run: Run) -> list[Patient]:
    """Return the patients of the groups. That is everybody if no cohort has any, and nobody if the source's stay."""
    if run.group_cohort:
        return diagnosed(run.group_cohort)
    return [] if run.source else run.development_patients


def group_index(group: str | None) -> int:
    """Return an index into GROUPS. A patient of no group has -1, and counts only for the groups that have nobody."""
    return GROUPS.index(group) if group else -1


def train_prior(run: Run) -> bytes:
    """Fit the five groups' shapes and EFs."""
    if len(patients := group_patients(run)) < 2:
        raise InputError(f"The EF prior needs patients of the groups {', '.join(GROUPS)}; add some, or use --from.")
    groups = np.array([group_index(run.group_of(patient)) for patient in patients])
    return statistics_bytes(fit_prior(*heart_statistics(run, patients), groups))


def fit_prior(measures: np.ndarray, efs: np.ndarray, groups: np.ndarray) -> GroupPrior:
    """Fit `heart_statistics` and (n,) `group_index` values, and calibrate the interval on each patient left out."""
    below = []
    for patient, group in enumerate(groups):
        others = np.arange(len(groups)) != patient
        prior = _uncalibrated(measures[others], efs[others], groups[others])
        forecasts = (prior.forecast(measures[patient, 0], given) for given in (None, group))
        below.append([forecast.fraction_below(efs[patient, 0]) for forecast in forecasts])
    tails = [_covering_tail(column) for column in np.transpose(below)]
    return replace(_uncalibrated(measures, efs, groups), interval_tails=np.array(tails))


def _covering_tail(below: np.ndarray) -> float:
    """Return the tail to leave out of a forecast, given how much of each left-out forecast lay `below` the truth."""
    # The conformal rank: a new patient then falls outside with a chance of at most 1 - _COVERAGE.
    rank = int((1 - _COVERAGE) * (len(below) + 1) + 1e-9)
    return max(1e-4, np.sort(np.minimum(below, 1 - below))[rank - 1] if rank else (1 - _COVERAGE) / 2)


def _uncalibrated(measures: np.ndarray, efs: np.ndarray, groups: np.ndarray) -> GroupPrior:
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
    return GroupPrior(
        ed_means=means[:, 0],
        ed_covariance=ed_covariance,
        es_means=means[:, 1],
        es_covariance=es_covariance,
        ef_means=ef_means[:, 0],
        ef_spreads=np.sqrt(variances).clip(3),
        ef_slopes=slopes,
        rv_ef_means=ef_means[:, 1],
        interval_tails=np.full(2, (1 - _COVERAGE) / 2),
    )


def _covariance(offsets: np.ndarray, freedom: int) -> np.ndarray:
    sample = offsets.T @ offsets / freedom
    return (1 - _COVARIANCE_SHRINKAGE) * sample + np.diag(_COVARIANCE_SHRINKAGE * sample.diagonal() + _MEASURE_VARIANCE)


def train_strength(run: Run) -> bytes:
    """Keep every heart's measures and EFs. A site's hearts join those of the model that it fine-tunes."""
    measures, efs = heart_statistics(run, run.reference_patients)
    if run.source and run.inherited("strength"):
        earlier = load_statistics(Strength, run.source / STAGE_FILES["strength"])
        measures, efs = np.concatenate([earlier.measures, measures]), np.concatenate([earlier.efs, efs])
    return statistics_bytes(fit_strength(measures, efs))


def fit_strength(measures: np.ndarray, efs: np.ndarray) -> Strength:
    """Keep `heart_statistics`, and calibrate the interval on each heart left out in turn."""
    strength, others = Strength(measures, efs, np.zeros(1)), ~np.eye(len(efs), dtype=bool)
    below = [
        replace(strength, measures=measures[rest], efs=efs[rest]).forecast(own[0]).fraction_below(ef)
        for own, ef, rest in zip(measures, efs[:, 0], others, strict=True)
    ]
    return replace(strength, interval_tail=np.array([_covering_tail(np.array(below))]))


def train_rhythm(run: Run) -> bytes:
    """Fit the timing. With too few timed curves it stays the fine-tuned model's, or else the shipped one's."""
    curves = run.data.curves(*DEVELOPMENT)
    if len(curves) < _FEWEST_CURVES:
        run.fabric.print(f"rhythm: with fewer than {_FEWEST_CURVES} timed curves, the timing is not learned anew.")
        return run.fallback("rhythm").read_bytes()
    return statistics_bytes(fit_rhythm([one.volumes for one in curves], np.array([one.heart_rate for one in curves])))


def fit_rhythm(curves: list[np.ndarray], heart_rates: np.ndarray) -> Rhythm:
    """Fit (t,) LV volumes that start at the R wave. Their landmarks are averaged, as a mean curve has no sharp ones."""
    shapes, misfits = map(np.array, zip(*map(_shape, curves, heart_rates), strict=True))
    good = misfits <= max(_WORST_FIT, np.median(misfits))
    given = predictors(heart_rates, np.array([ejection_fraction(curve[0], curve.min()) for curve in curves]))[good]
    slopes = np.linalg.solve(given.T @ given + np.diag([0, 0.1, 0.1]), given.T @ shapes[good])
    residuals = shapes[good] - given @ slopes
    covariance = residuals.T @ residuals / len(residuals) + 1e-3 * np.eye(len(_START))
    return Rhythm(slopes, covariance, np.median(heart_rates, keepdims=True))


def _shape(curve: np.ndarray, heart_rate: float) -> tuple[np.ndarray, float]:
    times, full = np.arange(len(curve)) / len(curve), curve[[0, -1]].mean()
    real = (full - curve) / (full - curve.min())

    def errors(shape: np.ndarray) -> np.ndarray:
        return np.append(contraction_curve(shape, 60 / heart_rate, times) - real, _PULL * (shape - _START))

    start = np.append(np.log(max(int(curve.argmin()), 1) / len(curve) * 60 / heart_rate), _START[1:])
    fit = least_squares(errors, start, method="lm", xtol=1e-3, ftol=1e-4)
    return fit.x, float(np.sqrt(np.mean(fit.fun[: len(curve)] ** 2)))


PRIOR_STAGES = {
    "prior": Stage(train_prior, group_patients, needs=SEGMENTERS, uses_groups=True),
    "strength": Stage(train_strength, lambda run: run.reference_patients, needs=SEGMENTERS),
    "rhythm": Stage(train_rhythm, lambda _: [], uses_curves=True),
}
