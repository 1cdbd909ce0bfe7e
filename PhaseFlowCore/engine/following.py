"""The jobs `complete` and `measure`: follow a real beat through its acquired images, and fill the gaps between them."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from PhaseFlowCore.engine.expectation import expected_strain
from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.engine.real_beat import RealBeat
from PhaseFlowCore.engine.request import require_spatial
from PhaseFlowCore.engine.summarising import Outcome, curves_of, known_heart_rate, summarise
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.figures.summary import Provenance
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.stand_ins import with_stand_ins
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import closed_phase
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.motion.spatial.filling import fill
from PhaseFlowCore.motion.spatial.rendering import saved_fields
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.motion.spatial.timeline import follow_beat
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.synthesis import Completion, Measurement
from PhaseFlowCore.vocabulary import LV, RV, Progress

Kind = TypeVar("Kind", Completion, Measurement)
_MADE_HANDICAP = 0.01


def complete(
    model: Model, prepared: Prepared, options: Options, provenance: Provenance, progress: Progress
) -> Completion:
    require_spatial(model, "complete")
    if (real := prepared.real) is None:
        raise InputError("It is one stack, and complete mends a cine; use synthesize, which makes a beat from a stack.")
    study = real.study
    needed = round(1 / study.times[1])
    count = options.frames or needed
    if count < needed:
        raise InputError(f"complete keeps every good image, so this cine needs {needed} frames or more; ask for more.")
    check_size((*prepared.image.voxels.shape[:3], count))
    if real.is_pair and count > 2:
        raise InputError("Two frames tell nothing of time; give them to synthesize, the ES stack with --es.")
    places = np.rint(study.times * count).astype(int) if count > needed else np.arange(study.frame_count)
    is_real = np.zeros((len(study.acquired), count), bool)
    is_real[:, places] = study.acquired & ~real.altered
    study = with_stand_ins(study.spread(places, count))
    _, outcome = _follow("complete", model, prepared, options, study, is_real, progress)

    result = _result(Completion, prepared, options, outcome, provenance)
    result.summary["filled"] = np.argwhere(~outcome.acquired).tolist()
    return _with_sources(result, prepared, real, places)


def measure(
    model: Model, prepared: Prepared, options: Options, provenance: Provenance, progress: Progress
) -> Measurement:
    require_spatial(model, "measure")
    if (real := prepared.pair or prepared.real) is None:
        raise InputError("One stack shows no motion to measure; give the cine, or the ES stack with --es.")
    study = real.study
    if not study.acquired.all():  # what is carried into the gaps serves the labels alone
        study = replace(study, images=study.images.copy(order="K"), labels=study.labels.copy(order="K"))
    rig, outcome = _follow("measure", model, prepared, options, study, study.acquired, progress)
    outcome = replace(
        outcome, frames=replace(outcome.frames, cine=study.layout.to_voxels(real.study.images).copy(order="K"))
    )
    result = _result(Measurement, prepared, options, outcome, provenance)
    progress("Drawing normal beats", 0.9)
    expected = expected_strain(rig, prepared.orientation.wall)
    result = _with_sources(result, prepared, real, np.arange(study.frame_count))
    return replace(result, expected=expected, curves=replace(result.curves, is_timed=not real.is_pair))


def _follow(
    job: Job, model: Model, prepared: Prepared, options: Options, study: Study, is_real: np.ndarray, progress: Progress
) -> tuple[Rig, Outcome]:
    """It writes into the cells of `study` that were not acquired."""
    assert isinstance(model.motion, SpatialFlow) and model.rhythm and model.strength
    layout, ed = study.layout, study.ed
    stack = replace(prepared.anchor.stack, voxels=layout.to_voxels(study.images)[..., ed])
    anchor = Anchor(stack, layout, to_planes(study.images[:, ed]), study.anatomy)
    rig, efs = Rig(model.motion, anchor), model.strength.forecast(anchor.measures).likeliest
    timeline = follow_beat(rig, study, model.rhythm, known_heart_rate(prepared, options), efs, progress)
    fill(study, timeline, rig.device, progress)

    counts = label_counts(study.labels.swapaxes(0, 1))
    es = _end_systole(counts[LV], study.acquired, ed)
    phases = np.roll(closed_phase(np.roll(counts[LV], -ed), (es - ed) % study.frame_count), ed)
    displacement, folded = saved_fields(timeline.velocities.integrated(), layout)
    labels = layout.to_voxels(study.labels)
    labels = labels.copy(order="K") if prepared.shows_rv else labels * (labels != RV)
    frames = Frames(layout.to_voxels(study.images), labels, displacement, counts, phases, folded)
    warnings = list[str]()
    if not is_real[:, [ed, es]].all():
        sentence = "ED or ES lacks real images in some slices, so the figures that are marked so rest on filled ones."
        warnings.append(Notice("figures_rest_on_filled_images", sentence))
    return rig, Outcome(job, frames, layout.in_file_order(is_real), study.times, ed, es, warnings)


def _with_sources(result: Kind, prepared: Prepared, real: RealBeat, places: np.ndarray) -> Kind:
    """So that a DICOM export refers each acquired image to its own source. `places` are those of the input's frames."""
    if real is prepared.pair:
        return result
    frames = {} if real.is_resorted else {place: frame for frame, place in enumerate(places.tolist())}
    ed = replace(result.ed, dicom_source=prepared.image.dicom_source)
    return replace(result, ed=ed, source_frames=tuple(map(frames.get, range(result.cine.shape[3]))))


def _end_systole(sizes: np.ndarray, acquired: np.ndarray, ed: int) -> int:
    """The frame of least LV. A made one must be clearly smaller to win over one that was acquired whole."""
    candidates = sizes + _MADE_HANDICAP * sizes[ed] * (1 - acquired.mean(0))
    candidates[ed] = np.inf
    return int(candidates.argmin())


def _result(kind: type[Kind], prepared: Prepared, options: Options, outcome: Outcome, provenance: Provenance) -> Kind:
    frames = outcome.frames
    curves = replace(
        curves_of(prepared, options, frames.counts, outcome.times, frames.phases),
        acquired=np.asarray(outcome.acquired.all(0)),
    )
    summary = summarise(prepared, options, outcome, curves, provenance)
    ed = replace(prepared.anchor.stack, voxels=frames.cine[..., outcome.ed])
    return kind(
        frames.cine,
        frames.labels,
        frames.displacement,
        curves,
        summary,
        ed,
        prepared.orientation.wall,
        outcome.acquired,
    )
