"""Choose which of a job's images to analyse, and keep each step's output for later runs on the same inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.axes import checked_axes
from PhaseFlowCore.imaging.masks import FittedMasks, fitted_masks
from PhaseFlowCore.imaging.stack import Cine, Stack, on_grid_of
from PhaseFlowCore.methods.interface import Predictor
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.pipeline.analysis import Analysis, analyse, decide, segment, without_codes_of
from PhaseFlowCore.pipeline.inputs import Image, Inputs
from PhaseFlowCore.pipeline.planning import require_tracking
from PhaseFlowCore.pipeline.table import read_study
from PhaseFlowCore.quality.heart import with_slice_axis
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import RV, Progress

T = TypeVar("T")

_DECISIONS = ("repair", "keep", "covers", "ed_frame", "es_frame", "heart_rate")
_SWAPPED = Notice("stacks_swapped", "The LV is larger in the ES stack, so the two were taken the other way round.")


class Cache:
    """The last output of each step, with what it was made from. It refers to the inputs' arrays."""

    def __init__(self) -> None:
        self._outputs: dict[str, tuple[object, Any]] = {}

    def get(self, step: str, key: object, make: Callable[[], T]) -> T:
        """Return the step's last output if that was made for `key`, and else make and keep a new one."""
        if step not in self._outputs or self._outputs[step][0] != key:
            self._outputs.pop(step, None)  # so that its memory is free for the new one
            self._outputs[step] = key, make()
        return self._outputs[step][1]


@dataclass(frozen=True)
class Preparation:
    """The steps of one run that come before the motion."""

    model: Model
    inputs: Inputs
    options: Options
    progress: Progress
    cache: Cache

    def analysis_for(self, job: Job) -> Analysis:
        """Analyse the images that a job uses: a whole cine, or one stack with any ES stack."""
        if job != "synthesize":
            require_tracking(self.model, job)
        image = self.cache.get("read", self._images_key, self._with_true_axes)
        if isinstance(image, Stack):
            if job == "complete":
                raise InputError(
                    "It is one stack, and complete needs a cine; use synthesize, which makes a beat from a stack."
                )
            if job == "measure" and not self.inputs.es:
                raise InputError("One stack shows no motion to measure; give the cine, or the ES stack with --es.")
            return self.cache.get("stacks", self._edits_key, lambda: self._of_stacks(image))
        cine = self.cache.get("cine", self._edits_key, lambda: self._of_cine(image))
        if job != "synthesize" and not self.inputs.es:
            return cine
        return self.cache.get("stacks", self._edits_key, lambda: self._of_stacks(_ed_frame_of(cine), cine))

    def predictor_for(self, analysis: Analysis) -> Predictor:
        """Return what moves the analysed stack. It outlasts the decisions and edits that leave that stack as it was."""
        stack = analysis.stack
        key = self._images_key, fingerprint_of(stack.planes.numpy().T, stack.anatomy.labels.T)
        return self.cache.get("predictor", key, lambda: self.model.method.predictor(stack, analysis.orientation.wall))

    @property
    def _images_key(self) -> object:
        return self.model, self.inputs.digests, self.options.discard

    @property
    def _decisions_key(self) -> object:
        return self._images_key, [getattr(self.options, name) for name in _DECISIONS]

    @property
    def _edits_key(self) -> object:
        return self._decisions_key, self.inputs.edit_digests

    def _with_true_axes(self) -> Image:
        return with_slice_axis(checked_axes(self.inputs.image), self.model.segmenter)

    def _masks_on(self, stack: Stack) -> FittedMasks | None:
        return fitted_masks(self.inputs.mask, stack) if self.inputs.mask else None

    def _of_cine(self, image: Cine) -> Analysis:
        masks, options = self._masks_on(image.frame(0)), self.options
        segmented = self.cache.get(
            "segment",
            self._images_key,
            lambda: segment(read_study({"input": image}, options.discard), self.model, masks, self.progress),
        )
        decided = self.cache.get("decide", self._decisions_key, lambda: decide(image, segmented, masks, options))
        return analyse(self.model, image, decided, self.inputs.edits, options)

    def _of_stacks(self, stack: Stack, cine: Analysis | None = None) -> Analysis:
        """Analyse a stack with any ES stack. The ED frame of a `cine` is analysed as if it had come alone."""
        masks = _ed_mask_of(cine) if cine else self._masks_on(stack)
        options = Options() if cine else self.options
        es = self.inputs.es and _es_beside(stack, self.inputs.es)
        images = {"input": stack, **({"es": es} if es else {})}

        def analysed(images: Mapping[str, Stack]) -> Analysis:
            study = _with_origins_in(read_study(images, options.discard), cine)
            # Which of a cine's frames this is depends on the decisions and the edits.
            key = self._images_key, fingerprint_of(study.images, study.record.cells.tobytes())
            segmented = self.cache.get(
                f"segment {list(images)}", key, lambda: segment(study, self.model, masks, self.progress)
            )
            return analyse(self.model, stack, decide(stack, segmented, masks, options), self.inputs.edits, options)

        analysis, notices = analysed(images), [*(cine.notices if cine else ()), *(es.notices if es else ())]
        if analysis.study.keys.ed:
            if self.inputs.edits:
                raise InputError("The corrected contours make the LV larger in the ES stack than at ED; check them.")
            if masks or cine or options.ed_frame is not None or options.es_frame is not None:
                raise InputError(
                    "The LV is larger in the ES stack than at ED; give the ED stack first, and its own mask."
                )
            analysis, notices = analysed(dict(reversed(images.items()))), [*notices, _SWAPPED]
        notices += without_codes_of(analysis.notices, notices)
        analysis, whole = replace(analysis, notices=tuple(notices), cine=cine), cine or analysis
        return replace(analysis, stated_rate=whole.stated_rate, heart_rate=whole.heart_rate)


