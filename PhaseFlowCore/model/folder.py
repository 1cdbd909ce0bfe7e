"""The files of a model folder. No torch, and nothing in a model folder is ever unpickled."""

import hashlib
from os import PathLike
from pathlib import Path

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.schema import build, read_yaml

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).parent.parent / "weights"
CONFIG_FILE = "config.yaml"
CARD_FILE = "MODEL_CARD.md"
STAGE_FILES = {
    "locator": "locator.safetensors",
    "segmenter": "segmenter.safetensors",
    "phase": "templates.json",
    "prior": "prior.json",
    "vae": "vae.safetensors",
    "motion": "motion.safetensors",
}
"""What each training stage leaves, in the order in which they run."""

ModelPath = str | PathLike[str] | None


def resolve_model(folder: ModelPath) -> Path:
    """`folder`, or the shipped model for None, once it is known to be whole and of a format that can be read."""
    path = SHIPPED_MODEL if folder is None else Path(folder)
    read_model_config(path)
    for name in STAGE_FILES.values():
        if not (path / name).is_file():
            raise InputError(f"The model folder {path} has no {name}; finish its training or copy it again whole.")
    return path


def read_model_config(folder: Path) -> ModelConfig:
    if not (path := folder / CONFIG_FILE).is_file():
        raise InputError(f"{folder} is not a model folder, as it has no {CONFIG_FILE}; give one that `train` made.")
    content = read_yaml(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"The model {folder} has format {version}, newer than this PhaseFlow reads; update PhaseFlow.")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} is damaged, as it has no valid format_version; copy the model folder again.")
    try:
        return build(ModelConfig, content.get("model"), "model")
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def model_fingerprint(folder: ModelPath) -> str:
    """A hash of everything in the model that bears on a result."""
    path = resolve_model(folder)
    digest = hashlib.sha256()
    for name in (CONFIG_FILE, *STAGE_FILES.values()):
        digest.update((path / name).read_bytes())
    return digest.hexdigest()[:16]
