"""What an experiment trains: its entries, each with a whole recipe."""

from dataclasses import dataclass
from typing import Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.schema import require_positive
from PhaseFlowCore.training.settings import Recipe

MethodName = Literal["phaseflow", "vae_decoder", "direct_registration", "convlstm", "cvae", "diffusion", "ddpm"]


@dataclass(frozen=True)
class Design:
    """Everything that decides what an entry learns."""

    method: MethodName
    rival_widths: tuple[int, ...]
    """The levels of ConvLSTM, the CVAE and the diffusion models, from half the view's resolution down."""
    recipe: Recipe
    cohorts: tuple[str, ...] | None = None
    """The names of those that its motion and its priors learn from. None: all."""

    def __post_init__(self) -> None:
        if self.recipe.model.spatial and self.method != "phaseflow":
            raise InputError(f"The method {self.method} is slicewise; take model.spatial out of its entry.")
        require_positive(self, "rival_widths")
        if len(self.rival_widths) < 3 or self.recipe.model.view.size % 2 ** len(self.rival_widths):
            raise InputError("The setting rival_widths needs 3 or more levels, each halving model.view.size evenly.")


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    based_on: str | None
    design: Design


@dataclass(frozen=True)
class Plan:
    shared: Recipe
    """The recipe of the frozen stages."""
    entries: tuple[Entry, ...]
