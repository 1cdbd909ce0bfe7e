"""The rectified flow's velocity: from a latent on the path between still anchor and cine, towards the cine."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.networks.blocks import (
    Attention,
    ResidualBlock,
    channels_last,
    from_tokens,
    group_norm,
    to_tokens,
    zeroed,
)

_TAU_FREQUENCIES = 16


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class _Level(nn.Module):
    """Cross-attention to each frame's phase, residual blocks, then self-attention across time."""

    def __init__(self, width: int, blocks: int, heads: int, phase_tokens: int, embedding: int, cyclic: bool) -> None:
        super().__init__()
        self.phase_tokens = nn.Sequential(nn.Linear(embedding, phase_tokens * width), nn.Unflatten(1, (-1, width)))
        self.phase_attention, self.time_attention = Attention(width, heads), Attention(width, heads)
        self.blocks = nn.ModuleList(
            ResidualBlock(width, temporal=True, embedding=embedding, cyclic=cyclic) for _ in range(blocks)
        )

    def forward(self, clip: Tensor, frames: int, embedding: Tensor, phase: Tensor) -> Tensor:
        clip = from_tokens(self.phase_attention(to_tokens(clip), self.phase_tokens(phase)), clip)
        for block in self.blocks:
            clip = block(clip, frames, embedding)
        by_pixel = to_tokens(clip).unflatten(0, (-1, frames)).transpose(1, 2)
        attended = self.time_attention(by_pixel.flatten(0, 1)).view(by_pixel.shape)
        return from_tokens(attended.transpose(1, 2).flatten(0, 1), clip)


class VelocityUNet(nn.Module):
    def __init__(
        self,
        *,
        latent_channels: int,
        widths: Sequence[int],
        blocks: int,
        heads: int,
        phase_tokens: int,
        conditions: int,
        context_channels: int,
        cyclic: bool,
    ) -> None:
        super().__init__()
        size = 2 * widths[0]
        self.embed_tau, self.embed_conditions = mlp(2 * _TAU_FREQUENCIES, size, size), mlp(conditions, size, size)
        self.embed_phase = mlp(2, size, size)
        self.stem = nn.Conv2d(latent_channels, widths[0], 3, padding=1)
        self.context = nn.Conv2d(context_channels, widths[0], 1) if context_channels else None
        self.descent = nn.ModuleList(_Level(width, blocks, heads, phase_tokens, size, cyclic) for width in widths)
        self.ascent = nn.ModuleList(_Level(width, blocks, heads, phase_tokens, size, cyclic) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.norm, self.head = group_norm(widths[0]), zeroed(nn.Conv2d(widths[0], latent_channels, 3, padding=1))

    def forward(
        self, latent: Tensor, tau: Tensor, phases: Tensor, conditions: Tensor, context: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The velocity, shaped like `latent` (n, t, channels, rows, columns), and the features it was read from.

        `tau` is (n,), `phases` (n, t) in radians, `conditions` (n, c), `context` (n, channels, rows, columns).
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
