"""Plan a synthesized beat from what the user asked and what the input says of itself, and check how it came out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from PhaseFlowCore.anatomy.masks import papillary_muscles
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.interface import BeatPlan
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Options, Region, delayed, flag_of, weakened
from PhaseFlowCore.pipeline.analysis import Analysis
from PhaseFlowCore.quality.agreement import wall_notices
from PhaseFlowCore.quality.heart import ed_notices, es_notices
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, RV

# A trigger time outside these fractions of the cycle is ED's, and only one within the second two can be ES's.
_ED_TIMES, _ES_TIMES = (0.05, 0.94), (0.15, 0.7)
_MOST_STRANGENESS = 5.5
_EF_MET_WITHIN, _FAR_FROM_MEASURED = 1.0, 15
_NEED_TRACKING = ("rv_ef", "phase", "weaken", "delay")


def require_tracking(model: Model, what: str) -> None:
    """Refuse a job or an option that a model cannot do, because it only predicts from ED."""
    if not model.method.tracks:
        raise InputError(
            f"This model moves each slice within its plane and tracks nothing, so it cannot do {what}; "
            "leave out --model, or train one with the standard preset."
        )


def plan_beat(analysis: Analysis, options: Options) -> tuple[BeatPlan, list[Notice]]:
    """Return the beat to synthesize, and any doubt that the stack is what it is taken for."""
    _refuse_contradictions(analysis, options)
    study, model, is_pair = analysis.study, analysis.model, analysis.study.frame_count == 2
    rate, notices = analysis.heart_rate, []
    asked = replace(options, heart_rate=rate)
    if measured := analysis if is_pair else analysis.cine if options.ef == "measured" else None:
        lv, rv = (float(np.clip(measured.study.ejection_fraction(label), 1, 95)) for label in (LV, RV))
        asked = replace(asked, ef=lv, rv_ef=options.rv_ef or rv)
    elif isinstance(options.ef, float):
        asked = replace(asked, ef=max(1.0, options.ef * blood_fraction(analysis, options)))
    # The stack's own rate says where its trigger time lies, whatever rate the beat is to be played at.
    cycle_ms = 60_000 / (analysis.stated_rate or rate or model.method.priors.usual_heart_rate)
    times = [
        np.median(known) / cycle_ms if (known := column[np.isfinite(column)]).size else 0.0
        for column in study.record["trigger_ms"].T
    ]
    is_lone = not (is_pair or analysis.cine)
    if is_lone and options.phase is None and model.method.tracks and _ED_TIMES[0] < times[0] < _ED_TIMES[1]:
        asked = replace(asked, phase=float(times[0]))
        sentence = (
            f"The stack's trigger time puts it {times[0]:.0%} into the cycle, "
            "so ED is predicted; --phase 0 takes it as ED."
        )
        notices.append(Notice("phase_from_trigger_time", sentence))
    if asked.phase in (None, 0, 1):
        notices += _ed_stack_notices(analysis, is_lone) if not is_pair else []
    elif options.weaken or options.delay:
        raise InputError("Segments can be weakened or delayed only from an ED stack; leave those out, or give ED.")
    elif asked.phase == "es":
        notices += es_notices(analysis.heart)

    plan = model.method.priors.plan(analysis.stack.measures, asked)
    if isinstance(asked.ef, float):
        plan = replace(plan, lv_ef=asked.ef, ef_source="user", ef_interval=None)
    delays = delayed(options.delay) if options.delay else []
    plan = replace(
        plan,
        rv_ef=asked.rv_ef or plan.rv_ef,
        seed=options.seed,
        weak=weakened(options.weaken) if options.weaken else (),
        late=[Region(segments, ms * (rate or ASSUMED_HEART_RATE) / 60_000) for segments, ms in delays],
        ef_interval=plan.ef_interval if model.config.ef_control and not (options.weaken or options.delay) else None,
    )
    return plan.through_es(times[1]) if is_pair and _ES_TIMES[0] < times[1] < _ES_TIMES[1] else plan, notices


def blood_fraction(analysis: Analysis, options: Options) -> float:
    """Return the fraction of the LV's cavity at ED that counts as cavity.

    Priors and motion include the papillary muscles.
    """
    if options.papillary == "cavity":
        return 1.0
    study = analysis.study
    return 1 - np.count_nonzero(papillary_muscles(study)[:, study.keys.ed]) / study.sizes[LV, study.keys.ed]


def outcome_notices(analysis: Analysis, options: Options, values: Mapping[str, float], beat: Study) -> list[Notice]:
    """Warn of a beat from one stack whose measurements, `values`, are not what was asked for or what its cine shows."""
    notices, lv = wall_notices(beat.sizes), values["ef_percent"]
    for name, asked, reached in (("An EF", options.ef, lv), ("An RV EF", options.rv_ef, values.get("rv_ef_percent"))):
        if isinstance(asked, float) and reached is not None and abs(reached - asked) > _EF_MET_WITHIN:
            sentence = f"{name} of {asked:g}% cannot be reached on this heart; the nearest, {reached:.1f}%, is shown."
            notices.append(Notice("ef_out_of_reach", sentence))
    if (
        analysis.cine
        and shows_ef(analysis.cine.study)
        and options.given.keys().isdisjoint(("ef", "seed", "weaken", "delay"))
    ):
        measured = analysis.cine.study.ejection_fraction(LV) / blood_fraction(analysis, options)
        if abs(lv - measured) > _FAR_FROM_MEASURED:
            sentence = (
                f"The predicted EF, {lv:.0f}%, is far from the {measured:.0f}% of the cine's own frames; "
                "--ef measured follows those, and complete keeps them."
            )
            notices.append(Notice("ef_far_from_measured", sentence))
    return notices


def shows_ef(study: Study) -> bool:
    """Return whether the study's own images show both ED and ES, in every slice near the heart."""
    keys, record = study.keys, study.record
    return (
        keys.shows_ed and keys.shows_es and bool((record.is_given | ~record["near_heart"])[:, [keys.ed, keys.es]].all())
    )


