"""What a normally contracting heart of this shape would do, segment by segment."""

import numpy as np
import torch

from PhaseFlowCore.figures.strain import segment_strains
from PhaseFlowCore.figures.thickness import cast_rays
from PhaseFlowCore.geometry.field import joined
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.motion.spatial.gains import Gains
from PhaseFlowCore.motion.spatial.rendering import saved_fields
from PhaseFlowCore.motion.spatial.rig import Rig

_NORMAL_EFS = np.array([61.0, 55.0])
# How much the motion of normal hearts differs in strength: EFs from about 50 to 72.
_STRENGTH_SPREAD = 0.13
_DRAWS = 20
_RANGE_IN_SD = 2.0


def expected_strain(rig: Rig, wall: Wall) -> np.ndarray | None:
    """(2, 16): the range of circumferential strain at ES, over beats drawn from the flow. None without a flow."""
    if rig.flow.refiner is None:
        return None
    ratios, generator, layout = 1 - _NORMAL_EFS / 100, torch.Generator().manual_seed(0), rig.anchor.layout
    expected = rig.expect(*ratios)
    normal = Gains(rig).meet(rig.likeliest(expected), ratios)
    strengths = 1 + _STRENGTH_SPREAD * 3**0.5 * np.linspace(-1, 1, _DRAWS)
    draws = joined([normal.scaled(strength) + rig.departure(expected, generator) for strength in strengths.tolist()])
    at_ed = cast_rays(rig.anchor.anatomy.labels.T, layout.affine, wall)
    strains = segment_strains(saved_fields(draws.integrated(), layout)[0], at_ed, wall).circumferential
    return strains.mean(0) + _RANGE_IN_SD * np.array([[-1], [1]]) * strains.std(0, ddof=1)
