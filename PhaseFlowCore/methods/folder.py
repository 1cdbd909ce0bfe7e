"""A model folder: its config.yaml, its checksums, and the migration of earlier formats. It needs no torch."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import STAGE_FILES, ModelConfig
from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.model.settings import build, merged, plain, read_yaml
from PhaseFlowCore.storage.files import fingerprint_of, write_whole

FORMAT_VERSION = 3
SHIPPED_MODEL = Path(__file__).parent.parent / "weights"
CONFIG_FILE, CARD_FILE = "config.yaml", "MODEL_CARD.md"
RECORD_KEYS = ("format_version", "groups", "sha256")
"""What config.yaml holds beside the recipe."""

ModelPath = str | PathLike[str] | None

_CONFIGS: dict[str, type[ModelConfig]] = {"spatial": SpatialConfig, "paper": PaperConfig}
# Up to format 2, every recipe held the settings of both methods.
_OF_THE_OTHER_METHOD = {
    "spatial": {
        "model": ("view", "phase", "vae", "flow", "decoder", "anatomy_widths", "unfold", "pooled_priors"),
        "training": (
            "vae",
            "image_loss_tau",
            "expert_masks",
            "model_label_weight",
            "template_splits",
            "template_curves",
        ),
        "losses": ("kl",),
    },
    "paper": {
        "model": ("spatial",),
        "training": (),
        "losses": ("path", "between_slices", "pinching", "folds", "wall_volume"),
    },
}
# What those formats could leave out had these values.
_UNSTATED: dict[str, dict[str, Any]] = {
    "spatial": {
        "model": {"calibration": False, "appearance": None, "spatial": {"long_axis_prior": False}},
        "training": {"score_size": None},
    },
    "paper": {
        "model": {
            "view": {"edge_fade": True},
            "vae": {"cyclic_time": True},
            "flow": {"cyclic_time": True, "noise_at_inference": False},
            "pooled_priors": False,
        },
        "training": {
            "expert_masks": True,
            "model_label_weight": 0.4,
            "template_splits": ["train", "val"],
            "template_curves": "heart",
            "score_size": None,
        },
    },
}


def checked_method(name: Any) -> str:
    """Return the setting model.method, or raise InputError if it names no method."""
    if name not in tuple(_CONFIGS):
        raise InputError(f"The setting model.method must be one of {', '.join(_CONFIGS)}, not {name!r}.")
    return name


def migrated_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Bring a whole recipe of format 1 or 2, with its sections `model` and `training`, up to the present format.

    The schedule of a stage that those formats lacked is left to the preset, for when that stage is switched on.
    """
    method = "spatial" if recipe["model"].get("spatial") else "paper"

    def without(settings: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in names}

    unused = _OF_THE_OTHER_METHOD[method]
    model, training = (without(recipe.get(section, {}), unused[section]) for section in ("model", "training"))
    training["losses"] = without(training.get("losses", {}), unused["losses"])
    model["method"] = method
    for stage in ("locator", "segmenter"):
        model[stage] = {"neighbours": False, "artefacts": False} | without(model[stage], ["any_size"])
    return merged(_UNSTATED[method], {**recipe, "model": model, "training": training})


def read_recipe(path: Path) -> dict[str, Any]:
    """Read a file of settings. One that a model folder of an earlier format holds is migrated."""
    content = read_yaml(path)
    version = content.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, which is newer than this PhaseFlow reads; update PhaseFlow.")
    try:
        if not isinstance(version, int) or version < 1:
            raise TypeError(version)
        return migrated_recipe(content) if version < FORMAT_VERSION else content
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not the whole recipe that its format_version promises; copy it again or, if it holds only "
            "your own changes, remove that line."
        ) from error


def checksum(path: Path) -> str:
    """Return a file's SHA-256. Line ends of text do not count, since Git on Windows changes them."""
    content = path.read_bytes()
    return hashlib.sha256(content if path.suffix == ".safetensors" else content.replace(b"\r\n", b"\n")).hexdigest()


@dataclass(frozen=True)
class GroupSource:
    """Whose names for diseases a model's groups are."""

    cohort: str | None = None
    all_five: bool = True
    """That cohort has all five groups, as ACDC does, so another that has them means the same by them."""


@dataclass(frozen=True)
class ModelFolder:
    """What a model folder says of itself."""

    path: Path
    config: ModelConfig
    groups: GroupSource
    checksums: Mapping[str, str]
    """By file name. Format 1 recorded none."""

    @classmethod
    def read(cls, path: Path) -> "ModelFolder":
        """Read a folder whose training need not be finished."""
        if not (file := path / CONFIG_FILE).is_file():
            raise InputError(f"{path} is not a model folder, as it has no {CONFIG_FILE}; give one that `train` made.")
        content = read_recipe(file)
        if "format_version" not in content or not isinstance(checksums := content.get("sha256") or {}, dict):
            raise InputError(f"{file} is damaged, as its format_version or sha256 is not valid; copy the folder again.")
        try:
            groups = build(GroupSource, content.get("groups", {}), "groups")
            model = content.get("model")
            kind = _CONFIGS[checked_method(model.get("method"))] if isinstance(model, dict) else ModelConfig
            return cls(path, build(kind, model, "model"), groups, checksums)
        except InputError as error:
            raise InputError(f"{file} is damaged: {error}") from error

    @classmethod
    def whole(cls, folder: ModelPath) -> "ModelFolder":
        """Read `folder`, or the shipped model for None, and refuse it unless it has every stage."""
        model = cls.read(SHIPPED_MODEL if folder is None else Path(folder))
        for name in model.config.stage_files.values():
            if not (model.path / name).is_file():
                raise InputError(
                    f"The model folder {model.path} has no {name}; finish its training or copy it again whole."
                )
        return model

    def file(self, stage: str) -> Path:
        """Return the file that a stage leaves."""
        return self.path / STAGE_FILES[stage]

    def has(self, stage: str) -> bool:
        """Return whether a stage is switched on and has been trained."""
        return stage in self.config.stage_files and self.file(stage).is_file()

    @property
    def fingerprint(self) -> str:
        """Return a hash of everything in the model that bears on a result."""
        files = (self.path / name for name in (CONFIG_FILE, *self.config.stage_files.values()))
        return fingerprint_of(*(file.read_bytes() for file in files if file.exists()))[:16]

    def verify(self, names: Iterable[str] = ()) -> None:
        """Refuse any of these files, by default all, that is no longer as training left it."""
        for name in names or self.config.stage_files.values():
            path = self.path / name
            if name in self.checksums and not (path.is_file() and checksum(path) == self.checksums[name]):
                raise InputError(
                    f"{path} is missing, damaged or of another model; copy the model folder again or, if you changed "
                    f"that file on purpose, remove its line under sha256 in {CONFIG_FILE}."
                )


def write_config(folder: Path, recipe: Any, groups: GroupSource, checksums: Mapping[str, str]) -> None:
    """Write a model folder's config.yaml. `recipe` is a dataclass with the sections `model` and `training`."""
    content = {"format_version": FORMAT_VERSION, **plain(recipe), "groups": asdict(groups)}
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
    write_whole(folder / CONFIG_FILE, (text + yaml.safe_dump({"sha256": dict(checksums)})).encode())
