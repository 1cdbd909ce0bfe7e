"""Layers that several networks share.

A clip is (n * t, channels, rows, columns): the t frames of each slice lie together along the first axis.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def group_norm(width: int) -> nn.GroupNorm:
    """Return a group normalisation with up to four groups."""
    return nn.GroupNorm(math.gcd(4, width), width)


def zeroed(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    """Return the layer with its parameters set to zero, so that it starts by adding nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def channels_last(planes: Tensor) -> Tensor:
    """Return the planes in the memory layout that convolutions run fastest on."""
    return planes.contiguous(memory_format=torch.channels_last)


class TimeConv3d(nn.Conv3d):
    """A 3 x 3 x 3 convolution. If `cyclic` it wraps around in time, as a heartbeat does: a still clip stays so."""

    def __init__(self, inputs: int, outputs: int, cyclic: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=(0 if cyclic else 1, 1, 1))
        self.cyclic = cyclic

    def forward(self, clip: Tensor, frames: int) -> Tensor:  # type: ignore[override]
        video = clip.permute(0, 2, 3, 1).unflatten(0, (-1, frames))
        if self.cyclic:
            video = torch.cat([video[:, -1:], video, video[:, :1]], 1)
        return super().forward(video.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1).flatten(0, 1).permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
    """Two convolutions, the first across time if `temporal`. An embedding scales and shifts the norm between them."""

    def __init__(self, width: int, *, temporal: bool, embedding: int = 0, cyclic: bool = True) -> None:
        super().__init__()
        self.first_norm, self.second_norm = group_norm(width), group_norm(width)
        self.first = TimeConv3d(width, width, cyclic) if temporal else nn.Conv2d(width, width, 3, padding=1)
        self.modulation = zeroed(nn.Linear(embedding, 2 * width)) if embedding else None
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, clip: Tensor, frames: int = 1, embedding: Tensor | None = None) -> Tensor:
        """Run the block on a clip. `embedding` is (n * t, size)."""
        hidden = functional.silu(self.first_norm(clip))
        hidden = self.first(hidden, frames) if isinstance(self.first, TimeConv3d) else self.first(hidden)
        hidden = self.second_norm(hidden)
        if self.modulation is not None:
            hidden = modulated(hidden, self.modulation(embedding)[..., None, None])
        return clip + self.second(functional.silu(hidden))


def modulated(features: Tensor, scale_and_shift: Tensor) -> Tensor:
    """Scale and shift features by the two halves of `scale_and_shift` (FiLM)."""
    scale, shift = scale_and_shift.chunk(2, 1)
    return torch.addcmul(shift, features, 1 + scale)


class Attention(nn.Module):
    """Residual multi-head attention of (batch, length, width) tokens to `context`, or to one another."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.norm(tokens)
        parts = (self.query(normed), *self.key_value(normed if context is None else context).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        # Written out: the fused kernels are slow on a CPU, and limited in batch on a GPU, for so many short sequences.
        weights = (key @ query.transpose(2, 3) * query.shape[-1] ** -0.5).softmax(2)
        return tokens + self.output((weights.transpose(2, 3) @ value).transpose(1, 2).flatten(2))


def to_tokens(clip: Tensor) -> Tensor:
    """Rearrange (n * t, channels, rows, columns) to (n * t, pixels, channels)."""
    return clip.permute(0, 2, 3, 1).flatten(1, 2)


def from_tokens(tokens: Tensor, like: Tensor) -> Tensor:
    """Undo `to_tokens`."""
    return tokens.unflatten(1, like.shape[2:]).permute(0, 3, 1, 2)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Return a perceptron with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
