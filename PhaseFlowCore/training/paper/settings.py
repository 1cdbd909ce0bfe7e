"""The training settings of the published method. The presets paper and compact each fill them in."""

from dataclasses import dataclass
from typing import Literal

from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.training.settings import Recipe, Schedule, Splits, TrainingSettings


@dataclass(frozen=True)
class PaperLosses:
    """The weight of each term of the VAE's and the motion's losses."""

    kl: float
    """The divergence of the VAE's posterior from a standard normal distribution."""
    flow: float
    """Flow matching in the VAE's latent space."""
    image: float
    """The local correlation of the warped image with the real one."""
    intensity: float
    """Their mean absolute difference."""
    labels: float
    """The Dice loss of the warped labels."""
    volume: float
    """The error in the LV's area."""
    bending: float
    """The bending energy of the displacement."""
    stretch: float
    """Magnification past a limit, which smears the image."""


@dataclass(frozen=True)
class PaperTraining(TrainingSettings):
    """The `training` section of a model of the published method."""

    losses: PaperLosses
    vae: Schedule
    image_loss_tau: Literal["query", "random"]
    """Train the image losses where inference queries the flow, or at the flow loss's random tau, as published."""
    expert_masks: bool
    """The motion learns from the experts' labels at ED and ES. Otherwise it has the segmenter's alone, as published."""
    model_label_weight: float
    """The weight of the model-labelled frames between ED and ES, which outnumber the experts' and are less certain."""
    template_splits: Splits
    """The patients whose cines give the groups' phase templates."""
    template_curves: Literal["heart", "slices"]
    """A patient's phase is that of the whole heart's curve or, as published, the mean of its slices' phases."""


@dataclass(frozen=True)
class PaperRecipe(Recipe):
    """The recipe of a model of the published method."""

    model: PaperConfig
    training: PaperTraining
