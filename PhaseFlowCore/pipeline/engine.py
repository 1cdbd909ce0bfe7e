"""The one pipeline from images to a result. The command line, the API, evaluation and Slicer all run it.

    read -> segment -> apply the user's masks and decisions -> check -> motion -> render -> quantify

No step changes an earlier one's output, so a `Cache` lets a later run begin at the first step whose inputs differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np
import torch

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.imaging.axes import checked_axes
from PhaseFlowCore.imaging.limits import check_size, require_memory
from PhaseFlowCore.imaging.masks import FittedMasks, fitted_masks
from PhaseFlowCore.imaging.stack import Cine, Stack, on_grid_of
from PhaseFlowCore.methods.folder import ModelPath
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.model.device import choose_device, isolated
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import DEFAULT_FRAMES, Job, Options
from PhaseFlowCore.pipeline.analysis import Analysis, analyse, segment, without_codes_of
from PhaseFlowCore.pipeline.animation import animate
from PhaseFlowCore.pipeline.inputs import Image, Inputs
from PhaseFlowCore.pipeline.planning import plan_beat, require_tracking
from PhaseFlowCore.pipeline.quantification import quantify
from PhaseFlowCore.pipeline.table import read_study
from PhaseFlowCore.quality.heart import with_slice_axis
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import Provenance
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import RV, Progress, quietly

T = TypeVar("T")

_DECISIONS = ("repair", "keep", "covers", "ed_frame", "es_frame", "heart_rate")
# Bytes beside the images and labels themselves: for the networks, and for each voxel of one frame.
_WORKING_BYTES, _WORKING_BYTES_A_VOXEL = 250e6, 40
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


class Engine:
    """A loaded model. It remembers no image."""

    @isolated()
    def __init__(self, model: ModelPath | Model = None, device: str = "auto") -> None:
        """Load a model folder, or the shipped model for None. A `Model` stays on its own device."""
        self.device, self.device_reason = choose_device(model.device if isinstance(model, Model) else device)
        self._may_leave_gpu = device == "auto" and self.device == "cuda" and not isinstance(model, Model)
        self._load = (lambda _: model) if isinstance(model, Model) else partial(Model.load, model)
        self.model: Model = self._anywhere(lambda: self._load(self.device))

    @isolated()
    def run(
        self, job: Job, inputs: Inputs, options: Options, progress: Progress = quietly, cache: Cache | None = None
    ) -> Any:
        """Return a Synthesis, a Completion or a Measurement. Raises InputError."""
        check_job(job, inputs, options)

        def attempt() -> Result:
            analysis = self._analysis(job, inputs, options, progress, cache or Cache())
            plan, notices = plan_beat(analysis, options) if job == "synthesize" else (None, [])
            beat, motion = animate(job, analysis, plan, options, progress)
            progress("Measuring", 0.95)
            return quantify(job, analysis, beat, motion, plan, options, notices)

        result = self._anywhere(attempt)
        provenance = Provenance(
            model={"name": self.model.config.name, "fingerprint": self.model.fingerprint},
            version=__version__,
            device=self.device,
            device_reason=self.device_reason,
        )
        return replace(
            result,
            summary={**result.summary, **provenance},
            fingerprint=inputs.fingerprint(job, options, self.model.fingerprint),
            dicom_sources=inputs.dicom_sources,
        )

    @isolated()
    def analyse(
        self, job: Job, inputs: Inputs, options: Options, progress: Progress = quietly, cache: Cache | None = None
    ) -> Analysis:
        """Run only the steps before the motion."""
        return self._anywhere(lambda: self._analysis(job, inputs, options, progress, cache or Cache()))

    def _analysis(self, job: Job, inputs: Inputs, options: Options, progress: Progress, cache: Cache) -> Analysis:
        model, digests = self.model, inputs.digests
        if job != "synthesize":
            require_tracking(model, job)
        image = cache.get(
            "read", (model, digests["image"]), lambda: with_slice_axis(checked_axes(inputs.image), model.segmenter)
        )
        if isinstance(image, Stack) and job == "complete":
            raise InputError(
                "It is one stack, and complete needs a cine; use synthesize, which makes a beat from a stack."
            )
        if isinstance(image, Stack) and job == "measure" and not inputs.es:
            raise InputError("One stack shows no motion to measure; give the cine, or the ES stack with --es.")
        first = image.frame(0) if isinstance(image, Cine) else image
        es = inputs.es and _es_beside(first, inputs.es)
        key = model, digests, options.discard
        decisions = key, [getattr(options, name) for name in _DECISIONS]

        def analysed(
            step: str, key: object, read: Callable[[], Study], image: Image, masks: FittedMasks | None, options: Options
        ) -> Analysis:
            segmented = cache.get(f"segment {step}", key, lambda: segment(read(), model, masks, progress))
            return analyse(model, image, segmented, masks, options)

        def of_cine() -> Analysis:
            masks = inputs.mask and fitted_masks(inputs.mask, first)
            return analysed("cine", key, partial(read_study, {"input": image}, options.discard), image, masks, options)

        def of_stacks(cine: Analysis | None) -> Analysis:
            """Analyse one stack, or a cine's ED frame as if it had come alone, with any ES stack."""
            stack, masks = (
                (ed_frame_of(cine), ed_mask_of(cine))
                if cine
                else (first, inputs.mask and fitted_masks(inputs.mask, first))
            )
            own = replace(options, ed_frame=None, es_frame=None, keep=None, covers=None) if cine else options
            images = {"input": stack, **({"es": es} if es else {})}
            read = partial(read_study, images, None if cine else options.discard)
            analysis = analysed(
                "stacks", decisions if cine else key, lambda: with_origins_in(read(), cine), stack, masks, own
            )
            if analysis.study.keys.ed and (masks or cine or options.ed_frame):
                raise InputError(
                    "The LV is larger in the ES stack than at ED; give the ED stack first, and its own mask."
                )
            if analysis.study.keys.ed:
                read = partial(read_study, dict(reversed(images.items())), options.discard)
                analysis = analysed("swapped", key, read, stack.with_notices(_SWAPPED), None, own)
            notices = [*(cine.notices if cine else ()), *(es.notices if es else ())]
            notices += without_codes_of(analysis.notices, notices)
            return replace(analysis, notices=tuple(notices), cine=cine, heart_rate=(cine or analysis).heart_rate)

        cine = cache.get("analyse cine", decisions, of_cine) if isinstance(image, Cine) else None
        if cine and job != "synthesize" and not es:
            return cine
        return cache.get("analyse stacks", decisions, partial(of_stacks, cine))

    def _anywhere(self, attempt: Callable[[], T]) -> T:
        """Run `attempt`. If `auto` chose a GPU on which even the least batch does not fit, move to the CPU for good."""
        try:
            return attempt()
        except RuntimeError as error:
            if not (self._may_leave_gpu and is_out_of_memory(error)):
                raise
        self.device, self.device_reason = "cpu", "The GPU ran out of memory."
        self.model = self._load("cpu")
        torch.cuda.empty_cache()
        return attempt()


