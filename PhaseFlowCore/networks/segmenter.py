"""A residual 2D U-Net that labels the RV cavity, the LV myocardium and the LV cavity."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from PhaseFlowCore.vocabulary import ARTEFACTS, LABEL_COUNT

_POOLS = (torch.mean, torch.amax)


def _convolution(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*(_convolution(width, width) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class Segmenter(nn.Module):
    """Its finest level is at half resolution: few wide channels cost a CPU far less than many narrow pixels."""

    def __init__(self, widths: Sequence[int], neighbours: bool, artefacts: bool) -> None:
        super().__init__()
        self.inputs, self.stride = 3 if neighbours else 1, 2 ** len(widths)
        self.stem = nn.Sequential(_convolution(self.inputs, widths[0], kernel=4, stride=2), _Residual(widths[0], 1))
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(fine, coarse, stride=2), _Residual(coarse, 2))
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(_Residual(width, 1) for width in widths[:-1])
        self.head = nn.ConvTranspose2d(widths[0], LABEL_COUNT, 4, 2, 1)
        self.artefacts = nn.Linear(2 * (widths[0] + widths[-1]), len(ARTEFACTS)) if artefacts else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def fused(self) -> "Segmenter":
        """Fold each batch normalisation into its convolution, for inference only."""
        for layers in list(self.eval().modules()):
            if isinstance(layers, nn.Sequential) and isinstance(layers[0], nn.Conv2d):
                layers[0], layers[1] = fuse_conv_bn_eval(layers[0], layers[1]), nn.Identity()  # type: ignore[arg-type]
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of the labels, (n, 4, rows, columns), and of the ARTEFACTS, (n, 6) or (n, 0).

        `images` is (n, 1, rows, columns) in about [0, 1] or, with neighbours, (n, 3, rows, columns): each slice, and
        then the slices on either side of it.
        """
        rows, columns = images.shape[-2:]
        images = functional.pad(images, (0, -columns % self.stride, 0, -rows % self.stride))
        skips = [self.stem((2 * images - 1).contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            skips.append(down(skips[-1]))
        artefacts = images.new_zeros(len(images), 0)
        if self.artefacts is not None:
            levels = functional.avg_pool2d(skips[0], 8), skips[-1]
            artefacts = self.artefacts(torch.cat([pool(level, (2, 3)) for level in levels for pool in _POOLS], 1))
        features = skips.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge), strict=True):
            features = merge(up(features).add_(skips.pop()))
        return self.head(features)[..., :rows, :columns].contiguous(), artefacts
