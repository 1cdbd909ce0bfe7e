"""The one way from an image to a heartbeat. The command line, the API, evaluation and Slicer all come through here."""

from PhaseFlowCore.engine.isolation import isolated
from PhaseFlowCore.engine.preparation import Prepared, prepare
from PhaseFlowCore.engine.summarising import make_curves, summarise
from PhaseFlowCore.figures.summary import Provenance
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.model.device import choose_device
from PhaseFlowCore.model.folder import ModelPath
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.beat import choose_beat
from PhaseFlowCore.motion.method import Method
from PhaseFlowCore.motion.slicewise.method import SlicewiseWarp
from PhaseFlowCore.options import DEFAULT_FRAMES, Options
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import Progress, quietly


class Engine:
    """A loaded model. It remembers no image: a caller that wants to reuse work keeps what `prepare` gives."""

    @isolated()
    def __init__(self, model: ModelPath | Model = None, device: str = "auto", method: Method | None = None) -> None:
        """A `model` that is already loaded stays on its own device. `method` replaces the model's own."""
        self.device, self.device_reason = choose_device(model.device if isinstance(model, Model) else device)
        self.model = model if isinstance(model, Model) else Model.load(model, self.device)
        self.method = method or SlicewiseWarp

    @isolated()
    def prepare(
        self, image: Stack | Cine, options: Options, *, mask: Stack | Cine | None = None, progress: Progress = quietly
    ) -> Prepared:
        return prepare(self.model, self.method, image, mask, options.ed_frame, progress)

    @isolated()
    def synthesize(
        self,
        image: Stack | Cine,
        options: Options,
        *,
        mask: Stack | Cine | None = None,
        progress: Progress = quietly,
        prepared: Prepared | None = None,
    ) -> Synthesis:
        frame_count = options.frames or (max(2, image.frame_count) if isinstance(image, Cine) else DEFAULT_FRAMES)
        check_size((*image.voxels.shape[:3], frame_count))
        prepared = prepared or self.prepare(image, options, mask=mask, progress=progress)

        progress("Predicting the motion", 0.65)
        beat = choose_beat(self.model, prepared.anchor.measures, options)
        frames = prepared.animator.frames(beat, frame_count, progress)
        curves = make_curves(prepared, options, beat, frames)
        summary = summarise(prepared, options, beat, frames, curves, self._provenance())
        return Synthesis(frames.cine, frames.labels, frames.displacement, curves, summary, prepared.anchor.stack)

    def _provenance(self) -> Provenance:
        return {
            "model": {"name": self.model.config.name, "fingerprint": self.model.fingerprint},
            "version": __version__,
            "device": self.device,
            "device_reason": self.device_reason,
        }
