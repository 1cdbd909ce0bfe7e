"""Whether frames hold more than one beat, which their span would make look like one slow one."""

import numpy as np

from PhaseFlowCore.imaging.likeness import Thumbnails
from PhaseFlowCore.notices import Notice

SEVERAL_BEATS = Notice("several_beats", "The frames hold more than one beat, so their span is not the cycle's length.")

_FEWEST_FRAMES_A_BEAT = 4
_MOST_SLICES = 4
_RETURN, _SECOND_RISE = 0.5, 0.25


def holds_several_beats(voxels: np.ndarray) -> bool:
    """`voxels` is (x, y, slices, t). Within one beat frames drift apart and together again; after it, apart again."""
    count = voxels.shape[3]
    if count < 2 * _FEWEST_FRAMES_A_BEAT:
        return False
    some = voxels[:, :, :: -(-voxels.shape[2] // _MOST_SLICES)]
    edges = Thumbnails(some).edges.reshape(some.shape[2], count, -1)
    # The median over slices and pairs, so that a spoiled image or slice decides nothing.
    unlike = 1 - edges @ edges.swapaxes(1, 2)
    pairs = (np.diagonal(unlike, lag, axis1=1, axis2=2) for lag in range(1, count - 1))
    change = np.array([np.median(values[np.isfinite(values)]) if np.isfinite(values).any() else 0 for values in pairs])
    for lag in range(_FEWEST_FRAMES_A_BEAT - 1, len(change) - 1):
        peak = change[:lag].max()
        rise, after = peak - change[0], change[lag + 1 : 2 * lag].max() - change[lag]
        if rise > max(0.25 * change[0], 0.005) and change[lag] < peak - _RETURN * rise and after > _SECOND_RISE * rise:
            return True
    return False
