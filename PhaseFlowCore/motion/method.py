"""What it takes to make a heartbeat. The product's methods and the experiment's rivals all fit here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.vocabulary import Progress


@dataclass(frozen=True, eq=False)
class Frames:
    cine: np.ndarray
    """(x, y, z, t), in the input's grid and type."""
    labels: np.ndarray
    displacement: DisplacementSequence
    counts: np.ndarray
    """(4, t) voxels of each label; the background's row is not filled."""
    phases: np.ndarray
    """(t,) radians: 0 at ED, pi at ES."""
    folded_fraction: float
    input_frame: int = 0
    """The one that is the acquired stack itself."""


class Animator(Protocol):
    """Holds whatever a method can work out about one heart before it knows the options."""

    def frames(self, beat: Beat, count: int, progress: Progress) -> Frames: ...


Method = Callable[[Model, Anchor], Animator]
