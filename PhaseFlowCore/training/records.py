"""What each stage of a run was begun and finished with, by which a rerun knows what it may keep."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from PhaseFlowCore.cohorts.curves import digest_of
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.seen_patients import SEEN_FILE, count_seen
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.training.folder import WORK
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import GROUPS
from PhaseFlowCore.whole_files import write_whole

SEGMENTERS = ("locator", "segmenter")
_NEEDS = dict.fromkeys(("phase", "prior", "strength", "vae"), SEGMENTERS) | {"motion": (*SEGMENTERS, "vae")}
_BY_GROUP = ("phase", "prior")

State = Literal["started", "done"]
Record = dict[str, str]


def needs_of(run: Run, stage: str) -> list[str]:
    return [need for need in _NEEDS.get(stage, ()) if need in run.stages]


def inputs_of(run: Run, stage: str) -> Record:
    """Hashes of its `settings`, of its `patients`' content, and of the stages that it builds on."""
    files = {need: run.folder / STAGE_FILES[need] for need in needs_of(run, stage)}
    hashes = {need: _hash(path.read_bytes()) for need, path in files.items() if path.exists()}
    grouped = stage in _BY_GROUP
    patients = [(patient.digest, grouped and run.group_of(patient)) for patient in _patients(run, stage)]
    patients += [(digest_of(curve), False) for curve in run.data.curves(*DEVELOPMENT) if stage == "rhythm"]
    return hashes | {"settings": _settings_hash(run, stage, []), "patients": _hash(json.dumps(patients).encode())}


def recorded(run: Run, stage: str, state: State) -> Record | None:
    """None where there is no record, or a damaged one."""
    try:
        record = json.loads(_path(run, stage, state).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(record, dict) or "settings" not in record:
        return None
    return record if "patients" in record else _migrated(run, stage, record)


def record(run: Run, stage: str, state: State, inputs: Record) -> None:
    write_whole(_path(run, stage, state), json.dumps(inputs).encode())


def finished_with(run: Run, stage: str) -> Record | None:
    """What the stage's file was made from. For a damaged record, that of its start is the best witness."""
    if not _path(run, stage, "done").exists():
        return None
    return recorded(run, stage, "done") or recorded(run, stage, "started")


def migrate_records(run: Run) -> None:
    """From here on, a run of 0.1 is known by its patients' content too."""
    for stage in run.stages:
        for state in ("started", "done"):
            if (inputs := recorded(run, stage, state)) and "patients" in inputs:
                record(run, stage, state, inputs)


def _migrated(run: Run, stage: str, record: Record) -> Record:
    """0.1 hashed the patients' names in with the settings. Of their content it kept ED labels' hashes, at the end."""
    named = [one for one in run.development_patients if one.disease in GROUPS]
    patients = named if stage in _BY_GROUP else run.network_patients
    if record["settings"] != _settings_hash(run, stage, [patient.name for patient in patients]):
        return record
    now, labelled = inputs_of(run, stage), [patient for patient in patients if not patient.model_labelled]
    changed = (run.folder / SEEN_FILE).is_file() and count_seen(run.folder, labelled) < len(labelled)
    return record | {"settings": now["settings"], "patients": "others" if changed else now["patients"]}


def _patients(run: Run, stage: str) -> list[Patient]:
    return {
        "phase": run.template_patients,
        "prior": run.prior_patients,
        "strength": run.strength_patients,
        "rhythm": [],
    }.get(stage, run.network_patients)


def _settings_hash(run: Run, stage: str, names: list[str]) -> str:
    model, training = run.recipe.model, run.recipe.training
    moving = (model.flow, model.decoder, model.anatomy_widths, model.ef_control)
    settings = {
        "locator": (model.locator, training.locator),
        "segmenter": (model.segmenter, training.segmenter),
        "phase": model.phase,
        "prior": (),
        "strength": (),
        "rhythm": (),
        "vae": (model.vae, model.view, training.vae, training.losses.kl),
        "motion": (model.view, model.phase, moving, training.motion, training.losses, training.image_loss_tau),
    }[stage]
    if stage == "motion" and model.spatial:
        settings = model.spatial, training.motion, training.losses
    later = {"phase": ("template_curves",), "motion": ("expert_masks", "model_label_weight")}.get(stage, ())
    stated = [(name, value) for name, value in _stated_fields(training).items() if name in later]
    inputs = settings, training.seed, names, _hash(run.inherited(stage) or b""), *stated
    return _hash(json.dumps(inputs, default=_stated_fields).encode())


def _stated_fields(settings: Any) -> dict[str, object]:
    """Leaves out what is not set or has its default, so that a later release's new settings do not outdate a run."""
    values = ((field, getattr(settings, field.name)) for field in fields(settings))
    return {field.name: value for field, value in values if value not in (None, field.default)}


def _path(run: Run, stage: str, state: State) -> Path:
    return run.folder / WORK / f"{stage}.{state}.json"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
