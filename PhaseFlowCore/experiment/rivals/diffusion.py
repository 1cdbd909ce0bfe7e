"""Video diffusion given the ED image and, with `ef_control`, the EF, after Reynaud et al. (arXiv 2303.12644).

It has their formulation (EDM: a preconditioned denoiser, log-normal noise levels), in one stage and no cascade.
It is not the rival that PhaseFlow's paper calls EchoDiff: that is in ddpm.py.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.experiment.rivals.frames import CHANGE_SPREAD, EMBEDDING, FrameMaker, for_each_frame
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.networks.blocks import ResidualBlock, channels_last, zeroed
from PhaseFlowCore.networks.velocity_unet import mlp
from PhaseFlowCore.training.losses import weighted_mean

_PATCH = 4
# Noise levels are in units of the data's spread. A clip is so redundant that its motion is settled at high ones.
_LOG_SIGMA_MEAN, _LOG_SIGMA_SPREAD = 1.0, 1.5
_SIGMA_RANGE, _SAMPLING_STEPS, _RHO = (0.1, 60.0), 10, 7


class VideoDiffusion(FrameMaker):
    def __init__(self, config: ModelConfig, widths: Sequence[int]) -> None:
        super().__init__(config, widths)
        fine, coarse = widths[0], widths[2]
        self.embed_sigma = mlp(1, EMBEDDING, EMBEDDING)
        self.stem, self.head = nn.Conv2d(_PATCH**2, fine, 1), zeroed(nn.Conv2d(fine, 2 * _PATCH**2, 1))
        self.from_half, self.from_quarter = nn.Conv2d(widths[0], fine, 2, 2), nn.Conv2d(widths[1], fine, 1)
        self.down, self.up = nn.Conv2d(fine, coarse, 3, 2, 1), nn.ConvTranspose2d(coarse, fine, 2, 2)
        self.descent, self.ascent = (ResidualBlock(fine, temporal=False, embedding=EMBEDDING) for _ in range(2))
        self.middle = ResidualBlock(coarse, temporal=True, embedding=EMBEDDING)

    def denoised(self, noisy: Tensor, sigma: Tensor, levels: list[Tensor], phase: Tensor) -> Tensor:
        """The expected clean clip of unit spread, given `noisy` (n, t, 1, size, size) at the levels `sigma` (n,)."""
        shape, frames = noisy.shape[:2], noisy.shape[1]
        embedding = functional.silu(phase + self.embed_sigma(sigma.log()[:, None] / 2)[:, None]).flatten(0, 1)
        sigma = sigma.view(-1, 1, 1, 1, 1)
        unit = (1 + sigma**2).rsqrt()
        clip = self.stem(channels_last(functional.pixel_unshuffle((noisy * unit).flatten(0, 1), _PATCH)))
        ed = self.from_half(levels[0]) + self.from_quarter(levels[1])
        fine = self.descent(clip + for_each_frame(ed, frames), embedding=embedding)
        coarse = self.middle(self.down(fine) + for_each_frame(levels[2], frames), frames, embedding)
        output = functional.pixel_shuffle(self.head(self.ascent(fine + self.up(coarse), embedding=embedding)), _PATCH)
        # A gain on each noisy pixel spares the narrow network from carrying the noise through, to subtract it.
        offset, gain = output.float().unflatten(0, shape).chunk(2, 2)
        return noisy * unit**2 + (offset + gain * noisy * unit) * sigma * unit

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        clean = changes / CHANGE_SPREAD
        sigma = (_LOG_SIGMA_MEAN + _LOG_SIGMA_SPREAD * torch.randn(len(clean), device=clean.device)).exp()
        level = sigma.view(-1, 1, 1, 1, 1)
        errors = (self.denoised(clean + level * torch.randn_like(clean), sigma, levels, phase) - clean).square()
        return {"denoising": weighted_mean(errors * (1 + level**-2), observed)}

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Euler steps down the probability flow, from one seeded draw of noise that all slices share."""
        size = 2 * levels[0].shape[-1]
        low, high = (sigma ** (1 / _RHO) for sigma in _SIGMA_RANGE)
        sigmas = [*(torch.linspace(high, low, _SAMPLING_STEPS) ** _RHO).tolist(), 0.0]
        noise = torch.randn(1, phase.shape[1], 1, size, size, generator=torch.Generator().manual_seed(0))
        clip = sigmas[0] * noise.to(phase.device).expand(len(phase), -1, -1, -1, -1)
        for sigma, following in pairwise(sigmas):
            clean = self.denoised(clip, clip.new_full((len(clip),), sigma), levels, phase)
            clip = torch.lerp(clean, clip, following / sigma)
        return CHANGE_SPREAD * clip
