"""The heart in one labelled stack: its pose, its extent from base to apex, and the measures that priors use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

USUAL_RADIUS_MM = 62.0
# Where the labels show no RV, a heart is taken to reach this many times as far as its LV.
_RADIUS_PER_LV_RADIUS = 1.45

_LEAST_LENGTH_MM = 50
_MOST_APICAL_FRACTION = 0.6
_RAY_COUNT = 24
_RAY_RADII_MM = np.arange(0.25, 70, 0.5)

MID_LV_MEASURES = ("lv_area_mm2", "rv_area_mm2", "myocardium_area_mm2", "thickest_wall_mm", "thinnest_wall_mm")
MEASURES = (*MID_LV_MEASURES, "lv_ml", "rv_ml", "myocardium_ml")
_FLOORS = np.array([50, 50, 50, 1, 1, 2, 2, 2])


@dataclass(frozen=True, eq=False)
class Pose:
    """Where the heart lies in the slices, which way it faces, and how large it is."""

    centre: np.ndarray
    """(2,) millimetres: the middle of both ventricles' outline."""
    angle: float
    """Radians: the direction from the RV to the LV."""
    radius_mm: float = USUAL_RADIUS_MM
    """Of the circle about `centre` that holds both ventricles."""

    @classmethod
    def of(cls, labels: np.ndarray, grid: Grid) -> "Pose":
        """Return the pose of (slices, rows, columns) labels that hold some heart."""
        outline = grid.to_mm(np.argwhere(labels.any(0))[:, ::-1])
        left, right = (side.sum(0, dtype=np.uint16) for side in (labels >= MYOCARDIUM, labels == RV))
        x, y = grid.axes @ (_centroid(left) - _centroid(right) if left.any() and right.any() else [1.0, 0.0])
        angle = float(np.arctan2(y, x))
        turn = Grid.square(np.zeros(2), 1, 1, angle).axes
        centre = turn @ np.percentile(outline @ turn, (0.5, 99.5), axis=0).mean(0)
        lv_radius = np.sqrt(np.count_nonzero(left) * grid.spacing.prod() / np.pi)
        radius = max(np.percentile(np.linalg.norm(outline - centre, axis=1), 99.5), _RADIUS_PER_LV_RADIUS * lv_radius)
        return cls(centre, angle, float(radius))

    def neighbour_step(self, gap_mm: float) -> int:
        """Return how many slices make about 9 mm, or as much less as this heart is smaller than an adult's."""
        return max(1, round(9 * self.radius_mm / USUAL_RADIUS_MM / gap_mm - 0.15))

    def view(self, spacing_mm: float, size: int) -> Grid:
        """Return a square grid around the heart with the RV on the left, as the networks are trained to see it."""
        return Grid.square(self.centre, spacing_mm, size, self.angle)


