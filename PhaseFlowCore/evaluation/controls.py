"""Whether a requested EF is met, and whether it leaves the other ventricle alone."""

import numpy as np

from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Given
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.options import EF_RANGE
from PhaseFlowCore.vocabulary import LV, RV

ASKED_EFS = {"ef": (30.0, 65.0), "rv_ef": (30.0, 60.0)}


def _controlled(given: Given) -> dict[str, int]:
    """The options that set an EF for this model and heart, and their ventricles."""
    has_rv = given.engine.model.config.spatial and given.prepared.anchor.anatomy.areas[RV].any()
    return {"ef": LV, "rv_ef": RV} if has_rv else {"ef": LV}


def true_efs(given: Given, cycle: Study) -> dict[str, float]:
    """As options."""
    return {name: float(np.clip(cycle.ejection_fraction(one), *EF_RANGE)) for name, one in _controlled(given).items()}


def score_controls(given: Given, cycle: Study, pathology: str) -> Scores:
    """In points, the worse of a weak and a strong request: how far it is missed, and the other ventricle dragged."""

    def efs(**asked: float) -> np.ndarray:
        labels = given.run("synthesize", frames=2, pathology=pathology, **asked).labels
        return np.array([ejection_fraction(*sizes) for sizes in label_counts(np.moveaxis(labels, 3, 0))[[LV, RV]]])

    plain, scores = efs(), {}
    for own, name in enumerate(_controlled(given)):
        reached = np.array([efs(**{name: ef}) for ef in ASKED_EFS[name]])
        scores[f"asked_{name}_miss"] = float(np.abs(reached[:, own] - ASKED_EFS[name]).max())
        scores[f"asked_{name}_drag"] = float(np.abs(reached - plain)[:, 1 - own].max())
    return scores
