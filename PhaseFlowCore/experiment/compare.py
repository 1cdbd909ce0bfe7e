"""Score an experiment's finished entries on the same patients, each cohort apart."""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.findings import Findings, examine
from PhaseFlowCore.evaluation.held_out import HeldOut, held_out
from PhaseFlowCore.evaluation.perceptual import Backbones
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.experiment.contestants import Trained
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.experiment.plan import Entry
from PhaseFlowCore.experiment.saved_findings import load_findings, save_findings
from PhaseFlowCore.training.settings import Schedule
from PhaseFlowCore.version import __version__

# It rises whenever the scores or traces of an entry change, so that those on disk are made again.
_SCORING = 2
_SOME_COHORTS = ' "{}" has the motion and EF prior of its own cohorts, but the segmenter that all entries share.'
Row = tuple[Trained, Contestant]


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
    """Every method is tested against the first entry, and an entry also against the one that it is based on.

    Where some entries paint, the first that does not is also scored as they are, and they are tested against that.
    """
    if not entries:
        raise InputError(f"No entry of {folder.path} is trained yet; run the command without --stage evaluate.")
    training, given, first = entries[0].design.recipe.training, PROTOCOLS[protocol], entries[0].name
    trained = [Trained.load(folder, entry, device) for entry in entries]
    rows = [(one, one.contestant(given)) for one in trained]
    pairs = [(entry.name, entry.based_on) for entry in entries if entry.based_on and entry.based_on != first]
    if any(one.paints for one in trained) and (warper := next((one for one in trained if not one.paints), None)):
        rows.append((warper, fair := warper.through_segmenter(given)))
        pairs += [(one.entry.name, fair.name) for one in trained if one.paints]
    reason, loaded = (backbones, None) if isinstance(backbones, str) else (None, backbones)
    details = {
        "conditions": f"Each entry trained for {_budget(training.motion)} with the seed {training.seed}. "
        f"Protocol: {given.title}." + "".join(_SOME_COHORTS.format(one.title) for one in entries if one.design.cohorts),
        "protocol": protocol,
        "score_size": training.score_size,
        "entries": {entry.name: folder.effort(entry) for entry in entries},
    }

    comparisons = []
    for part in _scorable(held_out(read_data(roots, training.seed), split, trained[0].model), protocol):
        suffix = "-" + hashlib.sha256(ascii(part.cohort).encode()).hexdigest()[:8] if len(roots) > 1 else ""
        real, found, baselines = _examine(folder, f"{split}-{protocol}{suffix}", part, rows, loaded)
        comparison = Comparison(
            cohort=part.cohort,
            has_groups=part.has_groups,
            split=split,
            seen=count_seen(folder.of(entries[0]), part.patients),
            model=trained[0].model,
            real=real,
            models=found,
            baselines=baselines,
            pairs=[(other.name, first) for other in found[1:] + baselines] + pairs,
            no_perceptual=reason,
            details=details,
        )
        comparisons.append(comparison)
    return Evaluation(trained[0].model, split, comparisons)


def _scorable(parts: list[HeldOut], protocol: str) -> list[HeldOut]:
    if not PROTOCOLS[protocol].true_group:
        return parts
    if not any(part.has_groups for part in parts):
        raise InputError(f"The protocol {protocol} needs a model and a cohort with all five groups; choose another.")
    for name in (part.cohort for part in parts if not part.has_groups):
        print(f"Warning: leaving out {name}, whose diseases are not the five groups.", file=sys.stderr)
    return [part for part in parts if part.has_groups]


def _examine(
    folder: ExperimentFolder, title: str, part: HeldOut, rows: list[Row], backbones: Backbones | None
) -> tuple[Findings, list[Findings], list[Findings]]:
    """The real cycles', the rows' and the baselines' findings. A row's are saved under `title`, and reused."""
    judge = rows[0][0]  # its segmenter labels the real cycles
    size = judge.entry.design.recipe.training.score_size
    patients = [(patient.name, patient.disease, patient.group, patient.digest) for patient in part.patients]
    places = {}
    for one, row in rows:
        key = json.dumps([__version__, _SCORING, one.model.fingerprint, backbones is not None, size, patients])
        places[row.name] = folder.of(one.entry) / f"scores-{title}{row.name.removeprefix(one.entry.name)}.npz", key
    found = {row.name: saved for _, row in rows if (saved := load_findings(*places[row.name], row))}
    pending = [row for _, row in rows if row.name not in found]
    real, fresh = examine(part.patients, pending + part.baselines, judge.model, backbones, size)
    for findings in fresh[: len(pending)]:
        save_findings(*places[findings.name], findings)
        found[findings.name] = findings
    return real, [found[row.name] for _, row in rows], fresh[len(pending) :]


def _budget(schedule: Schedule) -> str:
    if schedule.minutes:
        return f"{schedule.minutes:g} minutes"
    return f"{schedule.steps} steps" if schedule.steps else f"{schedule.epochs} epochs"
