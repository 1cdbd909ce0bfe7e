"""The `training` section of a preset, and how a preset and a user's file become one recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import CONFIG_FILE, ModelPath, resolve_model
from PhaseFlowCore.model.schema import build, read_yaml, require_positive

_PRESETS = Path(__file__).parent / "presets"


@dataclass(frozen=True)
class Schedule:
    optimizer: Literal["adamw", "muon"]
    learning_rate: float
    weight_decay: float
    batch_size: int
    """Slices in one step, over all processes together."""
    steps: int | None
    epochs: int | None
    """Used when `steps` is null: this many times as many samples as there are slices."""
    warmup: float
    """The share of the steps over which the learning rate rises. A cosine decay follows."""
    augment: bool
    minutes: float | None = None
    """Train for this long, in place of a number of steps."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "batch_size", "steps", "epochs", "minutes")
        if not (self.steps or self.epochs or self.minutes):
            raise InputError("A training stage needs steps, epochs or minutes; set one of them.")

    def share_done(self, steps: int, seconds: float, slices: int) -> float:
        if self.minutes:
            return min(1.0, seconds / 60 / self.minutes)
        return min(1.0, steps / (self.steps or max(1, (self.epochs or 0) * slices // self.batch_size)))


@dataclass(frozen=True)
class LossWeights:
    kl: float
    flow: float
    image: float
    bending: float
    volume: float
    intensity: float
    labels: float
    stretch: float = 0.0


@dataclass(frozen=True)
class TrainingSettings:
    seed: int
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
    network_splits: tuple[Literal["train", "val"], ...]
    """Whom the networks learn from. The templates and the EF prior always use train and val."""
    image_loss_tau: Literal["query", "random"]
    """Train the image losses where inference queries the flow, or at the flow loss's random tau, as published."""
    losses: LossWeights
    locator: Schedule
    segmenter: Schedule
    vae: Schedule
    motion: Schedule


@dataclass(frozen=True)
class Recipe:
    model: ModelConfig
    training: TrainingSettings


def load_recipe(preset: str, overrides: Path | None = None, *, source: Path | None = None) -> Recipe:
    """A preset changed by the user's file. To fine-tune `source`, its own recipe, shortened, stands for the preset."""
    content = read_yaml(_PRESETS / f"{preset}.yaml")
    if source:
        content = merged(content, read_yaml(resolve_model(source) / CONFIG_FILE))
        content = merged(content, read_yaml(_PRESETS / "fine-tuning.yaml"))
        del content["format_version"]
    if overrides is None:
        return build(Recipe, content, preset)
    changes = read_yaml(overrides)
    changes.pop("format_version", None)  # a model folder's own config.yaml is a valid recipe
    try:
        return build(Recipe, merged(content, changes), "config")
    except InputError as error:
        raise InputError(f"{overrides}: {error}") from error


def merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def training_seed(model: ModelPath) -> int:
    """The seed that `model` was trained with, which also made its split where the data stated none."""
    return load_recipe("compact", resolve_model(model) / CONFIG_FILE).training.seed
