"""The way that every point goes from one frame to another, and how far along it a cavity has each size."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.field import Field, joined
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.vocabulary import LV

_AMPLITUDES = np.linspace(0, 1, 33)


@dataclass(frozen=True, eq=False)
class Trajectory:
    keys: Field
    """The pull-backs at amplitudes 0, 1/4, 1/2, 3/4 and 1. Integration passes through them on its way."""

    @classmethod
    def of(cls, velocity: Field) -> "Trajectory":
        quarter = velocity.scaled(0.25).integrated(3)
        half = quarter.then(quarter)
        later = joined([half, half]).then(joined([quarter, half]))
        return cls(joined([quarter.scaled(0), quarter, half, later]).unfolded())

    def at(self, amplitudes: np.ndarray | Tensor) -> Field:
        """For (t,) amplitudes from 0 to 1, or (t, slices, 1, rows, columns) where regions keep their own time."""
        keys = self.keys.vectors
        places = torch.as_tensor(amplitudes, dtype=keys.dtype, device=keys.device) * (len(keys) - 1)
        weights = (1 - (places[..., None] - torch.arange(len(keys), device=keys.device)).abs()).clamp_min(0)
        if places.ndim == 1:
            return self.keys.holding((weights @ keys.flatten(1)).unflatten(1, keys.shape[1:]))
        return self.keys.holding(torch.stack([(frame.movedim(-1, 0) * keys).sum(0) for frame in weights]))

    def pacing(self, warper: Warper) -> tuple[np.ndarray, np.ndarray]:
        """Shares of the LV's whole change of size, rising from 0 to 1, and the amplitudes that reach them.

        It is a parabola: labels leave the basal slice in a step, and the wall must not halt while they do.
        """
        sizes = label_counts(warper.labels(self.keys).cpu().numpy())[LV]
        reached = (sizes - sizes[0])[1:-1] / ((sizes[-1] - sizes[0]) or 1)
        inner = np.linspace(0, 1, len(sizes))[1:-1]
        bow = np.clip((reached - inner).sum() / (inner * (1 - inner)).sum(), -0.6, 0.6)
        return _AMPLITUDES + bow * _AMPLITUDES * (1 - _AMPLITUDES), _AMPLITUDES
