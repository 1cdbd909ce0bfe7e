"""Run several methods on the same held-out patients, and summarise how they compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.splits import count_seen
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.backbones import Backbones, described
from PhaseFlowCore.evaluation.perceptual import PerceptualTally
from PhaseFlowCore.evaluation.plot_data import predicted_plot_data, real_plot_data
from PhaseFlowCore.evaluation.protocols import plain_baselines
from PhaseFlowCore.evaluation.scoring import observed_sequences, score_images
from PhaseFlowCore.evaluation.sheets import CaseScores, MethodScores, Sheet
from PhaseFlowCore.evaluation.statistics import paired_tests
from PhaseFlowCore.evaluation.subjects import Contestant, HeldOut, Subject
from PhaseFlowCore.evaluation.trials.trial import TrialScores
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.recipes import stored_recipe
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE

# It rises whenever a method's scores or arrays change, so that those on disk are computed again.
_SCORING = 4
_SEGMENTED_MARK = " (s)"


@dataclass(frozen=True, eq=False)
class Comparison:
    """Several methods' scores on one cohort."""

    part: HeldOut
    model: Model
    """It describes the real cycles."""
    real: MethodScores
    methods: dict[str, MethodScores]
    """The models, and then the baselines. It leaves out those that apply to no patient."""
    models: list[MethodScores]
    """The first is the main one."""
    trials: Sequence[Sheet]
    backbones: Backbones | str
    """Or why LPIPS and FID were not computed."""
    summary: dict[str, Any]
    """Its part of summary.json."""

    @property
    def warnings(self) -> list[str]:
        """Return what a reader of the scores must know first."""
        texts = {
            "seen_in_training": "Warning: the model was fitted to {} of these {} patients, so the scores flatter it.",
            "partly_labelled": "{} of these {} patients are partly labelled, and are scored only on the structures "
            "that were drawn at both ED and ES.",
        }
        count = len(self.part.patients)
        return [text.format(self.summary[key], count) for key, text in texts.items() if self.summary[key]]


def compare(
    part: HeldOut,
    model: Model,
    folder: Path,
    contestants: Sequence[Contestant],
    backbones: Backbones | str,
    trials: Sequence[TrialScores] = (),
    **details: Any,
) -> Comparison:
    """Score the `contestants`, the plain baselines and the `trials`, and test each method against the first.

    `model`, which lies in `folder`, segments the real cycles. Text in place of `backbones` says why there are no LPIPS
    and FID. The `details` go into the summary.
    """
    rows = [*contestants, *plain_baselines(part.others, model.method.priors)]
    size, real = stored_recipe(folder).training.score_size, MethodScores("Real")
    scored = {row.name: MethodScores(row.title + _SEGMENTED_MARK * row.segmented) for row in rows}
    patients = [(patient.name, patient.disease, patient.group, patient.digest) for patient in part.patients]
    scorer = isinstance(backbones, str) or backbones.description
    basis = fingerprint_of(__version__, _SCORING, scorer, size, patients)
    pending = [row for row in rows if not (row.file and scored[row.name].load(row.file, basis + row.key))]
    tallies = {} if isinstance(backbones, str) else {row.name: PerceptualTally(backbones) for row in pending}
    for patient in tracked(part.patients, "evaluating", len(part.patients)):
        subject = Subject(patient, observe_cycle(patient, model.segmenter))
        arrays, scores = real_plot_data(subject.cycle, patient.group, model)
        real.cases.append(CaseScores(patient.name, patient.disease, scores, arrays))
        for row in pending:
            if case := _score_case(row, subject, tallies.get(row.name), size):
                scored[row.name].cases.append(case)
        for trial in trials:
            trial.add(subject)
    for row in pending:
        if tallies and (fid := tallies[row.name].fid()) is not None:
            scored[row.name].pooled["fid"] = fid
        if row.file:
            scored[row.name].save(row.file, basis + row.key)

    methods = {name: method for name, method in scored.items() if method.cases}
    sheets = [sheet for trial in trials if (sheet := trial.sheet()).methods]
    summary = {
        **_provenance(model, part.split),
        "cohort": part.cohort,
        "patients": len(part.patients),
        "seen_in_training": count_seen(folder, part.patients),
        "partly_labelled": sum(not patient.is_fully_labelled for patient in part.patients),
        "score_size": size,
        **details,
        "perceptual": described(backbones) if isinstance(backbones, str) else "computed",
        "backbones": None if isinstance(backbones, str) else backbones.description,
        "labelled_by_segmenting": [row.name for row in rows if row.segmented and row.name in methods],
        "methods": {name: method.estimates for name, method in methods.items()},
        "real": real.estimates,
        "tests": _tests(rows, methods),
        "trials": {sheet.name: sheet.summary for sheet in sheets},
    }
    return Comparison(part, model, real, methods, [scored[row.name] for row in contestants], sheets, backbones, summary)


def _score_case(
    method: Contestant, subject: Subject, tally: PerceptualTally | None, size: int | None
) -> CaseScores | None:
    """A heart that the method does not find counts as `refused`, and has no other score."""
    patient, cycle = subject.patient, subject.cycle
    try:
        if (prediction := method.predict(subject)) is None:
            return None
    except NoHeartError:
        return CaseScores(patient.name, patient.disease, {"refused": 1.0})
    arrays, of_field = predicted_plot_data(cycle, prediction)
    scores = {"refused": 0.0} | prediction.scores
    cine = prediction.cine if cycle.whole.any() else None
    if cine is not None and (sequences := observed_sequences(cycle, cine, size)):
        scores |= score_images(sequences) | ({"lpips": tally.add_frames(sequences)} if tally else {})
    return CaseScores(patient.name, patient.disease, subject.drawn_only(scores | of_field), arrays)


def _tests(rows: Sequence[Contestant], methods: dict[str, MethodScores]) -> list[dict[str, Any]]:
    scores = {name: {case.name: case.scores for case in method.cases} for name, method in methods.items()}
    pairs = [(row.name, rows[0].name) for row in rows[1:]] + [(row.name, one) for row in rows for one in row.against]
    return [
        {"method": name, "against": other, "metrics": paired_tests(scores[name], scores[other])}
        for name, other in dict.fromkeys(pairs)
        if name in scores and other in scores
    ]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The comparisons of all cohorts, and the scores of each folder of timed curves."""

    model: Model
    split: str
    comparisons: Sequence[Comparison]
    timings: Mapping[str, Sheet] = field(default_factory=dict)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json. Nothing is pooled over cohorts, whose hearts and experts differ."""
        cohorts = {comparison.part.cohort: comparison.summary for comparison in self.comparisons}
        curves = {
            name: {"curves": len(sheet.methods["synthesized"].cases), "methods": sheet.summary}
            for name, sheet in self.timings.items()
        }
        timed = {"timed_curves": curves} if curves else {}
        if len(cohorts) == 1:
            return self.comparisons[0].summary | timed
        perceptual = {key: self.comparisons[0].summary[key] for key in ("perceptual", "backbones") if cohorts}
        return _provenance(self.model, self.split) | perceptual | {"cohorts": cohorts} | timed


def _provenance(model: Model, split: str) -> dict[str, Any]:
    return {
        "synthetic": True,
        "notice": SYNTHETIC_NOTICE,
        "split": split,
        "model": {"name": model.config.name, "fingerprint": model.fingerprint},
        "version": __version__,
        "device": model.device,
    }
