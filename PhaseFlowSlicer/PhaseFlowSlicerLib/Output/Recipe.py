"""How a result was made, so that it can be made again with one thing changed."""

from dataclasses import dataclass
from typing import Any

from PhaseFlowSlicerLib.Choices import Choices

_SHAPING = ("instance", "ef", "pathology", "frames", "heartRate", "edFrame", "sample", "seed", "model")


@dataclass(frozen=True)
class Recipe:
    choices: dict[str, Any]
    """The fields of Choices that shaped it, but for the nodes."""
    masked: bool
    """Its ED contours were given. The mask's node may have changed or gone since."""


def recipeOf(choices: Choices, masked: bool) -> Recipe:
    return Recipe({name: getattr(choices, name) for name in _SHAPING}, masked)
