"""Each entry's network, how it is fitted, and the method that runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from torch import nn

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.experiment.rivals.diffusion import DdpmObjective, LabelDdpm, VideoDiffusion
from PhaseFlowCore.experiment.rivals.latent import (
    DecodedFlow,
    DirectObjective,
    DirectRegistration,
    LatentFlow,
    LatentObjective,
)
from PhaseFlowCore.experiment.rivals.painters import ConvLstm, Cvae, FrameObjective, Painter
from PhaseFlowCore.experiment.rivals.painting import PaintingMethod
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.methods.paper.method import PaperMethod
from PhaseFlowCore.methods.paper.networks import LatentFlowModel, Vae
from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.methods.spatial.network import SpatialFlow
from PhaseFlowCore.model.settings import build, plain, require_positive
from PhaseFlowCore.model.weights import load_weights
from PhaseFlowCore.training.paper.motion import MotionObjective
from PhaseFlowCore.training.paper.samples import motion_samples
from PhaseFlowCore.training.paper.settings import PaperRecipe
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.training.spatial.motion import fit_spatial

OURS = "phaseflow"
BASE_PRESETS = {"spatial": "standard", "paper": "compact"}
"""The preset that an entry of each method starts from, unless the experiment's own is of that method."""
RIVALS_BASE = "paper"
"""The method whose samples, settings and frozen stages the rivals use."""
UNCALIBRATED = {"model": {"calibration": False}}
"""No score of an experiment depends on the calibration, so its entries use the shipped one."""

_ON_LATENTS: dict[str, tuple[type[LatentFlowModel], type[MotionObjective]]] = {
    OURS: (LatentFlowModel, MotionObjective),
    "vae_decoder": (LatentFlow, LatentObjective),
    "direct_registration": (DirectRegistration, DirectObjective),
}
_ON_PIXELS: dict[str, Callable[..., nn.Module]] = {
    "convlstm": ConvLstm,
    "cvae": Cvae,
    "diffusion": VideoDiffusion,
    "ddpm": LabelDdpm,
}


@dataclass(frozen=True)
class _Choices:
    method: Literal["phaseflow", "vae_decoder", "direct_registration", "convlstm", "cvae", "diffusion", "ddpm"]
    rival_widths: tuple[int, ...]
    """The levels of ConvLSTM, the CVAE and the diffusion models, from half the view's resolution down."""
    cohorts: tuple[str, ...] | None = None
    """The names of those that its motion and its priors learn from. None stands for all."""


@dataclass(frozen=True)
class Design(_Choices):
    """Everything that decides what an entry learns."""

    recipe: Recipe = field(kw_only=True)

    def __post_init__(self) -> None:
        require_positive(self, "rival_widths")
        if not isinstance(config := self.recipe.model, PaperConfig):
            if self.method != OURS:
                raise InputError(f"The method {self.method} works slice by slice; take model.method out of its entry.")
        elif len(self.rival_widths) < 3 or config.view.size % 2 ** len(self.rival_widths):
            raise InputError("The setting rival_widths needs 3 or more levels, each halving model.view.size evenly.")

    def moves_like(self, other: "Design") -> bool:
        """Return whether both learn the same motion, as they differ at most in the appearance that follows it."""
        both = plain(self), plain(other)
        for section in (section for design in both for section in design["recipe"].values()):
            section.pop("appearance", None)
        return both[0] == both[1]


def build_design(choices: Mapping[str, Any], recipe: Recipe, name: str) -> Design:
    """Check an entry's `method`, `rival_widths` and `cohorts`, and join them to its recipe."""
    return Design(**vars(build(_Choices, dict(choices), name)), recipe=recipe)


def make_network(design: Design) -> nn.Module:
    """Build an entry's untrained network."""
    if isinstance(config := design.recipe.model, SpatialConfig):
        return SpatialFlow(config.spatial)
    assert isinstance(config, PaperConfig)
    if design.method in _ON_PIXELS:
        return _ON_PIXELS[design.method](config, design.rival_widths)
    return _ON_LATENTS[design.method][0](config)


def make_objective(design: Design, network: nn.Module, vae: Vae) -> nn.Module:
    """Return the losses of a network that learns from the published method's samples."""
    if isinstance(network, LabelDdpm):
        return DdpmObjective(network)
    if isinstance(network, Painter):
        return FrameObjective(network)
    assert isinstance(network, LatentFlowModel) and isinstance(design.recipe, PaperRecipe)
    return _ON_LATENTS[design.method][1](network, vae, design.recipe.training)


def fit_network(design: Design, run: Run) -> tuple[nn.Module, int]:
    """Train an entry's network as the run's motion stage. Return it, and the steps that it took."""
    network = run.seeded(partial(make_network, design))
    if isinstance(network, SpatialFlow):
        return network, fit_spatial(run, network)
    objective = make_objective(design, network, run.trained(Vae(run.recipe_as(PaperRecipe).model.vae), "vae"))
    return network, run.fit("motion", objective, motion_samples(run, augment=run.recipe.training.motion.augment))


def load_model(design: Design, folder: ModelFolder, weights: Path, device: str) -> Model:
    """Load a trained entry as a model that the pipeline runs."""
    if design.method == OURS:
        return Model.of(folder, device)
    method = PaperMethod.load(folder, device, load_weights(make_network(design), weights))
    if isinstance(method.network, DirectRegistration):  # it has learned without noise
        config = replace(method.config, flow=replace(method.config.flow, noise_at_inference=False))
        return Model.of(folder, device, replace(method, config=config))
    if isinstance(method.network, LatentFlow):
        method = replace(method, network=DecodedFlow(method.network, method.vae))
    model = Model.of(folder, device, method)
    return replace(model, method=PaintingMethod(method, model.segmenter, method.priors))
