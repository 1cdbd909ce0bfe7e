"""The network and the objective of each method."""

from collections.abc import Callable

from torch import nn

from PhaseFlowCore.experiment.plan import Design
from PhaseFlowCore.experiment.rivals.convlstm import ConvLstm
from PhaseFlowCore.experiment.rivals.cvae import Cvae
from PhaseFlowCore.experiment.rivals.ddpm import DdpmObjective, LabelDdpm
from PhaseFlowCore.experiment.rivals.diffusion import VideoDiffusion
from PhaseFlowCore.experiment.rivals.direct_registration import DirectObjective, DirectRegistration
from PhaseFlowCore.experiment.rivals.frames import FrameMaker, FrameObjective
from PhaseFlowCore.experiment.rivals.vae_decoder import LatentFlow, LatentObjective
from PhaseFlowCore.model.latent_flow import MotionModel
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.networks.vae import Vae
from PhaseFlowCore.training.motion_stage import MotionObjective

_ON_LATENTS: dict[str, tuple[type[MotionModel], type[MotionObjective]]] = {
    "phaseflow": (MotionModel, MotionObjective),
    "vae_decoder": (LatentFlow, LatentObjective),
    "direct_registration": (DirectRegistration, DirectObjective),
}
_ON_PIXELS: dict[str, Callable[..., FrameMaker | LabelDdpm]] = {
    "convlstm": ConvLstm,
    "cvae": Cvae,
    "diffusion": VideoDiffusion,
    "ddpm": LabelDdpm,
}


def make_network(design: Design) -> SpatialFlow | MotionModel | FrameMaker | LabelDdpm:
    if design.recipe.model.spatial:
        return SpatialFlow.of(design.recipe.model)
    if design.method in _ON_PIXELS:
        return _ON_PIXELS[design.method](design.recipe.model, design.rival_widths)
    return _ON_LATENTS[design.method][0](design.recipe.model)


def make_objective(design: Design, network: MotionModel | FrameMaker | LabelDdpm, vae: Vae) -> nn.Module:
    if isinstance(network, LabelDdpm):
        return DdpmObjective(network)
    if isinstance(network, FrameMaker):
        return FrameObjective(network)
    return _ON_LATENTS[design.method][1](network, vae, design.recipe.training)
