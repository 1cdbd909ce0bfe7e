"""Where the heart lies in the slices, and which way it faces."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.vocabulary import MYOCARDIUM, RV

USUAL_RADIUS_MM = 62.0
# Where the labels show no RV, a heart is taken to reach this many times as far as its LV.
_RADIUS_PER_LV_RADIUS = 1.45


@dataclass(frozen=True, eq=False)
class Pose:
    centre: np.ndarray
    """(2,) millimetres: the middle of both ventricles' outline."""
    angle: float
    """Radians: the direction from the RV to the LV."""
    radius_mm: float = USUAL_RADIUS_MM
    """Of the circle about `centre` that holds both ventricles."""

    @classmethod
    def of(cls, labels: np.ndarray, grid: Grid) -> "Pose":
        """From (slices, rows, columns) labels that hold some heart."""
        outline = grid.to_mm(np.argwhere(labels.any(0))[:, ::-1])
        left, right = (side.sum(0, dtype=np.uint16) for side in (labels >= MYOCARDIUM, labels == RV))
        x, y = grid.axes @ (_centroid(left) - _centroid(right)) if left.any() and right.any() else (1.0, 0.0)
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
        """A square grid around the heart with the RV on the left, so that the networks need not learn every turn."""
        return Grid.square(self.centre, spacing_mm, size, self.angle)


def _centroid(counts: np.ndarray) -> np.ndarray:
    """(x, y) in pixels."""
    return np.array(
        [np.average(np.arange(len(profile)), weights=profile) for profile in (counts.sum(0), counts.sum(1))]
    )
