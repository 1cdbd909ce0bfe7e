"""Plain predictions that a model must beat. All are fitted on other patients, and are given the experts' ED labels."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.evaluation.scoring import Scores, score_curve, score_ef, score_frames
from PhaseFlowCore.motion.phase import contraction, phase_at
from PhaseFlowCore.training.cohort import Patient
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


def _volume_features(patient: Patient) -> np.ndarray:
    labels = patient.labels(patient.ed)
    volumes = [np.count_nonzero(labels.voxels == label) * labels.voxel_volume_ml for label in (RV, MYOCARDIUM, LV)]
    return np.append(np.log1p(volumes), 1)


def _true_ef(patient: Patient) -> float:
    at_ed, at_es = (np.count_nonzero(patient.labels(frame).voxels == LV) for frame in (patient.ed, patient.es))
    return 100 * (1 - at_es / max(1, at_ed))


@dataclass(frozen=True, eq=False)
class EfBaselines:
    mean: float
    group_means: dict[str, float]
    slopes: np.ndarray
    """Of the EF on the logarithms of the three ED volumes, and a constant."""

    @classmethod
    def fit(cls, patients: list[Patient]) -> "EfBaselines":
        efs, groups = np.array([_true_ef(patient) for patient in patients]), np.array([p.group for p in patients])
        slopes = np.linalg.lstsq(np.array([_volume_features(patient) for patient in patients]), efs, rcond=None)[0]
        return cls(efs.mean(), {str(group): efs[groups == group].mean() for group in set(groups)}, slopes)

    def score(self, patient: Patient, cycle: Cycle, template: np.ndarray) -> dict[str, Scores]:
        """Each baseline's curve is its EF times one `template` of phases for everybody."""
        frames = cycle.images.shape[1]
        shape = contraction(phase_at(template, np.arange(frames) / frames))
        at_ed = np.count_nonzero(cycle.labels[cycle.whole, 0] == LV)
        efs = {
            "mean_ef": self.mean,
            "ef_from_ed_volumes": float(np.clip(_volume_features(patient) @ self.slopes, 0, 100)),
            "true_group_mean_ef": self.group_means.get(patient.group, self.mean),
        }
        return {
            name: score_ef(cycle, ef) | (score_curve(cycle, at_ed * (1 - ef / 100 * shape)) if at_ed else {})
            for name, ef in efs.items()
        }


def score_ed_repeated(cycle: Cycle) -> Scores:
    return score_frames(cycle, *(np.broadcast_to(array[:, :1], array.shape) for array in (cycle.images, cycle.labels)))
