"""A model folder, loaded."""

from dataclasses import dataclass

from PhaseFlowCore.networks.vae import Vae
from PhaseFlowCore.synthesis.config import ModelConfig
from PhaseFlowCore.synthesis.model_folder import (
    STAGE_FILES,
    ModelPath,
    model_fingerprint,
    read_model_config,
    resolve_model,
)
from PhaseFlowCore.synthesis.motion_model import MotionModel, make_vae
from PhaseFlowCore.synthesis.prior import Prior
from PhaseFlowCore.synthesis.records import load_record
from PhaseFlowCore.synthesis.segmentation import HeartSegmenter
from PhaseFlowCore.synthesis.templates import Templates
from PhaseFlowCore.synthesis.weight_files import load_weights


@dataclass(frozen=True, eq=False)
class Model:
    config: ModelConfig
    fingerprint: str
    device: str
    segmenter: HeartSegmenter
    templates: Templates
    prior: Prior
    vae: Vae
    motion: MotionModel

    @classmethod
    def load(cls, folder: ModelPath, device: str) -> "Model":
        path = resolve_model(folder)
        config, files = read_model_config(path), {stage: path / name for stage, name in STAGE_FILES.items()}
        return cls(
            config=config,
            fingerprint=model_fingerprint(path),
            device=device,
            segmenter=HeartSegmenter.load(path, config, device),
            templates=load_record(Templates, files["phase"]),
            prior=load_record(Prior, files["prior"]),
            vae=load_weights(make_vae(config), files["vae"]).to(device),
            motion=load_weights(MotionModel(config), files["motion"]).to(device),
        )
