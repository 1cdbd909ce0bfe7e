"""A model folder, loaded."""

from dataclasses import dataclass
from pathlib import Path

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
        config = read_model_config(path)
        motion = load_weights(MotionModel(config), path / STAGE_FILES["motion"])
        return cls.around(motion, path, config, model_fingerprint(path), device)

    @classmethod
    def around(cls, motion: MotionModel, path: Path, config: ModelConfig, fingerprint: str, device: str) -> "Model":
        """`motion` with the other stages of the folder `path`."""
        files = {stage: path / name for stage, name in STAGE_FILES.items()}
        return cls(
            config=config,
            fingerprint=fingerprint,
            device=device,
            segmenter=HeartSegmenter.load(path, config, device),
            templates=load_record(Templates, files["phase"]),
            prior=load_record(Prior, files["prior"]),
            vae=load_weights(make_vae(config), files["vae"]).to(device),
            motion=motion.to(device),
        )
