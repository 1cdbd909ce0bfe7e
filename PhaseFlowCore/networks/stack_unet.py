"""A U-Net over a stack: convolutions within each slice, and links between neighbouring slices on the coarser levels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.networks.blocks import ResidualBlock, channels_last, mlp, zeroed

_EMBEDDING = 64


class _Linked(nn.Module):
    """What the slices on either side hold, then a residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_neighbours = nn.Conv2d(2 * width, width, 1, bias=False)
        self.block = ResidualBlock(width, temporal=False, embedding=_EMBEDDING)

    def forward(self, features: Tensor, embedding: Tensor, has_neighbours: Tensor) -> Tensor:
        before, after = has_neighbours.to(features.dtype).T[..., None, None, None]
        beside = torch.cat([features.roll(1, 0) * before, features.roll(-1, 0) * after], 1)
        return self.block(features + self.from_neighbours(channels_last(beside)), embedding=embedding)


class StackUNet(nn.Module):
    """A 2D U-Net whose coarser levels also see the slices on either side."""

    def __init__(self, inputs: int, outputs: int, conditions: int, widths: Sequence[int], stride: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(mlp(conditions, _EMBEDDING, _EMBEDDING), nn.SiLU())
        self.stem = nn.Conv2d(inputs, widths[0], stride + 2, stride, 1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.descent = nn.ModuleList(map(_Linked, widths[1:]))
        self.ascent = nn.ModuleList(map(_Linked, widths[1:-1]))
        self.last = ResidualBlock(widths[0], temporal=False, embedding=_EMBEDDING)
        self.head = zeroed(nn.Conv2d(widths[0], outputs, 3, padding=1))

    def forward(self, planes: Tensor, conditions: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output at 1 / stride of the size, and the second level's features at half of that.

        `planes` is (slices, inputs, size, size), `conditions` (slices, c), and `ends` (slices, 2) holds the first and
        the last slice of each slice's own stack.
        """
        given = self.embed(conditions), ends != torch.arange(len(ends), device=ends.device)[:, None]
        skips = [self.stem(channels_last(planes))]
        for down, level in zip(self.down, self.descent, strict=True):
            skips.append(level(down(functional.silu(skips[-1])), *given))
        features = skips.pop()
        for up, level in zip(self.up[:0:-1], self.ascent[::-1], strict=True):
            features = level(up(features) + skips.pop(), *given)
        finest = self.last(self.up[0](features) + skips.pop(), embedding=given[0])
        return self.head(functional.silu(finest)).float(), features
