"""Two rivals on the published method's latents: direct registration, and the VAE's decoder in place of the warp."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.experiment.rivals.painters import EMBEDDING, for_each_frame
from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.methods.paper.networks import LatentFlowModel, Vae, condition_count
from PhaseFlowCore.networks.blocks import ResidualBlock, group_norm, mlp
from PhaseFlowCore.training.paper.motion import MotionObjective


class _Regressor(nn.Module):
    """A 2D network that takes the place of the velocity U-Net, and is called as that is."""

    def __init__(self, config: PaperConfig, context: nn.Module | None) -> None:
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


class DirectRegistration(LatentFlowModel):
    """Regress the ED latent to each frame's field, with no flow, no noise and no link across frames."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__(config)
        self.flow = _Regressor(config, dict(self.flow.named_children()).get("context"))


class DirectObjective(MotionObjective):
    """PhaseFlow's losses on the warped frames, and no flow loss."""

    def _flow(self, batch: dict[str, Tensor], anatomy: list[Tensor]) -> tuple[Tensor, Tensor]:
        ed = self.vae.encode_still(batch["images"][:, :1], batch["images"].shape[1])
        no_loss = ed.new_zeros(())
        return no_loss, self.model.query(ed, no_loss, batch["phases"], batch["conditions"], anatomy)[1]


class LatentFlow(LatentFlowModel):
    """The flow without the warp. Its one step from the still anchor is decoded by the frozen VAE."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__(config)
        self.decoder.requires_grad_(False)

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Return the latent of the predicted cine, shaped like `anchor`."""
        tau = anchor.new_full((len(anchor),), self.config.flow.query_tau)
        return anchor + self.query(anchor, tau, phases, conditions, self.encode_anatomy(scene, conditions))[0]


class DecodedFlow(nn.Module):
    """A LatentFlow with the VAE that decodes it."""

    def __init__(self, flow: LatentFlow, vae: Vae) -> None:
        super().__init__()
        self.flow, self.vae = flow, vae

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Return how each key frame after ED differs from it, as a Painter does."""
        return self.vae.decode(self.flow(anchor, phases, scene, conditions))[:, 1:] - scene[:, None, :1]


class LatentObjective(MotionObjective):
    """The flow loss alone: the others need a field."""

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the weighted flow loss."""
        loss, _ = self._flow(batch, self.model.encode_anatomy(batch["scene"], batch["conditions"]))
        return {"flow": self.settings.losses.flow * loss}
