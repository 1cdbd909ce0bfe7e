"""The job `synthesize`: a whole beat from one stack, or from ED and ES."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.engine.request import Request, resolve
from PhaseFlowCore.engine.summarising import Outcome, curves_of, known_heart_rate, summarise, surface_of
from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.function import function_of
from PhaseFlowCore.figures.summary import Provenance, Summary
from PhaseFlowCore.heart.checks.beat import wall_warnings
from PhaseFlowCore.heart.volumes import curve_ejection_fraction, ejection_fraction
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import resample_cycle
from PhaseFlowCore.motion.beat import Beat, choose_beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.motion.spatial.method import SpatialWarp
from PhaseFlowCore.motion.spatial.through_es import through_es
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.vocabulary import GROUPS, LV, RV, Progress

_EF_MET_WITHIN = 1.0
_FAR_FROM_MEASURED = 15


def synthesize(
    model: Model, prepared: Prepared, options: Options, provenance: Provenance, progress: Progress
) -> Synthesis:
    progress("Predicting the motion", 0.65)
    request = resolve(model, prepared, options)
    beat = choose_beat(model, prepared.anchor.measures, request.options)
    if prepared.pair and isinstance(prepared.animator, SpatialWarp):
        frames, es = through_es(
            prepared.animator.rig, prepared.pair.study, beat, request.frames, request.es_time, progress
        )
        real_frames = [0, es]
    else:
        frames = prepared.animator.frames(beat, request.frames, progress)
        es, real_frames = 1 + int(frames.counts[LV, 1:].argmin()), [frames.input_frame]
        if frames.counts[LV, frames.input_frame] == frames.counts[LV, es] and frames.input_frame:
            es = frames.input_frame
    if not prepared.shows_rv:
        frames.labels[frames.labels == RV] = 0
    acquired = np.zeros((prepared.anchor.layout.shape[0], request.frames), bool)
    acquired[:, real_frames] = True

    times = np.arange(request.frames) / request.frames
    curves = curves_of(prepared, options, frames.counts, times, frames.phases)
    curves = replace(curves, lv_band=_band(prepared, beat, curves, frames), acquired=np.asarray(acquired.all(0)))
    if prepared.real and not prepared.real.is_pair:
        curves = replace(curves, measured_lv=_measured_lv(prepared, options, request.frames))
    warnings = [
        *request.warnings,
        *_ef_warnings(prepared, options, request, frames, es),
        *wall_warnings(frames.counts),
    ]
    summary = summarise(
        prepared, options, Outcome("synthesize", frames, acquired, times, 0, es, warnings), curves, provenance
    )
    _add_prediction(summary, model, prepared, options, beat, frames)
    ed = (
        replace(prepared.anchor.stack, voxels=frames.cine[..., 0], trigger_ms=None)
        if frames.input_frame
        else prepared.anchor.stack
    )
    own = prepared.real.study.ed if prepared.real else 0
    sources = tuple(own if frame == frames.input_frame else None for frame in range(request.frames))
    return Synthesis(
        frames.cine,
        frames.labels,
        frames.displacement,
        curves,
        summary,
        ed,
        prepared.orientation.wall,
        acquired,
        None,
        sources,
    )


def _band(prepared: Prepared, beat: Beat, curves: Curves, frames: Frames) -> np.ndarray | None:
    """The LV curves of the interval's two EFs, both through the acquired frame."""
    if prepared.pair or not beat.ef_interval or (ef := curve_ejection_fraction(curves.lv)) <= 0:
        return None
    shares = 1 - (1 - curves.lv / curves.lv[0]) * np.array(beat.ef_interval)[:, None] / ef
    return np.sort(shares * curves.lv[frames.input_frame] / shares[:, [frames.input_frame]], 0)


def _real_curves(prepared: Prepared, options: Options) -> Curves:
    assert prepared.real is not None
    return curves_of(prepared, options, prepared.real.sizes, times := prepared.real.study.times, times)


def _measured_lv(prepared: Prepared, options: Options, count: int) -> np.ndarray:
    assert prepared.real is not None
    study = prepared.real.study
    return resample_cycle(_real_curves(prepared, options).lv, count, study.times - study.times[study.ed])


def _ef_warnings(prepared: Prepared, options: Options, request: Request, frames: Frames, es: int) -> list[str]:
    lv, rv = (ejection_fraction(*frames.counts[label, [0, es]]) for label in (LV, RV))
    warnings: list[str] = []
    for name, asked, reached in (("An EF", request.options.ef, lv), ("An RV EF", options.rv_ef, rv)):
        if isinstance(asked, float) and abs(reached - asked) > _EF_MET_WITHIN and not prepared.pair:
            sentence = f"{name} of {asked:g}% cannot be reached on this heart; the nearest, {reached:.1f}%, is shown."
            warnings.append(Notice("ef_out_of_reach", sentence))
    if prepared.real and not prepared.pair and options.given.keys().isdisjoint(("ef", "seed", "weaken", "delay")):
        measured = prepared.real.ejection_fraction(LV)
        if abs(lv - measured) > _FAR_FROM_MEASURED:
            sentence = (
                f"The predicted EF, {lv:.0f}%, is far from the {measured:.0f}% of the cine's own frames; "
                "--ef measured follows those, and complete keeps them."
            )
            warnings.append(Notice("ef_far_from_measured", sentence))
    return warnings


def _add_prediction(
    summary: Summary, model: Model, prepared: Prepared, options: Options, beat: Beat, frames: Frames
) -> None:
    summary["input_frame"], summary["ed_frame"] = frames.input_frame, None
    if real := prepared.real:
        ed, es = real.study.ed, real.study.es
        rate, surface = known_heart_rate(prepared, options), surface_of(prepared, options)
        figures = function_of(_real_curves(prepared, options), ed, es, rate, surface)
        summary["measured_figures"] = {name: value for name, value in figures.items() if isinstance(value, float)}
        summary["measured_ef_percent"] = figures["ef_percent"]
        summary["ed_frame"] = ed if options.ed_frame is None else options.ed_frame
    if not prepared.pair:
        summary["ef_source"] = "measured" if options.ef == "measured" else beat.ef_source
        summary["ef_interval"] = [round(bound, 1) for bound in beat.ef_interval] if beat.ef_interval else None
    summary["pathology"], summary["pathology_source"] = GROUPS[beat.probabilities.argmax()], "user"
    if options.pathology == "auto":
        probabilities = dict(zip(GROUPS, beat.probabilities.round(3).tolist(), strict=True))
        role = "sets nothing, and is" if model.config.pooled_priors else "is a motion prior,"
        summary["pathology_source"], summary["pathology_note"] = "predicted", f"A guessed group {role} not a diagnosis."
        summary["pathology_probability"], summary["pathology_probabilities"] = (
            max(probabilities.values()),
            probabilities,
        )
