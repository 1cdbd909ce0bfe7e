"""The one way from images to a result. The command line, the API, evaluation and Slicer all come through here."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from PhaseFlowCore.engine import following, synthesizing
from PhaseFlowCore.engine.isolation import isolated
from PhaseFlowCore.engine.preparation import Prepared, prepare
from PhaseFlowCore.engine.room import check_job
from PhaseFlowCore.errors import is_out_of_memory
from PhaseFlowCore.figures.summary import Provenance
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.device import choose_device
from PhaseFlowCore.model.folder import ModelPath
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.method import Method
from PhaseFlowCore.motion.slicewise.method import SlicewiseWarp
from PhaseFlowCore.motion.spatial.method import SpatialWarp
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import Progress, quietly

Made = TypeVar("Made")
_JOBS: dict[Job, Callable[..., Any]] = {
    "synthesize": synthesizing.synthesize,
    "complete": following.complete,
    "measure": following.measure,
}


class Engine:
    """A loaded model. It remembers no image: a caller that wants to reuse work keeps what `prepare` gives."""

    @isolated()
    def __init__(self, model: ModelPath | Model = None, device: str = "auto", method: Method | None = None) -> None:
        """A `model` that is already loaded stays on its own device. `method` replaces the model's own."""
        self.device, self.device_reason = choose_device(model.device if isinstance(model, Model) else device)
        self._may_leave_gpu = device == "auto" and self.device == "cuda" and not isinstance(model, Model)
        self._load = (lambda _: model) if isinstance(model, Model) else partial(Model.load, model)
        self.model: Model = self._anywhere(lambda _: self._load(self.device))
        self.method: Method = method or (SpatialWarp if self.model.config.spatial else SlicewiseWarp)

    @isolated()
    def prepare(self, inputs: Inputs, options: Options, progress: Progress = quietly) -> Prepared:
        return self._anywhere(lambda _: prepare(self.model, self.method, inputs, options, progress))

    @isolated()
    def run(
        self, job: Job, inputs: Inputs, options: Options, progress: Progress = quietly, prepared: Prepared | None = None
    ) -> Any:
        """A Synthesis, a Completion or a Measurement."""
        check_job(job, inputs, options)

        def attempt(is_second: bool) -> Any:
            ready = prepared if prepared and not is_second else self.prepare(inputs, options, progress)
            provenance: Provenance = {
                "model": {"name": self.model.config.name, "fingerprint": self.model.fingerprint},
                "version": __version__,
                "device": self.device,
                "device_reason": self.device_reason,
            }
            return _JOBS[job](self.model, ready, options, provenance, progress)

        return self._anywhere(attempt)

    def _anywhere(self, attempt: Callable[[bool], Made]) -> Made:
        """Where `auto` chose the GPU and even the least batch does not fit: again, and from then on, on the CPU."""
        try:
            return attempt(False)
        except RuntimeError as error:
            if not (self._may_leave_gpu and is_out_of_memory(error)):
                raise
        self.device, self.device_reason = "cpu", "The GPU ran out of memory."
        self.model = self._load("cpu")
        torch.cuda.empty_cache()
        return attempt(True)

    def synthesize(
        self,
        image: Stack | Cine,
        options: Options,
        *,
        mask: Stack | Cine | None = None,
        es: Stack | None = None,
        progress: Progress = quietly,
    ) -> Synthesis:
        return self.run("synthesize", Inputs(image, mask, es), options, progress)
