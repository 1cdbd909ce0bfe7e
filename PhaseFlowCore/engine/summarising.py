"""From a beat's frames to the result: its curves, and its figures, all counted on its labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.function import body_surface_m2, function_of, sources_of
from PhaseFlowCore.figures.summary import Provenance, Summary
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Job, Options
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, NOTICES, RV


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a job has to show."""

    job: Job
    frames: Frames
    acquired: np.ndarray
    """(slices, t), in the file's order of slices: the images that are real."""
    times: np.ndarray
    """(t,) shares of the cycle after frame 0."""
    ed: int
    es: int
    warnings: list[str] = field(default_factory=list)


def known_heart_rate(prepared: Prepared, options: Options) -> float | None:
    stated = prepared.real.heart_rate if prepared.real else prepared.image.heart_rate
    return options.heart_rate or (float(stated) if stated else None)


def curves_of(
    prepared: Prepared, options: Options, counts: np.ndarray, times: np.ndarray, phases: np.ndarray
) -> Curves:
    """From (4, t) voxel `counts`."""
    anchor = prepared.anchor
    is_slice = anchor.layout.shape[0] == 1
    unit, size = ("cm2", anchor.layout.grid.spacing.prod() / 100) if is_slice else ("ml", anchor.stack.voxel_volume_ml)
    lv, rv, myocardium = counts[[LV, RV, MYOCARDIUM]] * size
    time_s = times * 60 / (known_heart_rate(prepared, options) or ASSUMED_HEART_RATE)
    return Curves(unit, time_s, phases, lv, rv * prepared.shows_rv, myocardium, None, None)


def surface_of(prepared: Prepared, options: Options) -> float | None:
    return body_surface_m2(options.height or prepared.image.height_cm, options.weight or prepared.image.weight_kg)


def summarise(
    prepared: Prepared, options: Options, outcome: Outcome, curves: Curves, provenance: Provenance
) -> Summary:
    """With nothing said of a group, an interval or a cine beside it: `synthesize` adds those."""
    rate, surface = known_heart_rate(prepared, options), surface_of(prepared, options)
    figures = function_of(curves, outcome.ed, outcome.es, rate, surface)
    sources = sources_of(figures, outcome.acquired, outcome.ed, outcome.es)
    if prepared.is_synthetic:
        sources = dict.fromkeys(sources, "predicted")
    is_made = outcome.job != "measure" and not outcome.acquired.all()
    warnings = [*prepared.warnings, *outcome.warnings, *prepared.orientation.warnings]
    kind = "synthetic input" if prepared.is_synthetic and not is_made else outcome.job if is_made else "measure"
    unsaid: Any = dict.fromkeys(
        ("pathology", *(f"pathology_{key}" for key in ("source", "probability", "probabilities", "note")))
    )
    summary: Any = {
        "job": outcome.job,
        "synthetic": is_made or prepared.is_synthetic or outcome.job == "synthesize",
        "input_synthetic": prepared.is_synthetic,
        "notice": NOTICES["synthesize" if outcome.job == "synthesize" else kind],
        **figures,
        "sources": sources,
        "measured_figures": {},
        "ef_interval": None,
        "ef_source": sources["ef_percent"],
        "es_frame": outcome.es,
        "ed_frame": outcome.ed,
        "input_frame": None,
        "frames": len(curves.lv),
        "discarded": prepared.real.discarded if prepared.real else [],
        "heart_rate_bpm": rate or ASSUMED_HEART_RATE,
        "heart_rate_source": "user" if options.heart_rate else "input" if rate else "assumed",
        "body_surface_m2": surface,
        "orientation_source": prepared.orientation.source,
        **unsaid,
        "folded_fraction": outcome.frames.folded_fraction,
        "warnings": warnings,
        "warning_codes": codes_of(warnings),
        "options": options.record(),
        **provenance,
    }
    return summary
