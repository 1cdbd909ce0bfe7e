"""Score an experiment's finished entries on the same patients."""

import json
from collections.abc import Sequence
from pathlib import Path

from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.evaluate import held_out
from PhaseFlowCore.evaluation.findings import examine
from PhaseFlowCore.evaluation.perceptual import Backbones
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.experiment.contestants import contestant, load_entry
from PhaseFlowCore.experiment.entries import Entry
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.saved_findings import load_findings, save_findings
from PhaseFlowCore.training.settings import Schedule
from PhaseFlowCore.version import __version__


def compare_entries(
    data: Path,
    folder: ExperimentFolder,
    entries: Sequence[Entry],
    *,
    split: str,
    protocol: str,
    device: str,
    backbones: Backbones | str,
) -> Comparison:
    """Every method is tested against the first entry, and an entry also against the one that it is based on."""
    if not entries:
        raise InputError(f"No entry of {folder.path} is trained yet; run the command without --stage evaluate.")
    training = entries[0].design.recipe.training
    models = [load_entry(folder, entry, device) for entry in entries]
    patients, baselines = held_out(read_cohort(data, training.seed), split, models[0])
    reason, loaded = (backbones, None) if isinstance(backbones, str) else (None, backbones)

    methods, places = [], {}
    for entry, model in zip(entries, models, strict=True):
        methods.append(contestant(entry, model, PROTOCOLS[protocol]))
        key = json.dumps([__version__, model.fingerprint, loaded is not None, *map(_stamp, patients)])
        places[entry.name] = folder.of(entry) / f"scores-{split}-{protocol}.npz", key
    found = {method.name: saved for method in methods if (saved := load_findings(*places[method.name], method))}
    pending = [method for method in methods if method.name not in found]
    real, fresh = examine(patients, pending + baselines, models[0], loaded)
    for findings in fresh[: len(pending)]:
        save_findings(*places[findings.name], findings)
        found[findings.name] = findings

    first = entries[0].name
    pairs = [(method.name, first) for method in methods[1:] + baselines]
    pairs += [(entry.name, entry.based_on) for entry in entries if entry.based_on and entry.based_on != first]
    details = {
        "conditions": f"Each entry trained for {_budget(training.motion)} with the seed {training.seed}. "
        f"Protocol: {PROTOCOLS[protocol].title}.",
        "protocol": protocol,
        "entries": {entry.name: json.loads(folder.effort(entry).read_bytes()) for entry in entries},
    }
    in_order = [found[entry.name] for entry in entries]
    seen = count_seen(folder.of(entries[0]), patients)
    return Comparison(split, seen, models[0], real, in_order, fresh[len(pending) :], pairs, reason, details)


def _stamp(patient: Patient) -> list[object]:
    """Changes when the patient's files do."""
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(patient.folder.iterdir())]
    return [patient.name, patient.group, patient.ed, patient.es, files]


def _budget(schedule: Schedule) -> str:
    if schedule.minutes:
        return f"{schedule.minutes:g} minutes"
    return f"{schedule.steps} steps" if schedule.steps else f"{schedule.epochs} epochs"
