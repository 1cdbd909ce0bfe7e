"""From the latent velocity to a stationary velocity field, frame by frame."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.networks.blocks import channels_last, zeroed


class DeformationDecoder(nn.Module):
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
        """(n, t, channels, rows, columns) to (n, t, 2, ...), in hundredths of the field of view."""
        shape = latent_velocity.shape[:2]
        clip = channels_last(latent_velocity.flatten(0, 1))
        for level, (entry, convolution) in enumerate(zip(self.entries, self.convolutions, strict=True)):
            clip = entry(clip)
            if anatomy:
                scale, shift = self.modulations[level](anatomy[level])[:, None].chunk(2, 2)
                clip = torch.addcmul(shift, clip.unflatten(0, shape), 1 + scale).flatten(0, 1)
            clip = functional.silu(convolution(functional.silu(clip)))
        return self.scale * self.head(clip).float().unflatten(0, shape)
