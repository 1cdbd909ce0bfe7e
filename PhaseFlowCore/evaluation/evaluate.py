"""Evaluate a model on a split of a cohort."""

from functools import partial
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.cohort import SPLITS, read_cohort
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.baselines import plain_baselines
from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.findings import examine
from PhaseFlowCore.evaluation.perceptual import NOT_ASKED, Backbones
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Method
from PhaseFlowCore.model.folder import ModelPath, resolve_model
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.training.settings import training_seed
from PhaseFlowCore.vocabulary import GROUPS


def held_out(cohort: dict[str, list[Patient]], split: str, model: Model) -> tuple[list[Patient], list[Method]]:
    """The patients of `split`, and the plain baselines, fitted to those of train and val who are not among them."""
    patients = [patient for name in (SPLITS if split == "all" else [split]) for patient in cohort[name]]
    if not patients:
        raise InputError(f"The data has no patient in its {split} split; choose another with --split.")
    others = [patient for patient in cohort["train"] + cohort["val"] if patient not in patients]
    return patients, plain_baselines(others, model.templates.expected(np.ones(len(GROUPS)), model.config.phase))


def evaluate(
    engine: Engine, model: ModelPath, data: Path, split: str, backbones: Backbones | str = NOT_ASKED
) -> Comparison:
    """`model` is the folder that `engine` runs. Text in place of `backbones` says why there are none."""
    patients, baselines = held_out(read_cohort(data, training_seed(model)), split, engine.model)
    models = [Method(name, protocol.title, partial(protocol.predict, engine)) for name, protocol in PROTOCOLS.items()]
    reason, loaded = (backbones, None) if isinstance(backbones, str) else (None, backbones)
    real, found = examine(patients, models + baselines, engine.model, loaded)
    pairs = [(other.name, found[0].name) for other in found[1:]]
    seen = count_seen(resolve_model(model), patients)
    return Comparison(split, seen, engine.model, real, found[: len(models)], found[len(models) :], pairs, reason, {})
