"""A model folder, loaded."""

from dataclasses import dataclass
from pathlib import Path

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import (
    STAGE_FILES,
    ModelPath,
    model_fingerprint,
    read_model_config,
    resolve_model,
)
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.model.prior import Prior
from PhaseFlowCore.model.records import load_record
from PhaseFlowCore.model.templates import Templates
from PhaseFlowCore.model.weight_files import load_weights
from PhaseFlowCore.networks.segmenter import Segmenter
from PhaseFlowCore.networks.vae import Vae


@dataclass(frozen=True, eq=False)
class Model:
    config: ModelConfig
    fingerprint: str
    device: str
    locator: Segmenter
    segmenter: Segmenter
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
            locator=load_segmenter(path, config, "locator").to(device),
            segmenter=load_segmenter(path, config, "segmenter").to(device),
            templates=load_record(Templates, files["phase"]),
            prior=load_record(Prior, files["prior"]),
            vae=load_weights(make_vae(config), files["vae"]).to(device),
            motion=motion.to(device),
        )


def load_segmenter(folder: Path, config: ModelConfig, stage: str) -> Segmenter:
    """The locator or the segmenter, ready for inference."""
    return load_weights(Segmenter(getattr(config, stage).widths), folder / STAGE_FILES[stage]).fused()
