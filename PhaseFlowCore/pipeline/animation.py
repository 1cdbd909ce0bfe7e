"""The steps from an analysed study to a whole beat: motion, and then the images and labels that are missing."""

from dataclasses import replace
from functools import partial

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.methods.interface import BeatPlan, Motion
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.options import DEFAULT_FRAMES, Job, Options
from PhaseFlowCore.pipeline.analysis import Analysis, emptying_of
from PhaseFlowCore.pipeline.key_frames import emptied_fractions
from PhaseFlowCore.rendering.appearance import Painter
from PhaseFlowCore.rendering.filling import filled, with_lost_slices, within_key_frames
from PhaseFlowCore.rendering.noise import filled_with_fresh_noise
from PhaseFlowCore.rendering.warping import renew_noise, warped_beat
from PhaseFlowCore.study.study import KeyFrames, Study
from PhaseFlowCore.vocabulary import LV, Progress


def animate(
    job: Job, analysis: Analysis, plan: BeatPlan | None, options: Options, progress: Progress, *, may_overwrite: bool
) -> tuple[Study, Motion]:
    """Return the beat with labels in every cell, and its motion.

    Only `synthesize` has a `plan`. `measure` draws no images. With `may_overwrite`, the images may take the
    place of the input's, which halves the memory that a large cine needs.
    """
    study, predictor = analysis.study, analysis.predictor
    count = frame_count(job, analysis, options)
    check_size((*study.layout.shape, count))
    table = _spare_table(analysis, count, options) if may_overwrite else None
    progress("Predicting the motion", 0.5)
    if plan and study.frame_count == 1:
        motion = predictor.predict(plan, count)
        beat = warped_beat(study, predictor, motion, progress, table)
        if options.noise == "fresh":
            renew_noise(beat, predictor, motion, options.seed)
        elif painter := _painter(job, analysis, motion, options, progress):
            painter.repaint_gaps(beat)
        # A given ES stack wins a tie.
        sizes = beat.sizes[LV] - 0.5 * (np.arange(count) == motion.input_frame)
        es = motion.input_frame if options.phase == "es" else 1 + int(sizes[1:].argmin())
        shows_ed = (analysis.cine or analysis).study.keys.shows_ed
        return replace(beat, keys=KeyFrames.at(0, es)._replace(shows_ed=shows_ed)), motion

    phases = plan.schedule(count)[0] if plan else None
    if phases is not None:
        beat = study.spread(np.array([0, contraction(phases).argmax()]), count)
        emptied = contraction(phases) * study.ejection_fraction(LV) / 100
    else:
        places = np.rint(study.times * count).astype(int) if count > study.frame_count else np.arange(count)
        beat = study.spread(places, count, table) if job == "complete" else replace(study, labels=study.copied_labels())
        beat = replace(beat, times=study.times) if count == study.frame_count else beat
        emptied = emptied_fractions(
            beat, emptying_of(analysis.model, analysis.stack, options.heart_rate or analysis.heart_rate)
        )
        if not beat.keys.shows_es and emptied.argmax() > places[-1]:  # ES lies in the part of the cycle that is added
            es = int(emptied.argmax())
            beat = replace(beat, keys=beat.keys._replace(es=es, rv_es=es, shows_es=True))
    motion = replace(predictor.track(beat, emptied, progress), phases=phases)
    if beat.record.has_image.all():
        return beat, motion
    draw = partial(filled, motion=motion, device=predictor.device, progress=progress, draws_images=job != "measure")
    beat = filled_with_fresh_noise(beat, draw, options.seed) if options.noise == "fresh" else draw(beat)
    if painter := _painter(job, analysis, motion, options, progress):
        painter.repaint_gaps(beat)
    beat = within_key_frames(with_lost_slices(beat, predictor.device, draws_images=job == "complete"))
    if painter and job == "complete":
        painter.repaint_lost_slices(beat)
    if plan:
        is_new = (beat.record["origin"] == "filled") & (beat.record["input"] == "")
        beat = replace(beat, record=beat.record.updated(is_new, origin="predicted"))
    return beat, motion


def appearance_of(job: Job, analysis: Analysis, options: Options) -> str:
    """Return how a job draws its new images: "generated" or "warp"."""
    return "warp" if job == "measure" or options.asks_for_warp or not analysis.model.appearance else "generated"


def _painter(job: Job, analysis: Analysis, motion: Motion, options: Options, progress: Progress) -> Painter | None:
    flow, is_wanted = analysis.model.appearance, appearance_of(job, analysis, options) == "generated"
    return Painter(flow, analysis.stack, motion, options.seed, progress) if flow and is_wanted else None


def _spare_table(analysis: Analysis, count: int, options: Options) -> np.ndarray | None:
    """Return the input cine's own images as a table of the study, if a result of `count` frames fits in them."""
    cine = (analysis.cine or analysis).study
    is_read_again = analysis.cine and options.papillary == "wall"
    if is_read_again or cine.frame_count != count or not cine.images.flags.writeable:
        return None
    return analysis.study.layout.to_table(cine.layout.to_voxels(cine.images))


def frame_count(job: Job, analysis: Analysis, options: Options) -> int:
    """Return the number of frames in a job's result. Raises InputError if the input does not suit the job."""
    study = analysis.study
    if job == "synthesize":
        return options.frames or (analysis.cine.study.frame_count if analysis.cine else DEFAULT_FRAMES)
    if job == "measure":
        return study.frame_count
    needed = round(1 / study.times[1])
    if (count := options.frames or needed) < needed:
        raise InputError(
            f"complete keeps every acquired image, so this cine needs {needed} frames or more; ask for more."
        )
    if study.frame_count == 2 < count:
        raise InputError("Two frames tell nothing of time; give them to synthesize, the ES stack with --es.")
    return count
