"""The sizes of the chambers over the beat."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Curves:
    """One value for each frame, (t,). Sizes are voxel counts of the labels, in `unit`."""

    unit: str
    """"ml", or "cm2" for a single slice, which has areas and no volumes."""
    time_s: np.ndarray
    phase: np.ndarray
    """Radians: 0 at ED, pi at ES."""
    lv: np.ndarray
    rv: np.ndarray
    myocardium: np.ndarray
    lv_band: np.ndarray | None
    """(2, t): the lower and upper LV curve that the 90% EF interval implies. None where there is no interval."""
    measured_lv: np.ndarray | None
    """A cine input's own LV curve, aligned at ED and resampled to these frames."""
    acquired: np.ndarray | None = None
    """Bool: the frames of which every image is real. None: frame 0 alone."""
    is_timed: bool = True
    """False for a measured ED and ES alone, whose `time_s` only puts them in order."""
