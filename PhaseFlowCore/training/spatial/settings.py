"""The training settings of the spatial method. The preset standard fills them in."""

from dataclasses import dataclass

from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.training.settings import Recipe, Schedule, TrainingSettings


@dataclass(frozen=True)
class SpatialLosses:
    """The weight of each term of the motion's loss."""

    flow: float
    """Flow matching at tau = 0, which teaches the most likely motion."""
    path: float
    """Flow matching along the path, which teaches sampling."""
    image: float
    """The local correlation of the warped image with the real one."""
    intensity: float
    """Their mean absolute difference."""
    labels: float
    """The Dice loss of the warped labels."""
    volume: float
    """The error in both cavities' volumes."""
    bending: float
    """The bending energy within each slice."""
    between_slices: float
    """The squared difference between neighbouring slices' velocities."""
    stretch: float
    """Magnification past a limit, which smears the image."""
    pinching: float
    """Anisotropy past a limit, which draws the image into spikes."""
    folds: float
    """Jacobian determinants below a limit."""
    wall_volume: float
    """The change of the myocardium's volume."""


@dataclass(frozen=True)
class SpatialTraining(TrainingSettings):
    """The `training` section of a spatial model."""

    losses: SpatialLosses
    appearance: Schedule


@dataclass(frozen=True)
class SpatialRecipe(Recipe):
    """The recipe of a spatial model."""

    model: SpatialConfig
    training: SpatialTraining
