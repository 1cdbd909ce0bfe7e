"""Run the training stages into a model folder, and resume where an earlier run stopped."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import Data, leaks, read_data, verify
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SEEN_FILE, in_usual_order, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.folder import CARD_FILE, GroupSource, ModelFolder, checksum, write_config
from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.storage.files import write_whole
from PhaseFlowCore.training.folder import (
    check_training_folder,
    claimed,
    inputs_of,
    mark,
    migrate_records,
    model_in,
    recorded,
)
from PhaseFlowCore.training.labelling import label_cines
from PhaseFlowCore.training.priors import group_patients
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.recipes import stages_of
from PhaseFlowCore.training.run import PARTLY_LABELLED, WORK, Run
from PhaseFlowCore.training.settings import Recipe, TrainingSettings
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE

_LEAST_PATIENTS = 2


def train(
    roots: Sequence[Path],
    folder: Path,
    recipe: Recipe,
    fabric: Fabric,
    *,
    only: str | None = None,
    cache: Path | None = None,
    source: Path | None = None,
) -> list[str]:
    """Train what is missing or outdated, or the stage `only` afresh. Return the stages that are still to do.

    `cache` keeps the prepared images for later runs. Without it they leave the model folder once it is whole.
    `source` is a model to fine-tune; it also labels the cines in `roots` that have no labels.
    """
    check_training_folder(folder, only, source)
    if source:
        ModelFolder.whole(source).verify()
    fabric.barrier()
    own_cache = folder / WORK / "cache"
    label = partial(label_cines, source=source, cache=cache or own_cache, device=fabric.device.type) if source else None
    with fabric.rank_zero_first():
        if label and not cache:
            mark(folder)
        data = read_data(roots, recipe.training.seed, label)
    check_training_data(data, recipe.training, show=fabric.is_global_zero)
    remaining = train_stages(Run(recipe, data, folder, cache or own_cache, fabric, source), only)
    if not (remaining or cache) and fabric.is_global_zero:
        shutil.rmtree(own_cache, ignore_errors=True)
    return remaining


def check_training_data(data: Data, settings: TrainingSettings, *, show: bool = True) -> None:
    """Refuse data with a bad file, too few patients, or a test patient whose scan is also trained on."""
    patients = data.patients(*DEVELOPMENT)
    verify(data, tracked(patients, "verifying", len(patients), show=show))
    if len(data.patients(*settings.network_splits)) < _LEAST_PATIENTS:
        raise InputError(
            f"The data has fewer than {_LEAST_PATIENTS} patients to train on; add some, or correct its split."
        )
    if found := leaks(data):
        raise InputError(f"The model would learn from its own test, as {', and '.join(found)}; keep each in one place.")


def train_stages(run: Run, only: str | None) -> list[str]:
    """Do what `train` does, with a folder and data that have been checked."""
    _check_data(run, only)
    _check_finished_stages(run, only)
    run.fabric.barrier()
    with claimed(run.folder) if run.fabric.is_global_zero else nullcontext():
        if run.fabric.is_global_zero:
            migrate_records(run)
            _write_config(run)
        run.fabric.barrier()
        _announce(run, [only] if only else [stage for stage in run.stages if not _is_current(run, stage)])
        for stage in [only] if only else run.stages:
            if only or not _is_current(run, stage):
                _run_stage(run, stage)
        remaining = [stage for stage in run.stages if not _is_current(run, stage)]
        if not remaining and run.fabric.is_global_zero:
            write_whole(run.folder / SEEN_FILE, seen_patients_bytes(fitted_patients(run), run.source))
            if not (run.folder / CARD_FILE).exists():  # its owner may have completed it
                write_whole(run.folder / CARD_FILE, _model_card(run).encode())
    return remaining


def fitted_patients(run: Run) -> list[Patient]:
    """Return every patient that some stage of the run learns from."""
    return list({one.folder: one for stage in stages_of(run.recipe).values() for one in stage.patients(run)}.values())


def _is_current(run: Run, stage: str) -> bool:
    return (run.folder / run.stages[stage]).exists() and recorded(run, stage, "done") == inputs_of(run, stage)


def _announce(run: Run, stages: list[str]) -> None:
    """Say how long each network will train, since a file of settings may shorten some and overlook another."""
    schedules = vars(run.recipe.training)
    if lengths := [f"{stage} for {schedules[stage].length}" for stage in stages if stage in schedules]:
        run.fabric.print(f"To train: {', '.join(lengths)}.", flush=True)


def _run_stage(run: Run, stage: str) -> None:
    work, inputs = run.work(stage), inputs_of(run, stage)
    run.fabric.barrier()
    if run.fabric.is_global_zero:
        work.begin(inputs)
    run.fabric.barrier()
    own = stages_of(run.recipe)[stage]
    # With nothing to learn from, a stage stays as it is in the model that is being fine-tuned.
    content = (not (own.patients(run) or own.uses_curves) and run.inherited(stage)) or own.train(run)
    if run.fabric.is_global_zero:
        _write_config(run, replacing=stage)  # so that no kill leaves the new file under the old hash
        write_whole(run.folder / run.stages[stage], content)
        _write_config(run)
        work.finish(inputs)
    run.fabric.barrier()


def _write_config(run: Run, replacing: str | None = None) -> None:
    earlier = model_in(run.folder)
    known, groups = (earlier.checksums, earlier.groups) if earlier else ({}, GroupSource())
    names = [name for stage, name in run.stages.items() if stage != replacing and (run.folder / name).exists()]
    checksums = {name: known.get(name) or checksum(run.folder / name) for name in names}
    write_config(run.folder, run.recipe, run.group_source if replacing == "prior" else groups, checksums)


def _check_data(run: Run, only: str | None) -> None:
    """Refuse now what a stage would refuse only after the earlier ones had been trained."""
    stages = stages_of(run.recipe)
    if only and only not in stages:
        way_out = f"set model.{only} in --config" if hasattr(run.recipe.model, only) else "another --preset"
        raise InputError(f"This model has no stage {only}; choose from {', '.join(stages)}, or {way_out}.")
    if only not in PARTLY_LABELLED and not run.source and len(run.network_patients) < _LEAST_PATIENTS:
        raise InputError(
            f"The data has fewer than {_LEAST_PATIENTS} fully labelled patients to train on, and partly labelled ones "
            "teach no motion; add some, or fine-tune a model with --from."
        )
    for name in [only] if only else stages:
        stages[name].check(run)


def _check_finished_stages(run: Run, only: str | None) -> None:
    """Finished work is replaced only when its stage is named, or when a stage that it builds on has changed."""
    folder, model = run.folder, model_in(run.folder)
    for stage in stages_of(run.recipe)[only].needs if only else run.stages:
        if not (path := folder / run.stages[stage]).exists():
            if only:
                raise InputError(f"The stage {only} needs the stage {stage}, which {folder} lacks; train that first.")
            continue
        if model and model.checksums.get(path.name) not in (None, checksum(path)):
            raise InputError(
                f"{path} has changed since it was trained; restore it, or replace it with --stage {stage}."
            )
        differences = [] if only else _differences(run, stage)
        if model and getattr(model.config, stage, None) != getattr(run.recipe.model, stage, None):
            differences = differences or ["other settings"]
        if differences:
            raise InputError(
                f"The stage {stage} in {folder} was trained with {' or '.join(differences)}; "
                f"give the same ones, choose a new folder, or replace it with --stage {stage}."
            )


def _differences(run: Run, stage: str) -> list[str]:
    """Say how a finished stage's settings and data differ from the run's."""
    # If the record of its end is lost, that of its start is the best evidence, unless a checkpoint is replacing it.
    started = None if run.checkpoint(stage).exists() else recorded(run, stage, "started")
    if not (then := recorded(run, stage, "done") or started):
        return []
    now, phrases = inputs_of(run, stage), {"settings": "other settings", "patients": "other patients, images or labels"}
    return [phrase for key, phrase in phrases.items() if then.get(key) != now[key]]


def _model_card(run: Run) -> str:
    """Begin the card that the model's owner is to complete."""
    patients = run.network_patients
    model_labelled = sum(patient.model_labelled for patient in patients)
    if cohort := run.group_cohort:
        names = ", ".join(in_usual_order({patient.disease for patient in group_patients(run)}))
        groups = f"mean what the cohort {cohort.name} means by {names}"
    else:
        groups = "are those of the model that it started from" if run.source else "are all alike"
    partly = len(run.segmenter_patients) - len(patients)
    learners = ", ".join(stage for stage in PARTLY_LABELLED if stage in run.stages)
    others = f"{partly} partly labelled patients also taught these stages: {learners}.\n" if partly else ""
    if "appearance" in run.stages:
        images = "Its appearance network repaints each warped image, so fine detail is generated and was not observed."
    else:
        images = "It has no appearance network, so each new image is a warp of acquired ones."
    config = run.recipe.model
    if isinstance(config, SpatialConfig) and config.spatial.long_axis_prior and config.spatial.through_plane:
        images += "\nThe LV's descent and twist follow a prior, and are never measured."
    return f"""# PhaseFlow model

{SYNTHETIC_NOTICE}

{"Fine-tuned" if run.source else "Trained"} by PhaseFlow {__version__} with the settings in `config.yaml`.
The networks learned from {len(patients)} patients, {model_labelled} of them model-labelled.
{others}{len(run.data.patients("test"))} test patients were held out.
Its groups {groups}.
{images}

The weights are bound by the terms of the data that they were trained on (for ACDC, CC BY-NC-SA 4.0). Before you pass
them on, add the data's source and credit here, and the results of `phaseflow evaluate DATA -o DIR --model THIS_FOLDER`.
"""
