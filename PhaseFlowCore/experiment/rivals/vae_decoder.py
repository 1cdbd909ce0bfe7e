"""The flow without the warp: its one step from the still anchor is decoded to frames by the frozen VAE."""

from torch import Tensor, nn

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.latent_flow import MotionModel
from PhaseFlowCore.networks.vae import Vae
from PhaseFlowCore.training.motion_stage import MotionObjective


class LatentFlow(MotionModel):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.decoder.requires_grad_(False)

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """The latent of the predicted cine, shaped like `anchor`."""
        tau = anchor.new_full((len(anchor),), self.config.flow.query_tau)
        return anchor + self.query(anchor, tau, phases, conditions, self.encode_anatomy(scene, conditions))[0]


class DecodedFlow(nn.Module):
    """Gives what a FrameMaker does: how each key frame after ED differs from it."""

    def __init__(self, flow: LatentFlow, vae: Vae) -> None:
        super().__init__()
        self.flow, self.vae = flow, vae

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        return self.vae.decode(self.flow(anchor, phases, scene, conditions))[:, 1:] - scene[:, None, :1]


class LatentObjective(MotionObjective):
    """The flow loss alone: the others need a field."""

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        loss, _ = self._flow(batch, self.model.encode_anatomy(batch["scene"], batch["conditions"]))
        return {"flow": self.settings.losses.flow * loss}
