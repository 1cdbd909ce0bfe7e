"""The one way from images to a result. The command line, the API, evaluation and Slicer all come through here."""

from collections.abc import Callable
from typing import Any

from PhaseFlowCore.engine import following, synthesizing
from PhaseFlowCore.engine.isolation import isolated
from PhaseFlowCore.engine.preparation import Prepared, prepare
from PhaseFlowCore.figures.summary import Provenance
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.device import choose_device
from PhaseFlowCore.model.folder import ModelPath
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.method import Method
from PhaseFlowCore.motion.slicewise.method import SlicewiseWarp
from PhaseFlowCore.motion.spatial.method import SpatialWarp
from PhaseFlowCore.options import DEFAULT_FRAMES, Job, Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import Progress, quietly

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
        self.model = model if isinstance(model, Model) else Model.load(model, self.device)
        self.method: Method = method or (SpatialWarp if self.model.config.spatial else SlicewiseWarp)

    @isolated()
    def prepare(self, inputs: Inputs, options: Options, progress: Progress = quietly) -> Prepared:
        return prepare(self.model, self.method, inputs, options, progress)

    @isolated()
    def run(
        self, job: Job, inputs: Inputs, options: Options, progress: Progress = quietly, prepared: Prepared | None = None
    ) -> Any:
        """A Synthesis, a Completion or a Measurement."""
        check_job(job, inputs, options)
        provenance: Provenance = {
            "model": {"name": self.model.config.name, "fingerprint": self.model.fingerprint},
            "version": __version__,
            "device": self.device,
            "device_reason": self.device_reason,
        }
        prepared = prepared or self.prepare(inputs, options, progress)
        return _JOBS[job](self.model, prepared, options, provenance, progress)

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


def check_job(job: Job, inputs: Inputs, options: Options) -> None:
    """Refuse what is too large before any work is done."""
    image = inputs.image
    check_size(
        (*image.voxels.shape[:3], options.frames or (image.frame_count if isinstance(image, Cine) else DEFAULT_FRAMES))
    )
