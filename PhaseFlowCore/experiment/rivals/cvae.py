"""A conditional VAE: one code for the whole beat, decoded to frames given ED. Inference takes the prior's mean."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.experiment.rivals.frames import (
    CHANGE_SPREAD,
    EMBEDDING,
    FrameMaker,
    Painter,
    for_each_frame,
    frame_error,
)
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.networks.blocks import ResidualBlock

_CODE = 16
# Ten nats cost about 1% of the error of repeating ED. At ten times this weight the code goes unused.
_KL_WEIGHT = 5e-4


class Cvae(FrameMaker):
    def __init__(self, config: ModelConfig, widths: Sequence[int]) -> None:
        super().__init__(config, widths)
        width = widths[2]
        self.read_changes = nn.Sequential(
            nn.Conv2d(config.view.frames - 1, widths[0], 6, 4, 1), nn.SiLU(), nn.Conv2d(widths[0], width, 3, 2, 1)
        )
        self.compare = ResidualBlock(width, temporal=False)
        self.posterior, self.embed_code = nn.Linear(width, 2 * _CODE), nn.Linear(_CODE, EMBEDDING)
        nn.init.normal_(self.embed_code.weight, std=0.02)  # at first the code is noise, and would drown the phase
        self.from_embedding = nn.Linear(EMBEDDING, width)
        self.blocks = nn.ModuleList(ResidualBlock(width, temporal=False, embedding=EMBEDDING) for _ in range(2))
        self.painter = Painter(widths)

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        seen = self.compare(self.read_changes(changes[:, :, 0] / CHANGE_SPREAD) + levels[2])
        mean, log_variance = self.posterior(functional.silu(seen).mean((2, 3))).float().chunk(2, 1)
        log_variance = log_variance.clamp(-20, 5)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        return {
            "frames": frame_error(self._decode(levels, phase, code), changes, observed),
            "kl": _KL_WEIGHT * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2,
        }

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        return self._decode(levels, phase, phase.new_zeros(len(phase), _CODE))

    def _decode(self, levels: list[Tensor], phase: Tensor, code: Tensor) -> Tensor:
        embedding = functional.silu(phase + self.embed_code(code)[:, None]).flatten(0, 1)
        clip = for_each_frame(levels[2], phase.shape[1]) + self.from_embedding(embedding)[..., None, None]
        for block in self.blocks:
            clip = block(clip, embedding=embedding)
        return self.painter(clip.unflatten(0, phase.shape[:2]), levels)
