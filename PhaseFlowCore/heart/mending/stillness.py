"""Slices with no beat."""

import numpy as np

from PhaseFlowCore.heart.mending.comparing import average, nearest, ratio
from PhaseFlowCore.heart.mending.views import Views

# Shares of the strongest slice's motion. Real tissue moves even where it does not contract.
_STILL_SHARE, _BEATING_SHARE = 0.1, 0.35
_LEAST_BEAT = 0.1


def still_slices(views: Views) -> np.ndarray:
    """(slices,): an LV that stands still, next to one that beats well. Towards a scar or the apex, a beat fades."""
    beat = np.where(views.has_lv, views.beat, np.nan)
    strongest = np.fmax.reduce(beat)
    still = beat < _STILL_SHARE * strongest
    for index in np.flatnonzero(still).tolist():
        beside = nearest(index, np.flatnonzero(beat >= _STILL_SHARE * strongest))[0]
        # Two frames close in time are alike in any slice, so the neighbour is judged on the same frames.
        frames = np.ix_(views.usable[index], views.usable[index])
        share = ratio(average(views.distances[beside][frames].ravel()), average(views.distances[beside].ravel()))
        still[index] = beat[beside] * np.minimum(share, 1) > max(_LEAST_BEAT, _BEATING_SHARE * strongest)
    return still
