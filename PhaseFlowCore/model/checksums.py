"""Tell whether a model's file is still as training left it."""

import hashlib
from pathlib import Path

from PhaseFlowCore.errors import InputError

# The model that 0.1 shipped. Its card tells it from those that were trained with its settings or from its stages.
_RELEASED_CARD = "c41c1269d09760e40fc5e0080b5d502e19ec9fff4e8fcf8b25fcf7058487aafb"
_RELEASED_FILES = {
    "locator.safetensors": "18605615427f0216a676206f9b55d8a2cf7771e31fb4c0449568de2b67076fe0",
    "segmenter.safetensors": "03acbd0dd6ac3129ca4d152e885ef95f5ef3ce09a689db323acb071dac11efe7",
    "templates.json": "dfaf1fd6abfb47632a8c15fd588478b016abd571912aef232b924411c93d35bc",
    "prior.json": "a2945e5b4c7e0b12926646f5cc43fb0b5f90e48bf5a99a67dccde16cc2928b14",
    "vae.safetensors": "718e3bd84cd66e661199cf02ebf32a959ac40c87cdfd54e528840aecef5cfd19",
    "motion.safetensors": "e1c3e415e95e619537f4fc9fee5144f226c26d1db752bbac6e63dca0f8783ef7",
}


def checksum(path: Path) -> str:
    content = path.read_bytes()
    # Git on Windows changes the line ends of text.
    return hashlib.sha256(content if path.suffix == ".safetensors" else content.replace(b"\r\n", b"\n")).hexdigest()


def check_file(path: Path, expected: str, record: str) -> None:
    """`record` says where `expected` comes from."""
    if not path.is_file() or checksum(path) != expected:
        raise InputError(
            f"{path} is missing, damaged or of another model; copy the model folder again or, "
            f"if you changed that file on purpose, remove {record}."
        )


def released_checksums(card: Path) -> dict[str, str]:
    """Those of the model that 0.1 shipped, if `card` is its card and no stage has been trained again beside it."""
    is_released = card.is_file() and checksum(card) == _RELEASED_CARD and not card.with_name("training").exists()
    return _RELEASED_FILES if is_released else {}
