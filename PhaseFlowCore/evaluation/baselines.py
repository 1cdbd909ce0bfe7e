"""Plain predictions that a model must beat. All are fitted within the cohort, and are given the experts' ED labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.evaluation.scoring import score_curve, score_ef, score_frames
from PhaseFlowCore.evaluation.subjects import Contestant, Prediction, Subject
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.model.phase import contraction, phase_at
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_TITLES = {
    "mean_ef": "Mean EF",
    "ef_from_ed_volumes": "EF regressed on ED volumes",
    "true_group_mean_ef": "True group's mean EF",
}


def _volume_features(labels: Stack) -> np.ndarray:
    volumes = [np.count_nonzero(labels.voxels == label) * labels.voxel_volume_ml for label in (RV, MYOCARDIUM, LV)]
    return np.append(np.log1p(volumes), 1)


def _example(patient: Patient) -> tuple[np.ndarray, float]:
    ed, es = patient.labels(patient.ed), patient.labels(patient.es)
    return _volume_features(ed), ejection_fraction(np.sum(ed.voxels == LV), np.sum(es.voxels == LV))


@dataclass(frozen=True, eq=False)
class EfBaselines:
    mean: float
    group_means: dict[str, float]
    """By the cohort's own names for diseases."""
    slopes: np.ndarray
    """Of the EF on the logarithms of the three ED volumes, and a constant."""

    @classmethod
    def fit(cls, patients: list[Patient]) -> "EfBaselines":
        features, efs = map(np.array, zip(*map(_example, patients), strict=True))
        groups = np.array([patient.disease for patient in patients])
        slopes = np.linalg.lstsq(features, efs, rcond=None)[0]
        return cls(efs.mean(), {str(group): efs[groups == group].mean() for group in set(groups)}, slopes)

    def predict(self, name: str, template: np.ndarray, subject: Subject) -> Prediction:
        """The curve is the baseline's EF times one `template` of phases for everybody."""
        patient = subject.patient
        ef = {
            "mean_ef": self.mean,
            "ef_from_ed_volumes": float(np.clip(_volume_features(patient.labels(patient.ed)) @ self.slopes, 0, 100)),
            "true_group_mean_ef": self.group_means.get(patient.disease, self.mean),
        }[name]
        cycle, frames = subject.cycle, subject.cycle.images.shape[1]
        shape = contraction(phase_at(template, np.arange(frames) / frames))
        curve = np.count_nonzero(cycle.labels[cycle.whole, 0] == LV) * (1 - ef / 100 * shape)
        return Prediction(score_ef(cycle, ef) | (score_curve(cycle, curve) if curve[0] else {}))


def _ed_repeated(subject: Subject) -> Prediction:
    cycle = subject.cycle
    cine, labels = (np.broadcast_to(array[:, :1], array.shape) for array in (cycle.images, cycle.labels))
    return Prediction(score_frames(cycle, cine, labels), cine)


def plain_baselines(fitted_on: list[Patient], template: np.ndarray) -> list[Contestant]:
    """With nobody to fit to, only the ED image repeated."""
    methods = [Contestant("ed_repeated", "ED repeated", _ed_repeated)]
    if fitted_on:
        fitted = EfBaselines.fit(fitted_on)
        methods += [Contestant(name, title, partial(fitted.predict, name, template)) for name, title in _TITLES.items()]
    return methods
