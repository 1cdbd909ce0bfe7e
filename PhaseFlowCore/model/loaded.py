"""A model folder, loaded."""

from dataclasses import dataclass, replace
from pathlib import Path

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import STAGE_FILES, GroupSource, ModelFolder, ModelPath
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.model.prior import Prior
from PhaseFlowCore.model.records import load_record
from PhaseFlowCore.model.rhythm import Rhythm
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.model.strength import Strength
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
    strength: Strength | None
    rhythm: Rhythm | None
    """These two with pooled priors, whose groups' templates are then the rhythm at each group's EF."""
    vae: Vae | None
    """Of a slicewise model."""
    motion: MotionModel | SpatialFlow | None = None
    """None where the engine is given a method that brings its own network."""

    @classmethod
    def load(cls, path: ModelPath, device: str) -> "Model":
        folder = ModelFolder.whole(path)
        folder.verify()
        network = SpatialFlow.of(folder.config) if folder.config.spatial else MotionModel(folder.config)
        motion = load_weights(network, folder.path / STAGE_FILES["motion"])
        return replace(cls.frozen_stages(folder, folder.fingerprint, device), motion=motion.to(device))

    @classmethod
    def frozen_stages(cls, folder: ModelFolder, fingerprint: str, device: str) -> "Model":
        """All but the motion."""
        path, config = folder.path, folder.config
        prior, pooled = load_record(Prior, path / STAGE_FILES["prior"]), config.pooled_priors
        rhythm = load_record(Rhythm, path / STAGE_FILES["rhythm"]) if pooled else None
        return cls(
            config=config,
            fingerprint=fingerprint,
            device=device,
            groups=folder.groups,
            locator=load_segmenter(path, config, "locator").to(device),
            segmenter=load_segmenter(path, config, "segmenter").to(device),
            templates=Templates.of(rhythm, prior.ef_means)
            if rhythm
            else load_record(Templates, path / STAGE_FILES["phase"]),
            prior=prior,
            strength=load_record(Strength, path / STAGE_FILES["strength"]) if pooled else None,
            rhythm=rhythm,
            vae=None if config.spatial else load_weights(make_vae(config), path / STAGE_FILES["vae"]).to(device),
        )


def load_segmenter(folder: Path, config: ModelConfig, stage: str) -> Segmenter:
    """The locator or the segmenter, ready for inference."""
    return load_weights(Segmenter(getattr(config, stage).widths), folder / STAGE_FILES[stage]).fused()
