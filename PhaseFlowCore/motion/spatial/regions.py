"""Segments of the LV's wall as soft maps on a field's grid."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.geometry.field import StackGrid
from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.selections import Region
from PhaseFlowCore.vocabulary import segment_at

_ANGLES = 2 * np.pi * (np.arange(120) + 0.5) / 120
_BORDER_RADIANS, _BORDER_MM = 0.2, 4.0
# On the LV's axis all segments meet, and blood takes their mean.
_AXIS_MM = 7.0


def region_map(regions: list[Region], wall: Wall, layout: Layout, grid: StackGrid) -> np.ndarray:
    """(slices, 1, rows, columns): each region's amount within its wedge of the LV, the greatest where they overlap.

    Tissue moves towards the LV's axis, so a wedge holds the same wall all through the beat.
    """
    affine = layout.affine_of(grid.plane)
    own_slices = transformed(np.linalg.inv(affine), wall.centres)[:, 2]
    nearest = np.abs(np.arange(grid.slices)[:, None] - own_slices).argmin(1)
    segments = segment_at(wall.levels[nearest, None], _ANGLES)
    table = np.max([np.isin(segments, region.segments) * region.amount for region in regions], 0).astype(float)
    borders = _BORDER_MM / grid.gap_mm, _BORDER_RADIANS / (_ANGLES[1] - _ANGLES[0])
    table = ndimage.gaussian_filter(table, borders, mode=("nearest", "wrap"))

    points = transformed(affine, np.moveaxis(np.indices((grid.slices, *grid.plane.shape))[::-1], 0, -1))
    along, across = np.moveaxis(
        (points - wall.centres[nearest, None, None]) @ np.stack([wall.septum, wall.inferior], 1), -1, 0
    )
    wedges = [
        np.interp(angles, _ANGLES, ring, period=2 * np.pi)
        for angles, ring in zip(np.arctan2(across, along), table, strict=True)
    ]
    on_axis = np.exp(-(along**2 + across**2) / _AXIS_MM**2)
    return (wedges * (1 - on_axis) + table.mean(1)[:, None, None] * on_axis)[:, None]
