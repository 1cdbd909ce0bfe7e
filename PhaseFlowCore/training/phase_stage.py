"""Compute each group's phase template from the cines."""

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.config import PhaseConfig
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.phase import phase_at, smoothed
from PhaseFlowCore.model.records import load_record, record_bytes
from PhaseFlowCore.model.templates import TEMPLATE_FRAMES, Templates, mean_phase
from PhaseFlowCore.training.cycles import heart_phase
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS


def example_phases(curve: np.ndarray, config: PhaseConfig) -> np.ndarray:
    """(TEMPLATE_FRAMES,) phases from one patient's (t,) LV sizes, ED first."""
    phases = heart_phase(curve, 1 + int(smoothed(curve)[1:].argmin()), config)
    return phase_at(phases, np.arange(TEMPLATE_FRAMES) / TEMPLATE_FRAMES)


def fit_templates(examples: np.ndarray, groups: np.ndarray, config: PhaseConfig) -> Templates:
    """From (n, t) `example_phases` and (n,) indices into GROUPS. A group with no cine takes everybody's."""
    weights = [groups == group if group in groups else np.ones(len(groups)) for group in range(len(GROUPS))]
    return Templates(np.array([mean_phase(examples, weight, config) for weight in weights]), examples, groups)


def train_phase(run: Run) -> bytes:
    patients, config = run.development_patients, run.recipe.model.phase
    recorded = [
        (example_phases(case["areas"].sum(0), config), GROUPS.index(patient.group))
        for patient, case in zip(patients, observations(run, patients), strict=True)
        if case["areas"].any()
    ]
    if run.source:
        earlier = load_record(Templates, run.source / STAGE_FILES["phase"])
        recorded += zip(earlier.examples, earlier.example_groups, strict=True)
    if not recorded:
        raise InputError("No training patient has a cine that shows the LV; add their patientNNN_4d.nii.gz files.")
    examples, groups = (np.array(column) for column in zip(*recorded, strict=True))
    return record_bytes(fit_templates(examples, groups, config))
