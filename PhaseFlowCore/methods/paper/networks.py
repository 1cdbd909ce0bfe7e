"""The networks of the published method: a VAE, the velocity U-Net, the deformation decoder and an anatomy encoder."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.methods.paper.config import FlowConfig, PaperConfig, VaeConfig
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.networks.blocks import (
    Attention,
    ResidualBlock,
    channels_last,
    from_tokens,
    group_norm,
    mlp,
    to_tokens,
    zeroed,
)

LATENT_SPREAD = 0.5
"""The published latents' standard deviation, against which the anchor noise is set."""

_TAU_FREQUENCIES = 16

SCENE_CHANNELS = 12
"""Image, RV, myocardium and LV, for the slice, then its basal neighbour, then its apical one."""
_EMBEDDING = 64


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
    """A 3D VAE that shrinks a cine in space and keeps its frames.

    Cines are (n, t, 1, rows, columns) in about [0, 1], and latents are (n, t, channels, rows / stride, ...).
    """

    latent_scale: Tensor

    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        widths, latent_channels, patch = config.widths, config.latent_channels, config.patch
        self.cyclic = config.cyclic_time
        down: list[nn.Module] = [nn.Conv2d(1, widths[0], patch + 2, patch, 1)]
        up: list[nn.Module] = [nn.ConvTranspose2d(widths[0], 1, patch + 2, patch, 1), nn.SiLU()]
        for level, width in enumerate(widths):
            if level:
                down.append(nn.Conv2d(widths[level - 1], width, 3, 2, 1))
                up.append(nn.ConvTranspose2d(width, widths[level - 1], 4, 2, 1))
            for layers in (down, up):
                layers.extend(ResidualBlock(width, temporal=True, cyclic=self.cyclic) for _ in range(config.blocks))
        deepest = widths[-1]
        down += [_SpatialAttention(deepest), group_norm(deepest), nn.SiLU(), nn.Conv2d(deepest, 2 * latent_channels, 1)]
        up += [_SpatialAttention(deepest), nn.Conv2d(latent_channels, deepest, 3, padding=1)]
        self.encoder, self.decoder = _Layers(down), _Layers(up[::-1])
        self.register_buffer("latent_scale", torch.ones(()))

    def posterior(self, cine: Tensor) -> tuple[Tensor, Tensor]:
        """Return the posterior's mean and log variance, before `latent_scale`."""
        mean, log_variance = self.encoder(2 * cine - 1).float().chunk(2, 2)
        return mean, (log_variance - 6).clamp(-30, 10)  # starts nearly free of noise, where a tiny KL weight ends

    def encode(self, cine: Tensor) -> Tensor:
        """Return the posterior's mode, scaled."""
        return self.posterior(cine)[0] * self.latent_scale

    def encode_still(self, image: Tensor, frames: int) -> Tensor:
        """Encode (n, 1, 1, rows, columns) repeated in time. With cyclic convolutions, one frame's work is enough."""
        clip = image if self.cyclic else image.expand(-1, frames, -1, -1, -1)
        return self.encode(clip).expand(-1, frames, -1, -1, -1)

    def decode(self, latent: Tensor) -> Tensor:
        """Decode scaled latents to a cine."""
        return (self.decoder(latent / self.latent_scale) + 1) / 2


class _Level(nn.Module):
    """Cross-attention to each frame's phase, residual blocks, then self-attention across time."""

    def __init__(self, width: int, embedding: int, config: FlowConfig) -> None:
        super().__init__()
        self.phase_tokens = nn.Sequential(
            nn.Linear(embedding, config.phase_tokens * width), nn.Unflatten(1, (-1, width))
        )
        self.phase_attention, self.time_attention = Attention(width, config.heads), Attention(width, config.heads)
        self.blocks = nn.ModuleList(
            ResidualBlock(width, temporal=True, embedding=embedding, cyclic=config.cyclic_time)
            for _ in range(config.blocks)
        )

    def forward(self, clip: Tensor, frames: int, embedding: Tensor, phase: Tensor) -> Tensor:
        clip = from_tokens(self.phase_attention(to_tokens(clip), self.phase_tokens(phase)), clip)
        for block in self.blocks:
            clip = block(clip, frames, embedding)
        by_pixel = to_tokens(clip).unflatten(0, (-1, frames)).transpose(1, 2)
        attended = self.time_attention(by_pixel.flatten(0, 1)).view(by_pixel.shape)
        return from_tokens(attended.transpose(1, 2).flatten(0, 1), clip)


