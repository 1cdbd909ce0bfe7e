"""The settings that every training run has. Each method adds its own."""

from dataclasses import dataclass, replace
from typing import Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import ModelConfig
from PhaseFlowCore.model.settings import require_positive

Splits = tuple[Literal["train", "val"], ...]


@dataclass(frozen=True)
class Schedule:
    """How one network is optimised, and for how long."""

    optimizer: Literal["adamw", "muon"]
    learning_rate: float
    weight_decay: float
    batch_size: int
    """The slices in one step, over all processes together."""
    steps: int | None
    epochs: int | None
    """Used when `steps` is null. An epoch draws as many samples as the training set holds."""
    warmup: float
    """The fraction of the steps over which the learning rate rises. A cosine decay follows."""
    augment: bool
    minutes: float | None = None
    """Train for this long, in place of a number of steps."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "batch_size", "steps", "epochs", "minutes")
        if not (self.steps or self.epochs or self.minutes):
            raise InputError("A training stage needs steps, epochs or minutes; set one of them.")

    @property
    def length(self) -> str:
        """Return how long the stage trains, in words."""
        if self.minutes:
            return f"{self.minutes:g} minutes"
        return f"{self.steps} steps" if self.steps else f"{self.epochs} epochs"

    def part(self, percent: int) -> "Schedule":
        """Return the same schedule at a part of its length, rounded up."""
        steps, epochs = (count and -(-count * percent // 100) for count in (self.steps, self.epochs))
        return replace(self, steps=steps, epochs=epochs, minutes=self.minutes and self.minutes * percent / 100)

    def fraction_done(self, steps: int, seconds: float, samples: int) -> float:
        """Return the progress from 0 to 1, on a training set of so many `samples`."""
        if self.minutes:
            return min(1.0, seconds / 60 / self.minutes)
        return min(1.0, steps / (self.steps or max(1, (self.epochs or 0) * samples // self.batch_size)))


@dataclass(frozen=True)
class TrainingSettings:
    """The `training` section of a preset, or of a model folder's config.yaml."""

    seed: int
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
    network_splits: Splits
    """The patients that the networks learn from. The EF priors always use train and val."""
    score_size: int | None
    """Evaluation compares images resized to this many pixels across, as published. None keeps their own grid."""
    locator: Schedule
    segmenter: Schedule
    motion: Schedule

    def __post_init__(self) -> None:
        require_positive(self, "score_size")


@dataclass(frozen=True)
class Recipe:
    """All that a model is made with, apart from its data."""

    model: ModelConfig
    training: TrainingSettings
