"""The appearance network: a rectified flow from noise to what a real image has and its warped draft lacks.

It is a 2D U-Net without normalisation, so that what it learns on small patches holds on a crop of any size.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.networks.blocks import channels_last, mlp, modulated, zeroed
from PhaseFlowCore.networks.rectified_flow import follow, velocity_towards

SCENE_CHANNELS, CONDITIONS = 10, 6
CHANGE_UNIT = 0.08
"""The flow measures an image's change in this fraction of its grey range, which is also the spread of its noise."""

_EMBEDDING = 96
_USUAL_CHANGE = 0.6
_TAUS = (0.0, 0.45)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), zeroed(nn.Conv2d(width, width, 3, padding=1))
        self.modulation = zeroed(nn.Linear(_EMBEDDING, 2 * width))

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        hidden = modulated(self.first(features.relu()), self.modulation(embedding)[..., None, None])
        return self.second(hidden.relu_()).add_(features)


class AppearanceFlow(nn.Module):
    """Its finest level is at half resolution, as the segmenter's is."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.embed = nn.Sequential(mlp(CONDITIONS + 3, _EMBEDDING, _EMBEDDING), nn.SiLU())
        self.stem = nn.Conv2d(SCENE_CHANNELS + 2, widths[0], 4, 2, 1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.descent, self.ascent = (nn.ModuleList(map(_Block, widths)) for _ in range(2))
        self.head = zeroed(nn.Conv2d(widths[0], 8, 3, padding=1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, point: Tensor, tau: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Return E[x1 | x_tau], (n, 1, rows, columns), at such a `point` and at `tau`, (n, 1, 1, 1).

        `scene` is (n, SCENE_CHANNELS, rows, columns), with the draft first, and `conditions` is (n, CONDITIONS). The
        rows and the columns are multiples of `stride`.
        """
        # This guess would be exact if changes were white noise, so the network learns only how they differ from that.
        variance = (_USUAL_CHANGE * tau) ** 2 + (1 - tau) ** 2
        guess, scaled = point * tau * _USUAL_CHANGE**2 / variance, point * variance.rsqrt() * (4 * tau).clamp_max(1)
        times = torch.cat([4 * tau - 2, (tau + 0.02).log() + 2, 4 * uncertainty(tau) - 1], 1).flatten(1)
        embedding = self.embed(torch.cat([conditions, times], 1))
        features = self.stem(channels_last(torch.cat([scaled, scene[:, :1] + 4 * CHANGE_UNIT * guess, scene], 1)))
        skips = [self.descent[0](features, embedding)]
        for down, block in zip(self.down, self.descent[1:], strict=True):
            skips.append(block(down(skips[-1]), embedding))
        features = self.ascent[-1](skips.pop(), embedding)
        for up, block in zip(self.up[::-1], self.ascent[-2::-1], strict=True):
            features = block(up(features).add_(skips.pop()), embedding)
        added, gain = functional.pixel_shuffle(self.head(features).float(), 2).split(1, 1)
        return guess + uncertainty(tau) * (added + gain * scaled)

    def sample(self, noise: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Follow the flow from white `noise` to a change of the draft, (n, 1, rows, columns) in CHANGE_UNIT."""

        def velocity(point: Tensor, tau: float) -> Tensor:
            return velocity_towards(
                self(point, point.new_full((len(point), 1, 1, 1), tau), scene, conditions), point, tau
            )

        return follow(velocity, noise, _TAUS)


def uncertainty(tau: Tensor) -> Tensor:
    """Return about how far x1 lies from what is expected of it at `tau`."""
    return (1 - tau) * _USUAL_CHANGE * ((_USUAL_CHANGE * tau) ** 2 + (1 - tau) ** 2).rsqrt()
