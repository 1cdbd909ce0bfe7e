"""The `training` section of a preset, and how a preset and a user's file become one recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import CONFIG_FILE, RECORD_KEYS, ModelFolder
from PhaseFlowCore.model.schema import build, plain, read_yaml, require_positive

FIRST_RELEASE = "0.1"
STANDARD = "standard"
_SLICEWISE_SETTINGS = {
    "model": {"view", "phase", "vae", "flow", "decoder", "anatomy_widths", "unfold"},
    "training": {"vae", "image_loss_tau"},
}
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
    stretch: float
    path: float = 0.0
    between_slices: float = 0.0
    pinching: float = 0.0
    folds: float = 0.0
    wall_volume: float = 0.0
    """These five are the spatial method's alone."""


@dataclass(frozen=True)
class TrainingSettings:
    seed: int
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
    network_splits: tuple[Literal["train", "val"], ...]
    """Whom the networks learn from. The EF prior always uses train and val."""
    image_loss_tau: Literal["query", "random"]
    """Train the image losses where inference queries the flow, or at the flow loss's random tau, as published."""
    losses: LossWeights
    locator: Schedule
    segmenter: Schedule
    vae: Schedule
    motion: Schedule
    expert_masks: bool = True
    """The motion learns from the experts' labels at ED and ES. Otherwise from the segmenter's alone, as published."""
    model_label_weight: float = 0.4
    """Of the frames between ED and ES. They outnumber the ES frames, which are the hardest and the only sure ones."""
    template_splits: tuple[Literal["train", "val"], ...] = ("train", "val")
    template_curves: Literal["heart", "slices"] = "heart"
    """A patient's phase is that of the whole heart's curve or, as published, the mean of its slices' phases."""
    score_size: int | None = None
    """Evaluation compares images resized to this many pixels across, as published. None keeps their own grid."""

    def __post_init__(self) -> None:
        require_positive(self, "score_size")


@dataclass(frozen=True)
class Recipe:
    model: ModelConfig
    training: TrainingSettings


def load_recipe(
    preset: str, overrides: Path | None = None, *, source: Path | None = None, first_release: bool = False
) -> Recipe:
    """A preset changed by the user's file. To fine-tune `source`, its own recipe, shortened, stands for the preset.

    `first_release` takes the presets as 0.1 had them.
    """
    changes = read_yaml(overrides) if overrides else {}
    presets = _PRESETS / FIRST_RELEASE if first_release or changes.get("format_version") == 1 else _PRESETS
    content = read_yaml(presets / f"{'compact' if preset == STANDARD else preset}.yaml")
    if preset == STANDARD and presets == _PRESETS:
        content = merged(content, read_yaml(presets / f"{STANDARD}.yaml"))
    if source:
        content = merged(plain(stored_recipe(ModelFolder.whole(source).path)), read_yaml(presets / "fine-tuning.yaml"))
    try:
        return build(Recipe, merged(content, without_records(changes)), "config" if overrides else preset)
    except InputError as error:
        raise InputError(f"{overrides}: {error}" if overrides else str(error)) from error


def default_preset(overrides: Path | None, *models: ModelConfig | None) -> str:
    """The standard one, unless the work goes on from a slicewise model, or the user's file has settings of one."""
    if model := next(filter(None, models), None):
        return STANDARD if model.spatial else "compact"
    changes = read_yaml(overrides) if overrides else {}
    entries = changes.get("entries")
    groups = [changes, *(entries if isinstance(entries, list) else ())]
    named = {
        (section, name)
        for group in groups
        for section in _SLICEWISE_SETTINGS
        if isinstance(group, dict) and isinstance(group.get(section), dict)
        for name in group[section]
    }
    is_slicewise = any(name in _SLICEWISE_SETTINGS[section] for section, name in named)
    return "compact" if is_slicewise and ("model", "spatial") not in named else STANDARD


def stored_recipe(folder: Path) -> Recipe:
    """What a model was trained with. A setting that it does not name has its default, whatever a preset now says."""
    return load_recipe("compact", folder / CONFIG_FILE, first_release=True)


def without_records(content: dict[str, Any]) -> dict[str, Any]:
    """A model folder's own config.yaml is a valid recipe."""
    return {key: value for key, value in content.items() if key not in RECORD_KEYS}


def merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}