class VelocityUNet(nn.Module):
    """The rectified flow's velocity, from a latent on the path between the still ED clip and the cine."""

    def __init__(self, config: PaperConfig, context_channels: int) -> None:
        super().__init__()
        widths, latent_channels, conditions = config.flow.widths, config.vae.latent_channels, condition_count(config)
        size = 2 * widths[0]
        self.embed_tau, self.embed_conditions = mlp(2 * _TAU_FREQUENCIES, size, size), mlp(conditions, size, size)
        self.embed_phase = mlp(2, size, size)
        self.stem = nn.Conv2d(latent_channels, widths[0], 3, padding=1)
        self.context = nn.Conv2d(context_channels, widths[0], 1) if context_channels else None
        self.descent = nn.ModuleList(_Level(width, size, config.flow) for width in widths)
        self.ascent = nn.ModuleList(_Level(width, size, config.flow) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.norm, self.head = group_norm(widths[0]), zeroed(nn.Conv2d(widths[0], latent_channels, 3, padding=1))

    def forward(
        self, latent: Tensor, tau: Tensor, phases: Tensor, conditions: Tensor, context: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the velocity, shaped like `latent` (n, t, channels, rows, columns), and the features that gave it.

        `tau` is (n,), `phases` (n, t) in radians, `conditions` (n, c), and `context` (n, channels, rows, columns).
        """
        count, frames = phases.shape
        angles = tau[:, None] * torch.logspace(0, math.log10(100), _TAU_FREQUENCIES, device=tau.device)
        embedding = self.embed_tau(torch.cat([angles.sin(), angles.cos()], 1)) + self.embed_conditions(conditions)
        phase = self.embed_phase(torch.stack([phases.sin(), phases.cos()], -1).flatten(0, 1))
        given = (frames, functional.silu(embedding).repeat_interleave(frames, 0), phase)

        clip = self.stem(channels_last(latent.flatten(0, 1)))
        if self.context is not None:
            clip = (clip.unflatten(0, (count, frames)) + self.context(context)[:, None]).flatten(0, 1)
        skips = [self.descent[0](clip, *given)]
        for down, level in zip(self.down, list(self.descent)[1:], strict=True):
            skips.append(level(down(skips[-1]), *given))
        clip = skips.pop()
        for up, level in zip(reversed(self.up), reversed(self.ascent), strict=True):
            clip = level(up(clip) + skips.pop(), *given)
        features = functional.silu(self.norm(clip))
        return self.head(features).unflatten(0, (count, frames)), features.unflatten(0, (count, frames))


class DeformationDecoder(nn.Module):
    """Decode the latent velocity to a stationary velocity field, frame by frame."""

    def __init__(self, inputs: int, widths: Sequence[int], anatomy_widths: Sequence[int], initial_scale: float) -> None:
        """`anatomy_widths` is empty, or like `widths` has one entry for each level, coarsest first."""
        super().__init__()
        doublings = (nn.ConvTranspose2d(coarse, fine, 2, 2) for coarse, fine in pairwise(widths))
        self.entries = nn.ModuleList([nn.Conv2d(inputs, widths[0], 1), *doublings])
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
        self.modulations = nn.ModuleList(
            nn.Conv2d(anatomy, 2 * width, 1) for anatomy, width in zip(anatomy_widths, widths, strict=False)
        )
        self.head = zeroed(nn.Conv2d(widths[-1], 2, 3, padding=1))
        self.scale = nn.Parameter(torch.tensor(initial_scale))

    def forward(self, latent_velocity: Tensor, anatomy: Sequence[Tensor]) -> Tensor:
        """Map (n, t, channels, rows, columns) to (n, t, 2, ...), in hundredths of the field of view."""
        shape = latent_velocity.shape[:2]
        clip = channels_last(latent_velocity.flatten(0, 1))
        for level, (entry, convolution) in enumerate(zip(self.entries, self.convolutions, strict=True)):
            clip = entry(clip)
            if anatomy:
                scale, shift = self.modulations[level](anatomy[level])[:, None].chunk(2, 2)
                clip = torch.addcmul(shift, clip.unflatten(0, shape), 1 + scale).flatten(0, 1)
            clip = functional.silu(convolution(functional.silu(clip)))
        return self.scale * self.head(clip).float().unflatten(0, shape)


def _offsets_from_lv(scene: Tensor) -> Tensor:
    """(n, 2, rows, columns): where each pixel lies from the LV's middle, which is where the wall is heading."""
    line = torch.linspace(-3, 3, scene.shape[-1], device=scene.device)
    points = torch.stack(torch.meshgrid(line, line, indexing="xy"))
    mass = scene[:, 3:4] + 0.01 * scene[:, [2, 6, 7, 10, 11]].sum(1, keepdim=True) + 1e-6
    return points - (points * mass).sum((2, 3), keepdim=True) / mass.sum((2, 3), keepdim=True)


class AnatomyEncoder(nn.Module):
    """A 2D U-Net over the ED image and masks of a slice and its neighbours. It runs once for all frames."""

    def __init__(self, widths: Sequence[int], stride: int, conditions: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(mlp(conditions, _EMBEDDING, _EMBEDDING), nn.SiLU())
        self.stem = nn.Conv2d(SCENE_CHANNELS + 2, widths[0], stride + 2, stride, 1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.descent = nn.ModuleList(ResidualBlock(width, temporal=False, embedding=_EMBEDDING) for width in widths[1:])
        self.ascent = nn.ModuleList(ResidualBlock(width, temporal=False, embedding=_EMBEDDING) for width in widths[:-1])

    def forward(self, scene: Tensor, conditions: Tensor) -> list[Tensor]:
        """Map (n, 12, size, size) and (n, c) to one feature map for each level, finest first."""
        embedding = self.embed(conditions)
        skips = [self.stem(channels_last(torch.cat([scene, _offsets_from_lv(scene)], 1)))]
        for down, block in zip(self.down, self.descent, strict=True):
            skips.append(block(down(skips[-1]), embedding=embedding))
        levels = [skips.pop()]
        for up, block in zip(reversed(self.up), reversed(self.ascent), strict=True):
            levels.insert(0, block(up(levels[0]) + skips.pop(), embedding=embedding))
        return levels


def condition_count(config: PaperConfig) -> int:
    """Return how many numbers describe each slice to the networks."""
    return (6 if config.anatomy_widths else 1) + 2 * config.ef_control


class LatentFlowModel(nn.Module):
    """The velocity U-Net, the decoder and the anatomy encoder, wired as a configuration says.

    Latents are (n, t, channels, rows, columns), phases (n, t) in radians, and conditions (n, c).
    """

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.config = config
        flow, decoder, conditions = config.flow, config.decoder, condition_count(config)
        widths = config.anatomy_widths
        shared = (widths or ())[: len(decoder.widths)][::-1]
        self.anatomy = AnatomyEncoder(widths, config.field_stride, conditions) if widths else None
        self.flow: nn.Module = VelocityUNet(config, shared[0] if shared else 0)
        inputs = config.vae.latent_channels + decoder.sees_flow_features * flow.widths[0]
        self.decoder = DeformationDecoder(inputs, decoder.widths, shared, decoder.initial_scale)

    def encode_anatomy(self, scene: Tensor, conditions: Tensor) -> list[Tensor]:
        """Return features for each of the decoder's levels, coarsest first, or none without anatomy conditioning."""
        return self.anatomy(scene, conditions)[: len(self.config.decoder.widths)][::-1] if self.anatomy else []

    def query(
        self, latent: Tensor, tau: Tensor, phases: Tensor, conditions: Tensor, anatomy: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the latent velocity at `tau` (n,), and what the decoder is given of it."""
        velocity, features = self.flow(latent, tau, phases, conditions, anatomy[0] if anatomy else None)
        return velocity, torch.cat([velocity, features], 2) if self.config.decoder.sees_flow_features else velocity

    def fields(self, motion: Tensor, phases: Tensor, anatomy: list[Tensor]) -> Tensor:
        """Return (n, t - 1, 2, size, size) stationary velocities in their own pixels. Frame 0 is ED, and has none."""
        fields = self.decoder(motion[:, 1:], anatomy)
        fields = fields * (fields.shape[-1] / 100)
        return fields * contraction(phases[:, 1:, None, None, None]) if self.config.decoder.periodic else fields

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Call the flow once from the still `anchor`, and decode its velocity to `fields`."""
        anatomy = self.encode_anatomy(scene, conditions)
        tau = anchor.new_full((len(anchor),), self.config.flow.query_tau)
        return self.fields(self.query(anchor, tau, phases, conditions, anatomy)[1], phases, anatomy)
