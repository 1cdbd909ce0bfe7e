"""The figures of a synthesis, all counted on its labels."""

from dataclasses import asdict
from typing import Any

import numpy as np

from PhaseFlowCore.motion.phase import resample_cycle
from PhaseFlowCore.synthesis.analysis import Analysis
from PhaseFlowCore.synthesis.beat import Beat
from PhaseFlowCore.synthesis.options import ASSUMED_HEART_RATE, Options
from PhaseFlowCore.synthesis.rendering import Frames
from PhaseFlowCore.synthesis.result import Curves
from PhaseFlowCore.vocabulary import GROUPS, LV, MYOCARDIUM, RV, SYNTHETIC_NOTICE

_EF_MET_WITHIN = 1.0


def ejection_fraction(sizes: np.ndarray) -> float:
    """In percent, of (t,) sizes from ED on."""
    return float(100 * (1 - sizes.min() / sizes[0])) if sizes[0] else 0.0


def _heart_rate(analysis: Analysis, options: Options) -> tuple[float, str]:
    if options.heart_rate is not None:
        return options.heart_rate, "user"
    return (float(analysis.ed.heart_rate), "input") if analysis.ed.heart_rate else (ASSUMED_HEART_RATE, "assumed")


def make_curves(analysis: Analysis, options: Options, beat: Beat, frames: Frames, phases: np.ndarray) -> Curves:
    layout, count = analysis.layout, len(phases)
    unit, size = (
        ("cm2", layout.grid.spacing.prod() / 100) if layout.shape[0] == 1 else ("ml", analysis.ed.voxel_volume_ml)
    )
    sizes = frames.counts * size
    lv, band = sizes[LV], None
    if beat.ef_interval and (ef := ejection_fraction(lv)) > 0:
        band = lv[0] - (lv[0] - lv) * np.array(beat.ef_interval)[::-1, None] / ef
    return Curves(
        unit=unit,
        time_s=np.arange(count) * 60 / _heart_rate(analysis, options)[0] / count,
        phase=phases,
        lv=lv,
        rv=sizes[RV],
        myocardium=sizes[MYOCARDIUM],
        lv_band=band,
        measured_lv=None if analysis.measured_lv is None else resample_cycle(analysis.measured_lv * size, count),
    )


def summarise(analysis: Analysis, options: Options, beat: Beat, frames: Frames, curves: Curves) -> dict[str, Any]:
    ef, guessed, warnings = ejection_fraction(curves.lv), options.pathology == "auto", list(analysis.warnings)
    if options.ef is not None and abs(ef - options.ef) > _EF_MET_WITHIN:
        warnings.append(f"An EF of {options.ef:g}% cannot be reached on this heart; the nearest, {ef:.1f}%, is shown.")
    at_ed, at_es = round(float(curves.lv[0]), 3), round(float(curves.lv.min()), 3)
    sizes: dict[str, float | None] = {"edv_ml": at_ed, "esv_ml": at_es}
    if curves.unit != "ml":
        sizes = {"edv_ml": None, "esv_ml": None, "ed_area_cm2": at_ed, "es_area_cm2": at_es}
    measured = analysis.measured_lv
    heart_rate, heart_rate_source = _heart_rate(analysis, options)
    probabilities = dict(zip(GROUPS, beat.probabilities.round(3).tolist(), strict=True))
    pathology = GROUPS[beat.probabilities.argmax()]
    return {
        "synthetic": True,
        "notice": SYNTHETIC_NOTICE,
        **sizes,
        "ef_percent": round(ef, 3),
        "ef_interval": beat.ef_interval and [round(bound, 1) for bound in beat.ef_interval],
        "ef_source": beat.ef_source,
        **({} if measured is None else {"measured_ef_percent": round(ejection_fraction(measured), 3)}),
        "es_frame": int(curves.lv.argmin()),
        "ed_frame": analysis.ed_frame,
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
    }
