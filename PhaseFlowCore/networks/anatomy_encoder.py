"""A 2D U-Net over a slice's ED image and masks, and its neighbours'. It runs once for all frames."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from PhaseFlowCore.networks.blocks import ResidualBlock, channels_last
from PhaseFlowCore.networks.velocity_unet import mlp

SCENE_CHANNELS = 12
"""Image, RV, myocardium and LV, for the slice, then its basal neighbour, then its apical one."""
_EMBEDDING = 64


def _offsets_from_lv(scene: Tensor) -> Tensor:
    """(n, 2, rows, columns): where each pixel lies from the LV's middle, which is where the wall is heading."""
    line = torch.linspace(-3, 3, scene.shape[-1], device=scene.device)
    points = torch.stack(torch.meshgrid(line, line, indexing="xy"))
    mass = scene[:, 3:4] + 0.01 * scene[:, [2, 6, 7, 10, 11]].sum(1, keepdim=True) + 1e-6
    return points - (points * mass).sum((2, 3), keepdim=True) / mass.sum((2, 3), keepdim=True)


class AnatomyEncoder(nn.Module):
    def __init__(self, widths: Sequence[int], stride: int, conditions: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(mlp(conditions, _EMBEDDING, _EMBEDDING), nn.SiLU())
        self.stem = nn.Conv2d(SCENE_CHANNELS + 2, widths[0], stride + 2, stride, 1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.descent = nn.ModuleList(ResidualBlock(width, temporal=False, embedding=_EMBEDDING) for width in widths[1:])
        self.ascent = nn.ModuleList(ResidualBlock(width, temporal=False, embedding=_EMBEDDING) for width in widths[:-1])

    def forward(self, scene: Tensor, conditions: Tensor) -> list[Tensor]:
        """(n, 12, size, size) and (n, c) to one feature map for each level, finest first."""
        embedding = self.embed(conditions)
        skips = [self.stem(channels_last(torch.cat([scene, _offsets_from_lv(scene)], 1)))]
        for down, block in zip(self.down, self.descent, strict=True):
            skips.append(block(down(skips[-1]), embedding=embedding))
        levels = [skips.pop()]
        for up, block in zip(reversed(self.up), reversed(self.ascent), strict=True):
            levels.insert(0, block(up(levels[0]) + skips.pop(), embedding=embedding))
        return levels
