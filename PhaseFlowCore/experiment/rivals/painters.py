"""Rivals that paint pixels and have no field: what they share, a ConvLSTM and a conditional VAE."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.methods.paper.config import PaperConfig
from PhaseFlowCore.methods.paper.networks import AnatomyEncoder, condition_count
from PhaseFlowCore.networks.blocks import ResidualBlock, channels_last, mlp
from PhaseFlowCore.training.losses import weighted_mean

EMBEDDING = 64
CHANGE_SPREAD = 0.1
"""About the standard deviation of a frame minus ED, in images that span [0, 1]."""
# Brings the mean absolute error to about the size of the other methods' losses, for the shared gradient limit.
_ERROR_WEIGHT = 10.0
_CODE = 16
# Ten nats cost about 1% of the error of repeating ED. At ten times this weight the code goes unused.
_KL_WEIGHT = 5e-4


class Painter(nn.Module):
    """A network that predicts how every key frame differs from ED, as (n, t - 1, 1, size, size) changes.

    `scene`, `conditions` and the (n, t) `phases` are those that the published method is given.
    """

    def __init__(self, config: PaperConfig, widths: Sequence[int]) -> None:
        super().__init__()
        self.sees_anatomy = config.anatomy_widths is not None
        self.encoder = AnatomyEncoder(widths, 2, condition_count(config))
        self.embed_phase = mlp(2, EMBEDDING, EMBEDDING)

    def encode(self, scene: Tensor, conditions: Tensor, phases: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the ED features at 1/2, 1/4 and 1/8 of the size, and (n, t - 1, EMBEDDING) for the phases."""
        if not self.sees_anatomy:
            scene = torch.cat([scene[:, :1], torch.zeros_like(scene[:, 1:])], 1)
        circle = torch.stack([phases[:, 1:].sin(), phases[:, 1:].cos()], -1)
        return self.encoder(scene, conditions)[:3], self.embed_phase(circle)

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        """Return the weighted losses against the real `changes`, where they were `observed`."""
        return {"frames": frame_error(self.changes(levels, phase), changes, observed)}

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Predict the changes from what `encode` gives."""
        raise NotImplementedError

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Predict the changes. It is called as a LatentFlowModel is, and ignores the latent `anchor`."""
        return self.changes(*self.encode(scene, conditions, phases))


class FrameObjective(nn.Module):
    """A painter's own losses on a batch of motion samples."""

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.painter = painter

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the weighted losses."""
        images, observed = batch["images"], batch["observed"][:, 1:]
        encoded = self.painter.encode(batch["scene"], batch["conditions"], batch["phases"])
        return self.painter.losses(*encoded, (images[:, 1:] - images[:, :1]) * observed, observed)


class FrameDecoder(nn.Module):
    """Decode each frame's features at 1/8 of the size to its change, modulated by the ED features."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths[0] // 2 + widths[0] % 2, widths[0], widths[2]
        self.up = nn.ModuleList([nn.ConvTranspose2d(coarse, middle, 2, 2), nn.ConvTranspose2d(middle, fine, 2, 2)])
        self.modulations = nn.ModuleList([nn.Conv2d(widths[1], 2 * middle, 1), nn.Conv2d(widths[0], 2 * fine, 1)])
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in (middle, fine))
        self.head = nn.Conv2d(fine, 4, 3, padding=1)

    def forward(self, features: Tensor, levels: list[Tensor]) -> Tensor:
        """Map (n, t, channels, rows, columns) `features` to changes."""
        shape, clip = features.shape[:2], channels_last(features.flatten(0, 1))
        for up, modulation, convolution, ed in zip(
            self.up, self.modulations, self.convolutions, levels[1::-1], strict=True
        ):
            scale, shift = modulation(ed)[:, None].chunk(2, 2)
            clip = torch.addcmul(shift, up(clip).unflatten(0, shape), 1 + scale).flatten(0, 1)
            clip = functional.silu(convolution(functional.silu(clip)))
        return CHANGE_SPREAD * functional.pixel_shuffle(self.head(clip), 2).float().unflatten(0, shape)


def frame_error(predicted: Tensor, real: Tensor, observed: Tensor) -> Tensor:
    """Return the weighted mean absolute error over the observed pixels."""
    return _ERROR_WEIGHT * weighted_mean((predicted - real).abs(), observed)


def for_each_frame(planes: Tensor, frames: int) -> Tensor:
    """Repeat (n, ...) planes to (n * frames, ...)."""
    return channels_last(planes.repeat_interleave(frames, 0))


class ConvLstm(Painter):
    """A convolutional LSTM that starts from the ED features and steps through the cycle."""

    def __init__(self, config: PaperConfig, widths: Sequence[int]) -> None:
        super().__init__(config, widths)
        width = widths[2]
        self.start = nn.Conv2d(width, 2 * width, 1)
        self.from_ed, self.from_hidden = (nn.Conv2d(width, 4 * width, 3, padding=1) for _ in range(2))
        self.from_phase = nn.Linear(EMBEDDING, 4 * width)
        self.painter = FrameDecoder(widths)

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Take one step for each key frame."""
        hidden, cell = self.start(levels[2]).tanh().chunk(2, 1)
        from_ed, states = self.from_ed(levels[2]), []
        for from_phase in self.from_phase(phase)[..., None, None].unbind(1):
            admit, keep, emit, candidate = (from_ed + from_phase + self.from_hidden(hidden)).chunk(4, 1)
            cell = (keep + 1).sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            states.append(hidden)
        return self.painter(torch.stack(states, 1), levels)


class Cvae(Painter):
    """A conditional VAE with one code for the whole beat, which is decoded to frames given ED."""

    def __init__(self, config: PaperConfig, widths: Sequence[int]) -> None:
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
        self.painter = FrameDecoder(widths)

    def losses(self, levels: list[Tensor], phase: Tensor, changes: Tensor, observed: Tensor) -> dict[str, Tensor]:
        """Return the reconstruction error and the KL divergence."""
        seen = self.compare(self.read_changes(changes[:, :, 0] / CHANGE_SPREAD) + levels[2])
        mean, log_variance = self.posterior(functional.silu(seen).mean((2, 3))).float().chunk(2, 1)
        log_variance = log_variance.clamp(-20, 5)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        return {
            "frames": frame_error(self._decode(levels, phase, code), changes, observed),
            "kl": _KL_WEIGHT * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2,
        }

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        """Decode the prior's mean."""
        return self._decode(levels, phase, phase.new_zeros(len(phase), _CODE))

    def _decode(self, levels: list[Tensor], phase: Tensor, code: Tensor) -> Tensor:
        embedding = functional.silu(phase + self.embed_code(code)[:, None]).flatten(0, 1)
        clip = for_each_frame(levels[2], phase.shape[1]) + self.from_embedding(embedding)[..., None, None]
        for block in self.blocks:
            clip = block(clip, embedding=embedding)
        return self.painter(clip.unflatten(0, phase.shape[:2]), levels)
