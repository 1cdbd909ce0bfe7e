"""Compute each group's phase template from the cines."""

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import STAGE_FILES, PhaseConfig
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.groups import TEMPLATE_FRAMES, GroupPrior, Templates, mean_phase
from PhaseFlowCore.metrics.phase import phase_at, smoothed
from PhaseFlowCore.model.weights import load_statistics, statistics_bytes
from PhaseFlowCore.training.paper.samples import cached_cycles, heart_phase
from PhaseFlowCore.training.paper.settings import PaperRecipe
from PhaseFlowCore.training.priors import group_index, heart_statistics
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS

_NO_CINE = "No training patient has a cine that shows the LV; add their patientNNN_4d.nii.gz files."


def template_patients(run: Run) -> list[Patient]:
    """Return the groups' patients, or everybody if those have no cine or a model is being adapted to a site."""
    patients = run.fully_labelled.patients(*run.recipe_as(PaperRecipe).training.template_splits)
    grouped = [patient for patient in patients if run.group_of(patient)]
    return grouped if not run.source and any(patient.cine for patient in grouped) else patients


def check_cines(run: Run) -> None:
    """Refuse data from which no template can come."""
    if not (run.inherited("phase") or any(patient.cine for patient in template_patients(run))):
        raise InputError(_NO_CINE)


def train_phase(run: Run) -> bytes:
    """Fit the templates. A site's cines join those of the model that it fine-tunes."""
    recipe, patients = run.recipe_as(PaperRecipe), template_patients(run)
    config, cases = recipe.model.phase, cached_cycles(run, patients)
    recorded = [
        (patient_phases(case["areas"], config, recipe.training.template_curves), group)
        for group, case in zip(_groups(run, patients), cases, strict=True)
        if case["areas"].any()
    ]
    if run.source and run.inherited("phase"):
        earlier = load_statistics(Templates, run.source / STAGE_FILES["phase"])
        same_names = not run.group_cohort or (
            run.group_cohort.has_groups and ModelFolder.read(run.source).groups.all_five
        )
        groups = earlier.example_groups if same_names else np.full(len(earlier.examples), group_index(None))
        recorded += zip(earlier.examples, groups, strict=True)
    if not recorded:
        raise InputError(_NO_CINE)
    examples, groups = (np.array(column) for column in zip(*recorded, strict=True))
    return statistics_bytes(fit_templates(examples, groups, config))


def _groups(run: Run, patients: list[Patient]) -> list[int]:
    """Where the groups stay those of the model that is fine-tuned, it classifies the patients who have none."""
    known = [group_index(run.group_of(patient)) for patient in patients]
    if run.group_cohort or not run.source:
        return known
    prior = load_statistics(GroupPrior, run.source / STAGE_FILES["prior"])
    guessed = [int(prior.group_probabilities(measures[0]).argmax()) for measures in heart_statistics(run, patients)[0]]
    return [group if group >= 0 else guess for group, guess in zip(known, guessed, strict=True)]


def example_phases(curve: np.ndarray, config: PhaseConfig) -> np.ndarray:
    """Return (TEMPLATE_FRAMES,) phases from one patient's (t,) LV sizes, which start at ED."""
    phases = heart_phase(curve, 1 + int(smoothed(curve)[1:].argmin()), config)
    return phase_at(phases, np.arange(TEMPLATE_FRAMES) / TEMPLATE_FRAMES)


def patient_phases(areas: np.ndarray, config: PhaseConfig, curves: str) -> np.ndarray:
    """Return `example_phases` of (slices, t) LV `areas`: of their sum, or the mean over the slices whose LV changes."""
    if curves == "heart" or not (changing := np.ptp(areas, axis=1) > 0).any():
        return example_phases(areas.sum(0), config)
    return np.mean([example_phases(curve, config) for curve in areas[changing]], axis=0)


def fit_templates(examples: np.ndarray, groups: np.ndarray, config: PhaseConfig) -> Templates:
    """Average (n, t) `example_phases` by their (n,) `group_index` values. A group with no cine takes everybody's."""
    weights = [groups == group if group in groups else np.ones(len(groups)) for group in range(len(GROUPS))]
    return Templates(np.array([mean_phase(examples, weight, config) for weight in weights]), examples, groups)
