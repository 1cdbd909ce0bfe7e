"""How many frames a beat lasts, in a cine that holds more than one."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.mending.comparing import average, middle, ratio
from PhaseFlowCore.heart.mending.views import Views

_SHORTEST = 5
_MOST_RATE_CHANGE = 0.25
_LEAST_REPETITION, _LEAST_BRIEF_REPETITION = 0.3, 0.52
# Two beats repeat as well as one does, so the first peak that is this high beside the highest is taken.
_RIVAL_SHARE = 0.7


def beat_lengths(views: Views) -> np.ndarray | None:
    """(slices,) frames in one beat of each slice, or None if the cine does not repeat itself."""
    count = views.usable.shape[1]
    alike = _repetition(views)
    lags = np.arange(count)
    # Near frames are alike in any cine. A beat is over only after the motion has once run backwards.
    backwards = np.fmin.accumulate(average(alike)) < 0
    alike[:, ~backwards | (lags < _SHORTEST) | (count - lags < np.maximum(3, 0.15 * lags))] = np.nan
    # Each slice is another stretch of time, at its own rate.
    loose = np.stack([np.fmax.reduce(alike[:, np.abs(lags - lag) <= 0.1 * lag], axis=1) for lag in lags], axis=1)
    pooled = np.nan_to_num(middle(loose[views.has_lv] if views.has_lv.any() else loose, share=0.4))
    # A single beat that starts in mid-systole also ends in it, and so repeats itself a little.
    pooled[(lags > 0.6 * count) & (pooled < _LEAST_BRIEF_REPETITION)] = 0
    if pooled.max() < _LEAST_REPETITION:
        return None
    first = int(np.argmax(pooled >= _RIVAL_SHARE * pooled.max()))
    usual = first + pooled[first : round(1.4 * first)].argmax()
    for _ in range(2):
        near = np.nan_to_num(alike) * (np.abs(lags - usual) <= _MOST_RATE_CHANGE * usual + 0.5)
        clear = near.max(1) >= min(_LEAST_REPETITION, near.max())
        usual = np.quantile(near.argmax(1)[clear], 0.5, method="lower")
    return np.where(clear, near.argmax(1), usual)


def barely_repeated(views: Views) -> int | None:
    """The frames in a beat, if the cine ends with a few that are like its first. Too few for `beat_lengths`."""
    count = views.usable.shape[1]
    lags = np.arange(max(_SHORTEST, round(0.8 * count)), count)
    apart = [average(np.diagonal(views.distances, lag, 1, 2).ravel()) for lag in (1, *lags)]
    closest = int(np.nan_to_num(apart[1:], nan=np.inf).argmin()) if len(lags) else 0
    return int(lags[closest]) if len(lags) and apart[1 + closest] < apart[0] and lags[closest] < count - 1 else None


def _repetition(views: Views) -> np.ndarray:
    """(slices, t): how alike, from -1 to 1, a slice's motion is to its own motion each number of frames later.

    It compares changes over a few frames, which breathing sways far less than it does the images themselves.
    """
    smooth = ndimage.gaussian_filter(views.motion, (0, 0, 1, 1), truncate=2)[:, :, views.region]
    alike = np.full((2, *views.usable.shape), np.nan)
    for index, usable in enumerate(views.usable):
        if usable.sum() > _SHORTEST:
            step = max(_usual_gap(usable), _quick_lag(views.distances[index]))
            alike[0, index] = _concordance(smooth[index], usable, step)
            if views.has_lv[index]:
                alike[1, index] = _concordance(views.areas[index, :, None], usable, step)
    return average(alike, weights=np.array([0.7, 0.3])[:, None, None])


def _usual_gap(usable: np.ndarray) -> int:
    return int(np.bincount(np.diff(np.flatnonzero(usable))).argmax())


def _quick_lag(distances: np.ndarray) -> int:
    """The frames in which the heart makes half of its usual change, but no more than a twelfth of all."""
    by_lag = np.array([average(np.diagonal(distances, lag)) for lag in range(1 + len(distances) // 12)])
    return int(np.flatnonzero(by_lag <= 0.6 * average(distances.ravel()))[-1:].sum())


def _concordance(vectors: np.ndarray, usable: np.ndarray, step: int) -> np.ndarray:
    known = usable[step:] & usable[:-step]
    changes = (vectors[step:] - vectors[:-step]) * known[:, None]
    products = changes @ changes.T
    energy = np.diagonal(products)
    lags = len(changes) - 1 + np.arange(len(changes))
    shared = np.array([np.trace(products, lag) for lag in range(len(changes))])
    both = (np.correlate(energy, known, "full") + np.correlate(known, energy, "full"))[lags]
    # As if two more frames had disagreed, so that a short or quiet overlap proves little.
    doubt = 2 * energy.sum() / max(1, known.sum())
    return np.append(ratio(2 * shared, np.where(both > 0, both + doubt, 0)), np.full(step, np.nan))
