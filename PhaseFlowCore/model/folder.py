"""The files of a model folder. No torch, and nothing in a model folder is ever unpickled."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.checksums import check_file, released_checksums
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.schema import build, plain, read_yaml
from PhaseFlowCore.whole_files import write_whole

FORMAT_VERSION = 2
SHIPPED_MODEL = Path(__file__).parent.parent / "weights"
CONFIG_FILE = "config.yaml"
CARD_FILE = "MODEL_CARD.md"
RECORD_KEYS = ("format_version", "groups", "sha256")
"""What config.yaml holds beside the recipe."""
STAGE_FILES = {
    "locator": "locator.safetensors",
    "segmenter": "segmenter.safetensors",
    "phase": "templates.json",
    "prior": "prior.json",
    "strength": "strength.json",
    "rhythm": "rhythm.json",
    "vae": "vae.safetensors",
    "motion": "motion.safetensors",
}
"""What each training stage leaves, in the order in which they run."""

ModelPath = str | PathLike[str] | None


def stage_files(config: ModelConfig) -> dict[str, str]:
    """Those of STAGE_FILES that such a model has."""
    lacking = {"phase"} if config.pooled_priors else {"strength", "rhythm"}
    lacking |= {"vae"} if config.spatial else set()
    return {stage: name for stage, name in STAGE_FILES.items() if stage not in lacking}


@dataclass(frozen=True)
class GroupSource:
    """Whose names for diseases a model's groups are."""

    cohort: str | None = None
    all_five: bool = True
    """That cohort has all five groups, as ACDC does, so another that has them means the same by them."""


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    format_version: int
    config: ModelConfig
    groups: GroupSource
    checksums: Mapping[str, str]
    """By file name. Format 1 recorded none."""

    @classmethod
    def read(cls, path: Path) -> "ModelFolder":
        """Its training need not be finished."""
        if not (file := path / CONFIG_FILE).is_file():
            raise InputError(f"{path} is not a model folder, as it has no {CONFIG_FILE}; give one that `train` made.")
        content = read_yaml(file)
        version, checksums = content.get("format_version"), content.get("sha256") or {}
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"The model {path} has format {version}, newer than this PhaseFlow reads; update PhaseFlow."
            )
        if not isinstance(version, int) or version < 1 or not isinstance(checksums, dict):
            raise InputError(f"{file} is damaged, as its format_version or sha256 is not valid; copy the folder again.")
        try:
            config = build(ModelConfig, content.get("model"), "model")
            groups = build(GroupSource, content.get("groups", {}), "groups")
        except InputError as error:
            raise InputError(f"{file} is damaged: {error}") from error
        return cls(path, version, config, groups, checksums)

    @classmethod
    def whole(cls, folder: ModelPath) -> "ModelFolder":
        """`folder`, or the shipped model for None, once it is known to have every stage."""
        model = cls.read(SHIPPED_MODEL if folder is None else Path(folder))
        for name in stage_files(model.config).values():
            if not (model.path / name).is_file():
                raise InputError(
                    f"The model folder {model.path} has no {name}; finish its training or copy it again whole."
                )
        return model

    @property
    def fingerprint(self) -> str:
        """A hash of everything in the model that bears on a result."""
        digest = hashlib.sha256()
        for name in (CONFIG_FILE, *stage_files(self.config).values()):
            digest.update((self.path / name).read_bytes())
        return digest.hexdigest()[:16]

    def verify(self, names: Iterable[str] = ()) -> None:
        """Refuse any of these files, by default all, that is no longer as training left it."""
        known, record = self.checksums, f"its line under sha256 in {CONFIG_FILE}"
        if self.format_version == 1 and not known:
            known, record = released_checksums(self.path / CARD_FILE), f"{CARD_FILE}, which describes the original"
        for name in names or stage_files(self.config).values():
            if name in known:
                check_file(self.path / name, known[name], record)


def write_config(folder: Path, recipe: Any, groups: GroupSource, checksums: Mapping[str, str]) -> None:
    """`recipe` is a dataclass with the sections `model` and `training`."""
    content = {"format_version": FORMAT_VERSION, **plain(recipe), "groups": asdict(groups)}
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
    write_whole(folder / CONFIG_FILE, (text + yaml.safe_dump({"sha256": dict(checksums)})).encode())


def model_fingerprint(folder: ModelPath) -> str:
    return ModelFolder.whole(folder).fingerprint
