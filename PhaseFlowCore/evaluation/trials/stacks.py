"""Whole stacks other than ED alone: ED with ES, and ES by itself."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.scoring import Scores, heart_box, score_dice
from PhaseFlowCore.evaluation.subjects import Given, Subject
from PhaseFlowCore.evaluation.trials.carrying import es_field, score_carried
from PhaseFlowCore.evaluation.trials.gaps import image_rows, morphed_in_time
from PhaseFlowCore.evaluation.trials.morphs import SUPPLE, TITLES, register
from PhaseFlowCore.evaluation.trials.recording import recording_of
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.vocabulary import LV

_UNTIMED = "phaseflow_untimed"
_REGISTERED_MARGIN_MM = 25


def _ed_and_es(engine: Engine, subject: Subject) -> Rows:
    cycle, recording, plain = subject.cycle, recording_of(engine, subject), subject.given(engine, es=True)
    count = cycle.frame_count if recording else 2
    result = (_timed(plain, cycle.es / count) if recording else plain).run("synthesize", frames=count)
    fields = {
        OURS: es_field(result, cycle),
        "cross_fade": np.zeros((3, *cycle.layout.shape)),
        "demons": _demons_field(cycle),
    }
    rows = {name: score_carried(cycle, field) for name, field in fields.items()}
    rows[OURS]["ef_error"] = abs(result.summary["ef_percent"] - cycle.ejection_fraction(LV))
    if recording:
        known = np.isin(np.arange(count), (0, cycle.es))
        cines = {OURS: result.cine, _UNTIMED: plain.run("synthesize", frames=count).cine}
        tables = {name: recording.cut(cycle.layout.to_table(cine)) for name, cine in cines.items()}
        for name, scores in image_rows(recording, tables | morphed_in_time(recording, known), ~known).items():
            rows[name] = rows.get(name, {}) | scores
    return rows


def _timed(given: Given, es_time: float) -> Given:
    """With ES at this share of the cycle. The true rate is not known, so it is stated at the usual one."""
    (ed, _, es), rhythm = given.inputs, given.engine.model.rhythm
    assert rhythm and isinstance(es, Stack)
    rate = float(rhythm.usual_rate[0])
    return Given(given.engine, Inputs(replace(ed, heart_rate=rate), es=replace(es, trigger_ms=es_time * 60_000 / rate)))


def _demons_field(cycle: Study) -> np.ndarray:
    field = np.zeros((3, *cycle.layout.shape))
    slices, rows, columns = heart_box(cycle.labels[:, 0], cycle.layout.grid, _REGISTERED_MARGIN_MM)
    for index in range(len(cycle.images))[slices]:
        at_ed, at_es = cycle.images[index, [0, cycle.es], rows, columns]
        field[1:, index, rows, columns] = register(at_ed, at_es, SUPPLE)[::-1]
    return field


def _es_alone(engine: Engine, subject: Subject) -> Rows:
    patient, cycle = subject.patient, subject.cycle
    result = Given(engine, Inputs(patient.image(patient.es))).run("synthesize", phase="es", frames=2)
    labels, truth = cycle.layout.to_table(result.labels), cycle.labels[:, 0]

    def scores(at_ed: np.ndarray) -> Scores:
        error = 100 * (np.count_nonzero(at_ed == LV) / np.count_nonzero(truth == LV) - 1)
        return score_dice("ed", at_ed, truth) | {"edv_error_percent": abs(error), "edv_bias_percent": error}

    return {OURS: scores(labels[:, 0]), "still": scores(labels[:, result.summary["input_frame"] or 0])}


ED_AND_ES = Trial(
    "ed_and_es",
    "ED and ES given",
    "By synthesize --es. The EF is against the experts'. Dice is of their ED labels, carried by each method's field, "
    "against their ES labels. PSNR and fine detail are of the frames between, around the heart, where a cine was "
    "recorded; every method is then told when ES lies.",
    {OURS: "PhaseFlow", _UNTIMED: "PhaseFlow, not told when ES lies"} | TITLES,
    (
        *("ef_error", "es_dice_rv", "es_dice_myocardium", "es_dice_lv", "carried_ef_error"),
        *("psnr_db", "gain_db", "detail", "refused"),
    ),
    _ed_and_es,
)
ES_ALONE = Trial(
    "es_alone",
    "ES alone given",
    "By synthesize --phase es, against the experts' ED labels. A cross-fade or a morph has nothing to go towards, and "
    "leaves the stack still.",
    {OURS: "PhaseFlow", "still": "Left still"},
    ("ed_dice_rv", "ed_dice_myocardium", "ed_dice_lv", "edv_error_percent", "edv_bias_percent", "refused"),
    _es_alone,
)
