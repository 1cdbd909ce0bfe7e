"""Run the training stages into a model folder, going on where an earlier run stopped."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, seen_patients_bytes
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.checksums import checksum
from PhaseFlowCore.model.folder import CARD_FILE, STAGE_FILES, GroupSource, write_config
from PhaseFlowCore.training.folder import WORK, check_training_folder, claimed, mark, model_in
from PhaseFlowCore.training.intake import check_training_data
from PhaseFlowCore.training.labelling import label_cines
from PhaseFlowCore.training.model_card import model_card
from PhaseFlowCore.training.motion_stage import train_motion
from PhaseFlowCore.training.phase_stage import NO_CINE, train_phase
from PhaseFlowCore.training.prior_stage import train_prior
from PhaseFlowCore.training.records import finished_with, inputs_of, migrate_records, needs_of, record, recorded
from PhaseFlowCore.training.rhythm_stage import train_rhythm
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.segmentation import train_segmentation
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.training.spatial_stage import train_spatial
from PhaseFlowCore.training.strength_stage import train_strength
from PhaseFlowCore.training.vae_stage import train_vae
from PhaseFlowCore.whole_files import write_whole

_TRAINERS: dict[str, Callable[[Run], bytes]] = {
    "locator": partial(train_segmentation, stage="locator"),
    "segmenter": partial(train_segmentation, stage="segmenter"),
    "phase": train_phase,
    "prior": train_prior,
    "strength": train_strength,
    "rhythm": train_rhythm,
    "vae": train_vae,
    "motion": lambda run: train_spatial(run) if run.recipe.model.spatial else train_motion(run),
}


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
    """Train what is missing or outdated, or the stage `only` afresh. Returns the stages that are still to do.

    `cache` keeps the prepared images for later runs. Without it they leave the model folder once it is whole.
    `source` is a model to fine-tune; it also labels the cines in `roots` that have no labels.
    """
    check_training_folder(folder, only, source)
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


def train_stages(run: Run, only: str | None) -> list[str]:
    """As `train`, for data that has been verified."""
    _check_stages(run, only)
    run.fabric.barrier()
    with claimed(run.folder) if run.fabric.is_global_zero else nullcontext():
        if run.fabric.is_global_zero:
            migrate_records(run)
            _write_config(run)
        run.fabric.barrier()
        for stage in [only] if only else run.stages:
            if only or not _is_current(run, stage):
                _run_stage(run, stage)
        remaining = [stage for stage in run.stages if not _is_current(run, stage)]
        if not remaining and run.fabric.is_global_zero:
            write_whole(run.folder / SEEN_FILE, seen_patients_bytes(run.fitted_patients, run.source))
            if not (run.folder / CARD_FILE).exists():  # its owner may have completed it
                write_whole(run.folder / CARD_FILE, model_card(run).encode())
    return remaining


def _run_stage(run: Run, stage: str) -> None:
    checkpoint, inputs = run.checkpoint(stage), inputs_of(run, stage)
    run.fabric.barrier()
    if run.fabric.is_global_zero and (recorded(run, stage, "started") != inputs or not checkpoint.exists()):
        for path in (checkpoint, *checkpoint.parent.glob("events.out.tfevents.*")):
            path.unlink(missing_ok=True)
        checkpoint.parent.mkdir(exist_ok=True)
        record(run, stage, "started", inputs)
    run.fabric.barrier()
    content = _TRAINERS[stage](run)
    if run.fabric.is_global_zero:
        _write_config(run, replacing=stage)  # so that no kill leaves the new file under the old hash
        write_whole(run.folder / STAGE_FILES[stage], content)
        _write_config(run)
        record(run, stage, "done", inputs)
        checkpoint.unlink(missing_ok=True)
    run.fabric.barrier()


def _write_config(run: Run, replacing: str | None = None) -> None:
    earlier = model_in(run.folder)
    known, groups = (earlier.checksums, earlier.groups) if earlier else ({}, GroupSource())
    names = [name for stage, name in run.stages.items() if stage != replacing and (run.folder / name).exists()]
    checksums = {name: known.get(name) or checksum(run.folder / name) for name in names}
    write_config(run.folder, run.recipe, run.group_source if replacing == "prior" else groups, checksums)


def _check_stages(run: Run, only: str | None) -> None:
    """Finished work is replaced only when its stage is named, or when a stage that it builds on has changed."""
    folder, model = run.folder, model_in(run.folder)
    if only and only not in run.stages:
        raise InputError(f"This model has no stage {only}; choose from {', '.join(run.stages)}, or another --preset.")
    has_cines = run.source or any(patient.cine for patient in run.template_patients)
    if only in (None, "phase") and "phase" in run.stages and not has_cines:
        raise InputError(NO_CINE)
    for stage in needs_of(run, only) if only else run.stages:
        if not (path := folder / STAGE_FILES[stage]).exists():
            if only:
                raise InputError(f"The stage {only} needs the stage {stage}, which {folder} lacks; train that first.")
            continue
        if model and model.checksums.get(path.name) not in (None, checksum(path)):
            raise InputError(
                f"{path} has changed since it was trained; restore it, or replace it with --stage {stage}."
            )
        if not only and (done := finished_with(run, stage)):
            inputs = inputs_of(run, stage)
            if other := [key for key in ("settings", "patients") if done.get(key) != inputs[key]]:
                what = {"settings": "other settings", "patients": "other patients, images or labels"}
                raise InputError(
                    f"The stage {stage} in {folder} was trained with {' or '.join(map(what.__getitem__, other))}; "
                    f"give the same ones, choose a new folder, or replace it with --stage {stage}."
                )


def _is_current(run: Run, stage: str) -> bool:
    return (run.folder / STAGE_FILES[stage]).exists() and recorded(run, stage, "done") == inputs_of(run, stage)
