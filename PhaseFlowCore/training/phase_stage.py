"""Compute each group's phase template from the cines."""

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.motion.phase import phase_at, smoothed
from PhaseFlowCore.synthesis.config import PhaseConfig
from PhaseFlowCore.synthesis.records import record_bytes
from PhaseFlowCore.synthesis.templates import TEMPLATE_FRAMES, Templates, mean_phase
from PhaseFlowCore.training.cycles import heart_phase
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS


def fit_templates(curves: list[np.ndarray], groups: np.ndarray, config: PhaseConfig) -> Templates:
    """From each patient's (t,) LV sizes, ED first, and index into GROUPS. A group with no cine takes everybody's."""
    times = np.arange(TEMPLATE_FRAMES) / TEMPLATE_FRAMES
    own = (heart_phase(curve, 1 + int(smoothed(curve)[1:].argmin()), config) for curve in curves)
    examples = np.array([phase_at(phases, times) for phases in own])
    weights = [groups == group if group in groups else np.ones(len(groups)) for group in range(len(GROUPS))]
    return Templates(np.array([mean_phase(examples, weight, config) for weight in weights]), examples, groups)


def train_phase(run: Run) -> bytes:
    patients = run.development_patients
    cases = zip(patients, observations(run, patients), strict=True)
    recorded = [(case["areas"].sum(0), GROUPS.index(patient.group)) for patient, case in cases if case["areas"].any()]
    if not recorded:
        raise InputError("No training patient has a cine that shows the LV; add their patientNNN_4d.nii.gz files.")
    curves, groups = zip(*recorded, strict=True)
    return record_bytes(fit_templates(list(curves), np.array(groups), run.recipe.model.phase))
