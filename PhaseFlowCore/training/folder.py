"""The folder of a training run: whether it is ours, and what each of its stages was begun and finished with."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from PhaseFlowCore.cohorts.curves import digest_of
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SEEN_FILE, count_seen
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.folder import FORMAT_VERSION, ModelFolder
from PhaseFlowCore.storage.files import write_json
from PhaseFlowCore.storage.folders import Checkpointed, FolderKind, entries_of
from PhaseFlowCore.training.recipes import stages_of, stored_recipe
from PhaseFlowCore.training.run import WORK, Run

# ACDC's download also has a subfolder named like WORK, so only this file proves that a folder is ours.
_MARK = f"{WORK}/phaseflow-run.json"
_RUN = FolderKind("a training run", lambda folder, _: _is_run(folder))

State = Literal["started", "done"]
StageInputs = dict[str, Any]


def check_training_folder(folder: Path, only: str | None, source: Path | None) -> None:
    """Refuse a folder that is neither empty nor a run's. With `only`, a model that came without its logs will do."""
    if source and source.resolve() == folder.resolve():
        raise InputError(f"Fine-tuning would replace the model {source} that it starts from; choose a new folder.")
    is_bare_model = model_in(folder) and set(entries_of(folder / WORK)) <= set(STAGE_FILES)
    _RUN.check(folder, () if only and is_bare_model else None)


def _is_run(folder: Path) -> bool:
    if (folder / _MARK).is_file():
        return True
    if model_in(folder):  # a run of format 1 has records, and no mark
        return any(Checkpointed(folder / WORK, stage).inputs("started") for stage in STAGE_FILES)
    # A run may have been killed just before it was marked.
    return entries_of(folder) == [WORK] and (folder / WORK).is_dir() and not entries_of(folder / WORK)


def model_in(folder: Path) -> ModelFolder | None:
    """Return what a model folder says of itself, or None for any other folder."""
    try:
        return ModelFolder.read(folder)
    except InputError:
        return None


def has_begun(folder: Path) -> bool:
    """Return whether a folder holds a recipe, and a stage or a checkpoint that was trained by it."""
    model = model_in(folder)
    return model is not None and any(
        model.file(stage).exists() or Checkpointed(folder / WORK, stage).checkpoint.exists() for stage in STAGE_FILES
    )


def mark(folder: Path) -> None:
    """Make a checked folder recognisable as a run's."""
    if not (folder / _MARK).is_file():
        (folder / WORK).mkdir(parents=True, exist_ok=True)
        write_json(folder / _MARK, {})


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Mark a checked folder, and keep other runs out of it meanwhile."""
    with _RUN.claimed(folder, (), wait=False):
        mark(folder)
        yield


def inputs_of(run: Run, name: str) -> StageInputs:
    """Return hashes of a stage's `settings`, of its `patients`' content, and of the files that it needs."""
    stage = stages_of(run.recipe)[name]
    files = {need: run.folder / STAGE_FILES[need] for need in stage.needs}
    data = [(patient.digest, stage.uses_groups and run.group_of(patient)) for patient in stage.patients(run)]
    data += [(digest_of(curve), False) for curve in run.data.curves(*DEVELOPMENT) if stage.uses_curves]
    values = [attrgetter(setting)(run.recipe) for setting in stage.settings]
    settings = values, run.recipe.training.seed, _hash(run.inherited(name) or b"")
    return {
        "format_version": FORMAT_VERSION,
        "settings": _hash(json.dumps(settings, default=asdict).encode()),
        "patients": _hash(json.dumps(data).encode()),
        **{need: _hash(path.read_bytes()) for need, path in files.items() if path.exists()},
    }


def recorded(run: Run, name: str, state: State) -> StageInputs | None:
    """Return the `inputs_of` a stage when it was begun or finished. It is None for a lost or damaged record."""
    record = run.work(name).inputs(state)
    if not record or "settings" not in record:
        return None
    return record if "format_version" in record else _migrated(run, name, record)


def migrate_records(run: Run) -> None:
    """Store the records of formats 1 and 2 in the present one. It must precede any change to config.yaml."""
    states: tuple[State, ...] = ("started", "done")
    for name in run.stages:
        for state in states:
            if (record := recorded(run, name, state)) and record != run.work(name).inputs(state):
                run.work(name).record(state, record)


def _migrated(run: Run, name: str, record: StageInputs) -> StageInputs | None:
    """Earlier formats hashed other things. The settings are taken from the folder's config.yaml instead."""
    if not model_in(run.folder) or name not in (stored := stored_recipe(run.folder)).model.stage_files:
        return None
    then = replace(run, recipe=stored)
    inputs, patients = inputs_of(then, name), stages_of(stored)[name].patients(then)
    labelled = [patient for patient in patients if not patient.model_labelled]
    if "patients" in record and labelled == patients:
        inputs["patients"] = record["patients"]
    # Format 1 recorded no patients, and model-labelled ones were hashed otherwise. A finished model lists its own.
    elif (run.folder / SEEN_FILE).is_file() and count_seen(run.folder, labelled) < len(labelled):
        inputs["patients"] = "others"
    return record | {key: inputs[key] for key in ("format_version", "settings", "patients")}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
