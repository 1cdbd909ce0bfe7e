"""What the methods that paint pixels share. Each predicts how every key frame differs from ED."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.latent_flow import condition_count
from PhaseFlowCore.networks.anatomy_encoder import AnatomyEncoder
from PhaseFlowCore.networks.blocks import channels_last
from PhaseFlowCore.networks.velocity_unet import mlp
from PhaseFlowCore.training.losses import weighted_mean

EMBEDDING = 64
CHANGE_SPREAD = 0.1
"""About the standard deviation of a frame minus ED, in images that span [0, 1]."""
# Brings the mean absolute error to about the size of the other methods' losses, for the shared gradient limit.
_ERROR_WEIGHT = 10.0


class FrameMaker(nn.Module):
    """`scene`, `conditions` and `phases` (n, t) are PhaseFlow's own. Changes are (n, t - 1, 1, size, size)."""

    def __init__(self, config: ModelConfig, widths: Sequence[int]) -> None:
        super().__init__()
        self.sees_anatomy = config.anatomy_widths is not None
        self.encoder = AnatomyEncoder(widths, 2, condition_count(config))
        self.embed_phase = mlp(2, EMBEDDING, EMBEDDING)

    def encode(self, scene: Tensor, conditions: Tensor, phases: Tensor) -> tuple[list[Tensor], Tensor]:
        """The ED features at 1/2, 1/4 and 1/8 of the size, and (n, t - 1, EMBEDDING) for the frames after ED."""
        if not self.sees_anatomy:
            scene = torch.cat([scene[:, :1], torch.zeros_like(scene[:, 1:])], 1)
        circle = torch.stack([phases[:, 1:].sin(), phases[:, 1:].cos()], -1)
        return self.encoder(scene, conditions)[:3], self.embed_phase(circle)

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        return {"frames": frame_error(self.changes(levels, phase), changes, observed)}

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Called as a MotionModel is, though it has no use for the latent `anchor`."""
        return self.changes(*self.encode(scene, conditions, phases))


class FrameObjective(nn.Module):
    def __init__(self, maker: FrameMaker) -> None:
        super().__init__()
        self.maker = maker

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        images, observed = batch["images"], batch["observed"][:, 1:]
        encoded = self.maker.encode(batch["scene"], batch["conditions"], batch["phases"])
        return self.maker.losses(*encoded, (images[:, 1:] - images[:, :1]) * observed, observed)


class Painter(nn.Module):
    """From each frame's features at 1/8 of the size to its change, modulated by the ED features on the way up."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths[0] // 2 + widths[0] % 2, widths[0], widths[2]
        self.up = nn.ModuleList([nn.ConvTranspose2d(coarse, middle, 2, 2), nn.ConvTranspose2d(middle, fine, 2, 2)])
        self.modulations = nn.ModuleList([nn.Conv2d(widths[1], 2 * middle, 1), nn.Conv2d(widths[0], 2 * fine, 1)])
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in (middle, fine))
        self.head = nn.Conv2d(fine, 4, 3, padding=1)

    def forward(self, features: Tensor, levels: list[Tensor]) -> Tensor:
        """`features` are (n, t, channels, rows, columns)."""
        shape, clip = features.shape[:2], channels_last(features.flatten(0, 1))
        for up, modulation, convolution, ed in zip(
            self.up, self.modulations, self.convolutions, levels[1::-1], strict=True
        ):
            scale, shift = modulation(ed)[:, None].chunk(2, 2)
            clip = torch.addcmul(shift, up(clip).unflatten(0, shape), 1 + scale).flatten(0, 1)
            clip = functional.silu(convolution(functional.silu(clip)))
        return CHANGE_SPREAD * functional.pixel_shuffle(self.head(clip), 2).float().unflatten(0, shape)


def frame_error(predicted: Tensor, real: Tensor, observed: Tensor) -> Tensor:
    return _ERROR_WEIGHT * weighted_mean((predicted - real).abs(), observed)


def for_each_frame(planes: Tensor, frames: int) -> Tensor:
    """(n, ...) to (n * frames, ...)."""
    return channels_last(planes.repeat_interleave(frames, 0))
