"""What one run gives. No torch."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.summary import Summary
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack


@dataclass(frozen=True, eq=False)
class Result:
    """A synthetic heartbeat: a prediction, never a measurement."""

    cine: np.ndarray
    """(x, y, z, t) in the input's grid, axis order, type and units. Frame 0 is the input."""
    labels: np.ndarray
    """(x, y, z, t) uint8: 1 RV cavity, 2 LV myocardium, 3 LV cavity."""
    displacement: DisplacementSequence
    curves: Curves
    summary: Summary
    """The content of summary.json."""
    ed: Stack
    """The stack that was set in motion, with the geometry of `cine` and `labels`."""
