"""Direct registration: the ED latent is regressed to each frame's field. No flow, no noise, no link across frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.experiment.rivals.frames import EMBEDDING, for_each_frame
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.latent_flow import MotionModel, condition_count
from PhaseFlowCore.networks.blocks import ResidualBlock, group_norm
from PhaseFlowCore.networks.velocity_unet import mlp
from PhaseFlowCore.training.motion_stage import MotionObjective


class _Regressor(nn.Module):
    """Stands where the velocity U-Net does, and is called as that is."""

    def __init__(self, config: ModelConfig, context: nn.Module | None) -> None:
        super().__init__()
        channels, width, coarse = config.vae.latent_channels, config.flow.widths[0], config.flow.widths[-1]
        self.embed_phase = mlp(2, EMBEDDING, EMBEDDING)
        self.embed_conditions = mlp(condition_count(config), EMBEDDING, EMBEDDING)
        self.stem, self.context = nn.Conv2d(channels, width, 3, padding=1), context
        self.down, self.up = nn.Conv2d(width, coarse, 3, 2, 1), nn.Conv2d(coarse, width, 1)
        self.levels = nn.ModuleList(
            nn.ModuleList(
                ResidualBlock(size, temporal=False, embedding=EMBEDDING) for _ in range(2 * config.flow.blocks)
            )
            for size in (width, coarse, width)
        )
        self.norm, self.head = group_norm(width), nn.Conv2d(width, channels, 3, padding=1)

    def forward(
        self, latent: Tensor, tau: Tensor, phases: Tensor, conditions: Tensor, context: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        phase = self.embed_phase(torch.stack([phases.sin(), phases.cos()], -1))
        embedding = functional.silu(phase + self.embed_conditions(conditions)[:, None]).flatten(0, 1)
        ed = self.stem(latent[:, 0]) + (self.context(context) if self.context else 0)
        fine = self._level(0, for_each_frame(ed, phases.shape[1]), embedding)
        coarse = functional.interpolate(self.up(self._level(1, self.down(fine), embedding)), fine.shape[-2:])
        features = functional.silu(self.norm(self._level(2, fine + coarse, embedding)))
        return self.head(features).unflatten(0, phases.shape), features.unflatten(0, phases.shape)

    def _level(self, index: int, clip: Tensor, embedding: Tensor) -> Tensor:
        for block in self.levels[index].children():
            clip = block(clip, embedding=embedding)
        return clip


class DirectRegistration(MotionModel):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.flow = _Regressor(config, dict(self.flow.named_children()).get("context"))


class DirectObjective(MotionObjective):
    """PhaseFlow's losses on the warped frames, and no flow loss."""

    def _flow(self, batch: dict[str, Tensor], anatomy: list[Tensor]) -> tuple[Tensor, Tensor]:
        ed = self.vae.encode_still(batch["images"][:, :1], batch["images"].shape[1])
        no_loss = ed.new_zeros(())
        return no_loss, self.model.query(ed, no_loss, batch["phases"], batch["conditions"], anatomy)[1]
