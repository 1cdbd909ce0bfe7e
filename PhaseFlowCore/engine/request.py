"""What the user asked of a synthesis, together with what the input says of itself."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.engine.summarising import known_heart_rate
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.checks.phase import ed_warnings, es_warnings
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import DEFAULT_FRAMES, EF_RANGE, Options
from PhaseFlowCore.vocabulary import LV, RV

# A trigger time within these shares of the cycle is ED's.
_ED_TIMES = (0.05, 0.94)
_ES_TIMES = (0.15, 0.7)
_MOST_STRANGENESS = 5.5


class Request(NamedTuple):
    options: Options
    """With the input's heart rate and phase, and any EF that was measured."""
    frames: int
    es_time: float | None
    """The ES stack's share of the cycle, where it states one."""
    warnings: list[str]


def resolve(model: Model, prepared: Prepared, options: Options) -> Request:
    _refuse_contradictions(model, prepared, options)
    rate, warnings = known_heart_rate(prepared, options), list[str]()
    count = options.frames or (prepared.real.study.frame_count if prepared.real else DEFAULT_FRAMES)
    resolved = replace(options, heart_rate=rate)
    if measured := prepared.pair or (prepared.real if options.ef == "measured" else None):
        lv, rv = np.clip([measured.ejection_fraction(label) for label in (LV, RV)], *EF_RANGE).round(3).tolist()
        resolved = replace(resolved, ef=lv, rv_ef=options.rv_ef or rv)
    if not model.config.spatial or not model.rhythm:
        return Request(resolved, count, None, _stack_warnings(model, prepared, None))

    # The stack's own rate says where its trigger time lies, whatever rate the beat is to be played at.
    cycle_ms = 60_000 / (prepared.image.heart_rate or rate or model.rhythm.usual_rate[0])
    own, es = (_share(stack, cycle_ms) for stack in (prepared.image, prepared.es))
    if options.phase is None and not prepared.pair and own and _ED_TIMES[0] < own < _ED_TIMES[1]:
        resolved = replace(resolved, phase=own)
        sentence = (
            f"The stack's trigger time puts it {own:.0%} into the cycle, so ED is predicted; --phase 0 takes it as ED."
        )
        warnings.append(Notice("phase_from_trigger_time", sentence))
    if resolved.phase not in (None, 0, 1) and (options.weaken or options.delay):
        raise InputError("Segments can be weakened or delayed only from an ED stack; leave those out, or give ED.")
    warnings = [*_stack_warnings(model, prepared, resolved.phase), *warnings]
    return Request(resolved, count, es if es and _ES_TIMES[0] < es < _ES_TIMES[1] else None, warnings)


def require_spatial(model: Model, what: str) -> None:
    if not model.config.spatial:
        raise InputError(
            f"This model moves each slice within its plane and tracks nothing, so it cannot do {what}; "
            "leave out --model, or train one with the standard preset."
        )


def _stack_warnings(model: Model, prepared: Prepared, phase: float | str | None) -> list[str]:
    """Whether the one stack from which the beat is predicted is what it is taken for."""
    anchor, warnings = prepared.anchor, list[str]()
    if prepared.pair or phase not in (None, 0, 1):
        return [*es_warnings(anchor.closeup)] if phase == "es" else []
    if not prepared.real:  # a cine's other frames say better which is ED
        warnings += ed_warnings(anchor.closeup, takes_phase=bool(model.config.spatial))
    measures = model.strength.as_adult(anchor.measures) if model.strength else anchor.measures
    if model.prior.strangeness(measures) > _MOST_STRANGENESS:
        sentence = (
            "This heart's size or wall thickness is far outside the training range, so the predicted EF and its "
            "interval are unreliable; check the voxel spacing and the labels."
        )
        warnings.append(Notice("outside_training_range", sentence))
    return warnings


def _share(stack: object, cycle_ms: float) -> float | None:
    return float(stack.trigger_ms / cycle_ms) if isinstance(stack, Stack) and stack.trigger_ms else None


def _refuse_contradictions(model: Model, prepared: Prepared, options: Options) -> None:
    given = options.given
    for name in ("rv_ef", "phase", "weaken", "delay", "noise"):
        if name in given:
            require_spatial(model, _flag(name))
    if prepared.pair:
        require_spatial(model, "--es")
        for name in ("ef", "rv_ef", "phase", "weaken", "delay"):
            if name in given and given[name] not in ("measured", 0):
                raise InputError(
                    f"The real ES stack settles what {_flag(name)} would change; leave out one of the two."
                )
    elif options.ef == "measured" and not prepared.real:
        raise InputError("One stack has no EF to measure; give its cine, or the ES stack with --es.")
    if prepared.real and options.phase not in (None, 0, 1):
        raise InputError("A cine's ED frame is found in it, so it needs no --phase; leave that out, or give one stack.")
    if options.rv_ef and not prepared.anchor.anatomy.areas[RV].any():
        raise InputError("No RV was found, so it cannot be given an EF; leave out --rv-ef, or label it in a mask.")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
