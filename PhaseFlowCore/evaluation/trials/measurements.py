"""Trials of `measure`: on a real ED and ES against the experts' labels, and on simulated cines of known motion."""

import numpy as np

from PhaseFlowCore.evaluation.protocols import true_efs
from PhaseFlowCore.evaluation.scoring import Scores, score_dice, score_size
from PhaseFlowCore.evaluation.statistics import of_segments
from PhaseFlowCore.evaluation.subjects import Runner, Subject
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.metrics.segments import Segments, by_segment, cast_rays, followed_wall, thickening_percent
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV, WALLS

# ACDC's name for an infarcted heart, and M&Ms'.
_NORMAL, _INFARCTED = "NOR", ("MINF", "IHD")
_AKINETIC_PERCENT = 10
# An EF that is further off than this many points should have called for review.
_WRONG_POINTS = {"ef_error": 10, "rv_ef_error": 15}
FRAMES = 6
_LATERAL, _SEPTAL = (np.isin(np.arange(1, 17), WALLS[name]) for name in ("LATERAL", "SEPTAL"))


def _measured(engine: Engine, subject: Subject) -> Rows:
    cycle, result = subject.cycle, subject.runner(engine, es=True).run("measure")
    summary, labels = result.summary, cycle.layout.to_table(result.labels)
    at_ed, truth, scores = labels[:, summary["ed_frame"]], cycle.labels[:, 0], Scores()
    for name, ef, label in (("ef", summary["ef_percent"], LV), ("rv_ef", summary["rv_ef_percent"] or 0, RV)):
        error = ef - cycle.ejection_fraction(label)
        scores |= {f"{name}_error": abs(error), f"{name}_bias": error}
    for name, label in (("mass", MYOCARDIUM), ("edv", LV)):
        scores |= score_size(name, at_ed == label, truth == label)
    scores |= score_dice("ed", at_ed, truth) | score_dice(
        "es", labels[:, summary["es_frame"]], cycle.labels[:, cycle.es]
    )
    is_wrong = any(subject.drawn_only(scores).get(name, 0) > limit for name, limit in _WRONG_POINTS.items())
    scores["review_when_wrong" if is_wrong else "review_when_right"] = float(summary["needs_review"])
    return {OURS: scores | _score_segments(subject, result)}


def _score_segments(subject: Subject, result: Result) -> Scores:
    cycle, disease, segments, wall = subject.cycle, subject.patient.disease, result.segments, result.wall
    assert segments and wall
    at_ed, at_es = (cast_rays(cycle.labels[:, frame].T, cycle.layout.affine, wall) for frame in (0, cycle.es))
    truth, scores = thickening_percent(at_ed, at_es, wall), Scores()
    for name, values in (("thickening", segments.thickening_percent), ("true_thickening", truth)):
        scores |= dict(zip(of_segments(name), values, strict=True))
    strains, marks = segments.circumferential_strain_percent, segments.outside_expected
    if (shown := np.isfinite(strains)).any() and disease == _NORMAL:
        scores["strain_in_normal"] = strains[shown].mean()
    if shown.any() and marks is not None:
        akinetic = truth < _AKINETIC_PERCENT
        scores |= {"akinetic_segments": akinetic.sum(), "akinetic_segments_marked": marks[akinetic].sum()}
        if disease == _NORMAL:
            scores |= {"marked_in_normal": marks.sum(), "marked_share_in_normal": marks[shown].mean()}
        elif disease in _INFARCTED:
            scores["marked_in_infarcted"] = marks.sum()
    return {name: float(value) for name, value in scores.items()}


MEASURE = Trial(
    "measure",
    "Measuring ED and ES",
    "By measure, against the experts' labels. A result is wrong if its LV EF is over {} points off, or its RV EF over "
    "{}. The experts' thickening is taken along the same rays, within each slice, and the correlation pools all "
    "patients' segments. An akinetic segment thickens by less than {}% in their labels. The AUC is that of the number "
    "of marked segments, for infarcted (MINF or IHD) against normal (NOR) patients.".format(
        *_WRONG_POINTS.values(), _AKINETIC_PERCENT
    ),
    (
        *("ef_error", "ef_bias", "rv_ef_error", "mass_error_percent", "edv_error_percent"),
        *(f"{moment}_dice_{name}" for moment in ("ed", "es") for name in ("rv", "myocardium", "lv")),
        *("review_when_wrong", "review_when_right", "thickening_correlation", "strain_in_normal"),
        *("marked_share_in_normal", "akinetic_marked", "marked_in_infarcted", "infarct_auc"),
    ),
    _measured,
)


