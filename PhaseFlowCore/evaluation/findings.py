"""Run methods on held-out patients. Each real cycle is observed once for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.perceptual import Backbones, PerceptualTally
from PhaseFlowCore.evaluation.scoring import Scores, observed_sequences, score_images
from PhaseFlowCore.evaluation.subjects import Contestant, Subject
from PhaseFlowCore.evaluation.traces import Trace, predicted_trace, real_trace
from PhaseFlowCore.evaluation.trials.trial import Outcomes
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.progress import tracked


@dataclass(frozen=True, eq=False)
class Finding:
    """Of one method on one patient."""

    name: str
    disease: str
    scores: Scores
    trace: Trace


@dataclass(eq=False)
class Findings:
    """Of one method."""

    name: str
    title: str
    segmented: bool = False
    cases: list[Finding] = field(default_factory=list)
    fid: float | None = None


def examine(
    patients: Sequence[Patient],
    methods: Sequence[Contestant],
    model: Model,
    backbones: Backbones | None,
    score_size: int | None = None,
    trials: Sequence[Outcomes] = (),
) -> tuple[Findings, list[Findings]]:
    """What the real cycles show, as `model` segments and encodes them, and each method's findings.

    Each patient is also added to the `trials`.
    """
    real = Findings("real", "Real")
    findings = [Findings(method.name, method.title, method.segmented) for method in methods]
    tallies = [PerceptualTally(backbones) if backbones else None for _ in methods]
    for patient in tracked(patients, "evaluating", len(patients)):
        subject = Subject(patient, observe_cycle(patient, HeartSegmenter.of(model)))
        trace, scores = real_trace(subject.cycle, patient.group, model)
        real.cases.append(Finding(patient.name, patient.disease, scores, trace))
        for method, found, tally in zip(methods, findings, tallies, strict=True):
            if case := _finding(method, subject, tally, score_size):
                found.cases.append(case)
        for outcomes in trials:
            outcomes.add(subject)
    for found, tally in zip(findings, tallies, strict=True):
        found.fid = tally.fid() if tally else None
    return real, findings


def _finding(method: Contestant, subject: Subject, tally: PerceptualTally | None, size: int | None) -> Finding | None:
    """A heart that the method does not find counts as `refused`, and has no other score."""
    patient, cycle = subject.patient, subject.cycle
    try:
        if (prediction := method.predict(subject)) is None:
            return None
    except NoHeartError:
        return Finding(patient.name, patient.disease, {"refused": 1.0}, {})
    trace, of_field = predicted_trace(cycle, prediction)
    sequences = (
        observed_sequences(cycle, prediction.cine, size) if prediction.cine is not None and cycle.whole.any() else []
    )
    scores = {"refused": 0.0} | prediction.scores | (score_images(sequences) if sequences else {}) | of_field
    if tally and sequences:
        scores["lpips"] = tally.add(sequences)
    return Finding(patient.name, patient.disease, scores, trace)
