"""Two rivals that paint frames by diffusion: one from the ED image, and one from its labels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.experiment.rivals.painters import CHANGE_SPREAD, EMBEDDING, Painter, for_each_frame
from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.networks.blocks import ResidualBlock, channels_last, group_norm, mlp, modulated, zeroed
from PhaseFlowCore.training.losses import weighted_mean
from PhaseFlowCore.vocabulary import LABEL_COUNT

_PATCH = 4
# Noise levels are in units of the data's spread. A clip is so redundant that its motion is settled at high ones.
_LOG_SIGMA_MEAN, _LOG_SIGMA_SPREAD = 1.0, 1.5
_SIGMA_RANGE, _EDM_STEPS, _RHO = (0.1, 60.0), 10, 7


_STEPS, _SAMPLING_STEPS, _FREQUENCIES = 1000, 50, 8
SIGNAL = torch.cumprod(1 - torch.linspace(1e-4, 0.02, _STEPS), 0)
"""The fraction of the clip's variance that is left at each step: x_t = sqrt(s_t) x_0 + sqrt(1 - s_t) noise."""


class VideoDiffusion(Painter):
    """Video diffusion given the ED image and, with `ef_control`, the EF, after Reynaud et al. (arXiv 2303.12644).

    It has their formulation (EDM: a preconditioned denoiser and log-normal noise levels), in one stage with no cascade.
    """

    def __init__(self, config: PaperConfig, widths: Sequence[int]) -> None:
        super().__init__(config, widths)
        fine, coarse = widths[0], widths[2]
        self.embed_sigma = mlp(1, EMBEDDING, EMBEDDING)
        self.stem, self.head = nn.Conv2d(_PATCH**2, fine, 1), zeroed(nn.Conv2d(fine, 2 * _PATCH**2, 1))
        self.from_half, self.from_quarter = nn.Conv2d(widths[0], fine, 2, 2), nn.Conv2d(widths[1], fine, 1)
        self.down, self.up = nn.Conv2d(fine, coarse, 3, 2, 1), nn.ConvTranspose2d(coarse, fine, 2, 2)
        self.descent, self.ascent = (ResidualBlock(fine, temporal=False, embedding=EMBEDDING) for _ in range(2))
        self.middle = ResidualBlock(coarse, temporal=True, embedding=EMBEDDING)

    def denoised(self, noisy: Tensor, sigma: Tensor, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Return the expected clean clip of unit spread, given `noisy` (n, t, 1, size, size) at (n,) levels `sigma`."""
        shape, frames = noisy.shape[:2], noisy.shape[1]
        embedding = functional.silu(phase + self.embed_sigma(sigma.log()[:, None] / 2)[:, None]).flatten(0, 1)
        sigma = sigma.view(-1, 1, 1, 1, 1)
        unit = (1 + sigma**2).rsqrt()
        clip = self.stem(channels_last(functional.pixel_unshuffle((noisy * unit).flatten(0, 1), _PATCH)))
        ed = self.from_half(levels[0]) + self.from_quarter(levels[1])
        fine = self.descent(clip + for_each_frame(ed, frames), embedding=embedding)
        coarse = self.middle(self.down(fine) + for_each_frame(levels[2], frames), frames, embedding)
        output = functional.pixel_shuffle(self.head(self.ascent(fine + self.up(coarse), embedding=embedding)), _PATCH)
        # A gain on each noisy pixel spares the narrow network from passing the noise through, to subtract it.
        offset, gain = output.float().unflatten(0, shape).chunk(2, 2)
        return noisy * unit**2 + (offset + gain * noisy * unit) * sigma * unit

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        """Return the weighted denoising error at random noise levels."""
        clean = changes / CHANGE_SPREAD
        sigma = (_LOG_SIGMA_MEAN + _LOG_SIGMA_SPREAD * torch.randn(len(clean), device=clean.device)).exp()
        level = sigma.view(-1, 1, 1, 1, 1)
        errors = (self.denoised(clean + level * torch.randn_like(clean), sigma, levels, phase) - clean).square()
        return {"denoising": weighted_mean(errors * (1 + level**-2), observed)}

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Take Euler steps down the probability flow, from one seeded draw of noise that all slices share."""
        size = 2 * levels[0].shape[-1]
        low, high = (sigma ** (1 / _RHO) for sigma in _SIGMA_RANGE)
        sigmas = [*(torch.linspace(high, low, _EDM_STEPS) ** _RHO).tolist(), 0.0]
        noise = torch.randn(1, phase.shape[1], 1, size, size, generator=torch.Generator().manual_seed(0))
        clip = sigmas[0] * noise.to(phase.device).expand(len(phase), -1, -1, -1, -1)
        for sigma, following in pairwise(sigmas):
            clean = self.denoised(clip, clip.new_full((len(clip),), sigma), levels, phase)
            clip = torch.lerp(clean, clip, following / sigma)
        return CHANGE_SPREAD * clip


class _LabelNorm(nn.Module):
    """Spatially adaptive normalisation: the label map gives each pixel its own scale and shift."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.output = group_norm(width), nn.Conv2d(width, width, 1)
        self.from_labels = nn.Sequential(
            nn.Conv2d((LABEL_COUNT - 1) * _PATCH**2, width, 1), nn.SiLU(), nn.Conv2d(width, 2 * width, 3, padding=1)
        )

    def forward(self, clip: Tensor, masks: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle(functional.adaptive_avg_pool2d(masks, _PATCH * clip.shape[-1]), _PATCH)
        style = for_each_frame(self.from_labels(patches), len(clip) // len(masks))
        return clip + self.output(functional.silu(modulated(self.norm(clip), style)))


class LabelDdpm(nn.Module):
    """The paper's EchoDiff, after Phi et al. (arXiv 2310.07131): a video DDPM that is given the ED label map alone.

    It never sees the ED image, so it paints some other patient's texture. Clips are (n, t, 1, size, size) in [-1, 1],
    and `masks` are the (n, 3, size, size) of ED.
    """

    def __init__(self, config: PaperConfig, widths: Sequence[int]) -> None:
        super().__init__()
        widths = widths[1:]  # from a quarter of the view's resolution down
        self.embed_step = mlp(2 * _FREQUENCIES, EMBEDDING, EMBEDDING)
        self.embed_frame = nn.Embedding(config.view.frames, EMBEDDING)
        self.stem, self.head = nn.Conv2d(_PATCH**2, widths[0], 1), zeroed(nn.Conv2d(widths[0], 2 * _PATCH**2, 1))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.descent, self.ascent = (
            nn.ModuleList(
                ResidualBlock(width, temporal=temporal, embedding=EMBEDDING, cyclic=False) for width in widths
            )
            for temporal in (True, False)
        )
        self.label_norms = nn.ModuleList(_LabelNorm(width) for width in widths)

    def noise_in(self, noisy: Tensor, steps: Tensor, masks: Tensor) -> Tensor:
        """Return the expected noise, shaped like `noisy`, at the (n,) `steps`."""
        shape, frames = noisy.shape[:2], noisy.shape[1]
        angles = steps[:, None] / _STEPS * 2 ** torch.arange(_FREQUENCIES, device=steps.device)
        embedding = self.embed_step(torch.cat([angles.sin(), angles.cos()], 1))[:, None] + self.embed_frame.weight
        given = frames, functional.silu(embedding).flatten(0, 1)
        clip, skips = self.stem(channels_last(functional.pixel_unshuffle(noisy.flatten(0, 1), _PATCH))), []
        for level, block in enumerate(self.descent):
            skips.append(clip := block(self.down[level - 1](clip) if level else clip, *given))
        for level in reversed(range(len(skips))):
            clip = self.up[level](clip) + skips[level] if level < len(self.up) else clip
            clip = self.ascent[level](self.label_norms[level](clip, masks), *given)
        offset, gain = functional.pixel_shuffle(self.head(clip), _PATCH).float().unflatten(0, shape).chunk(2, 2)
        # The input is passed by the narrow network, which need only add what it knows of the clip.
        signal = _signal(steps)
        return (1 - signal).sqrt() * noisy + signal.sqrt() * (offset + gain * noisy)

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Return how each frame of a sample differs from the real ED, as a Painter does."""
        return (self.sample(scene[:, 1:LABEL_COUNT])[:, 1:] + 1) / 2 - scene[:, None, :1]

    def sample(self, masks: Tensor) -> Tensor:
        """Sample ancestrally over evenly chosen steps, from seeded noise that all slices share."""
        random, shape = torch.Generator().manual_seed(0), (1, len(self.embed_frame.weight), 1, *masks.shape[-2:])
        steps = torch.linspace(_STEPS - 1, 0, _SAMPLING_STEPS).round().long()
        clip = torch.randn(shape, generator=random).to(masks.device).expand(len(masks), -1, -1, -1, -1)
        for step, (now, then) in zip(steps, pairwise([*SIGNAL[steps].tolist(), 1.0]), strict=True):
            noise = self.noise_in(clip, step.expand(len(clip)).to(clip.device), masks)
            clean, beta = ((clip - (1 - now) ** 0.5 * noise) / now**0.5).clamp(-1, 1), 1 - now / then
            mean = (then**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - then) * clip) / (1 - now)
            clip = mean + (beta * (1 - then) / (1 - now)) ** 0.5 * torch.randn(shape, generator=random).to(clip.device)
        return clip


class DdpmObjective(nn.Module):
    """The DDPM's loss on a batch of motion samples."""

    def __init__(self, network: LabelDdpm) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the error of the predicted noise, where the frames were observed."""
        images, observed = batch["images"], batch["observed"]
        clean = 2 * torch.lerp(images[:, :1], images, observed).clamp(0, 1) - 1
        steps, noise = torch.randint(_STEPS, (len(clean),), device=clean.device), torch.randn_like(clean)
        noisy = _signal(steps).sqrt() * clean + (1 - _signal(steps)).sqrt() * noise
        predicted = self.network.noise_in(noisy, steps, batch["scene"][:, 1:LABEL_COUNT])
        return {"denoising": weighted_mean((predicted - noise).square(), observed)}


def _signal(steps: Tensor) -> Tensor:
    return SIGNAL.to(steps.device)[steps].view(-1, 1, 1, 1, 1)
