"""An acquired stack with its anatomy: what a method sets in motion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.measures import trusted_measures
from PhaseFlowCore.imaging.stack import Stack


@dataclass(frozen=True, eq=False)
class Anchor:
    stack: Stack
    layout: Layout
    planes: Tensor
    """(slices, 1, rows, columns): the image, on the host."""
    anatomy: Anatomy

    @cached_property
    def closeup(self) -> Closeup:
        return Closeup.of(self.anatomy, self.planes[:, 0].numpy())

    @cached_property
    def measures(self) -> np.ndarray:
        return trusted_measures(self.anatomy)
