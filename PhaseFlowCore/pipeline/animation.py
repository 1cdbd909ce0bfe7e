"""The steps from an analysed study to a whole beat: motion, and then the images and labels that are missing."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.methods.interface import BeatPlan, Motion, Predictor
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


@dataclass(frozen=True)
class Animation:
    """The steps of one run that make its beat."""

    job: Job
    analysis: Analysis
    predictor: Predictor
    options: Options
    progress: Progress

    @property
    def appearance(self) -> str:
        """Return how new images are drawn: "generated" or "warp"."""
        is_warp = self.job == "measure" or self.options.asks_for_warp or not self.analysis.model.appearance
        return "warp" if is_warp else "generated"

    def beat(self, plan: BeatPlan | None, *, may_overwrite: bool) -> tuple[Study, Motion]:
        """Return the beat with labels in every cell, and its motion.

        Only `synthesize` has a `plan`. `measure` draws no images. With `may_overwrite`, the images may take the
        place of the input's, which halves the memory that a large cine needs.
        """
        study, count = self.analysis.study, self._frame_count()
        check_size((*study.layout.shape, count))
        table = self._spare_table(count) if may_overwrite else None
        self.progress("Predicting the motion", 0.5)
        if plan is None:
            beat, emptied = self._whole_cycle(count, table)
            motion = self.predictor.track(beat, emptied, self.progress)
            return self._filled(beat, motion), motion
        if study.frame_count == 1:
            motion = self.predictor.predict(plan, count)
            return self._warped(motion, table), motion
        phases = plan.schedule(count)[0]
        beat = study.spread(np.array([0, contraction(phases).argmax()]), count)
        motion = self.predictor.track(beat, contraction(phases) * study.ejection_fraction(LV) / 100, self.progress)
        beat = self._filled(beat, motion := replace(motion, phases=phases))
        is_new = (beat.record["origin"] == "filled") & (beat.record["input"] == "")
        return replace(beat, record=beat.record.updated(is_new, origin="predicted")), motion

    def _warped(self, motion: Motion, table: np.ndarray | None) -> Study:
        """Return the beat that is drawn from one stack."""
        beat = warped_beat(self.analysis.study, self.predictor, motion, self.progress, table)
        if self.options.noise == "fresh":
            renew_noise(beat, self.predictor, motion, self.options.seed)
        elif painter := self._painter(motion):
            painter.repaint_gaps(beat)
        # A given ES stack wins a tie.
        sizes = beat.sizes[LV] - 0.5 * (np.arange(beat.frame_count) == motion.input_frame)
        es = motion.input_frame if self.options.phase == "es" else 1 + int(sizes[1:].argmin())
        return replace(beat, keys=KeyFrames.at(0, es)._replace(shows_ed=self.analysis.whole.study.keys.shows_ed))

    def _whole_cycle(self, count: int, table: np.ndarray | None) -> tuple[Study, np.ndarray]:
        """Return a copy of the cine with `count` frames, and the fraction of the LV that has left in each."""
        analysis, study = self.analysis, self.analysis.study
        places = np.rint(study.times * count).astype(int) if count > study.frame_count else np.arange(count)
        if self.job == "measure":
            beat = replace(study, labels=study.copied_labels())
        else:
            beat = study.spread(places, count, table)
            beat = replace(beat, times=study.times) if count == study.frame_count else beat
        emptied = emptied_fractions(beat, emptying_of(analysis.model, analysis.stack, analysis.heart_rate))
        # ES may lie in the frames that are added.
        if not beat.keys.shows_es and (es := int(emptied.argmax())) > places[-1]:
            beat = replace(beat, keys=beat.keys._replace(es=es, rv_es=es, shows_es=True))
        return beat, emptied

    def _filled(self, beat: Study, motion: Motion) -> Study:
        """Return the beat with its gaps filled, in place. Only `complete` draws a slice that has no image at all."""
        if beat.record.has_image.all():
            return beat
        job, options, device = self.job, self.options, self.predictor.device
        draw = partial(filled, motion=motion, device=device, progress=self.progress, draws_images=job != "measure")
        beat = filled_with_fresh_noise(beat, draw, options.seed) if options.noise == "fresh" else draw(beat)
        if painter := self._painter(motion):
            painter.repaint_gaps(beat)
        beat = within_key_frames(with_lost_slices(beat, device, draws_images=job == "complete"))
        if painter and job == "complete":
            painter.repaint_lost_slices(beat)
        return beat

    def _painter(self, motion: Motion) -> Painter | None:
        flow, is_wanted = self.analysis.model.appearance, self.appearance == "generated"
        return (
            Painter(flow, self.analysis.stack, motion, self.options.seed, self.progress) if flow and is_wanted else None
        )

    def _spare_table(self, count: int) -> np.ndarray | None:
        """Return the input cine's own images as a table of the study, if a result of `count` frames fits in them."""
        cine, is_read_again = self.analysis.whole.study, self.analysis.cine and self.options.papillary == "wall"
        if is_read_again or cine.frame_count != count or not cine.images.flags.writeable:
            return None
        return self.analysis.study.layout.to_table(cine.layout.to_voxels(cine.images))

    def _frame_count(self) -> int:
        """Return the number of frames in the result. Raises InputError if the input does not suit the job."""
        study, cine = self.analysis.study, self.analysis.cine
        if self.job == "synthesize":
            return self.options.frames or (cine.study.frame_count if cine else DEFAULT_FRAMES)
        if self.job == "measure":
            return study.frame_count
        needed = round(1 / study.times[1])
        if (count := self.options.frames or needed) < needed:
            raise InputError(
                f"complete keeps every acquired image, so this cine needs {needed} frames or more; ask for more."
            )
        if study.frame_count == 2 < count:
            raise InputError("Two frames tell nothing of time; give them to synthesize, the ES stack with --es.")
        return count