def _simulated(engine: Engine, subject: Subject) -> Rows:
    runner = subject.runner(engine)
    beat = runner.run("synthesize", frames=FRAMES, noise="fresh", seed=0, **true_efs(runner, subject))
    return {OURS: _strain_errors(_measured_segments(engine, beat), beat)}


def _weakened(engine: Engine, subject: Subject) -> Rows:
    """The group NOR gives a normal EF that is free to fall, which a requested EF would not be."""
    runner = subject.runner(engine)
    normal = runner.run("synthesize", frames=2, pathology="NOR")
    beat = runner.run("synthesize", frames=FRAMES, noise="fresh", pathology="NOR", weaken="lateral")
    scores = {"normal_ef": normal.summary["ef_percent"], "weakened_ef": beat.summary["ef_percent"]}
    before, after = _wall_motion_mm(normal), _wall_motion_mm(beat)
    for name, members in (("lateral", _LATERAL), ("septum", _SEPTAL)):
        scores[f"{name}_motion_kept"] = _mean(after[members]) / (_mean(before[members]) or np.nan)
    measured = _measured_segments(engine, beat)
    if (marks := measured.outside_expected) is not None:
        marks = np.where(np.isfinite(measured.circumferential_strain_percent), marks, np.nan)
        scores |= {"lateral_marked": _mean(marks[_LATERAL]), "others_marked": _mean(marks[~_LATERAL])}
    return {OURS: scores | _strain_errors(measured, beat)}


def _wall_motion_mm(beat: Result) -> np.ndarray:
    """Return (16,): how far the middle of each segment's wall has gone at ES, in three dimensions."""
    wall = beat.wall
    assert wall
    rays = cast_rays(beat.labels[..., 0], beat.ed.affine, wall)
    middle = followed_wall(beat.displacement, rays, wall)[:, 1]
    distances = np.linalg.norm(middle[1 + beat.summary["es_frame"]] - middle[0], axis=-1)
    return by_segment(distances + 0 * rays.thickness, wall)[1:]


def remeasured(engine: Engine, beat: Result) -> Result:
    """Return what `measure` finds in a beat's images alone."""
    cine = Cine(beat.cine, beat.ed.affine, chosen_slice_axis=beat.ed.slice_axis)
    return Runner(engine, Inputs(cine)).run("measure")


def _measured_segments(engine: Engine, beat: Result) -> Segments:
    segments = remeasured(engine, beat).segments
    assert segments
    return segments


def _strain_errors(measured: Segments, beat: Result) -> Scores:
    assert beat.segments
    errors = measured.circumferential_strain_percent - beat.segments.circumferential_strain_percent
    return {"strain_error": _mean(np.abs(errors)), "strain_bias": _mean(errors)}


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


_STRAIN = "The strain is circumferential, and its error is in points, segment by segment."
SIMULATED = Trial(
    "simulated",
    "Strain on simulated cines",
    f"A beat sampled with the patient's own EFs and fresh noise, then measured. {_STRAIN} One network both makes and "
    "tracks this motion, so real hearts may be harder.",
    ("strain_error", "strain_bias"),
    _simulated,
)
WEAKENED = Trial(
    "weakened",
    "The lateral wall weakened",
    "Each heart is given a normal beat, which --weaken lateral then changes, and is measured with fresh noise. "
    f"The motion kept is that of the middle of the wall, by the saved fields. {_STRAIN}",
    (
        *("normal_ef", "weakened_ef", "lateral_motion_kept", "septum_motion_kept"),
        *("lateral_marked", "others_marked", "strain_error"),
    ),
    _weakened,
)
