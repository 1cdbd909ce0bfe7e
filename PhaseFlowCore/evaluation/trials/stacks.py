"""Trials of `synthesize` from stacks other than ED alone: ED with ES, and ES by itself."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.evaluation.scoring import Scores, heart_box, score_dice, score_size
from PhaseFlowCore.evaluation.subjects import Runner, Subject
from PhaseFlowCore.evaluation.trials.cines import image_rows, morphed_in_time
from PhaseFlowCore.evaluation.trials.morphs import MORPH_TITLES, SUPPLE, register
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial, recording_of
from PhaseFlowCore.geometry.points import resampled_fields
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.labels import ejection_fraction
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV

_UNTIMED = "phaseflow_untimed"
_REGISTERED_MARGIN_MM = 25
_USUAL_RATE = 66.0


def es_field(result: Result, cycle: Cycle) -> np.ndarray:
    """Return the saved pull-back at ES as (3, slices, rows, columns) voxels of the cycle, along those axes."""
    saved, layout = result.displacement, cycle.layout
    at_es = replace(saved, vectors=saved.vectors[:, :, :, [result.summary["es_frame"]]])
    in_patient = resampled_fields(at_es, layout.shape[::-1], layout.affine, forward=False)[:, :, :, 0]
    return (in_patient @ np.linalg.inv(layout.affine[:3, :3]).T).T[::-1]


def score_propagated(cycle: Cycle, field: np.ndarray) -> Scores:
    """Warp the experts' ED labels linearly by an `es_field`, as any reader of it would, and score them at ES."""
    at_ed, moves = cycle.labels[:, 0], field.any(0)
    points = np.argwhere(moves).T + field[:, moves]
    masks = [
        ndimage.map_coordinates(at_ed == label, points, np.float32, order=1, mode="grid-constant")
        for label in range(1, LABEL_COUNT)
    ]
    warped = at_ed.copy()
    warped[moves] = np.argmax([1 - sum(masks), *masks], 0)
    ef = ejection_fraction(*(np.count_nonzero(labels == LV) for labels in (at_ed, warped)))
    scores = score_dice("es", warped, cycle.labels[:, cycle.es])
    return scores | {"carried_ef_error": abs(ef - cycle.ejection_fraction(LV))}


def _ed_and_es(engine: Engine, subject: Subject) -> Rows:
    cycle, recording, plain = subject.cycle, recording_of(engine, subject), subject.runner(engine, es=True)
    count = cycle.frame_count if recording else 2
    result = (_timed(plain, cycle.es / count) if recording else plain).run("synthesize", frames=count)
    fields = {
        OURS: es_field(result, cycle),
        "cross_fade": np.zeros((3, *cycle.layout.shape)),
        "demons": _demons_field(cycle),
    }
    rows = {name: score_propagated(cycle, field) for name, field in fields.items()}
    rows[OURS]["ef_error"] = abs(result.summary["ef_percent"] - cycle.ejection_fraction(LV))
    if recording:
        known = np.isin(np.arange(count), (0, cycle.es))
        cines = {OURS: result.cine, _UNTIMED: plain.run("synthesize", frames=count).cine}
        tables = {name: recording.cut(cycle.layout.to_table(cine)) for name, cine in cines.items()}
        for name, scores in image_rows(recording, tables | morphed_in_time(recording, known), ~known).items():
            rows[name] = rows.get(name, {}) | scores
    return rows


def _timed(runner: Runner, es_time: float) -> Runner:
    """Put ES at this fraction of the cycle. The true heart rate is not known, so a usual one is stated."""
    ed, es = runner.inputs.image, runner.inputs.es
    assert isinstance(es, Stack)
    timed = replace(es, trigger_ms=es_time * 60_000 / _USUAL_RATE)
    return Runner(runner.engine, Inputs(replace(ed, heart_rate=_USUAL_RATE), es=timed))


def _demons_field(cycle: Cycle) -> np.ndarray:
    field = np.zeros((3, *cycle.layout.shape))
    slices, rows, columns = heart_box(cycle.labels[:, 0], cycle.layout.grid, _REGISTERED_MARGIN_MM)
    for index in range(len(cycle.images))[slices]:
        at_ed, at_es = cycle.images[index, [0, cycle.es], rows, columns]
        field[1:, index, rows, columns] = register(at_ed, at_es, SUPPLE)[::-1]
    return field


def _es_alone(engine: Engine, subject: Subject) -> Rows:
    patient, cycle = subject.patient, subject.cycle
    result = Runner(engine, Inputs(patient.image(patient.es))).run("synthesize", phase="es", frames=2)
    labels, truth = cycle.layout.to_table(result.labels), cycle.labels[:, 0]

    def scores(at_ed: np.ndarray) -> Scores:
        return score_dice("ed", at_ed, truth) | score_size("edv", at_ed == LV, truth == LV)

    return {OURS: scores(labels[:, 0]), "still": scores(labels[:, result.summary["input_frame"] or 0])}


ED_AND_ES = Trial(
    "ed_and_es",
    "ED and ES given",
    "By synthesize --es. The EF is against the experts'. Dice is of their ED labels, warped by each method's field, "
    "against their ES labels. PSNR and fine detail are of the frames between, around the heart, where a cine was "
    "recorded; every method is then told when ES lies.",
    ("ef_error", "es_dice_rv", "es_dice_myocardium", "es_dice_lv", "carried_ef_error", "psnr_db", "gain_db", "detail"),
    _ed_and_es,
    {_UNTIMED: "PhaseFlow, not told when ES lies"} | MORPH_TITLES,
)
ES_ALONE = Trial(
    "es_alone",
    "ES alone given",
    "By synthesize --phase es, against the experts' ED labels. A cross-fade or a morph has nothing to go towards, and "
    "leaves the stack still.",
    ("ed_dice_rv", "ed_dice_myocardium", "ed_dice_lv", "edv_error_percent", "edv_bias_percent"),
    _es_alone,
    {"still": "Left still"},
)
