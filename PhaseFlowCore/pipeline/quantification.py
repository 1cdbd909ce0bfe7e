"""Measure a beat, say what each value rests on, and gather the result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from PhaseFlowCore.anatomy.masks import papillary_muscles, placed_edits
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.methods.interface import BeatPlan, Motion
from PhaseFlowCore.metrics.phase import closed_phase, resample_cycle
from PhaseFlowCore.metrics.segments import measure_segments
from PhaseFlowCore.metrics.ventricles import (
    INDEXED,
    MEASUREMENTS,
    MYOCARDIUM_G_ML,
    Curves,
    body_surface_m2,
    flow_measurements,
    volume_measurements,
    with_indexed,
)
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Options
from PhaseFlowCore.pipeline.analysis import Analysis, expected_plan
from PhaseFlowCore.pipeline.animation import Animation
from PhaseFlowCore.pipeline.inputs import Image
from PhaseFlowCore.pipeline.key_frames import is_cut_short
from PhaseFlowCore.pipeline.planning import blood_fraction, outcome_notices
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.result import RESULT_TYPES, Result
from PhaseFlowCore.results.summary import Summary, warning_keys
from PhaseFlowCore.study.edits import Edit
from PhaseFlowCore.study.record import Record, Source
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import GROUPS, LV, MYOCARDIUM, RV

_SOURCES: tuple[Source, ...] = ("measured", "partly predicted", "predicted")
_AREAS = ("ed_area_cm2", "es_area_cm2")


def quantify(
    animation: Animation,
    beat: Study,
    motion: Motion,
    plan: BeatPlan | None,
    notices: Iterable[Notice],
    edits: Sequence[Edit],
) -> Result:
    """Return the result of a job, without its provenance. It may write to the labels of `beat`."""
    job, analysis, options = animation.job, animation.analysis, animation.options
    layout, keys, wall, rate = beat.layout, beat.keys, analysis.orientation.wall, analysis.heart_rate
    displacement = motion.from_ed.in_patient(layout.affine_of(motion.from_ed.grid.plane))
    is_timed = job != "measure" or beat.frame_count > 2
    cycle_s = 60 / (rate or ASSUMED_HEART_RATE) if is_timed else np.nan
    after_ed = (beat.times - beat.times[keys.ed]) % 1 * cycle_s
    # A peak that is called measured is taken among the measured frames alone.
    is_measured = np.array(beat.record.frame_sources) == "measured"
    peak_frames = is_measured | ~is_measured[[keys.ed, keys.es]].all()
    at_keys = beat.labels[:, keys.ed, *beat.box].T, beat.labels[:, keys.es, *beat.box].T
    affine = layout.affine_of(layout.grid.window(*beat.box))
    segments, strain = measure_segments(at_keys, affine, wall, displacement, keys.es, after_ed, peak_frames)
    if job == "measure":
        segments = segments.compared_with(analysis.model.calibration.normal)

    beat = _as_reported(beat, analysis, options, edits)
    curves = replace(_curves(beat, rate, motion.phases), is_timed=is_timed)
    values = _measurements(beat, curves, rate) | {
        "global_circumferential_strain_percent": strain.circumferential[keys.es, 0],
        "global_radial_strain_percent": strain.radial[keys.es, 0],
    }
    if not keys.shows_es:
        values = _with_expected_es(values, expected_plan(analysis.model, analysis.stack))
    surface = body_surface_m2(options.height or analysis.image.height_cm, options.weight or analysis.image.weight_kg)
    values = with_indexed(values, surface)
    sources = {name: source_of(name, beat) for name in values}
    if plan and analysis.study.frame_count == 1:
        notices = [*notices, *outcome_notices(analysis, options, values, beat)]

    record, given = beat.record.selected(layout.numbers), analysis.whole.study.record
    origin = origin_of(job, record)
    summary: Summary = {
        "job": job,
        "synthetic": origin.is_synthetic,
        "input_synthetic": record.synthetic_input,
        "notice": origin.notice,
        "appearance": animation.appearance if np.isin(record["origin"], ("predicted", "filled")).any() else None,
        **dict.fromkeys(name for name in MEASUREMENTS if name not in _AREAS),
        **values,
        "sources": sources,
        "measured_figures": {},
        "ef_interval": None,
        "ef_source": sources["ef_percent"],
        "frames": beat.frame_count,
        "ed_frame": keys.ed,
        "es_frame": keys.es,
        "rv_ed_frame": keys.rv_ed,
        "rv_es_frame": keys.rv_es,
        "input_frame": None,
        "discarded": given.groups("excluded"),
        "suspect": given.groups("suspect"),
        "labels_source": "user" if analysis.has_mask or record.is_edited.any() or given.is_edited.any() else "model",
        "expected_ef_error": dict(analysis.whole.expected_ef_errors),
        "heart_rate_bpm": rate or ASSUMED_HEART_RATE,
        "heart_rate_source": "user" if options.heart_rate else "input" if rate else "assumed",
        "body_surface_m2": surface,
        "orientation_source": analysis.orientation.source,
        **_group_keys(analysis, plan, options),
        "long_axis_prior": animation.predictor.has_long_axis_prior,
        "folded_fraction": motion.from_ed.folded_fraction or 0.0,
        **warning_keys(dict.fromkeys([*analysis.notices, *notices])),
        "options": options.record(job),
    }
    if job == "complete":
        summary["filled"] = np.argwhere(~record.is_given).tolist()
    if (outside := segments.outside_expected) is not None:
        summary["marked_segments"] = (np.flatnonzero(outside) + 1).tolist()
    if plan:
        curves = _add_prediction(summary, curves, analysis, plan, motion.input_frame, options, edits)

    cine = layout.to_voxels(beat.images)
    cine.flags.writeable = job != "measure"  # those are the input's own voxels
    ed = _ed_stack(analysis.image, cine[..., keys.ed], record.selected(np.s_[:, [keys.ed]]))
    labels = layout.to_voxels(beat.labels)
    return RESULT_TYPES[job](
        cine, labels, displacement, curves, summary, ed, record, wall, segments, strain, label=options.label
    )


def source_of(name: str, study: Study) -> Source:
    """Return what one of MEASUREMENTS rests on."""
    plain, keys = INDEXED.get(name, name), study.keys
    ed, es = (keys.rv_ed, keys.rv_es) if plain.startswith("rv_") else (keys.ed, keys.es)
    stem = plain.removeprefix("rv_")
    needs_ed, needs_es = not stem.startswith("es"), not stem.startswith(("ed", "lv_mass"))
    frames = None if plain.endswith("rate_ml_s") else [ed] * needs_ed + [es] * needs_es
    least = 2 if needs_es and not keys.shows_es else 1 if needs_ed and not keys.shows_ed else 0
    return _SOURCES[max(least, _SOURCES.index(study.record.source(frames)))]


def _as_reported(beat: Study, analysis: Analysis, options: Options, edits: Sequence[Edit]) -> Study:
    """Apply the conventions for the papillary muscles and for a mask without an RV to the labels, in place."""
    labels = beat.labels[..., *beat.box]
    if options.papillary == "wall":
        labels[papillary_muscles(beat)] = MYOCARDIUM
        for cell, (edit, plane) in placed_edits(beat, edits).items():
            if edit.has_papillary_wall:
                beat.labels[cell] = plane
    if not analysis.shows_rv:
        labels[labels == RV] = 0
    return beat if options.papillary == "cavity" and analysis.shows_rv else replace(beat)


def _curves(study: Study, heart_rate: float | None, phases: np.ndarray | None = None) -> Curves:
    layout, (ed, es) = study.layout, study.keys[:2]
    area = layout.grid.spacing.prod()
    unit, size = ("cm2", area / 100) if layout.shape[0] == 1 else ("ml", area * layout.gap_mm / 1000)
    lv, rv, myocardium = study.sizes[[LV, RV, MYOCARDIUM]] * size
    if phases is None:
        phases = np.roll(closed_phase(np.roll(lv, -ed), (es - ed) % study.frame_count), ed)
    return Curves(unit, study.times * 60 / (heart_rate or ASSUMED_HEART_RATE), phases, lv, rv, myocardium)


def _measurements(study: Study, curves: Curves, heart_rate: float | None) -> dict[str, float]:
    keys = study.keys
    lv, rv = curves.lv[[keys.ed, keys.es]].tolist(), curves.rv[[keys.rv_ed, keys.rv_es]].tolist()
    values = volume_measurements(lv, rv, curves.myocardium[keys.ed], curves.unit)
    if heart_rate and curves.unit == "ml":
        values["cardiac_output_l_min"] = values["stroke_volume_ml"] * heart_rate / 1000
        values |= flow_measurements(curves.lv, curves.time_s, 60 / heart_rate, keys.ed, keys.es)
    return values


def _with_expected_es(values: Mapping[str, float], expected: BeatPlan) -> dict[str, float]:
    """Return the values of a cine that ends before ES.

    Each ventricle empties as expected, and at least as far as seen.
    """
    at_ed = values.get("edv_ml") or values["ed_area_cm2"], values.get("rv_edv_ml", 0.0)
    efs = max(values["ef_percent"], expected.lv_ef), max(values.get("rv_ef_percent", 0), expected.rv_ef)
    lv, rv = ((size, size * (1 - ef / 100)) for size, ef in zip(at_ed, efs, strict=True))
    unit = "ml" if "edv_ml" in values else "cm2"
    return volume_measurements(lv, rv, values.get("lv_mass_g", 0) / MYOCARDIUM_G_ML, unit)


def _group_keys(analysis: Analysis, plan: BeatPlan | None, options: Options) -> Summary:
    keys: Summary = dict.fromkeys(
        f"pathology{end}" for end in ("", "_source", "_probability", "_probabilities", "_note")
    )
    if plan:
        keys |= {"pathology": GROUPS[plan.probabilities.argmax()], "pathology_source": "user"}
    if plan and options.pathology == "auto":
        probabilities = dict(zip(GROUPS, plan.probabilities.round(3).tolist(), strict=True))
        role = "is a motion prior," if analysis.model.method.priors.group_sets_motion else "sets nothing, and is"
        keys |= {
            "pathology_source": "predicted",
            "pathology_probability": max(probabilities.values()),
            "pathology_probabilities": probabilities,
            "pathology_note": f"A guessed group {role} not a diagnosis.",
        }
    return keys


def _add_prediction(
    summary: Summary,
    curves: Curves,
    analysis: Analysis,
    plan: BeatPlan,
    input_frame: int,
    options: Options,
    edits: Sequence[Edit],
) -> Curves:
    """Add what only `synthesize` reports to the summary, and return the curves with their band and the cine's own."""
    summary["input_frame"], summary["ed_frame"] = input_frame, None
    if cine := analysis.cine:
        study, rate = replace(cine.study, labels=cine.study.copied_labels()), cine.heart_rate
        study = _as_reported(study, cine, options, [edit for edit in edits if edit.input])
        own = _curves(study, rate)
        values = with_indexed(_measurements(study, own, rate), summary["body_surface_m2"])
        summary["ed_frame"] = study.keys.ed
        summary["measured_figures"] = {
            name: value for name, value in values.items() if source_of(name, study) == "measured"
        }
        summary["measured_ef_percent"] = summary["measured_figures"].get("ef_percent")
        if study.frame_count > 2 and study.record.source() == "measured" and not is_cut_short(study):
            after_ed = study.times - study.times[study.keys.ed]
            curves = replace(curves, measured_lv=resample_cycle(own.lv, len(curves.lv), after_ed))
    if analysis.study.frame_count == 2:
        return curves
    summary["ef_source"] = "measured" if options.ef == "measured" else plan.ef_source
    if not plan.ef_interval or (ef := summary["ef_percent"]) <= 0:
        return curves
    interval = (np.array(plan.ef_interval) / blood_fraction(analysis, options)).clip(0, 100)
    summary["ef_interval"] = interval.round(1).tolist()
    # Both ends of the interval pass through the acquired frame.
    fractions = 1 - (1 - curves.lv / curves.lv[0]) * interval[:, None] / ef
    return replace(curves, lv_band=np.sort(fractions * curves.lv[input_frame] / fractions[:, [input_frame]], 0))


def _ed_stack(image: Image, voxels: np.ndarray, record: Record) -> Stack:
    """Return the result's ED frame, with what the input's file states of the patient. `record` is that frame's."""
    stack = image.frame(max(int(record["input_frame"].max()), 0)) if isinstance(image, Cine) else image
    return replace(
        stack,
        voxels=voxels.copy(order="K"),
        affine=stack.affine.copy(),
        files=(),
        synthetic=not record.has_image.any() or record.synthetic_input,
        acquired=None if record.is_given.all() or not record.has_image.any() else record.is_given[:, 0],
        trigger_ms=stack.trigger_ms if record.has_image.any() else None,
        triggers_ms=record["trigger_ms"][:, 0] if np.isfinite(record["trigger_ms"]).any() else None,
    )