def _ed_stack_notices(analysis: Analysis, is_lone: bool) -> list[Notice]:
    method = analysis.model.method
    # A cine's other frames say better which is ED.
    notices = ed_notices(analysis.heart, takes_phase=method.tracks) if is_lone else []
    if method.priors.strangeness(analysis.stack.measures) > _MOST_STRANGENESS:
        sentence = (
            "This heart's size or wall thickness is far outside the training range, so the predicted EF and its "
            "interval are unreliable; check the voxel spacing and the labels."
        )
        notices.append(Notice("outside_training_range", sentence))
    return notices


def _refuse_contradictions(analysis: Analysis, options: Options) -> None:
    given = options.given
    for name in given.keys() & set(_NEED_TRACKING):
        require_tracking(analysis.model, flag_of(name))
    if analysis.study.frame_count == 2:
        require_tracking(analysis.model, "--es")
        for name in ("ef", *_NEED_TRACKING):
            if name in given and given[name] not in ("measured", 0):
                raise InputError(
                    f"The real ES stack settles what {flag_of(name)} would change; leave out one of the two."
                )
    elif options.ef == "measured" and not analysis.cine:
        raise InputError("One stack has no EF to measure; give its cine, or the ES stack with --es.")
    elif options.ef == "measured" and analysis.cine and not shows_ef(analysis.cine.study):
        raise InputError(
            "The cine lacks images at ED or ES, so it has no measured EF; leave out --ef, or use complete."
        )
    if analysis.cine and options.phase not in (None, 0, 1):
        raise InputError("A cine's ED frame is found in it, so it needs no --phase; leave that out, or give one stack.")
    if options.rv_ef and not analysis.stack.anatomy.areas[RV].any():
        raise InputError("No RV was found, so it cannot be given an EF; leave out --rv-ef, or label it in a mask.")