def ed_frame_of(cine: Analysis) -> Stack:
    """Return a cine's ED frame as a stack. Where it lacks an image, the slice's nearest one takes its place."""
    assert isinstance(cine.image, Cine)
    study = cine.study
    present = study.record.has_image.any(1)
    images = np.where(
        present[:, None, None], study.images[study.nearest_images(study.keys.ed)], study.images[:, study.keys.ed]
    )
    voxels = study.layout.to_voxels(images[:, None])[..., 0]
    return replace(
        cine.image.frame(0), voxels=voxels, notices=(), acquired=study.layout.in_file_order(present), interpolated=()
    )


def ed_mask_of(cine: Analysis) -> FittedMasks | None:
    """Return the labels of a cine's ED frame as a mask, if the user gave any."""
    if not cine.has_mask:
        return None
    labels = cine.study.frame_labels(cine.study.keys.ed)
    labels = labels if cine.shows_rv else labels * (labels != RV)
    return FittedMasks({0: cine.study.layout.to_voxels(labels[:, None])[..., 0]}, 1, ())


def with_origins_in(study: Study, cine: Analysis | None) -> Study:
    """Return the study of `ed_frame_of(cine)` with the record of the cine's own images in its first frame."""
    if cine is None:
        return study
    whole, cells = cine.study, study.record.cells.copy()
    frames = np.where(whole.record.has_image.any(1), whole.nearest_images(whole.keys.ed)[1], whole.keys.ed)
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


def check_job(job: Job, inputs: Inputs, options: Options) -> None:
    """Refuse a job that is past a limit or too large for the free memory, before any work is done."""
    voxels = inputs.image.voxels
    given = inputs.image.frame_count if isinstance(inputs.image, Cine) else 0
    frames = options.frames or given or (2 if job == "measure" else DEFAULT_FRAMES)
    check_size((*voxels.shape[:3], frames))
    remedy = "close other programs, or crop the image to the heart"
    remedy += ", or ask for fewer frames" * (job != "measure" and frames > max(given, 2))
    require_memory(needed_bytes(job, voxels, frames), "This job", remedy)


def needed_bytes(job: Job, voxels: np.ndarray, frames: int) -> float:
    """Return the memory that a job needs beside its input's `voxels`, for a result of so many frames."""
    a_frame = 2 + voxels.itemsize * (job != "measure")
    return _WORKING_BYTES + prod(voxels.shape[:3]) * (frames * a_frame + _WORKING_BYTES_A_VOXEL)
