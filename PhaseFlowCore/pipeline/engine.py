"""The one pipeline from images to a result. The command line, the API, evaluation and Slicer all run it.

    read -> segment -> apply the user's masks, decisions and edits -> check -> motion -> render -> quantify

No step changes an earlier one's output, so a `Cache` lets a later run begin at the first step whose inputs differ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np
import torch

from PhaseFlowCore.anatomy.masks import with_corrections
from PhaseFlowCore.errors import is_out_of_memory
from PhaseFlowCore.imaging.limits import check_size, release_freed_memory, require_memory
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.methods.folder import ModelPath
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.model.device import choose_device, isolated
from PhaseFlowCore.options import DEFAULT_FRAMES, Job, Options
from PhaseFlowCore.pipeline.analysis import Analysis
from PhaseFlowCore.pipeline.animation import Animation
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.planning import plan_beat
from PhaseFlowCore.pipeline.preparation import Cache, Preparation
from PhaseFlowCore.pipeline.quantification import quantify
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import Provenance
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import Progress, quietly

T = TypeVar("T")

# Bytes beside the images and labels themselves: for the networks, and for each voxel of one frame.
_WORKING_BYTES, _WORKING_BYTES_A_VOXEL = 250e6, 40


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

        # On a GPU the job may have to begin again, and a cache goes on using the input.
        may_overwrite = inputs.is_disposable and cache is None and self.device == "cpu"
        fingerprint = inputs.fingerprint(job, options, self.model.fingerprint)

        def release() -> None:
            if inputs.image.voxels.nbytes > _WORKING_BYTES / 2:  # a small job would only lose time
                release_freed_memory()

        def attempt() -> Result:
            steps = Preparation(self.model, inputs, options, progress, cache or Cache())
            analysis = steps.analysis_for(job)
            plan, notices = plan_beat(analysis, options) if job == "synthesize" else (None, [])
            animation = Animation(job, analysis, steps.predictor_for(analysis), options, progress)
            del steps  # and with it the earlier steps' outputs, unless the caller keeps them
            release()
            beat, motion = animation.beat(plan, may_overwrite=may_overwrite)
            release()
            progress("Measuring", 0.95)
            # The edits of given images are in the analysis. Those of the others have no part in the motion.
            beat = with_corrections(beat, [edit for edit in inputs.edits if not edit.input], beat.record.has_image)
            return quantify(animation, beat, motion, plan, notices, inputs.edits)

        result = self._anywhere(attempt)
        provenance = Provenance(
            model={"name": self.model.config.name, "fingerprint": self.model.fingerprint},
            version=__version__,
            device=self.device,
            device_reason=self.device_reason,
        )
        release()
        return replace(
            result,
            summary={**result.summary, **provenance},
            fingerprint=fingerprint,
            dicom_sources=inputs.dicom_sources,
            input_files=inputs.files,
        )

    @isolated()
    def analyse(
        self, job: Job, inputs: Inputs, options: Options, progress: Progress = quietly, cache: Cache | None = None
    ) -> Analysis:
        """Run only the steps before the motion."""
        return self._anywhere(
            lambda: Preparation(self.model, inputs, options, progress, cache or Cache()).analysis_for(job)
        )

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
