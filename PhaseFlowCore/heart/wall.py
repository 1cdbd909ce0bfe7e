"""The LV's own frame, in which its wall is divided into segments. No torch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Wall:
    """In RAS millimetres, so that it holds however the image is stored."""

    centres: np.ndarray
    """(n, 3): the middle of the cavity at ED in each slice that shows it, from base to apex."""
    septum: np.ndarray
    """(3,) unit vector within the slices' plane, towards the middle of the septum."""
    inferior: np.ndarray
    """(3,) unit vector within that plane, at a right angle to `septum`, towards the inferior wall."""

    @property
    def levels(self) -> np.ndarray:
        """(n,): 0 basal, 1 mid, 2 apical, by thirds. A lone slice counts as mid."""
        count = len(self.centres)
        return (3 * np.arange(count) + 1) // count

    def directions(self, angles: np.ndarray) -> np.ndarray:
        """(..., 3) unit vectors, `angles` radians from mid-septum towards the inferior wall."""
        return np.cos(angles)[..., None] * self.septum + np.sin(angles)[..., None] * self.inferior
