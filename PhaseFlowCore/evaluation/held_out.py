"""The patients of each cohort that are scored, and the plain baselines that go with them."""

import sys
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.cohorts.curves import TimedCurve
from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS
from PhaseFlowCore.cohorts.verification import leaks, verify
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.baselines import plain_baselines
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.vocabulary import GROUPS


@dataclass(frozen=True)
class HeldOut:
    cohort: str
    has_groups: bool
    patients: list[Patient]
    baselines: list[Contestant]
    """Fitted to those of this cohort's train and val who are not among the patients."""


def held_out(data: Data, split: str, model: Model) -> list[HeldOut]:
    """For each cohort that has patients in `split`."""
    scored = _scored(split)
    verify(data, data.patients(*scored, *DEVELOPMENT))
    if not data.patients(*scored):
        raise InputError(f"The data has no patient in its {split} split; choose another with --split.")
    for leak in leaks(data) if "test" in scored else ():
        print(f"Warning: {leak}.", file=sys.stderr)
    template = model.templates.expected(np.ones(len(GROUPS)), model.config.phase)
    parts = []
    for cohort in data.cohorts:
        cohort = cohort if model.groups.all_five else cohort.without_groups()
        if patients := cohort.patients(*scored):
            others = cohort.patients(*(name for name in DEVELOPMENT if name not in scored))
            parts.append(HeldOut(cohort.name, cohort.has_groups, patients, plain_baselines(others, template)))
        else:
            print(f"Warning: leaving out {cohort.name}, which has no patient in its {split} split.", file=sys.stderr)
    return parts


def held_out_curves(data: Data, split: str) -> dict[str, list[TimedCurve]]:
    """By folder, for those that have timed curves in `split`."""
    curves = {cohort.name: cohort.curves(*_scored(split)) for cohort in data.curve_cohorts}
    for name in (name for name, members in curves.items() if not members):
        print(f"Warning: leaving out {name}, which has no curve in its {split} split.", file=sys.stderr)
    return {name: members for name, members in curves.items() if members}


def _scored(split: str) -> tuple[str, ...]:
    return SPLITS if split == "all" else (split,)
