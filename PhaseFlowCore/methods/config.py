"""The settings that every model has. Each method adds its own."""

from dataclasses import dataclass
from typing import Literal

from PhaseFlowCore.model.settings import SegmenterConfig

STAGE_FILES = {
    "locator": "locator.safetensors",
    "segmenter": "segmenter.safetensors",
    "phase": "templates.json",
    "prior": "prior.json",
    "strength": "strength.json",
    "rhythm": "rhythm.json",
    "vae": "vae.safetensors",
    "motion": "motion.safetensors",
    "appearance": "appearance.safetensors",
    "calibration": "calibration.json",
}
"""The file that each training stage leaves, in the order in which the stages run."""


@dataclass(frozen=True)
class ModelConfig:
    """The `model` section of a preset, or of a model folder's config.yaml."""

    name: str
    method: Literal["spatial", "paper"]
    locator: SegmenterConfig
    segmenter: SegmenterConfig
    ef_control: bool
    """Predict the EF apart, give it to the networks, and scale the field to meet it."""

    @property
    def own_stages(self) -> set[str]:
        """Return the stages that this method and these settings add to the common ones."""
        return set()

    @property
    def stage_files(self) -> dict[str, str]:
        """Return those of STAGE_FILES that such a model has."""
        stages = {"locator", "segmenter", "prior", "motion"} | self.own_stages
        return {stage: name for stage, name in STAGE_FILES.items() if stage in stages}


@dataclass(frozen=True)
class PhaseConfig:
    """How the cardiac phase is defined, and how a group's template is averaged."""

    kind: Literal["closed", "open", "linear"]
    """closed: smoothed, around the whole loop, pi at ES. open: as published. linear: proportional to time."""
    template: Literal["mean_curve", "mean_phase"]
    """The phase of a group's mean volume curve, which turns smoothly at ES, or the mean of its phases."""
