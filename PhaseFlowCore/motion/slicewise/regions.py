"""Where the field may move anything: near the heart, and never at the view's edge."""

import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.model.config import ViewConfig

_DISTANCE_SPACING_MM, _DISTANCE_SIZE = 3.0, 80
# Motion is whole up to the first distance from the ventricles and gone at the second, so the chest stays still.
_REACH_MM = (8.0, 28.0)


def nearness(anatomy: Anatomy, least_label: int, reach_mm: tuple[float, float], grid: Grid) -> Tensor:
    """(slices, 1, rows, columns) on `grid`: 1 within reach_mm[0] of the labels from `least_label` up, 0 past [1]."""
    coarse = Grid.square(anatomy.pose.centre, _DISTANCE_SPACING_MM, _DISTANCE_SIZE)
    rows, columns = anatomy.grid.covering(coarse)
    mask = to_masks(anatomy.labels[:, rows, columns])[:, least_label - 1 :].sum(1, keepdim=True)
    shares = resample(mask, anatomy.grid.window(rows, columns), coarse)[:, 0].numpy()
    outside = shares < 0.2 * shares.max()
    distance = ndimage.distance_transform_edt(outside, (anatomy.gap_mm, _DISTANCE_SPACING_MM, _DISTANCE_SPACING_MM))
    return resample(_falling(torch.from_numpy(distance).float()[:, None], *reach_mm), coarse, grid)


def moving_region(anatomy: Anatomy, config: ViewConfig, grid: Grid) -> Tensor:
    """(slices, 1, rows, columns) on `grid`: how much of the decoded field is kept."""
    if config.crop_spacing_mm is None:
        return torch.ones(len(anatomy.labels), 1, *grid.shape)
    return nearness(anatomy, 1, _REACH_MM, grid)


def edge_fade(config: ViewConfig, size: int) -> Tensor:
    """(size, size): falls to 0 before the view's edge. A crop's is round, so that it fits however it is turned."""
    if not config.edge_fade:
        return torch.ones(size, size)
    line = torch.linspace(-1, 1, size).abs()
    radius = torch.maximum(line, line[:, None]) if config.crop_spacing_mm is None else torch.hypot(line, line[:, None])
    return _falling(radius, 0.82, 0.98)


def _falling(values: Tensor, start: float, end: float) -> Tensor:
    return (1 + torch.cos(torch.pi * ((values - start) / (end - start)).clamp(0, 1))) / 2
