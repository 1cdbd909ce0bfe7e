"""Train the frozen stages once and then each entry, resuming where an earlier run stopped."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import Data
from PhaseFlowCore.cohorts.splits import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.folder import DESIGN_FILE, EFFORT_FILE, ExperimentFolder, working_in
from PhaseFlowCore.experiment.plan import Entry, Plan, data_of, picked
from PhaseFlowCore.experiment.rivals.designs import fit_network
from PhaseFlowCore.methods.config import ModelConfig
from PhaseFlowCore.methods.folder import CONFIG_FILE, ModelFolder, checksum, write_config
from PhaseFlowCore.model.settings import plain
from PhaseFlowCore.model.weights import weight_bytes
from PhaseFlowCore.storage.files import write_json, write_whole
from PhaseFlowCore.training.pipeline import check_training_data, fitted_patients, train_stages
from PhaseFlowCore.training.recipes import stages_of, stored_recipe
from PhaseFlowCore.training.run import SEGMENTERS, Run

# An entry fits these again if it learns from some of the cohorts alone.
_PRIORS = ("phase", "prior", "strength")
_TIMING = ("model.phase", "training.template_splits", "training.template_curves")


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
    lent, digest = _lent_files(model, plan.shared.model) if model else ({}, None)
    folder.adopt(plan, data, digest)

    shared = Run(plan.shared, data, folder.shared, cache or folder.path / "cache", fabric)
    _complete(shared, lent, frozen_files(plan.shared.model))
    later = replace(shared, recipe=plan.later or plan.shared, folder=folder.later)
    for entry in entries:
        with working_in(folder.of(entry)):
            fabric.print(f"{entry.name}: {'already trained' if folder.finished(entry) else 'training'}")
            if not folder.finished(entry):
                _train_entry(entry, folder, shared, later)


def frozen_files(config: ModelConfig) -> dict[str, str]:
    """Return the files of the stages that come before the motion, by stage."""
    return {stage: name for stage, name in config.stage_files.items() if stage not in ("motion", "calibration")}


def _lent_files(model: Path, config: ModelConfig) -> tuple[dict[str, bytes], str]:
    """Return those stages of `config` that this kind of `model` has, with its records, and a hash of the stages."""
    stored = ModelFolder.read(model)
    names = [name for stage, name in frozen_files(config).items() if stage in stored.config.stage_files]
    if missing := [name for name in names if not (model / name).is_file()]:
        raise InputError(f"The model folder {model} has no {missing[0]}; finish its training up to the motion.")
    files = _read(model, [*names, *(name for name in (CONFIG_FILE, SEEN_FILE) if (model / name).is_file())])
    return files, hashlib.sha256(b"".join(files[name] for name in names)).hexdigest()


def _train_entry(entry: Entry, folder: ExperimentFolder, shared: Run, later: Run) -> None:
    design, stages = entry.design, frozen_files(entry.design.recipe.model)
    everybody = replace(shared, recipe=design.recipe, folder=folder.of(entry))
    run = replace(everybody, data=data_of(entry, shared.data))
    if not (run.folder / DESIGN_FILE).exists():
        write_json(run.folder / DESIGN_FILE, plain(design))
    _put(run.folder, {SEEN_FILE: seen_patients_bytes(fitted_patients(everybody), shared.folder)})
    for stage, name in stages.items():
        source = shared if stage in shared.stages else later
        if stage not in source.stages or (design.cohorts and stage in _PRIORS):
            write_whole(run.folder / name, stages_of(run.recipe)[stage].train(run))
            continue
        if source is later:
            _complete(later, _read(shared.folder, [stages[one] for one in SEGMENTERS]), [stage])
        if stage == "phase" and picked(run.recipe, _TIMING) != picked(stored_recipe(source.folder), _TIMING):
            write_whole(run.folder / name, stages_of(run.recipe)[stage].train(run))
        else:
            _put(run.folder, _read(source.folder, [name]))

    run.checkpoint("motion").parent.mkdir(parents=True, exist_ok=True)
    network, steps = fit_network(design, run)
    write_whole(folder.weights(entry), weight_bytes(network))
    checksums = {name: checksum(run.folder / name) for name in (*stages.values(), folder.weights(entry).name)}
    groups = run.group_source if design.cohorts else ModelFolder.read(shared.folder).groups
    write_config(run.folder, run.recipe, groups, checksums)
    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    write_json(run.folder / EFFORT_FILE, {"steps": steps, "parameters": parameters})
    run.checkpoint("motion").unlink(missing_ok=True)


def _complete(run: Run, given: Mapping[str, bytes], stages: Iterable[str]) -> None:
    """Put the `given` files in the run's folder, and train those of the `stages` that it then lacks."""
    with working_in(run.folder):
        _put(run.folder, given)
        for stage in stages:
            if not (run.folder / run.stages[stage]).exists():
                train_stages(run, only=stage)


def _put(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            write_whole(folder / name, content)


def _read(folder: Path, names: list[str]) -> dict[str, bytes]:
    ModelFolder.read(folder).verify(names)
    return {name: (folder / name).read_bytes() for name in names}
