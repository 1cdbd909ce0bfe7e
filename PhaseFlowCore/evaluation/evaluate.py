"""Evaluate a model on a split of a cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.baselines import EfBaselines
from PhaseFlowCore.evaluation.protocols import score_patient
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.statistics import summarise_scores
from PhaseFlowCore.synthesis.engine import Engine
from PhaseFlowCore.training.cohort import SPLITS, read_cohort
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


@dataclass(frozen=True)
class CaseScores:
    case: str
    group: str
    method: str
    scores: Scores


def evaluate(engine: Engine, data: Path, split: str, seed: int) -> tuple[list[CaseScores], dict[str, Any]]:
    """Each case's scores and their summary. `seed` makes the split where `data` states none."""
    cohort = read_cohort(data, seed)
    patients = [patient for name in (SPLITS if split == "all" else [split]) for patient in cohort[name]]
    if not patients:
        raise InputError(f"{data} has no patient in its {split} split; choose another with --split.")
    fitted_on = [patient for patient in cohort["train"] + cohort["val"] if patient not in patients]
    baselines = EfBaselines.fit(fitted_on) if fitted_on else None
    rows = [
        CaseScores(patient.name, patient.group, method, scores)
        for patient in tracked(patients, "evaluating", len(patients))
        for method, scores in score_patient(engine, patient, baselines).items()
    ]
    methods = dict.fromkeys(row.method for row in rows)
    return rows, {
        "synthetic": True,
        "notice": SYNTHETIC_NOTICE,
        "split": split,
        "patients": len(patients),
        "model": {"name": engine.model.config.name, "fingerprint": engine.model.fingerprint},
        "version": __version__,
        "device": engine.device,
        "methods": {name: summarise_scores([row.scores for row in rows if row.method == name]) for name in methods},
    }
