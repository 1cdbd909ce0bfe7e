"""Score an experiment's finished entries on the same patients, each cohort apart. Each entry is scored only once."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.backbones import Backbones
from PhaseFlowCore.evaluation.comparison import Evaluation, compare
from PhaseFlowCore.evaluation.protocols import PROBES, PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Contestant, HeldOut, held_out, warn
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.plan import Entry
from PhaseFlowCore.experiment.rivals.designs import OURS, load_model
from PhaseFlowCore.experiment.rivals.painting import PaintingMethod
from PhaseFlowCore.experiment.train import frozen_files
from PhaseFlowCore.methods.folder import ModelFolder, checksum
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.storage.files import fingerprint_of

_SOME_COHORTS = ' "{}" has the motion and EF prior of its own cohorts, and shares the rest, segmenter included.'


def compare_entries(
    roots: Sequence[Path],
    folder: ExperimentFolder,
    entries: Sequence[Entry],
    *,
    split: str,
    protocol: str,
    figures: Collection[str],
    device: str,
    backbones: Backbones | str,
) -> Evaluation:
    """Test every method against the first entry, and an entry also against the one that it is based on.

    Where some entries paint, the first that does not is also scored as they are, and they are tested against that.
    """
    if not entries:
        raise InputError(f"No entry of {folder.path} is trained yet; run the command without --stage evaluate.")
    training, given = entries[0].design.recipe.training, PROTOCOLS[protocol]
    models = {entry: _model_of(folder, entry, device) for entry in entries}
    painters = {entry: model.method for entry, model in models.items() if isinstance(model.method, PaintingMethod)}
    warper = next((entry for entry in entries if painters and entry not in painters), None)

    def row(entry: Entry, file_name: str, *, as_painted: bool = False) -> Contestant:
        model, name, title, against = models[entry], entry.name, entry.title, [entry.based_on] if entry.based_on else []
        # The rivals have neither a control of the EF nor samples.
        probes, relabel = [one for one in PROBES if one in figures and entry.design.method == OURS], None
        if as_painted:  # no entry's name can hold a plus sign
            name, title, against, probes = f"{name}+segmenter", f"{title}, segmented", [], []
            relabel, file_name = next(iter(painters.values())).labels_of, f"{file_name}+segmenter"
        elif entry in painters:
            relabel, against = (
                painters[entry].with_segmented_ed,
                against + ([f"{warper.name}+segmenter"] if warper else []),
            )
        predict = partial(given.predict, Engine(model), probes=probes, relabel=relabel)
        key = fingerprint_of(model.fingerprint, checksum(folder.weights(entry)), probes)
        return Contestant(name, title, predict, bool(relabel), against, folder.of(entry) / f"{file_name}.npz", key)

    details: dict[str, Any] = {
        "conditions": f"Each entry trained for {training.motion.length} with the seed {training.seed}. "
        f"Protocol: {given.title}." + "".join(_SOME_COHORTS.format(one.title) for one in entries if one.design.cohorts),
        "protocol": protocol,
        "entries": {entry.name: folder.effort(entry) for entry in entries},
    }
    comparisons, model = [], models[entries[0]]
    for part in _scorable(held_out(read_data(roots, training.seed), split, model), protocol):
        name = f"scores-{split}-{protocol}" + f"-{fingerprint_of(part.cohort)[:8]}" * (len(roots) > 1)
        rows = [row(entry, name) for entry in entries] + ([row(warper, name, as_painted=True)] if warper else [])
        comparisons.append(compare(part, model, folder.of(entries[0]), rows, backbones, **details))
    return Evaluation(model, split, comparisons)


def _model_of(folder: ExperimentFolder, entry: Entry, device: str) -> Model:
    stored, weights = ModelFolder.read(folder.of(entry)), folder.weights(entry)
    stored.verify([*frozen_files(stored.config).values(), weights.name])
    return load_model(entry.design, stored, weights, device)


def _scorable(parts: list[HeldOut], protocol: str) -> list[HeldOut]:
    if PROTOCOLS[protocol].true_group:
        suited, need = [part for part in parts if part.has_groups], "a model and a cohort with all five groups"
    elif PROTOCOLS[protocol].expert_mask:
        suited = [part for part in parts if any(patient.is_fully_labelled for patient in part.patients)]
        need = "fully labelled patients"
    else:
        return parts
    if not suited:
        raise InputError(f"The protocol {protocol} needs {need}; choose another.")
    for part in (part for part in parts if part not in suited):
        warn(f"leaving out {part.cohort}, as the protocol {protocol} needs {need}")
    return suited
