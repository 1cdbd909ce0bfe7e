"""Fit the estimate of contour quality and the segments' normal ranges, by measuring ED and ES as a user would."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage, optimize

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.model import Calibration, Model
from PhaseFlowCore.metrics.segments import NormalRanges, measure_segments
from PhaseFlowCore.model.weights import load_statistics, statistics_bytes
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.analysis import Analysis
from PhaseFlowCore.pipeline.engine import Cache, Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.quality.contours import FEATURES, LARGE_EF_ERRORS, VENTRICLES, QualityModel, contour_features
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.labels import ejection_fraction
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import LV

NORMAL = "NOR"
AKINETIC_PERCENT = 10.0
"""A segment that thickens by less than this should be marked."""

_FEWEST_PATIENTS, _FEWEST_NORMAL, _FEWEST_COMPARED = 40, 15, 10
# The segmenter is surer and more often right on the patients that it learned from, so the others count for more.
_UNSEEN_WEIGHT = 3.0
_DEGRADED_WEIGHT = 0.5
# The features are pulled towards equal parts in the error, as if by this many patients, since large errors are few.
_PRIOR_PATIENTS = 20
# A feature that a cohort hardly shows must not get a huge weight from that pull.
_LEAST_SIZES = np.array([0.1 if name == "artefact" else 2.0 for name in FEATURES])
# Both lie under their targets of 1 in 6 and 1 in 10, since new patients fare a little worse than those of the fit.
_NEEDLESS_REVIEWS, _NORMAL_MARKS = 0.15, 0.085
# Even where other warnings use up the needless reviews, the worst contours are still named.
_LEAST_NEEDLESS = 0.04
# No review is called for while the expected error is under this fraction of a large one.
_LEAST_LIMIT = 0.3
_LEAST_SHORTENING_PERCENT = 2.0
# A wall that thickens this much is not hypokinetic, however much more most normal ones do.
_AMPLE_THICKENING_PERCENT = 35.0
_LARGE = np.array(list(LARGE_EF_ERRORS.values()))


class Outcome(NamedTuple):
    """What `measure` made of one pair of stacks."""

    features: np.ndarray
    """(2, FEATURES)."""
    errors: np.ndarray
    """(2,): the LV's and the RV's EF minus the experts', in points."""
    has_other_review: bool
    """A warning other than of doubtful contours calls for review."""
    is_clean: bool
    is_seen: bool
    """The segmenter learned from this patient."""


class WallMotion(NamedTuple):
    """One patient's (16,) segments at ES, in percent. They are NaN where not measured."""

    strain: np.ndarray
    thickening: np.ndarray
    expert_thickening: np.ndarray
    is_normal: bool


def train_calibration(run: Run) -> bytes:
    """Return calibration.json. A part that the cohort is too small for stays the source's or the shipped model's."""
    kept, patients = load_statistics(Calibration, run.fallback("calibration")), run.reference_patients
    if len(patients) < _FEWEST_PATIENTS and sum(one.disease == NORMAL for one in patients) < _FEWEST_NORMAL:
        return statistics_bytes(kept)
    engine = Engine(Model.of(ModelFolder.read(run.folder), run.fabric.device.type))
    seen, outcomes, walls = {patient.folder for patient in run.network_patients}, [], []
    for place, patient in enumerate(tracked(patients, "calibration", len(patients), show=run.fabric.is_global_zero)):
        random = np.random.default_rng([run.recipe.training.seed, place])
        own, wall = observe(engine, patient, random, is_seen=patient.folder in seen)
        outcomes += own
        walls += [wall] if wall else []
    quality = fit_quality(outcomes) if len(walls) >= _FEWEST_PATIENTS else kept.quality
    return statistics_bytes(Calibration(**asdict(quality), **asdict(fit_normal_ranges(walls, kept.normal))))