def _centroid(counts: np.ndarray) -> np.ndarray:
    """Return (x, y) in pixels."""
    return np.array(
        [np.average(np.arange(len(profile)), weights=profile) for profile in (counts.sum(0), counts.sum(1))]
    )


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The labels of one stack, and what follows from them."""

    labels: np.ndarray
    """(slices, rows, columns) uint8, with some LV cavity. Either end may be the base."""
    grid: Grid
    gap_mm: float

    @cached_property
    def pose(self) -> Pose:
        """Return the heart's pose."""
        return Pose.of(self.labels, self.grid)

    @cached_property
    def areas(self) -> np.ndarray:
        """Return the (4, slices) square millimetres of each label."""
        counts = [np.count_nonzero(self.labels == label, axis=(1, 2)) for label in (0, RV, MYOCARDIUM, LV)]
        return np.array(counts) * self.grid.spacing.prod()

    @cached_property
    def lv_slices(self) -> np.ndarray:
        """Return the slices that hold LV cavity, from base to apex."""
        held = np.flatnonzero(self.areas[LV])
        taper = (self.areas[RV:, held].sum(0) * (held - held.mean())).sum()
        return held[::-1].copy() if taper > 0 else held

    @cached_property
    def apex_direction(self) -> int:
        """Return +1 if the slices run from base to apex, and else -1."""
        return -1 if self.lv_slices[0] > self.lv_slices[-1] else 1

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """Return each slice's distance from the LV's most basal one towards the apex. A lone slice counts as mid-LV."""
        if len(self.labels) == 1:
            return np.array([self.length_mm / 2])
        return (np.arange(len(self.labels)) - self.lv_slices[0]) * self.apex_direction * self.gap_mm

    @cached_property
    def length_mm(self) -> float:
        """Return the distance from the LV's most basal slice to its most apical, or a usual one if few show it."""
        return float(np.ptp(self.lv_slices) * self.gap_mm) if len(self.lv_slices) > 2 else 80.0

    @cached_property
    def is_covered(self) -> bool:
        """Return whether the slices seem to hold the LV from base to apex."""
        areas, apex = self.areas[LV], self.lv_slices[-1]
        ends_early = apex in (0, len(areas) - 1) and areas[apex] > _MOST_APICAL_FRACTION * areas.max()
        return not ends_early and (np.ptp(self.lv_slices) + 1) * self.gap_mm >= _LEAST_LENGTH_MM

    @cached_property
    def walls(self) -> np.ndarray:
        """Return the `wall_thickness` of each of `lv_slices`, (n, 24)."""
        return np.array([self.wall_thickness(index) for index in self.lv_slices])

    def wall_thickness(self, index: int) -> np.ndarray:
        """Return the (24,) millimetres of myocardium along rays from one slice's cavity. The first points to the RV."""
        plane = self.labels[index]
        centre = self.grid.to_mm(np.argwhere(plane == LV).mean(0)[::-1])
        angles = self.pose.angle + np.pi + 2 * np.pi * np.arange(_RAY_COUNT) / _RAY_COUNT
        rays = np.stack([np.cos(angles), np.sin(angles)], -1)[:, None] * _RAY_RADII_MM[:, None]
        columns, rows = np.moveaxis(self.grid.to_pixels(centre + rays), -1, 0)
        muscle = ndimage.map_coordinates((plane == MYOCARDIUM).astype(np.float32), [rows, columns], order=1)
        return muscle.sum(1) * (_RAY_RADII_MM[1] - _RAY_RADII_MM[0])


def trusted_measures(anatomy: Anatomy) -> np.ndarray:
    """Return `anatomy_measures` with NaN for a missing RV, and for the volumes of a heart that is not covered."""
    measures = anatomy_measures(anatomy)
    if not anatomy.is_covered:
        measures[len(MID_LV_MEASURES) :] = np.nan
    if not anatomy.areas[RV].any():
        measures[[name.startswith("rv_") for name in MEASURES]] = np.nan
    return measures


def anatomy_measures(anatomy: Anatomy) -> np.ndarray:
    """Return the logarithms of MEASURES. Areas and walls are those of the mid-LV, which even one slice shows."""
    slices = anatomy.lv_slices
    positions = anatomy.depth_mm[slices] / anatomy.length_mm if len(slices) > 2 else np.full(len(slices), 0.45)
    weights = (1 - ((positions - 0.45) / 0.42) ** 4).clip(1e-3)
    areas = np.average(anatomy.areas[[LV, RV, MYOCARDIUM]][:, slices], axis=1, weights=weights)
    walls = anatomy.walls
    walls = ((walls + np.roll(walls, 1, 1) + np.roll(walls, -1, 1)) / 3).ravel()
    order = walls.argsort()
    fractions = np.repeat(weights, len(walls) // len(slices))[order].cumsum()
    extremes = np.interp([0.95, 0.08], fractions / fractions[-1], walls[order])
    volumes = anatomy.areas[[LV, RV, MYOCARDIUM]].sum(1) * anatomy.gap_mm / 1000
    return np.log(np.maximum([*areas, *extremes, *volumes], _FLOORS))


@dataclass(frozen=True, eq=False)
class LabelledStack:
    """One frame of a study with its anatomy. It is what a method sets in motion."""

    layout: Layout
    planes: Tensor
    """The image as finite float32 (slices, 1, rows, columns), on the host."""
    anatomy: Anatomy

    @classmethod
    def of(cls, study: Study, frame: int) -> "LabelledStack":
        """Return a frame of the study, with placeholders for its missing images. Raises NoHeartError without an LV."""
        labels, layout = study.frame_labels(frame), study.layout
        if not (labels == LV).any():
            raise NoHeartError("No LV cavity is labelled at ED; give labels that show it with --mask.")
        return cls(layout, study.planes(frame), Anatomy(labels, layout.grid, layout.gap_mm))

    @cached_property
    def measures(self) -> np.ndarray:
        """Return the measures from which the priors predict the EFs."""
        return trusted_measures(self.anatomy)
