"""Train the frozen stages once and then each entry, going on where an earlier run stopped."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightning_fabric import Fabric
from torch import nn

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.experiment.cohort_choice import data_of
from PhaseFlowCore.experiment.folder import DESIGN_FILE, EFFORT_FILE, ExperimentFolder
from PhaseFlowCore.experiment.frozen import frozen_files, lent_files, owned, put, shared_files, train_shared
from PhaseFlowCore.experiment.methods import make_network, make_objective
from PhaseFlowCore.experiment.plan import Design, Entry, Plan
from PhaseFlowCore.model.checksums import checksum
from PhaseFlowCore.model.folder import STAGE_FILES, ModelFolder, write_config
from PhaseFlowCore.model.latent_flow import make_vae
from PhaseFlowCore.model.schema import plain
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.training.intake import check_training_data
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.phase_stage import train_phase
from PhaseFlowCore.training.prior_stage import train_prior
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import Recipe, stored_recipe
from PhaseFlowCore.training.spatial_stage import fit_spatial
from PhaseFlowCore.training.strength_stage import train_strength
from PhaseFlowCore.whole_files import write_whole

_PRIORS = {"phase": train_phase, "prior": train_prior, "strength": train_strength}


def train_experiment(
    data: Data,
    folder: ExperimentFolder,
    plan: Plan,
    fabric: Fabric,
    *,
    entries: Sequence[Entry],
    model: Path | None = None,
    cache: Path | None = None,
) -> None:
    """Train those of `entries` that are not finished. The frozen stages are `model`'s, or are trained first.

    Processes may share the folder: each waits for whatever it needs that another is training.
    """
    check_training_data(data, plan.shared.training)
    for entry in (entry for entry in entries if entry.design.cohorts):
        check_training_data(data_of(entry, data), plan.shared.training, show=False)
    lent, digest = lent_files(model, plan.shared.model) if model else ({}, None)
    folder.adopt(plan, data, digest)

    train_shared(shared := Run(plan.shared, data, folder.shared, cache or folder.path / "cache", fabric), lent)
    for entry in entries:
        with owned(folder.of(entry)):
            fabric.print(f"{entry.name}: {'already trained' if folder.finished(entry) else 'training'}")
            if not folder.finished(entry):
                _train_entry(entry, folder, shared)


def _train_entry(entry: Entry, folder: ExperimentFolder, shared: Run) -> None:
    design = entry.design
    everybody = replace(shared, recipe=design.recipe, folder=folder.of(entry))
    run, stages = replace(everybody, data=data_of(entry, shared.data)), frozen_files(design.recipe.model)
    files = {DESIGN_FILE: json.dumps(plain(design)).encode()} | shared_files(shared, design.recipe.model)
    put(run.folder, files | {SEEN_FILE: seen_patients_bytes(everybody.fitted_patients, shared.folder)})
    of_templates = stored_recipe(shared.folder) if "phase" in shared.stages else shared.recipe
    has_own_timing = _timing(design.recipe) != _timing(of_templates)
    for stage, train in _PRIORS.items():
        if stage in stages and (design.cohorts or (stage == "phase" and has_own_timing)):
            write_whole(run.folder / STAGE_FILES[stage], train(run))

    run.checkpoint("motion").parent.mkdir(parents=True, exist_ok=True)
    network, steps = _fitted(design, run)
    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    write_whole(folder.weights(entry), weight_bytes(network))
    checksums = {name: checksum(run.folder / name) for name in (*stages.values(), folder.weights(entry).name)}
    groups = run.group_source if design.cohorts else ModelFolder.read(shared.folder).groups
    write_config(run.folder, run.recipe, groups, checksums)
    write_whole(run.folder / EFFORT_FILE, json.dumps({"steps": steps, "parameters": parameters}).encode())
    run.checkpoint("motion").unlink(missing_ok=True)


def _fitted(design: Design, run: Run) -> tuple[nn.Module, int]:
    """The network, and the steps that it took."""
    network = run.seeded(partial(make_network, design))
    if isinstance(network, SpatialFlow):
        return network, fit_spatial(run, network)
    augment = run.recipe.training.motion.augment
    samples = MotionSamples(observations(run, run.network_patients), run.recipe, augment=augment)
    objective = make_objective(design, network, run.trained(make_vae(run.recipe.model), "vae"))
    return network, run.fit("motion", objective, samples)


def _timing(recipe: Recipe) -> tuple[object, ...]:
    """What the templates depend on."""
    return recipe.model.phase, recipe.training.template_splits, recipe.training.template_curves
