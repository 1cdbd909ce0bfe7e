"""The flow without the warp: its one step from the still anchor is decoded to frames by the frozen VAE."""

from torch import Tensor

from PhaseFlowCore.synthesis.config import ModelConfig
from PhaseFlowCore.synthesis.motion_model import MotionModel
from PhaseFlowCore.training.motion_stage import MotionObjective


class LatentFlow(MotionModel):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.decoder.requires_grad_(False)

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """The latent of the predicted cine, shaped like `anchor`."""
        tau = anchor.new_full((len(anchor),), self.config.flow.query_tau)
        return anchor + self.query(anchor, tau, phases, conditions, self.encode_anatomy(scene, conditions))[0]


class LatentObjective(MotionObjective):
    """The flow loss alone: the others need a field."""

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        loss, _ = self._flow(batch, self.model.encode_anatomy(batch["scene"], batch["conditions"]))
        return {"flow": self.settings.losses.flow * loss}
