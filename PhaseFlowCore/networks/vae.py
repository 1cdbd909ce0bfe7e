"""A 3D VAE that shrinks a cine in space and keeps its frames."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from PhaseFlowCore.networks.blocks import Attention, ResidualBlock, channels_last, from_tokens, group_norm, to_tokens

LATENT_SPREAD = 0.5
"""The published latents' standard deviation, against which the anchor noise is set."""


class _SpatialAttention(Attention):
    def __init__(self, width: int) -> None:
        super().__init__(width, heads=1)

    def forward(self, clip: Tensor) -> Tensor:  # type: ignore[override]
        return from_tokens(super().forward(to_tokens(clip)), clip)


class _Layers(nn.ModuleList):
    def forward(self, video: Tensor) -> Tensor:
        count, frames = video.shape[:2]
        clip = channels_last(video.flatten(0, 1))
        for layer in self:
            clip = layer(clip, frames) if isinstance(layer, ResidualBlock) else layer(clip)
        return clip.unflatten(0, (count, frames))


class Vae(nn.Module):
    """Cines are (n, t, 1, rows, columns) in about [0, 1]; latents are (n, t, channels, rows / stride, ...)."""

    latent_scale: Tensor

    def __init__(self, widths: Sequence[int], blocks: int, latent_channels: int, patch: int, cyclic: bool) -> None:
        super().__init__()
        self.cyclic = cyclic
        down: list[nn.Module] = [nn.Conv2d(1, widths[0], patch + 2, patch, 1)]
        up: list[nn.Module] = [nn.ConvTranspose2d(widths[0], 1, patch + 2, patch, 1), nn.SiLU()]
        for level, width in enumerate(widths):
            if level:
                down.append(nn.Conv2d(widths[level - 1], width, 3, 2, 1))
                up.append(nn.ConvTranspose2d(width, widths[level - 1], 4, 2, 1))
            for layers in (down, up):
                layers.extend(ResidualBlock(width, temporal=True, cyclic=cyclic) for _ in range(blocks))
        deepest = widths[-1]
        down += [_SpatialAttention(deepest), group_norm(deepest), nn.SiLU(), nn.Conv2d(deepest, 2 * latent_channels, 1)]
        up += [_SpatialAttention(deepest), nn.Conv2d(latent_channels, deepest, 3, padding=1)]
        self.encoder, self.decoder = _Layers(down), _Layers(up[::-1])
        self.register_buffer("latent_scale", torch.ones(()))

    def posterior(self, cine: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log variance, before `latent_scale`."""
        mean, log_variance = self.encoder(2 * cine - 1).float().chunk(2, 2)
        return mean, (log_variance - 6).clamp(-30, 10)  # starts nearly free of noise, where a tiny KL weight ends

    def encode(self, cine: Tensor) -> Tensor:
        """The posterior's mode."""
        return self.posterior(cine)[0] * self.latent_scale

    def encode_still(self, image: Tensor, frames: int) -> Tensor:
        """Of (n, 1, 1, rows, columns) repeated in time. With cyclic convolutions, one frame's work gives it."""
        clip = image if self.cyclic else image.expand(-1, frames, -1, -1, -1)
        return self.encode(clip).expand(-1, frames, -1, -1, -1)

    def decode(self, latent: Tensor) -> Tensor:
        return (self.decoder(latent / self.latent_scale) + 1) / 2
