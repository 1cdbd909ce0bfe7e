"""The one way from an image to a heartbeat. The command line, the API, evaluation and Slicer all come through here."""

from dataclasses import dataclass

import torch

from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.synthesis.analysis import Analysis, Progress, analyse
from PhaseFlowCore.synthesis.beat import choose_beat
from PhaseFlowCore.synthesis.deformation import Deformer
from PhaseFlowCore.synthesis.device import choose_device
from PhaseFlowCore.synthesis.key_fields import frame_places, key_velocities
from PhaseFlowCore.synthesis.model import Model
from PhaseFlowCore.synthesis.model_folder import ModelPath
from PhaseFlowCore.synthesis.options import DEFAULT_FRAMES, Options
from PhaseFlowCore.synthesis.rendering import render
from PhaseFlowCore.synthesis.result import Synthesis
from PhaseFlowCore.synthesis.summary import make_curves, summarise
from PhaseFlowCore.version import __version__


@dataclass(frozen=True, eq=False)
class _Prepared:
    inputs: tuple[Stack | Cine, Stack | Cine | None, int | None]
    analysis: Analysis
    deformer: Deformer


class Engine:
    def __init__(self, model: ModelPath | Model = None, device: str = "auto") -> None:
        """A `model` that is already loaded stays on its own device."""
        self.device, self.device_reason = choose_device(model.device if isinstance(model, Model) else device)
        self.model = model if isinstance(model, Model) else Model.load(model, self.device)
        self._last: _Prepared | None = None

    @torch.inference_mode()
    def synthesize(
        self,
        image: Stack | Cine,
        options: Options,
        *,
        mask: Stack | Cine | None = None,
        progress: Progress | None = None,
    ) -> Synthesis:
        """Given the same `image` and `mask` objects as last time, it reuses their segmentation and encoding."""
        report = progress or (lambda stage, share: None)
        model, config = self.model, self.model.config
        frame_count = options.frames or (max(2, image.frame_count) if isinstance(image, Cine) else DEFAULT_FRAMES)
        check_size((*image.voxels.shape[:3], frame_count))
        if self._last is None or self._last.inputs != (image, mask, options.ed_frame):
            self._last = None
            analysis = analyse(model, image, mask, options.ed_frame, report)
            self._last = _Prepared((image, mask, options.ed_frame), analysis, Deformer(analysis, config))
        analysis, deformer = self._last.analysis, self._last.deformer

        report("Predicting the motion", 0.65)
        beat = choose_beat(model, analysis.measures, options)
        cycle = deformer.cycle(key_velocities(model, analysis, beat))
        pinned = config.phase.kind == "closed" and config.view.frame_spacing == "phase"
        es_key = config.view.frames // 2 if pinned else deformer.strongest_key(cycle)
        if config.ef_control or options.ef is not None:
            cycle = deformer.scaled_to(cycle, es_key, beat.lv_ef)
        phases, places = frame_places(beat.template, frame_count, es_key, config.view)
        frames = render(analysis, deformer, cycle, places, report)

        curves = make_curves(analysis, options, beat, frames, phases)
        summary = summarise(analysis, options, beat, frames, curves) | {
            "model": {"name": config.name, "fingerprint": model.fingerprint},
            "version": __version__,
            "device": self.device,
            "device_reason": self.device_reason,
        }
        return Synthesis(frames.cine, frames.labels, frames.displacement, curves, summary, analysis.ed)
