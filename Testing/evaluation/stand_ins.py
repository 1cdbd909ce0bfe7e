"""Backbones whose answers can be worked out by hand."""

from torch import nn

from PhaseFlowCore.evaluation.perceptual import Backbones


class Brightness(nn.Module):
    def forward(self, images):
        return images.double().mean((1, 2, 3))[:, None]


def plain_backbones():
    return Backbones(lambda first, second: (first - second).abs().mean(), Brightness(), "cpu")
