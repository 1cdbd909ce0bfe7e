"""What the checks measure on a labelled stack, each thing once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

_RADII_ACROSS = 3.2
_MOST_PIXELS = 170


@dataclass(frozen=True, eq=False)
class Closeup:
    """Arrays are of the slices that hold LV cavity, from base to apex, in a box around the heart."""

    anatomy: Anatomy
    image: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, anatomy: Anatomy, image: np.ndarray) -> "Closeup":
        """`image` is finite, and shaped like the labels."""
        pose = anatomy.pose
        box = anatomy.grid.covering(Grid.square(pose.centre, _RADII_ACROSS * pose.radius_mm / 64, 64))
        step = 1 + max(side.stop - side.start for side in box) // _MOST_PIXELS
        rows, columns = (slice(side.start, side.stop, step) for side in box)
        return cls(anatomy, image[anatomy.lv_slices, rows, columns], anatomy.labels[anatomy.lv_slices, rows, columns])

    @cached_property
    def areas(self) -> np.ndarray:
        """(4, slices) square millimetres."""
        return self.anatomy.areas[:, self.anatomy.lv_slices]

    @cached_property
    def outer_areas(self) -> np.ndarray:
        """(slices,) of the LV with its wall."""
        return self.areas[LV] + self.areas[MYOCARDIUM]

    @property
    def width_mm(self) -> float:
        """Of the LV with its wall, where it is widest."""
        return float(2 * np.sqrt(self.outer_areas.max() / np.pi))

    @property
    def length_mm(self) -> float:
        return len(self.labels) * self.anatomy.gap_mm

    @property
    def middle(self) -> slice:
        return slice(len(self.labels) // 5, len(self.labels) * 2 // 3 + 1)

    @cached_property
    def ring(self) -> tuple[float, float]:
        """In most of the larger slices: the share of the cavity's rim that is wall, and its length over its width."""
        larger = np.flatnonzero(self.areas[LV] > self.areas[LV].max() / 2)
        chosen = larger[:: 1 + len(larger) // 12]
        shapes = [cavity_shape(self.labels[index], self.anatomy.grid.spacing) for index in chosen]
        enclosure, elongation = np.median(shapes, axis=0)
        return float(enclosure), float(elongation)


def cavity_shape(labels: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Of one slice: the share of the cavity's rim that is myocardium, and its long diameter over its short one."""
    cavity = labels == LV
    if not cavity.any():
        return 0.0, 1.0
    rim = labels[~inner(~cavity) & ~cavity]
    points = np.array(np.divmod(np.flatnonzero(cavity), cavity.shape[1])) * spacing[::-1, None]
    narrow, wide = np.linalg.eigvalsh(np.cov(points, bias=True) + np.eye(2))
    return float(np.mean(rim == MYOCARDIUM)) if rim.size else 0.0, float(np.sqrt(wide / narrow))


def inner(region: np.ndarray) -> np.ndarray:
    """(..., rows, columns) `region` without its outermost pixels."""
    kept = region.copy()
    kept[..., 1:, :] &= region[..., :-1, :]
    kept[..., :-1, :] &= region[..., 1:, :]
    kept[..., 1:] &= region[..., :-1]
    kept[..., :-1] &= region[..., 1:]
    return kept


def core_of(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The values away from the edge of `region`, or all of a thin one's."""
    core = inner(region)
    return image[core if np.count_nonzero(core) > np.count_nonzero(region) / 5 else region]
