"""Slices and images that do not follow the beat of the others. The slices must be in step."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.mending.comparing import average, middle, of_neighbours, ratio
from PhaseFlowCore.heart.mending.views import Views

# A sick heart's slice must not be remade, so each limit lies well past ACDC's worst training slice, in its comment.
_MOST_ECHO = 0.26  # 0.19 above the neighbours'
_MOST_SPILL, _MOST_SPILL_RATIO = 0.2, 1.8  # never both
_MOST_JUMP = 0.85  # 0.57
_MOST_MISFIT = 0.2
_MOST_RUNS, _MOST_WRONG_SHARE = 5, 0.2
_FEWEST_SLICES = 3


def mixed_slices(views: Views) -> np.ndarray:
    """(slices,): each image holds parts of several phases, or the slice repeats itself while the others do not."""
    views = views.without(~views.timed[:, None])
    if views.usable.any(1).sum() < _FEWEST_SLICES:
        return np.zeros(len(views.usable), bool)
    echoes, spill = _echoes(views), _spill(views)
    spilled = spill > np.maximum(_MOST_SPILL, _MOST_SPILL_RATIO * of_neighbours(spill))
    # Motion of less than a pixel stays alike for long, so an echo must rise again after a fall.
    echoed = echoes > _MOST_ECHO + np.maximum(of_neighbours(echoes), np.fmin.accumulate(echoes, axis=1))
    return spilled.any(1) | echoed.any(1)


def wrong_phases(views: Views) -> np.ndarray:
    """(slices, t): images that the beat leaps to and from. A whole slice, if many do or if its beat is broken."""
    wrong = np.zeros(views.usable.shape, bool)
    judged = views.timed
    if judged.sum() < _FEWEST_SLICES:
        return wrong
    apart = np.where(judged[:, None, None], views.distances, np.nan)
    apart = ratio(apart, average(apart.reshape(len(apart), -1), 1)[:, None, None])
    for index, expected in zip(np.flatnonzero(judged), of_neighbours(apart)[judged], strict=True):
        frames = np.flatnonzero(views.usable[index])
        own, expected = apart[index][np.ix_(frames, frames)], expected[np.ix_(frames, frames)]
        # A slice may be a frame ahead of its neighbours, so their largest step nearby is allowed.
        allowed = ndimage.maximum_filter1d(np.nan_to_num(np.diagonal(expected, 1), nan=np.inf), 3) + _MOST_JUMP
        runs = np.split(np.arange(len(frames)), 1 + np.flatnonzero(np.diagonal(own, 1) > allowed))
        if len(runs) > 1:
            misfit = middle(np.abs(own - expected), axis=1)
            found = [frame for run in runs if average(misfit[run]) > _MOST_MISFIT for frame in frames[run]]
            broken = len(runs) > _MOST_RUNS or len(found) > _MOST_WRONG_SHARE * len(frames)
            wrong[index, frames if broken else found] = True
    return wrong


def _spill(views: Views) -> np.ndarray:
    """(slices, 2): how much of the beat shows in the stillest tissue in line with the LV, down and across.

    Lines of k-space from another phase spread the heart's motion along the phase-encode axis.
    """
    count = views.usable.shape[1]
    wave = np.exp(2j * np.pi * np.arange(count) / count).astype(np.complex64)
    line = views.left.max(0) >= 0.5 * views.left.max()
    spill = np.full((len(views.usable), 2), np.nan)
    for index in np.flatnonzero(views.usable.any(1)):
        motion = views.motion[index, views.usable[index]]
        noise = middle(np.diff(motion, axis=0) ** 2) * len(motion)
        beat = np.sqrt((np.abs(np.tensordot(wave[views.usable[index]], motion, 1)) ** 2 - noise).clip(0))
        floors = middle(beat[:, line.any(0)], 0, 0.25).mean(), middle(beat[line.any(1)], 1, 0.25).mean()
        spill[index] = ratio(np.array(floors), middle(beat[views.region], share=0.9))
    return spill


def _echoes(views: Views) -> np.ndarray:
    """(slices, t): how alike a slice's changes from frame to frame are to its own, that many frames later."""
    count = views.usable.shape[1]
    echoes = np.full((len(views.usable), count), np.nan)
    for index, usable in enumerate(views.usable):
        fine = (views.motion[index] - ndimage.uniform_filter(views.motion[index], (0, 5, 5)))[:, views.region]
        changes = np.diff(fine, axis=0) * (usable[1:] & usable[:-1])[:, None]
        products = changes @ changes.T
        sizes = np.sqrt(np.outer(np.diagonal(products), np.diagonal(products)))
        for lag in range(2, count - 1 - max(3, count // 5)):
            echoes[index, lag] = _steady_mean(ratio(np.diagonal(products, lag), np.diagonal(sizes, lag)))
    return echoes


def _steady_mean(values: np.ndarray) -> float:
    """NaN where over a third is missing, as the rest shows another part of the beat than the neighbours' does."""
    return float(np.nanmean(values)) if 3 * np.isnan(values).sum() <= len(values) else np.nan
