"""What the motion networks are told of each slice. Training prepares its inputs with these same functions."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.measures import measure
from PhaseFlowCore.heart.windowing import window_within
from PhaseFlowCore.model.config import ModelConfig, ViewConfig

_USUAL_LOG_AREAS = np.log([2000, 1800, 1400])
_NEIGHBOUR_MM = 10.0


def motion_view(anatomy: Anatomy, config: ViewConfig) -> Grid:
    if config.crop_spacing_mm is None:
        return anatomy.grid.resized((config.size, config.size))
    return anatomy.pose.view(config.crop_spacing_mm, config.size)


def motion_windows(planes: Tensor, anatomy: Anatomy, config: ViewConfig) -> np.ndarray:
    """(slices, 2): the intensities of ED `planes` that the networks see as 0 and 1."""
    if config.crop_spacing_mm is None:
        low, high = planes.flatten(1).aminmax(dim=1)
        return torch.stack([low, torch.where(high > low, high, low + 1)], 1).cpu().numpy()
    return np.tile(window_within(planes, anatomy.grid, motion_view(anatomy, config)), (len(planes), 1))


def slice_conditions(anatomy: Anatomy, config: ModelConfig, lv_ef: float, rv_ef: float) -> np.ndarray:
    """(slices, condition_count) float32. The EFs are in percent."""
    count, depth, length = len(anatomy.labels), anatomy.depth_mm, anatomy.length_mm
    columns: list[np.ndarray | float]
    if config.anatomy_widths:
        near_base, near_apex = np.tanh(depth / 15), np.tanh((length - depth) / 15)
        areas = measure(anatomy)[:3] - _USUAL_LOG_AREAS
        columns = [(2 * depth / length - 1).clip(-2, 2), near_base, near_apex, *areas.clip(-1, 1)]
    else:
        columns = [np.linspace(0, 1, count)[:: anatomy.apex_direction] if count > 1 else 0.5]
    if config.ef_control:
        columns += [(np.clip(ef, 5, 85) - 45) / 20 for ef in (lv_ef, rv_ef)]
    return np.stack([np.broadcast_to(column, count) for column in columns], 1).astype(np.float32)


def neighbours(anatomy: Anatomy) -> np.ndarray:
    """(slices, 3): each slice, and those about 10 mm nearer the base and the apex; -1 where the stack has ended."""
    count = len(anatomy.labels)
    step = anatomy.apex_direction * max(1, round(_NEIGHBOUR_MM / anatomy.gap_mm)) if count > 1 else 0
    indices = np.arange(count)[:, None] + [0, -step, step]
    return np.where((indices >= 0) & (indices < count), indices, -1)


def scenes(images: Tensor, masks: Tensor, indices: np.ndarray) -> Tensor:
    """(n, 12, size, size) from (slices, 1, ...) `images`, (slices, 3, ...) `masks` and (n, 3) `neighbours`."""
    planes = torch.cat([images, masks], 1)
    return torch.cat([planes, torch.zeros_like(planes[:1])])[torch.tensor(indices)].flatten(1, 2)