def _ed_frame_of(cine: Analysis) -> Stack:
    """Return a cine's ED frame as a stack. Where it lacks an image, the slice's nearest one takes its place."""
    assert isinstance(cine.image, Cine)
    study = cine.study
    present = study.record.has_slice
    images = np.where(
        present[:, None, None], study.images[study.nearest_images(study.keys.ed)], study.images[:, study.keys.ed]
    )
    voxels = study.layout.to_voxels(images[:, None])[..., 0]
    acquired = study.layout.in_file_order(present)
    return replace(cine.image.frame(0), voxels=voxels, notices=(), acquired=acquired, interpolated=())


def _ed_mask_of(cine: Analysis) -> FittedMasks | None:
    """Return the labels of a cine's ED frame as a mask, if the user gave any."""
    if not cine.has_mask:
        return None
    labels = cine.study.frame_labels(cine.study.keys.ed)
    labels = labels if cine.shows_rv else labels * (labels != RV)
    return FittedMasks({0: cine.study.layout.to_voxels(labels[:, None])[..., 0]}, 1, ())


def _with_origins_in(study: Study, cine: Analysis | None) -> Study:
    """Return the study of `_ed_frame_of(cine)` with the record of the cine's own images in its first frame."""
    if cine is None:
        return study
    whole, cells = cine.study, study.record.cells.copy()
    frames = np.where(whole.record.has_slice, whole.nearest_images(whole.keys.ed)[1], whole.keys.ed)
    column = whole.record.selected((np.arange(len(frames))[:, None], frames[:, None]))
    column = column.updated(frames[:, None] != whole.keys.ed, origin="repaired").updated(labels="")
    cells[:, 0] = study.layout.in_file_order(whole.layout.in_file_order(column.cells[:, 0]))
    return replace(study, record=replace(study.record, cells=cells))


def _es_beside(ed: Stack, es: Image) -> Stack:
    if isinstance(es, Cine):
        raise InputError("The ES stack has several frames; give one frame, or give the cine to complete or measure.")
    try:
        return on_grid_of(ed, es)
    except InputError as error:
        raise InputError(f"The ES stack is not of the same scan: {error}") from error
