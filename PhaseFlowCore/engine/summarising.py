"""The figures of a synthesis, all counted on its labels."""

from dataclasses import asdict

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.summary import Provenance, Summary
from PhaseFlowCore.heart.volumes import curve_ejection_fraction
from PhaseFlowCore.model.phase import resample_cycle
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Options
from PhaseFlowCore.vocabulary import GROUPS, LV, MYOCARDIUM, RV, SYNTHETIC_NOTICE

_EF_MET_WITHIN = 1.0


def _heart_rate(prepared: Prepared, options: Options) -> tuple[float, str]:
    if options.heart_rate is not None:
        return options.heart_rate, "user"
    return (
        (float(prepared.anchor.stack.heart_rate), "input")
        if prepared.anchor.stack.heart_rate
        else (ASSUMED_HEART_RATE, "assumed")
    )


def make_curves(prepared: Prepared, options: Options, beat: Beat, frames: Frames) -> Curves:
    layout, count = prepared.anchor.layout, len(frames.phases)
    unit, size = (
        ("cm2", layout.grid.spacing.prod() / 100)
        if layout.shape[0] == 1
        else ("ml", prepared.anchor.stack.voxel_volume_ml)
    )
    sizes = frames.counts * size
    lv, band = sizes[LV], None
    if beat.ef_interval and (ef := curve_ejection_fraction(lv)) > 0:
        band = lv[0] - (lv[0] - lv) * np.array(beat.ef_interval)[::-1, None] / ef
    return Curves(
        unit=unit,
        time_s=np.arange(count) * 60 / _heart_rate(prepared, options)[0] / count,
        phase=frames.phases,
        lv=lv,
        rv=sizes[RV],
        myocardium=sizes[MYOCARDIUM],
        lv_band=band,
        measured_lv=None if prepared.measured_lv is None else resample_cycle(prepared.measured_lv * size, count),
    )


def summarise(
    prepared: Prepared, options: Options, beat: Beat, frames: Frames, curves: Curves, provenance: Provenance
) -> Summary:
    ef, guessed, warnings = curve_ejection_fraction(curves.lv), options.pathology == "auto", list(prepared.warnings)
    if options.ef is not None and abs(ef - options.ef) > _EF_MET_WITHIN:
        warnings.append(f"An EF of {options.ef:g}% cannot be reached on this heart; the nearest, {ef:.1f}%, is shown.")
    at_ed, at_es = round(float(curves.lv[0]), 3), round(float(curves.lv.min()), 3)
    measured = prepared.measured_lv
    heart_rate, heart_rate_source = _heart_rate(prepared, options)
    probabilities = dict(zip(GROUPS, beat.probabilities.round(3).tolist(), strict=True))
    pathology = GROUPS[beat.probabilities.argmax()]
    summary: Summary = {
        "synthetic": True,
        "notice": SYNTHETIC_NOTICE,
        "edv_ml": at_ed,
        "esv_ml": at_es,
        "ef_percent": round(ef, 3),
        "ef_interval": [round(bound, 1) for bound in beat.ef_interval] if beat.ef_interval else None,
        "ef_source": beat.ef_source,
        "es_frame": int(curves.lv.argmin()),
        "ed_frame": prepared.ed_frame,
        "frames": len(curves.lv),
        "heart_rate_bpm": heart_rate,
        "heart_rate_source": heart_rate_source,
        "pathology": pathology,
        "pathology_source": "predicted" if guessed else "user",
        "pathology_probability": probabilities[pathology] if guessed else None,
        "pathology_probabilities": probabilities if guessed else None,
        "pathology_note": "A guessed group is a motion prior, not a diagnosis." if guessed else None,
        "folded_fraction": frames.folded_fraction,
        "warnings": warnings,
        "options": asdict(options),
        **provenance,
    }
    if curves.unit != "ml":
        summary.update({"edv_ml": None, "esv_ml": None, "ed_area_cm2": at_ed, "es_area_cm2": at_es})
    if measured is not None:
        summary["measured_ef_percent"] = round(curve_ejection_fraction(measured), 3)
    return summary
