"""The LV's own frame, in which its wall is divided into the AHA's segments. It needs no torch."""

from dataclasses import dataclass

import numpy as np

THINNEST_WALL_MM = 0.6
CLOSED_RING = 0.95
"""The fraction of directions in which a slice must have wall to count for the segments."""


@dataclass(frozen=True, eq=False)
class Wall:
    """It is in RAS millimetres, so that it holds however the image is stored."""

    centres: np.ndarray
    """(n, 3): the middle of the cavity at ED in each slice that shows it, from base to apex."""
    septum: np.ndarray
    """The (3,) unit vector within the slices' plane that points to the middle of the septum."""
    inferior: np.ndarray
    """The (3,) unit vector within that plane, at a right angle to `septum`, that points to the inferior wall."""
    levels: np.ndarray
    """(n,): 0 for a basal slice, 1 for a mid-ventricular and 2 for an apical one, or -1 if its ring is open."""

    def directions(self, angles: np.ndarray) -> np.ndarray:
        """Return (..., 3) unit vectors, `angles` radians from mid-septum towards the inferior wall."""
        return np.cos(angles)[..., None] * self.septum + np.sin(angles)[..., None] * self.inferior
