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
from PhaseFlowCore.experiment.plan import Entry, Plan, appearance_in, data_of, picked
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
    _complete(shared, lent, _before_motion(plan.shared.model))
    later = replace(shared, recipe=plan.later or plan.shared, folder=folder.later)

    def give_network(entry: Entry) -> None:
        twins = [one for one in plan.entries if one.design.moves_like(entry.design)]
        first = next(filter(folder.has_network, [entry, *twins]), twins[0])
        for one in (first, entry):
            with working_in(folder.of(one)):
                if not folder.has_network(one):
                    fabric.print(f"{one.name}: {'training' if one == first else f'takes the motion of {first.name}'}")
                    _train_entry(one, folder, shared, later, None if one == first else first)

    for entry in entries:
        if folder.finished(entry):
            fabric.print(f"{entry.name}: already trained")
            continue
        give_network(entry)
        if appearance_in(entry.design.recipe):
            if not folder.appearance.exists():
                give_network(teacher := next(one for one in plan.entries if appearance_in(one.design.recipe)))
                _train_appearance(replace(shared, recipe=teacher.design.recipe, folder=folder.of(teacher)), folder)
            _give_appearance(entry, folder)


def frozen_files(config: ModelConfig) -> dict[str, str]:
    """Return the files of the stages that entries share, by stage."""
    return {stage: name for stage, name in config.stage_files.items() if stage not in ("motion", "calibration")}


def _before_motion(config: ModelConfig) -> dict[str, str]:
    return {stage: name for stage, name in frozen_files(config).items() if stage != "appearance"}


def _lent_files(model: Path, config: ModelConfig) -> tuple[dict[str, bytes], str]:
    """Return those stages of `config` that this kind of `model` has, with its records, and a hash of the stages."""
    stored = ModelFolder.read(model)
    offered = frozen_files(stored.config) if stored.has("appearance") else _before_motion(stored.config)
    names = [name for stage, name in frozen_files(config).items() if stage in offered]
    if missing := [name for name in names if not (model / name).is_file()]:
        raise InputError(f"The model folder {model} has no {missing[0]}; finish its training up to the motion.")
    files = _read(model, [*names, *(name for name in (CONFIG_FILE, SEEN_FILE) if (model / name).is_file())])
    return files, hashlib.sha256(b"".join(files[name] for name in names)).hexdigest()


def _train_entry(entry: Entry, folder: ExperimentFolder, shared: Run, later: Run, twin: Entry | None) -> None:
    """Give an entry the stages up to its own network, which is that of its `twin` if it has one."""
    design, stages = entry.design, _before_motion(entry.design.recipe.model)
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

    own = folder.weights(entry).name
    if twin:
        weights, effort = _read(folder.of(twin), [own])[own], folder.effort(twin) or {}
    else:
        run.checkpoint("motion").parent.mkdir(parents=True, exist_ok=True)
        network, steps = fit_network(design, run)
        parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
        weights, effort = weight_bytes(network), {"steps": steps, "parameters": parameters}
    write_whole(run.folder / own, weights)
    (run.folder / folder.appearance.name).unlink(missing_ok=True)  # it comes next, with its hash
    checksums = {name: checksum(run.folder / name) for name in (*stages.values(), own)}
    groups = run.group_source if design.cohorts else ModelFolder.read(shared.folder).groups
    write_config(run.folder, run.recipe, groups, checksums)
    write_json(run.folder / EFFORT_FILE, effort)
    run.checkpoint("motion").unlink(missing_ok=True)


def _train_appearance(teacher: Run, folder: ExperimentFolder) -> None:
    """Train the appearance network on the warps of one entry, in its folder, and share it."""
    with working_in(teacher.folder):
        if not folder.appearance.exists():  # another process may have been training it
            _complete(teacher, {}, ["appearance"])
            _put(folder.shared, _read(teacher.folder, [folder.appearance.name]))


def _give_appearance(entry: Entry, folder: ExperimentFolder) -> None:
    name = folder.appearance.name
    with working_in(own := folder.of(entry)):
        files, stored = _read(folder.shared, [name]), ModelFolder.read(own)
        write_config(own, entry.design.recipe, stored.groups, {**stored.checksums, name: checksum(folder.appearance)})
        write_whole(own / name, files[name])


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
