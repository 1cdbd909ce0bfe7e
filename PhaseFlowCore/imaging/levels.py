"""Evenly spaced levels for slices that may be missing or uneven. Needs numpy alone."""

from statistics import median_low

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.notices import Notice

_ON_LEVEL_SHARE_OF_STEP = 0.15
_MOST_MISSING_IN_A_ROW = 2
_WIDEST_GAP_MM = 36


def even_levels(depths: np.ndarray) -> tuple[np.ndarray, list[dict[int, float]], list[str]]:
    """For distinct, ascending `depths` in millimetres: levels at the usual distance from the first to the last,
    each level's weights by slice index (one slice, or its two neighbours), and warnings.
    """
    if len(depths) == 1:
        return depths, [{0: 1.0}], []
    gaps = np.diff(depths)
    step = median_low(gaps)
    if gaps.max() > min((_MOST_MISSING_IN_A_ROW + 1.5) * step, _WIDEST_GAP_MM):
        raise InputError(
            f"The slices leave a gap of {gaps.max():.0f} mm, too wide to fill; add the missing slices, "
            "or leave out the stray series."
        )
    levels = np.linspace(depths[0], depths[-1], round((depths[-1] - depths[0]) / step) + 1)
    weights = [_weights(depths, level, step) for level in levels]
    filled = [str(index) for index, neighbours in enumerate(weights) if len(neighbours) > 1]
    warning = (
        f"Slices are missing or unevenly spaced, so {len(filled)} of {len(levels)} were interpolated from their "
        f"neighbours (slice {', '.join(filled)}, counted from 0); the volumes are less certain."
    )
    return levels, weights, [Notice("slices_interpolated", warning)] if filled else []


def _weights(depths: np.ndarray, level: float, step: float) -> dict[int, float]:
    nearest = int(np.abs(depths - level).argmin())
    if abs(depths[nearest] - level) <= _ON_LEVEL_SHARE_OF_STEP * step:
        return {nearest: 1.0}
    above = int(np.searchsorted(depths, level))
    share = float((level - depths[above - 1]) / (depths[above] - depths[above - 1]))
    return {above - 1: 1 - share, above: share}
