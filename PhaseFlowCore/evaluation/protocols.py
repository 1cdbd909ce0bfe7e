"""The ways of predicting a beat from a patient's ED: a model under each protocol, and the plain baselines."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from PhaseFlowCore.anatomy.sectors import sector_fractions
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.evaluation.scoring import Scores, score_curve, score_ef, score_ensemble, score_frames
from PhaseFlowCore.evaluation.subjects import Contestant, Prediction, Runner, Subject, is_drawn
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.methods.interface import Priors
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.options import OPTIONS
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.labels import ejection_fraction, label_counts
from PhaseFlowCore.vocabulary import GROUPS, LV, MYOCARDIUM, RV

SEEDS = 12
ASKED_EFS = {"ef": (30.0, 65.0), "rv_ef": (30.0, 60.0)}


def _ef_options(runner: Runner) -> dict[str, int]:
    """Return the options that set an EF for this model and heart, with their ventricles."""
    has_rv = runner.engine.model.method.tracks and runner.analysis.stack.anatomy.areas[RV].any()
    return {"ef": LV, "rv_ef": RV} if has_rv else {"ef": LV}


def true_efs(runner: Runner, subject: Subject) -> dict[str, float]:
    """Return the EFs of the experts' labels as options."""
    return {
        name: float(np.clip(subject.cycle.ejection_fraction(ventricle), *OPTIONS[name].limits or ()))
        for name, ventricle in _ef_options(runner).items()
        if is_drawn(subject.patient, ventricle)
    }


def score_controls(runner: Runner, subject: Subject, pathology: str) -> Scores:
    """Request a low and a high EF. Return the larger miss, and the larger change of the other ventricle, in points."""

    def efs(**asked: float) -> np.ndarray:
        labels = runner.run("synthesize", frames=2, pathology=pathology, appearance="warp", **asked).labels
        return np.array([ejection_fraction(*sizes) for sizes in label_counts(np.moveaxis(labels, 3, 0))[[LV, RV]]])

    plain, scores = efs(), {}
    for own, name in enumerate(_ef_options(runner)):
        reached = np.array([efs(**{name: ef}) for ef in ASKED_EFS[name]])
        scores[f"asked_{name}_miss"] = float(np.abs(reached[:, own] - ASKED_EFS[name]).max())
        scores[f"asked_{name}_drag"] = float(np.abs(reached - plain)[:, 1 - own].max())
    return scores


def score_seeds(runner: Runner, subject: Subject, pathology: str) -> Scores:
    """Score whether sampled beats vary by region as real hearts do, with the true EFs given.

    The experts' ED labels lay out the sectors, for the truth and the samples alike.
    """
    cycle, options = subject.cycle, {"frames": 2, "pathology": pathology, **true_efs(runner, subject)}

    def fractions(seed: int | None) -> np.ndarray:
        labels = cycle.layout.to_table(runner.run("synthesize", seed=seed, appearance="warp", **options).labels)
        # Relative to the beat's own ED cavity, so that the segmenter's error does not count as motion.
        at_ed, at_es = (sector_fractions(cycle.anatomy, labels[:, frame]) for frame in (0, 1))
        return at_es / np.where(at_ed > 0, at_ed, np.nan)

    truth = sector_fractions(cycle.anatomy, cycle.labels[:, cycle.es])
    return score_ensemble(truth, fractions(None), np.array([fractions(seed) for seed in range(SEEDS)]))


PROBES = {"controls": score_controls, "seeds": score_seeds}
"""Each gives more scores, from more runs on the same inputs and with the same pathology."""


