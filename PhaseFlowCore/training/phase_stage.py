"""Compute each group's phase template from the cines."""

import numpy as np

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.config import PhaseConfig
from PhaseFlowCore.model.folder import STAGE_FILES, ModelFolder
from PhaseFlowCore.model.phase import phase_at, smoothed
from PhaseFlowCore.model.prior import Prior
from PhaseFlowCore.model.records import load_record, record_bytes
from PhaseFlowCore.model.templates import TEMPLATE_FRAMES, Templates, mean_phase
from PhaseFlowCore.training.cycles import heart_phase
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS

NO_CINE = "No training patient has a cine that shows the LV; add their patientNNN_4d.nii.gz files."


def example_phases(curve: np.ndarray, config: PhaseConfig) -> np.ndarray:
    """(TEMPLATE_FRAMES,) phases from one patient's (t,) LV sizes, ED first."""
    phases = heart_phase(curve, 1 + int(smoothed(curve)[1:].argmin()), config)
    return phase_at(phases, np.arange(TEMPLATE_FRAMES) / TEMPLATE_FRAMES)


def fit_templates(examples: np.ndarray, groups: np.ndarray, config: PhaseConfig) -> Templates:
    """From (n, t) `example_phases` and (n,) `group_index` values. A group with no cine takes everybody's."""
    weights = [groups == group if group in groups else np.ones(len(groups)) for group in range(len(GROUPS))]
    return Templates(np.array([mean_phase(examples, weight, config) for weight in weights]), examples, groups)


def group_index(group: str | None) -> int:
    """Into GROUPS. A patient of no group has -1, and counts only for the groups that have nobody."""
    return GROUPS.index(group) if group else -1


def patient_phases(areas: np.ndarray, config: PhaseConfig, curves: str) -> np.ndarray:
    """`example_phases` of (slices, t) LV `areas`: of their sum, or the mean over the slices whose LV changes."""
    if curves == "heart" or not (changing := np.ptp(areas, axis=1) > 0).any():
        return example_phases(areas.sum(0), config)
    return np.mean([example_phases(curve, config) for curve in areas[changing]], axis=0)


def train_phase(run: Run) -> bytes:
    patients, config = run.template_patients, run.recipe.model.phase
    recorded = [
        (patient_phases(case["areas"], config, run.recipe.training.template_curves), _group(run, patient, case))
        for patient, case in zip(patients, observations(run, patients), strict=True)
        if case["areas"].any()
    ]
    if run.source:
        earlier = load_record(Templates, run.source / STAGE_FILES["phase"])
        same_names = not run.group_cohort or (
            run.group_cohort.has_groups and ModelFolder.read(run.source).groups.all_five
        )
        groups = earlier.example_groups if same_names else np.full(len(earlier.examples), group_index(None))
        recorded += zip(earlier.examples, groups, strict=True)
    if not recorded:
        raise InputError(NO_CINE)
    examples, groups = (np.array(column) for column in zip(*recorded, strict=True))
    return record_bytes(fit_templates(examples, groups, config))


def _group(run: Run, patient: Patient, case: CachedArrays) -> int:
    """Where the groups stay those of the model that is fine-tuned, it places the patients who have none."""
    if (group := run.group_of(patient)) or run.group_cohort or not run.source:
        return group_index(group)
    prior = load_record(Prior, run.source / STAGE_FILES["prior"])
    return int(prior.group_probabilities(case["measures"][0]).argmax())
