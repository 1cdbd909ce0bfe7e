"""Run several methods on the same held-out patients, and summarise how they compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.backbones import Backbones
from PhaseFlowCore.evaluation.perceptual import PerceptualTally
from PhaseFlowCore.evaluation.plot_data import PlotData, predicted_plot_data, real_plot_data
from PhaseFlowCore.evaluation.scoring import Scores, observed_sequences, score_images
from PhaseFlowCore.evaluation.statistics import paired_tests, summarise_scores
from PhaseFlowCore.evaluation.subjects import Contestant, HeldOut, Subject
from PhaseFlowCore.evaluation.timing import Timing
from PhaseFlowCore.evaluation.trials.trial import TrialScores
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


@dataclass(frozen=True, eq=False)
class CaseScores:
    """How one method did on one patient."""

    name: str
    disease: str
    scores: Scores
    arrays: PlotData


@dataclass(eq=False)
class MethodScores:
    """How one method did on a cohort."""

    name: str
    title: str
    segmented: bool = False
    cases: list[CaseScores] = field(default_factory=list)
    fid: float | None = None


def score_patients(
    part: HeldOut,
    methods: Sequence[Contestant],
    model: Model,
    backbones: Backbones | str,
    score_size: int | None = None,
    trials: Sequence[TrialScores] = (),
) -> tuple[MethodScores, list[MethodScores]]:
    """Return what the real cycles show, as `model` segments them, and each method's scores.

    Each patient is also added to the `trials`. Text in place of `backbones` leaves out LPIPS and FID.
    """
    real = MethodScores("real", "Real")
    results = [MethodScores(method.name, method.title, method.segmented) for method in methods]
    tallies = [None if isinstance(backbones, str) else PerceptualTally(backbones) for _ in methods]
    for patient in tracked(part.patients, "evaluating", len(part.patients)):
        subject = Subject(patient, observe_cycle(patient, model.segmenter))
        arrays, scores = real_plot_data(subject.cycle, patient.group, model)
        real.cases.append(CaseScores(patient.name, patient.disease, scores, arrays))
        for method, result, tally in zip(methods, results, tallies, strict=True):
            if case := _score_case(method, subject, tally, score_size):
                result.cases.append(case)
        for trial in trials:
            trial.add(subject)
    for result, tally in zip(results, tallies, strict=True):
        result.fid = tally.fid() if tally else None
    return real, results


def _score_case(
    method: Contestant, subject: Subject, tally: PerceptualTally | None, size: int | None
) -> CaseScores | None:
    """A heart that the method does not find counts as `refused`, and has no other score."""
    patient, cycle = subject.patient, subject.cycle
    try:
        if (prediction := method.predict(subject)) is None:
            return None
    except NoHeartError:
        return CaseScores(patient.name, patient.disease, {"refused": 1.0}, {})
    arrays, of_field = predicted_plot_data(cycle, prediction)
    scores = {"refused": 0.0} | prediction.scores
    cine = prediction.cine if cycle.whole.any() else None
    if cine is not None and (sequences := observed_sequences(cycle, cine, size)):
        scores |= score_images(sequences) | ({"lpips": tally.add_frames(sequences)} if tally else {})
    return CaseScores(patient.name, patient.disease, subject.drawn_only(scores | of_field), arrays)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Several methods' scores on one cohort."""

    part: HeldOut
    split: str
    seen: int
    """How many of the patients the model was fitted to."""
    model: Model
    """It describes the real cycles."""
    real: MethodScores
    models: list[MethodScores]
    """The first is the main one."""
    baselines: list[MethodScores]
    pairs: list[tuple[str, str]]
    """Each method to be tested, and the one to test it against."""
    backbones: Backbones | str
    """Or why LPIPS and FID were not computed."""
    details: dict[str, Any]
    """More entries for the summary."""
    trials: Sequence[TrialScores] = ()

    @property
    def methods(self) -> dict[str, MethodScores]:
        """Return the models and the baselines that apply to any patient, by name."""
        return {method.name: method for method in self.models + self.baselines if method.cases}

    @property
    def perceptual_note(self) -> str:
        """Return the weights behind LPIPS and FID, or why they were not computed."""
        if isinstance(self.backbones, str):
            return f"LPIPS and FID: not computed. {self.backbones}"
        return self.backbones.description

    @property
    def warnings(self) -> list[str]:
        """Return what a reader of the scores must know first."""
        summary, count = self.summary, len(self.part.patients)
        texts = {
            "seen_in_training": "Warning: the model was fitted to {} of these {} patients, so the scores flatter it.",
            "partly_labelled": "{} of these {} patients are partly labelled, and are scored only on the structures "
            "that were drawn at both ED and ES.",
        }
        return [text.format(summary[key], count) for key, text in texts.items() if summary[key]]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return its part of summary.json."""
        methods = self.methods
        scores = {name: {case.name: case.scores for case in method.cases} for name, method in methods.items()}
        estimates = {name: summarise_scores(cases.values()) for name, cases in scores.items()}
        for name, method in methods.items():
            if method.fid is not None:
                estimates[name]["fid"] = {"value": method.fid, "interval": None, "patients": len(method.cases)}
        return {
            **_provenance(self.model, self.split),
            "cohort": self.part.cohort,
            "patients": len(self.part.patients),
            "seen_in_training": self.seen,
            "partly_labelled": sum(not patient.is_fully_labelled for patient in self.part.patients),
            **self.details,
            "perceptual": self.perceptual_note if isinstance(self.backbones, str) else "computed",
            "backbones": None if isinstance(self.backbones, str) else self.backbones.description,
            "labelled_by_segmenting": [name for name, method in methods.items() if method.segmented],
            "methods": estimates,
            "real": summarise_scores(case.scores for case in self.real.cases),
            "tests": [
                {"method": name, "against": other, "metrics": paired_tests(scores[name], scores[other])}
                for name, other in self.pairs
                if name in scores and other in scores
            ],
            "trials": {one.trial.name: one.summary for one in self.trials},
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The comparisons of all cohorts, and the scores of any timed curves."""

    model: Model
    split: str
    comparisons: Sequence[Comparison]
    timings: Sequence[Timing] = ()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json. Nothing is pooled over cohorts, whose hearts and experts differ."""
        cohorts = {comparison.part.cohort: comparison.summary for comparison in self.comparisons}
        timed = {"timed_curves": {timing.cohort: timing.summary for timing in self.timings}} if self.timings else {}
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
