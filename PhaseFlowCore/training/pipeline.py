"""Run the training stages into a model folder, going on where an earlier run stopped."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import yaml
from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.folder import CARD_FILE, CONFIG_FILE, FORMAT_VERSION, STAGE_FILES
from PhaseFlowCore.training.labelling import label_cines
from PhaseFlowCore.training.model_card import model_card
from PhaseFlowCore.training.motion_stage import train_motion
from PhaseFlowCore.training.phase_stage import train_phase
from PhaseFlowCore.training.prior_stage import train_prior
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.segmentation_stage import train_segmentation
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.training.vae_stage import train_vae
from PhaseFlowCore.whole_files import write_whole

_TRAINERS: dict[str, Callable[[Run], bytes]] = {
    "locator": partial(train_segmentation, stage="locator"),
    "segmenter": partial(train_segmentation, stage="segmenter"),
    "phase": train_phase,
    "prior": train_prior,
    "vae": train_vae,
    "motion": train_motion,
}
_SEGMENTERS = ("locator", "segmenter")
_NEEDS = {"phase": _SEGMENTERS, "prior": _SEGMENTERS, "vae": _SEGMENTERS, "motion": (*_SEGMENTERS, "vae")}
_LEAST_PATIENTS = 2


def train(
    data: Path,
    folder: Path,
    recipe: Recipe,
    fabric: Fabric,
    *,
    only: str | None = None,
    cache: Path | None = None,
    source: Path | None = None,
) -> list[str]:
    """Train what is missing or outdated, or the stage `only` afresh. Returns the stages that are still to do.

    `cache` keeps the prepared images for later runs. Without it they leave the model folder once it is whole.
    `source` is a model to fine-tune; it also labels the cines in `data` that have no labels.
    """
    _refuse_other_folders(folder, only, source)
    cache = cache or folder / "training" / "cache"
    with fabric.rank_zero_first():
        model_labelled = label_cines(data, source, cache, fabric.device.type) if source else []
    run = Run(recipe, read_cohort(data, recipe.training.seed, model_labelled), folder, cache, fabric, source)
    if len(run.network_patients) < _LEAST_PATIENTS:
        raise InputError(f"{data} has fewer than {_LEAST_PATIENTS} patients to train on; add some, or mend its split.")
    _refuse_to_overwrite(run, only)
    fabric.barrier()
    if fabric.is_global_zero:
        (folder / "training").mkdir(parents=True, exist_ok=True)
        config = {"format_version": FORMAT_VERSION} | json.loads(json.dumps(asdict(recipe)))
        write_whole(folder / CONFIG_FILE, yaml.safe_dump(config, sort_keys=False, default_flow_style=None).encode())
    for stage in [only] if only else STAGE_FILES:
        if only or not _is_current(run, stage):
            _run_stage(run, stage)
    remaining = [stage for stage in STAGE_FILES if not _is_current(run, stage)]
    if not remaining and fabric.is_global_zero:
        write_whole(folder / SEEN_FILE, seen_patients_bytes(run.network_patients + run.development_patients, source))
        write_whole(folder / CARD_FILE, model_card(run).encode())
        shutil.rmtree(folder / "training" / "cache", ignore_errors=True)
    return remaining


def _run_stage(run: Run, stage: str) -> None:
    checkpoint, inputs = run.checkpoint(stage), _inputs(run, stage)
    if run.fabric.is_global_zero and (_recorded(run, stage, "started") != inputs or not checkpoint.exists()):
        shutil.rmtree(checkpoint.parent, ignore_errors=True)
        checkpoint.parent.mkdir()
        write_whole(_record_path(run, stage, "started"), json.dumps(inputs).encode())
    run.fabric.barrier()
    content = _TRAINERS[stage](run)
    if run.fabric.is_global_zero:
        write_whole(run.folder / STAGE_FILES[stage], content)
        write_whole(_record_path(run, stage, "done"), json.dumps(inputs).encode())
        checkpoint.unlink(missing_ok=True)
    run.fabric.barrier()


def _refuse_other_folders(folder: Path, only: str | None, source: Path | None) -> None:
    if source and source.resolve() == folder.resolve():
        raise InputError(f"Fine-tuning would replace the model {source} that it starts from; choose a new folder.")
    is_ours = (folder / "training").is_dir() or (only and (folder / CONFIG_FILE).is_file())
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not is_ours):
        raise InputError(f"{folder} already holds something other than a training run; choose a new folder.")


def _refuse_to_overwrite(run: Run, only: str | None) -> None:
    """Finished work is replaced only when its stage is named, or when a stage that it builds on has changed."""
    folder = run.folder
    for stage in STAGE_FILES:
        if only and stage in _NEEDS.get(only, ()) and not (folder / STAGE_FILES[stage]).exists():
            raise InputError(f"The stage {only} needs the stage {stage}, which {folder} lacks; train that first.")
        done = _recorded(run, stage, "done")
        if not only and done and done["settings"] != _settings_hash(run, stage):
            raise InputError(
                f"The stage {stage} in {folder} was trained with other settings or patients; "
                f"give the same ones, choose a new folder, or replace it with --stage {stage}."
            )


def _is_current(run: Run, stage: str) -> bool:
    return (run.folder / STAGE_FILES[stage]).exists() and _recorded(run, stage, "done") == _inputs(run, stage)


def _inputs(run: Run, stage: str) -> dict[str, str]:
    files = {need: run.folder / STAGE_FILES[need] for need in _NEEDS.get(stage, ())}
    hashes = {need: _hash(path.read_bytes()) for need, path in files.items() if path.exists()}
    return hashes | {"settings": _settings_hash(run, stage)}


def _settings_hash(run: Run, stage: str) -> str:
    model, training = run.recipe.model, run.recipe.training
    moving = (model.flow, model.decoder, model.anatomy_widths, model.ef_control)
    settings = {
        "locator": (model.locator, training.locator),
        "segmenter": (model.segmenter, training.segmenter),
        "phase": model.phase,
        "prior": (),
        "vae": (model.vae, model.view, training.vae, training.losses.kl),
        "motion": (model.view, model.phase, moving, training.motion, training.losses, training.image_loss_tau),
    }[stage]
    patients = run.development_patients if stage in ("phase", "prior") else run.network_patients
    inputs = settings, training.seed, [patient.name for patient in patients], _hash(run.inherited(stage) or b"")
    return _hash(json.dumps(inputs, default=_stated_fields).encode())


def _stated_fields(settings: object) -> dict[str, object]:
    """Leaves out what is not set, so that a later release's new options do not outdate a run."""
    return {name: value for name, value in vars(settings).items() if value is not None}


def _record_path(run: Run, stage: str, state: str) -> Path:
    return run.folder / "training" / f"{stage}.{state}.json"


def _recorded(run: Run, stage: str, state: str) -> dict[str, str] | None:
    path = _record_path(run, stage, state)
    return json.loads(path.read_bytes()) if path.exists() else None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
