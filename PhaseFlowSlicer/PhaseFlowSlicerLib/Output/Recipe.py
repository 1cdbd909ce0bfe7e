"""How a result was made, so that it can be made again with one thing changed."""

from dataclasses import dataclass
from typing import Any

from PhaseFlowSlicerLib.Choices import OPTIONS, Choices

_SHAPING = ("instance", "esInstance", "sample", "model", *OPTIONS)


@dataclass(frozen=True)
class Recipe:
    choices: dict[str, Any]
    """The fields of Choices that shaped it, but for the nodes."""
    masked: bool
    """Its ED contours were given. The mask's node may have changed or gone since."""
    paired: bool = False
    """An ES stack was given."""

    def __post_init__(self) -> None:
        for name in _SHAPING:  # a saved one lacks the choices that came later
            self.choices.setdefault(name, getattr(Choices, name))


def recipeOf(choices: Choices, masked: bool, paired: bool = False) -> Recipe:
    return Recipe({name: getattr(choices, name) for name in _SHAPING}, masked, paired)
