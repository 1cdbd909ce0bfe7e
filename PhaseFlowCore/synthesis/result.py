"""What one synthesis gives. No torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack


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


@dataclass(frozen=True, eq=False)
class Synthesis:
    """A synthetic heartbeat: a prediction, never a measurement."""

    cine: np.ndarray
    """(x, y, z, t) in the input's grid, axis order, type and units. Frame 0 is the input."""
    labels: np.ndarray
    """(x, y, z, t) uint8: 1 RV cavity, 2 LV myocardium, 3 LV cavity."""
    displacement: DisplacementSequence
    curves: Curves
    summary: dict[str, Any]
    """The content of summary.json."""
    ed: Stack
    """The stack that was set in motion, with the geometry of `cine` and `labels`."""

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, exports: Iterable[str] = ()) -> None:
        """Write the result files into `folder`, all or none. `exports` adds any of "seq.nrrd", "mp4" and "dicom".

        A different result there is replaced only with `overwrite`. Other files are never touched.
        """
        from PhaseFlowCore.synthesis.saving import save  # It imports this module.

        save(self, Path(folder).expanduser(), overwrite=overwrite, exports=exports)
