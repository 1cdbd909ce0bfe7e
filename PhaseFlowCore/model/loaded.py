"""A model folder, loaded."""

from dataclasses import dataclass, replace
from pathlib import Path

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import STAGE_FILES, GroupSource, ModelFolder, ModelPath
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
    groups: GroupSource
    locator: Segmenter
    segmenter: Segmenter
    templates: Templates
    prior: Prior
    vae: Vae
    motion: MotionModel | None = None
    """None where the engine is given a method that brings its own network."""

    @classmethod
    def load(cls, path: ModelPath, device: str) -> "Model":
        folder = ModelFolder.whole(path)
        folder.verify()
        motion = load_weights(MotionModel(folder.config), folder.path / STAGE_FILES["motion"])
        return replace(cls.frozen_stages(folder, folder.fingerprint, device), motion=motion.to(device))

    @classmethod
    def frozen_stages(cls, folder: ModelFolder, fingerprint: str, device: str) -> "Model":
        """All but the motion."""
        path, config = folder.path, folder.config
        return cls(
            config=config,
            fingerprint=fingerprint,
            device=device,
            groups=folder.groups,
            locator=load_segmenter(path, config, "locator").to(device),
            segmenter=load_segmenter(path, config, "segmenter").to(device),
            templates=load_record(Templates, path / STAGE_FILES["phase"]),
            prior=load_record(Prior, path / STAGE_FILES["prior"]),
            vae=load_weights(make_vae(config), path / STAGE_FILES["vae"]).to(device),
        )


def load_segmenter(folder: Path, config: ModelConfig, stage: str) -> Segmenter:
    """The locator or the segmenter, ready for inference."""
    return load_weights(Segmenter(getattr(config, stage).widths), folder / STAGE_FILES[stage]).fused()
