"""Score an experiment's finished entries on the same patients, each cohort apart. Each entry is scored only once."""

import io
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.splits import count_seen
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.backbones import Backbones
from PhaseFlowCore.evaluation.comparison import CaseScores, Comparison, Evaluation, MethodScores, score_patients
from PhaseFlowCore.evaluation.protocols import PROBES, PROTOCOLS, Protocol, plain_baselines
from PhaseFlowCore.evaluation.subjects import Contestant, HeldOut, held_out, warn
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.plan import Entry
from PhaseFlowCore.experiment.rivals.designs import OURS, load_model
from PhaseFlowCore.experiment.rivals.painting import PaintingMethod
from PhaseFlowCore.experiment.train import frozen_files
from PhaseFlowCore.methods.folder import ModelFolder, checksum
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.storage.files import fingerprint_of, write_whole
from PhaseFlowCore.version import __version__

# It rises whenever the scores or arrays of an entry change, so that those on disk are computed again.
_SCORING = 3
_SOME_COHORTS = ' "{}" has the motion and EF prior of its own cohorts, and shares the rest, segmenter included.'


class _Row(NamedTuple):
    entry: Entry
    model: Model
    contestant: Contestant


def compare_entries(
    roots: Sequence[Path],
    folder: ExperimentFolder,
    entries: Sequence[Entry],
    *,
    split: str,
    protocol: str,
    device: str,
    backbones: Backbones | str,
) -> Evaluation:
    """Test every method against the first entry, and an entry also against the one that it is based on.

    Where some entries paint, the first that does not is also scored as they are, and they are tested against that.
    """
    if not entries:
        raise InputError(f"No entry of {folder.path} is trained yet; run the command without --stage evaluate.")
    training, given, first = entries[0].design.recipe.training, PROTOCOLS[protocol], entries[0].name
    rows = [_row(folder, entry, given, device) for entry in entries]
    pairs = [(entry.name, entry.based_on) for entry in entries if entry.based_on and entry.based_on != first]
    painters = {row.entry.name: row.model.method for row in rows if isinstance(row.model.method, PaintingMethod)}
    if painters and (warper := next((row for row in rows if row.entry.name not in painters), None)):
        predict = partial(given.predict, Engine(warper.model), relabel=next(iter(painters.values())).labels_of)
        # No entry's name can hold a plus sign.
        fair = Contestant(f"{warper.entry.name}+segmenter", f"{warper.entry.title}, segmented", predict, segmented=True)
        rows.append(warper._replace(contestant=fair))
        pairs += [(name, fair.name) for name in painters]
    details = {
        "conditions": f"Each entry trained for {training.motion.length} with the seed {training.seed}. "
        f"Protocol: {given.title}." + "".join(_SOME_COHORTS.format(one.title) for one in entries if one.design.cohorts),
        "protocol": protocol,
        "score_size": training.score_size,
        "entries": {entry.name: folder.effort(entry) for entry in entries},
    }

    comparisons, model = [], rows[0].model
    for part in _scorable(held_out(read_data(roots, training.seed), split, model), protocol):
        suffix = f"-{fingerprint_of(part.cohort)[:8]}" if len(roots) > 1 else ""
        real, models, baselines = _score(folder, f"{split}-{protocol}{suffix}", part, rows, backbones)
        comparison = Comparison(
            part=part,
            split=split,
            seen=count_seen(folder.of(entries[0]), part.patients),
            model=model,
            real=real,
            models=models,
            baselines=baselines,
            pairs=[(other.name, first) for other in models[1:] + baselines] + pairs,
            backbones=backbones,
            details=details,
        )
        comparisons.append(comparison)
    return Evaluation(model, split, comparisons)


def _row(folder: ExperimentFolder, entry: Entry, protocol: Protocol, device: str) -> _Row:
    stored, weights = ModelFolder.read(folder.of(entry)), folder.weights(entry)
    stored.verify([*frozen_files(stored.config).values(), weights.name])
    model = load_model(entry.design, stored, weights, device)
    relabel = model.method.with_segmented_ed if isinstance(model.method, PaintingMethod) else None
    # The rivals have neither a control of the EF nor samples.
    probes = list(PROBES.values()) if entry.design.method == OURS else []
    predict = partial(protocol.predict, Engine(model), probes=probes, relabel=relabel)
    return _Row(entry, model, Contestant(entry.name, entry.title, predict, segmented=bool(relabel)))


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


def _score(
    folder: ExperimentFolder, title: str, part: HeldOut, rows: list[_Row], backbones: Backbones | str
) -> tuple[MethodScores, list[MethodScores], list[MethodScores]]:
    """Return the scores of the real cycles, the rows and the baselines. A row's are saved under `title`, and reused."""
    judge, size = rows[0].model, rows[0].entry.design.recipe.training.score_size
    patients = [(patient.name, patient.disease, patient.group, patient.digest) for patient in part.patients]
    places, scorer = {}, isinstance(backbones, str) or backbones.description
    for entry, model, row in rows:
        weights = checksum(folder.weights(entry))
        key = fingerprint_of(__version__, _SCORING, model.fingerprint, weights, scorer, size, patients)
        places[row.name] = folder.of(entry) / f"scores-{title}{row.name.removeprefix(entry.name)}.npz", key
    scored = {row.name: saved for _, _, row in rows if (saved := _load_scores(*places[row.name], row))}
    pending = [row for _, _, row in rows if row.name not in scored]
    baselines = plain_baselines(part.others, judge.method.priors)
    real, fresh = score_patients(part, pending + baselines, judge, backbones, size)
    for method in fresh[: len(pending)]:
        _save_scores(*places[method.name], method)
        scored[method.name] = method
    return real, [scored[row.name] for _, _, row in rows], fresh[len(pending) :]


def _save_scores(path: Path, key: str, method: MethodScores) -> None:
    cases = [[case.name, case.disease, case.scores, list(case.arrays)] for case in method.cases]
    arrays = {f"{name}_{index}": one for index, case in enumerate(method.cases) for name, one in case.arrays.items()}
    arrays["record"] = np.array(json.dumps({"key": key, "fid": method.fid, "cases": cases}, default=float))
    np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    write_whole(path, buffer.getvalue())


def _load_scores(path: Path, key: str, row: Contestant) -> MethodScores | None:
    """Return None unless `path` holds what was saved under `key`."""
    try:
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            record = json.loads(str(arrays["record"]))
            cases = [
                CaseScores(case, group, scores, {name: arrays[f"{name}_{index}"] for name in names})
                for index, (case, group, scores, names) in enumerate(record["cases"])
            ]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
    return MethodScores(row.name, row.title, row.segmented, cases, record["fid"]) if record["key"] == key else None
