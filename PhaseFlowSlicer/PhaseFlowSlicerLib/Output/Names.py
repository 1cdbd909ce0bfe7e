"""What a result and its parts are called. Without the extension, only these names say what was made."""

from collections.abc import Mapping
from itertools import count
from typing import Any

_KINDS = {"synthesize": "Synthetic", "complete": "Completed", "measure": "Measured"}
_OF_SYNTHETIC = {
    "synthesize": "Synthetic heartbeat",
    "complete": "Synthetic completion",
    "measure": "Synthetic measurements",
}


def kindOf(summary: Mapping[str, Any]) -> str:
    """The word that each name starts with."""
    return _KINDS["synthesize" if summary["input_synthetic"] else summary["job"]]


def titleOf(summary: Mapping[str, Any], imageName: str, taken: set[str]) -> str:
    """Return a name for a result's browser that is not `taken`."""
    title = _OF_SYNTHETIC[summary["job"]] if summary["input_synthetic"] else f"{kindOf(summary)} heartbeat"
    names = (f"{title}{'' if run == 1 else f' {run}'} - {imageName}" for run in count(1))
    return next(name for name in names if name not in taken)


def endingOf(title: str) -> str:
    """The run and the image, such as " 2 - Phantom", with which its parts' names end too."""
    return "".join(f" {rest}" for rest in title.split(" ", 2)[2:])