def observe(
    engine: Engine, patient: Patient, random: Generator, *, is_seen: bool
) -> tuple[list[Outcome], WallMotion | None]:
    """Measure a patient's ED and ES, and a degraded copy of them. Stacks that are refused give nothing."""
    ed, es = patient.image(patient.ed), patient.image(patient.es)
    labels = patient.labels(patient.ed).voxels, patient.labels(patient.es).voxels
    efs = [ejection_fraction(*(np.count_nonzero(one == label) for one in labels)) for label in VENTRICLES.values()]

    def outcome(analysis: Analysis, *, is_clean: bool) -> Outcome:
        errors = np.array([analysis.study.ejection_fraction(label) for label in VENTRICLES.values()]) - efs
        others = (notice for notice in analysis.notices if not notice.code.endswith("contours_doubtful"))
        has_other_review = any(notice.severity == "review" for notice in others)
        return Outcome(contour_features(analysis.study), errors, has_other_review, is_clean, is_seen)

    outcomes, wall, inputs, cache = [], None, Inputs(ed, es=es), Cache()
    with suppress(InputError):
        outcomes.append(outcome(engine.analyse("measure", inputs, Options(), cache=cache), is_clean=True))
        result = engine.run("measure", inputs, Options(), cache=cache)
        assert result.segments is not None and result.segments.es_circumferential_strain_percent is not None
        wall = WallMotion(
            result.segments.es_circumferential_strain_percent,
            result.segments.thickening_percent,
            expert_thickening(result, labels, ed.affine),
            patient.disease == NORMAL,
        )
    with suppress(InputError):
        ed, es = degraded(ed, es, labels[0] == LV, random)
        analysis = engine.analyse("measure", Inputs(ed, es=es), Options())
        outcomes.append(outcome(analysis, is_clean=False))
    return outcomes, wall


def expert_thickening(result: Result, labels: tuple[np.ndarray, np.ndarray], affine: np.ndarray) -> np.ndarray:
    """Return the (16,) thickening of a measured pair's own segments, by the experts' (x, y, z) labels at ED and ES."""
    assert result.wall is not None
    times, frames = np.full(2, np.nan), np.ones(2, bool)
    return measure_segments(labels, affine, result.wall, result.displacement, 1, times, frames)[0].thickening_percent


