"""The heart at ED, and what can be measured on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_LEAST_LENGTH_MM = 50
_MOST_APICAL_SHARE = 0.6
_RAY_COUNT = 24
_RAY_RADII_MM = np.arange(0.25, 70, 0.5)


@dataclass(frozen=True, eq=False)
class Anatomy:
    labels: np.ndarray
    """(slices, rows, columns) uint8, with some LV cavity. Either end may be the base."""
    grid: Grid
    gap_mm: float

    @cached_property
    def pose(self) -> Pose:
        return Pose.of(self.labels, self.grid)

    @cached_property
    def areas(self) -> np.ndarray:
        """(4, slices) square millimetres of each label."""
        counts = [np.count_nonzero(self.labels == label, axis=(1, 2)) for label in (0, RV, MYOCARDIUM, LV)]
        return np.array(counts) * self.grid.spacing.prod()

    @cached_property
    def lv_slices(self) -> np.ndarray:
        """The slices that hold LV cavity, from base to apex."""
        held = np.flatnonzero(self.areas[LV])
        taper = (self.areas[RV:, held].sum(0) * (held - held.mean())).sum()
        return held[::-1] if taper > 0 else held

    @cached_property
    def apex_direction(self) -> int:
        """+1 where the slices run from base to apex, else -1."""
        return -1 if self.lv_slices[0] > self.lv_slices[-1] else 1

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """(slices,) distance from the LV's most basal slice towards the apex. A lone slice counts as mid-LV."""
        if len(self.labels) == 1:
            return np.array([self.length_mm / 2])
        return (np.arange(len(self.labels)) - self.lv_slices[0]) * self.apex_direction * self.gap_mm

    @cached_property
    def length_mm(self) -> float:
        """From the LV's most basal slice to its most apical, or a usual length where too few slices show it."""
        return float(np.ptp(self.lv_slices) * self.gap_mm) if len(self.lv_slices) > 2 else 80.0

    @cached_property
    def is_covered(self) -> bool:
        """Whether the slices seem to hold the LV from base to apex."""
        areas, apex = self.areas[LV], self.lv_slices[-1]
        ends_early = apex in (0, len(areas) - 1) and areas[apex] > _MOST_APICAL_SHARE * areas.max()
        return not ends_early and (np.ptp(self.lv_slices) + 1) * self.gap_mm >= _LEAST_LENGTH_MM

    @cached_property
    def walls(self) -> np.ndarray:
        """(n, 24): the `wall_thickness` of each of `lv_slices`."""
        return np.array([self.wall_thickness(index) for index in self.lv_slices])

    def wall_thickness(self, index: int) -> np.ndarray:
        """(24,) millimetres of myocardium along rays from the middle of one slice's cavity, the first to the RV."""
        plane = self.labels[index]
        centre = self.grid.to_mm(np.argwhere(plane == LV).mean(0)[::-1])
        angles = self.pose.angle + np.pi + 2 * np.pi * np.arange(_RAY_COUNT) / _RAY_COUNT
        rays = np.stack([np.cos(angles), np.sin(angles)], -1)[:, None] * _RAY_RADII_MM[:, None]
        columns, rows = np.moveaxis(self.grid.to_pixels(centre + rays), -1, 0)
        muscle = ndimage.map_coordinates((plane == MYOCARDIUM).astype(np.float32), [rows, columns], order=1)
        return muscle.sum(1) * (_RAY_RADII_MM[1] - _RAY_RADII_MM[0])
