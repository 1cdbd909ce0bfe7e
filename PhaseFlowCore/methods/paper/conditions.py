"""What the published method's networks are told of each slice, and where their field may move anything.

Training prepares its inputs with these same functions.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.anatomy.anatomy import Anatomy, anatomy_measures
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.methods.paper.config import PaperConfig, ViewConfig
from PhaseFlowCore.study.layout import window_within

_USUAL_LOG_AREAS = np.log([2000, 1800, 1400])
_NEIGHBOUR_MM = 10.0

_DISTANCE_SPACING_MM, _DISTANCE_SIZE = 3.0, 80
# Motion is whole up to the first distance from the ventricles and gone at the second, so the chest stays still.
_REACH_MM = (8.0, 28.0)


def motion_view(anatomy: Anatomy, config: ViewConfig) -> Grid:
    """Return the grid on which the networks see a slice."""
    if config.crop_spacing_mm is None:
        return anatomy.grid.resized((config.size, config.size))
    return anatomy.pose.view(config.crop_spacing_mm, config.size)


def motion_windows(planes: Tensor, anatomy: Anatomy, config: ViewConfig) -> np.ndarray:
    """Return the intensities of ED `planes` that the networks see as 0 and 1, (slices, 2)."""
    if config.crop_spacing_mm is None:
        low, high = planes.flatten(1).aminmax(dim=1)
        return torch.stack([low, torch.where(high > low, high, low + 1)], 1).cpu().numpy()
    return np.tile(window_within(planes, anatomy.grid, motion_view(anatomy, config)), (len(planes), 1))


def slice_conditions(anatomy: Anatomy, config: PaperConfig, lv_ef: float, rv_ef: float) -> np.ndarray:
    """Return the numbers that describe each slice, (slices, condition_count). The EFs are in percent."""
    count, depth, length = len(anatomy.labels), anatomy.depth_mm, anatomy.length_mm
    columns: list[np.ndarray | float]
    if config.anatomy_widths:
        near_base, near_apex = np.tanh(depth / 15), np.tanh((length - depth) / 15)
        areas = anatomy_measures(anatomy)[:3] - _USUAL_LOG_AREAS
        columns = [(2 * depth / length - 1).clip(-2, 2), near_base, near_apex, *areas.clip(-1, 1)]
    else:
        columns = [np.linspace(0, 1, count)[:: anatomy.apex_direction] if count > 1 else 0.5]
    if config.ef_control:
        columns += [(np.clip(ef, 5, 85) - 45) / 20 for ef in (lv_ef, rv_ef)]
    return np.stack([np.broadcast_to(column, count) for column in columns], 1).astype(np.float32)


def neighbours(anatomy: Anatomy) -> np.ndarray:
    """Return (slices, 3): each slice, and those about 10 mm nearer the base and the apex, or -1 past the stack."""
    count = len(anatomy.labels)
    step = anatomy.apex_direction * max(1, round(_NEIGHBOUR_MM / anatomy.gap_mm)) if count > 1 else 0
    indices = np.arange(count)[:, None] + [0, -step, step]
    return np.where((indices >= 0) & (indices < count), indices, -1)


def slice_scenes(images: Tensor, masks: Tensor, indices: np.ndarray) -> Tensor:
    """Gather (n, 12, size, size) from (slices, 1, ...) images and (slices, 3, ...) masks, by (n, 3) `neighbours`."""
    planes = torch.cat([images, masks], 1)
    return torch.cat([planes, torch.zeros_like(planes[:1])])[torch.tensor(indices)].flatten(1, 2)


def moving_region(anatomy: Anatomy, config: ViewConfig, grid: Grid) -> Tensor:
    """Return how much of the decoded field is kept, (slices, 1, rows, columns) on `grid`."""
    if config.crop_spacing_mm is None:
        return torch.ones(len(anatomy.labels), 1, *grid.shape)
    coarse = Grid.square(anatomy.pose.centre, _DISTANCE_SPACING_MM, _DISTANCE_SIZE)
    box = anatomy.grid.covering(coarse)
    masks = to_masks(anatomy.labels[:, *box]).sum(1, keepdim=True)
    heart = resample(masks, anatomy.grid.window(*box), coarse)[:, 0].numpy()
    spacing = anatomy.gap_mm, _DISTANCE_SPACING_MM, _DISTANCE_SPACING_MM
    distance = ndimage.distance_transform_edt(heart < 0.2 * heart.max(), spacing)
    return resample(_falling(torch.from_numpy(distance).float()[:, None], *_REACH_MM), coarse, grid)


def edge_fade(config: ViewConfig, size: int) -> Tensor:
    """Return (size, size) weights that fall to 0 before the view's edge. A crop's are round, to fit any rotation."""
    if not config.edge_fade:
        return torch.ones(size, size)
    line = torch.linspace(-1, 1, size).abs()
    radius = torch.maximum(line, line[:, None]) if config.crop_spacing_mm is None else torch.hypot(line, line[:, None])
    return _falling(radius, 0.82, 0.98)


def _falling(values: Tensor, start: float, end: float) -> Tensor:
    return (1 + torch.cos(torch.pi * ((values - start) / (end - start)).clamp(0, 1))) / 2
