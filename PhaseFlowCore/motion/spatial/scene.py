"""What the spatial network is shown of a heart. Training prepares its inputs with these same functions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.pose import USUAL_RADIUS_MM

_VIEW_PER_RADIUS = 2.7
_USUAL_GAP_MM = 9.0


@dataclass(frozen=True, eq=False)
class HeartView:
    """Every heart fills the view alike, with the RV on the left, the base first, and slices about 9 mm apart."""

    anatomy: Anatomy
    grid: Grid
    slices: np.ndarray
    """Indices into the stack, evenly spaced, from two above the heart to one below it."""

    @classmethod
    def of(cls, anatomy: Anatomy, size: int) -> "HeartView":
        pose = anatomy.pose
        step = max(1, round(_USUAL_GAP_MM * pose.radius_mm / USUAL_RADIUS_MM / anatomy.gap_mm - 0.15))
        held = np.flatnonzero(anatomy.areas[1:].any(0))
        top, bottom = held[[0, -1]][:: anatomy.apex_direction]
        step *= anatomy.apex_direction
        slices = np.arange(top - 2 * step, bottom + 2 * step, step)
        slices = slices[(slices >= 0) & (slices < len(anatomy.labels))]
        return cls(anatomy, pose.view(_VIEW_PER_RADIUS * pose.radius_mm / size, size), slices)

    @property
    def gap_mm(self) -> float:
        return self.anatomy.gap_mm * (abs(self.slices[1] - self.slices[0]) if len(self.slices) > 1 else 1)

    def conditions(self, lv_ratio: float, rv_ratio: float) -> np.ndarray:
        """(slices, CONDITIONS) float32. The ratios are each cavity's size in the target over that in the source."""
        scale = self.anatomy.pose.radius_mm / USUAL_RADIUS_MM
        depth, length = self.anatomy.depth_mm[self.slices], self.anatomy.length_mm
        columns = [
            (2 * depth / length - 1).clip(-2, 2),
            np.tanh(depth / (15 * scale)),
            np.tanh((length - depth) / (15 * scale)),
            np.clip(2 * np.log(self.gap_mm / scale / _USUAL_GAP_MM), -1, 1) if len(self.slices) > 1 else 0.0,
            *(1.5 * np.log(np.clip([lv_ratio, rv_ratio], 0.12, 8))),
        ]
        return np.stack(np.broadcast_arrays(*columns), 1).astype(np.float32)


def scene(source: Tensor, target: Tensor | None = None, known: Tensor | None = None) -> Tensor:
    """From (slices, 4, size, size) images with their masks, and where the target is `known`, (slices, 1, ...)."""
    if target is None or known is None:
        return torch.cat([source, torch.zeros_like(source), torch.zeros_like(source[:, :1])], 1)
    return torch.cat([source, 2 * (target - source) * known, known.expand_as(source[:, :1])], 1)