def degraded(ed: Stack, es: Stack, cavity: np.ndarray, random: Generator) -> tuple[Stack, Stack]:
    """Return both stacks with two random faults of a poor scan. `cavity` is the LV's (x, y, z) mask at ED.

    Clean scans have too few large errors to fit to. These faults are not the segmenter's augmentations, so that they
    are new to it even in a patient that it has seen.
    """
    images = np.stack([np.moveaxis(stack.voxels, ed.slice_axis, 2) for stack in (ed, es)], 3).astype(np.float32)
    cavity, spacing = np.moveaxis(cavity, ed.slice_axis, 2), np.delete(ed.spacing, ed.slice_axis)
    images = (images - images.min()) / max(float(np.median(images[cavity, 0]) - images.min()), 1e-9)
    offsets = (np.indices(cavity.shape[:2]).T - np.argwhere(cavity).mean(0)[:2]).transpose(1, 0, 2) * spacing

    def blurred(images: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(images, (*random.uniform(1.5, 4, 2) / spacing, 0, 0))

    def ghosted(images: np.ndarray) -> np.ndarray:
        axis, strength = random.integers(2), random.uniform(0.2, 0.45)
        return (1 - strength) * images + strength * np.roll(images, round(random.uniform(8, 40) / spacing[axis]), axis)

    def shaded(images: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(offsets - random.normal(0, 30, 2), axis=2)[..., None, None]
        return images * (1 - random.uniform(0.6, 0.95) * np.exp(-((distances / random.uniform(20, 50)) ** 2)))

    def saturated(images: np.ndarray) -> np.ndarray:
        return np.minimum(images, random.uniform(0.4, 0.8)) ** random.uniform(0.5, 1)

    def thickened(images: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter1d(images, random.uniform(0.5, 0.9), 2, mode="nearest")

    faults: list[Callable[[np.ndarray], np.ndarray]] = [blurred, ghosted, shaded, saturated, thickened]
    for index in random.choice(len(faults), 2, replace=False):
        images = faults[index](images)
    images = np.abs(images + random.uniform(0, 0.08) * random.standard_normal(images.shape, np.float32))
    first, second = np.moveaxis(images.astype(np.float32), (3, 2), (0, 1 + ed.slice_axis))
    return replace(ed, voxels=first), replace(es, voxels=second)


def fit_quality(outcomes: Sequence[Outcome]) -> QualityModel:
    """Fit each ventricle's mean absolute EF error, and set the limits as low as the needless reviews allow."""
    features, errors, has_other_review, is_clean, is_seen = map(np.array, zip(*outcomes, strict=True))
    errors, weights = np.abs(errors), np.where(is_seen, 1, _UNSEEN_WEIGHT) * np.where(is_clean, 1, _DEGRADED_WEIGHT)
    fitted = np.array([_laplace_scale(features[:, side], errors[:, side], weights) for side in range(2)])
    # The chance of a large error depends only on this ratio, so one limit on it serves both ventricles.
    risks = ((features * fitted).sum(2) / _LARGE).max(1)
    # The limit is for new patients, so the risks of those that the segmenter has seen are raised to the others' level.
    if min(np.sum(is_clean & is_seen), np.sum(is_clean & ~is_seen)) >= _FEWEST_COMPARED:
        risks[is_seen] *= max(np.median(risks[is_clean & ~is_seen]) / np.median(risks[is_clean & is_seen]), 1)
    rest = weights * (is_clean & (errors <= _LARGE).all(1))
    allowed = max(_NEEDLESS_REVIEWS * rest.sum() - rest[has_other_review].sum(), _LEAST_NEEDLESS * rest.sum())
    order = np.argsort(-risks)
    is_too_many = np.cumsum((rest * ~has_other_review)[order]) > allowed
    return QualityModel(fitted, max(risks[order][is_too_many].max(initial=0), _LEAST_LIMIT) * _LARGE)


def _laplace_scale(features: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the non-negative coefficients of a Laplace distribution's scale, by reweighted least squares."""
    errors = errors.clip(max=40)  # a few total failures would set every coefficient
    scales, mean = np.ones(len(errors)), max(np.average(errors, weights=weights), 0.5)
    sizes = np.maximum(np.sqrt(np.average(features**2, axis=0, weights=weights)), _LEAST_SIZES)
    prior = np.sqrt(_PRIOR_PATIENTS) * np.diag(sizes / mean), np.full(len(sizes), np.sqrt(_PRIOR_PATIENTS) / len(sizes))
    for _ in range(10):
        rows = np.sqrt(weights) / scales
        coefficients = optimize.nnls(np.r_[features * rows[:, None], prior[0]], np.r_[errors * rows, prior[1]])[0]
        scales = np.sqrt(scales * (features @ coefficients).clip(0.5))
    return coefficients


def fit_normal_ranges(walls: Sequence[WallMotion], kept: NormalRanges) -> NormalRanges:
    """Return limits at some standard deviations from the normal hearts' medians, or `kept` if they are too few.

    Of the limits that mark few enough normal segments, those are chosen that mark most of the akinetic ones.
    """
    if sum(wall.is_normal for wall in walls) < _FEWEST_NORMAL:
        return kept
    strain, thickening, by_experts, is_normal = map(np.array, zip(*walls, strict=True))
    if np.isfinite(thickening + strain)[is_normal].sum(0).min() < _FEWEST_NORMAL / 2:
        return kept
    (usual_strain, strain_spread), (usual, spread) = (
        _median_and_spread(one[is_normal]) for one in (strain, thickening)
    )
    normal, akinetic = is_normal[:, None] & np.isfinite(thickening), by_experts < AKINETIC_PERCENT

    def ranges(deviations: tuple[float, float]) -> NormalRanges:
        least_strain = np.minimum(usual_strain + deviations[0] * strain_spread, -_LEAST_SHORTENING_PERCENT)
        most_strain = np.minimum(usual_strain - 2 * strain_spread, least_strain)
        least = np.clip(usual - deviations[1] * spread, AKINETIC_PERCENT, _AMPLE_THICKENING_PERCENT)
        return NormalRanges(np.stack([most_strain, least_strain]).round(1), least.round(1))

    def cost(limits: NormalRanges) -> tuple[float, int, float]:
        is_marked = (strain > limits.strain[1]) | (thickening < limits.thickening)
        marks = is_marked[normal].mean()
        return max(marks, _NORMAL_MARKS), -int(is_marked[akinetic].sum()), marks

    return min(map(ranges, product(np.arange(1.5, 2.55, 0.1), np.arange(1, 2.55, 0.05))), key=cost)


def _median_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and robust standard deviation, which is pulled halfway to that of all columns."""
    medians = np.nanmedian(values, 0)
    deviations = 1.4826 * np.abs(values - medians)
    return medians, (np.nanmedian(deviations, 0) + np.nanmedian(deviations)) / 2