@dataclass(frozen=True)
class Protocol:
    """What a model is given beside the ED image."""

    title: str
    expert_mask: bool
    true_group: bool

    def predict(
        self,
        engine: Engine,
        subject: Subject,
        probes: Collection[str] = (),
        relabel: Callable[[Runner, Result], np.ndarray] | None = None,
    ) -> Prediction | None:
        """Synthesize and score the subject's beat, unless the patient lacks the group or the whole mask to give.

        `probes` names some of PROBES. `relabel` returns (x, y, z, t) labels to score in place of the result's own,
        whose field is then not scored.
        """
        patient, cycle = subject.patient, subject.cycle
        pathology = patient.group if self.true_group else "auto"
        if not pathology or (self.expert_mask and not patient.is_fully_labelled):
            return None
        runner = subject.runner(engine, mask=self.expert_mask)
        result = runner.run("synthesize", pathology=pathology, frames=cycle.frame_count if cycle.whole.any() else None)
        cine, summary = cycle.layout.to_table(result.cine), result.summary
        labels = cycle.layout.to_table(relabel(runner, result) if relabel else result.labels)
        scores = score_frames(cycle, cine, labels)
        if summary["pathology_source"] == "predicted" and patient.group:
            scores["group_right"] = float(summary["pathology"] == patient.group)
        if summary["ef_interval"]:
            low, high = summary["ef_interval"]
            scores |= {"interval_covers": float(low <= scores["true_ef"] <= high), "interval_width": high - low}
        for probe in (probe for name, probe in PROBES.items() if name in probes):
            scores |= probe(runner, subject, pathology)
        lv_pixels = np.count_nonzero(labels[cycle.whole] == LV, axis=(0, 2, 3))
        field = None if relabel else result.displacement
        return Prediction(scores, cine, lv_pixels, field, summary["es_frame"])


PROTOCOLS = {
    "image_alone": Protocol("ED image alone", expert_mask=False, true_group=False),
    "group_given": Protocol("ED image and true group", expert_mask=False, true_group=True),
    "expert_mask": Protocol("Expert ED mask", expert_mask=True, true_group=False),
    "expert_mask_group_given": Protocol("Expert ED mask and true group", expert_mask=True, true_group=True),
}


def plain_baselines(fitted_to: Sequence[Patient], priors: Priors) -> list[Contestant]:
    """Return the predictions that a model must beat. They are given the experts' ED labels.

    Each EF's curve follows the mean template of the `priors`. With nobody to fit to, there is only ED repeated.
    """
    repeated = Contestant("ed_repeated", "ED repeated", _ed_repeated)
    if not fitted_to:
        return [repeated]
    features, efs = map(np.array, zip(*map(_example, fitted_to), strict=True))
    groups, slopes = np.array([one.disease for one in fitted_to]), np.linalg.lstsq(features, efs, rcond=None)[0]

    def regressed(patient: Patient) -> float:
        return np.clip(_volume_features(patient.labels(patient.ed)) @ slopes, 0, 100)

    def group_mean(patient: Patient) -> float:
        return (efs[groups == patient.disease] if patient.disease in groups else efs).mean()

    predict = partial(_from_ef, priors.templates.expected(np.ones(len(GROUPS)), priors.phase))
    return [
        repeated,
        Contestant("mean_ef", "Mean EF", partial(predict, lambda _: efs.mean())),
        Contestant("ef_from_ed_volumes", "EF regressed on ED volumes", partial(predict, regressed)),
        Contestant("true_group_mean_ef", "True group's mean EF", partial(predict, group_mean)),
    ]


def _volume_features(labels: Stack) -> np.ndarray:
    volumes = [np.count_nonzero(labels.voxels == label) * labels.voxel_volume_ml for label in (RV, MYOCARDIUM, LV)]
    return np.append(np.log1p(volumes), 1)


def _example(patient: Patient) -> tuple[np.ndarray, float]:
    ed, es = patient.labels(patient.ed), patient.labels(patient.es)
    return _volume_features(ed), ejection_fraction(np.sum(ed.voxels == LV), np.sum(es.voxels == LV))


def _from_ef(template: np.ndarray, ef_of: Callable[[Patient], float], subject: Subject) -> Prediction:
    cycle, ef = subject.cycle, float(ef_of(subject.patient))
    shape = contraction(phase_at(template, np.arange(cycle.frame_count) / cycle.frame_count))
    curve = np.count_nonzero(cycle.labels[cycle.whole, 0] == LV) * (1 - ef / 100 * shape)
    return Prediction(score_ef(cycle, ef) | (score_curve(cycle, curve) if curve[0] else {}))


def _ed_repeated(subject: Subject) -> Prediction:
    cycle = subject.cycle
    cine, labels = (np.broadcast_to(array[:, :1], array.shape) for array in (cycle.images, cycle.labels))
    return Prediction(score_frames(cycle, cine, labels), cine)
