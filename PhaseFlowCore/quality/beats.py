"""Sort a cine that holds several beats, or that ran without ECG gating, into one beat."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.quality.timing import Synchrony
from PhaseFlowCore.quality.views import Views, by_lag, nan_mean, nan_quantile, ratio

_SHORTEST = 5
_MOST_RATE_CHANGE = 0.25
_LEAST_REPETITION, _LEAST_BRIEF_REPETITION = 0.3, 0.52
# Two beats repeat as well as one does, so the first peak that is this high beside the highest is taken.
_RIVAL_FRACTION = 0.7

# The step from a beat's last frame to its first, over the largest steps within it.
_MOST_SEAM = 1.6


def beat_lengths(views: Views) -> np.ndarray | None:
    """Return the (slices,) frames in one beat, or None if the cine does not repeat itself."""
    count = views.usable.shape[1]
    alike = _repetition(views)
    lags = np.arange(count)
    # Near frames are alike in any cine. A beat is over only after the motion has once run backwards.
    backwards = np.fmin.accumulate(nan_mean(alike)) < 0
    alike[:, ~backwards | (lags < _SHORTEST) | (count - lags < np.maximum(3, 0.15 * lags))] = np.nan
    # Each slice is another stretch of time, at its own rate.
    loose = np.stack([np.fmax.reduce(alike[:, np.abs(lags - lag) <= 0.1 * lag], axis=1) for lag in lags], axis=1)
    pooled = np.nan_to_num(nan_quantile(loose[views.has_lv] if views.has_lv.any() else loose, fraction=0.4))
    # A single beat that starts in mid-systole also ends in it, and so repeats itself a little.
    pooled[(lags > 0.6 * count) & (pooled < _LEAST_BRIEF_REPETITION)] = 0
    if pooled.max() < _LEAST_REPETITION:
        return None
    first = int(np.argmax(pooled >= _RIVAL_FRACTION * pooled.max()))
    usual = first + pooled[first : round(1.4 * first)].argmax()
    for _ in range(2):
        near = np.nan_to_num(alike) * (np.abs(lags - usual) <= _MOST_RATE_CHANGE * usual + 0.5)
        clear = near.max(1) >= min(_LEAST_REPETITION, near.max())
        usual = np.quantile(near.argmax(1)[clear], 0.5, method="lower")
    return np.where(clear, near.argmax(1), usual)


def barely_repeated(views: Views) -> int | None:
    """Return the frames in a beat if the cine ends with a few that are like its first, too few for `beat_lengths`."""
    count = views.usable.shape[1]
    apart, shortest = nan_mean(by_lag(views.distances), (0, 2)), max(_SHORTEST, round(0.8 * count))
    closest = int(np.where((np.arange(count) >= shortest) & (apart < apart[1]), apart, np.inf).argmin())
    return closest if 0 < closest < count - 1 else None


def _repetition(views: Views) -> np.ndarray:
    """Return the (slices, t) autocorrelation of each slice's motion by lag, from -1 to 1.

    It compares changes over a few frames, which breathing affects far less than it does the images themselves.
    """
    smooth = ndimage.gaussian_filter(views.motion, (0, 0, 1, 1), truncate=2)[:, :, views.region]
    alike = np.full((2, *views.usable.shape), np.nan)
    for index, usable in enumerate(views.usable):
        if usable.sum() > _SHORTEST:
            usual_gap = int(np.bincount(np.diff(np.flatnonzero(usable))).argmax())
            step = max(usual_gap, _quick_lag(views.distances[index]))
            alike[0, index] = _concordance(smooth[index], usable, step)
            if views.has_lv[index]:
                alike[1, index] = _concordance(views.areas[index, :, None], usable, step)
    return nan_mean(alike, weights=np.array([0.7, 0.3])[:, None, None])


def _quick_lag(distances: np.ndarray) -> int:
    """Return the lag over which the heart makes about half of its usual change, up to a twelfth of the frames."""
    apart = nan_mean(by_lag(distances), 1)[: 1 + len(distances) // 12]
    return int(np.flatnonzero(apart <= 0.6 * nan_mean(distances, None))[-1:].sum())


def _concordance(vectors: np.ndarray, usable: np.ndarray, step: int) -> np.ndarray:
    known = usable[step:] & usable[:-step]
    changes = (vectors[step:] - vectors[:-step]) * known[:, None]
    products = changes @ changes.T
    energy = np.diagonal(products)
    shared, both = np.nansum(by_lag(np.stack([products, np.outer(energy, known) + np.outer(known, energy)])), axis=2)
    # As if two more frames had disagreed, so that a short or quiet overlap proves little.
    doubt = 2 * energy.sum() / max(1, known.sum())
    return np.append(ratio(2 * shared, np.where(both > 0, both + doubt, 0)), np.full(step, np.nan))


@dataclass(frozen=True, eq=False)
class SortedBeat:
    """One beat of each slice, in step."""

    frames: np.ndarray
    """(slices, t): the input's frame for each cell."""
    views: Views
    """The views of those cells."""
    synchrony: Synchrony
    """The synchrony of those cells, before a free-running cine's were brought into step."""
    length: float | None
    """The input's frames in one beat, if it repeats itself."""
    free_running: bool
    is_whole: bool = True

    @classmethod
    def of(cls, views: Views, is_gated: bool) -> "SortedBeat":
        """Keep a gated beat's frames, take the first of several beats, or bring a free-running cine into step.

        A free-running beat starts at ED. With `is_gated`, the file has trigger times, and one beat is taken as it is.
        """
        slices, count = views.usable.shape
        lengths = beat_lengths(views)
        if lengths is not None:
            frames, synchrony = _cut(views, lengths, np.zeros(slices, int))
            if not synchrony.is_in_step:
                return cls._brought_into_step(views, lengths)
            return cls(frames, views.showing(frames), synchrony, float(np.median(lengths)), free_running=False)
        gated = cls(np.indices((slices, count))[1], views, Synchrony.of(views), None, free_running=False)
        if is_gated:
            return gated
        # A gated beat can end as it began, so a slight overlap counts only if it shows slices that are not in step.
        if not gated.synchrony.is_in_step and (length := barely_repeated(views)):
            beat = cls._brought_into_step(views, np.full(slices, length))
            if beat.synchrony.is_free_running:
                return beat
        return cls._brought_into_step(views, None) if gated.synchrony.is_free_running else gated

    @classmethod
    def _brought_into_step(cls, views: Views, lengths: np.ndarray | None) -> "SortedBeat":
        if lengths is None:
            frames, synchrony, length = np.indices(views.usable.shape)[1], Synchrony.of(views), None
        else:
            starts = np.array([_steadiest_start(views, *each) for each in enumerate(lengths)])
            (frames, synchrony), length = _cut(views, lengths, starts), float(np.median(lengths))
        frames = rolled(frames, synchrony.delays)
        frames = np.roll(frames, -_fullest_frame(views.showing(frames)), axis=1)
        return cls(frames, views.showing(frames), synchrony, length, True, length is not None or _closes(views))


def rolled(table: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Roll each slice of a (slices, t) table so that it starts its `delays` later."""
    return np.take_along_axis(table, (np.arange(table.shape[1]) + delays[:, None]) % table.shape[1], axis=1)


def _fullest_frame(views: Views) -> int:
    """Return the frame in which the LV is largest. A slice's gaps are bridged."""
    frames = np.arange(views.usable.shape[1])
    volume = np.zeros(len(frames))
    for areas, usable in zip(views.areas, views.usable, strict=True):
        if usable.any():
            volume += np.interp(frames, frames[usable], areas[usable], period=len(frames))
    volume = ndimage.convolve1d(volume, [0.1, 0.8, 0.1], mode="wrap")
    return int(volume.argmax())


def _cut(views: Views, lengths: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, Synchrony]:
    """Return the (slices, t) nearest frame to each phase, from another beat if it is unusable, and their synchrony."""
    count, total = int(np.quantile(lengths, 0.5, method="lower")), views.usable.shape[1]
    first = starts[:, None] + (np.arange(count) * lengths[:, None] / count + 0.5).astype(int) % lengths[:, None]
    frames = first
    for beats in sorted(range(-total // count, total // count + 1), key=abs):
        other = first + beats * lengths[:, None]
        usable, spare = (np.take_along_axis(views.usable, each % total, axis=1) for each in (frames, other))
        frames = np.where(~usable & spare & (other >= 0) & (other < total), other, frames)
    # Breathing leaves a beat's end unlike its start, and slices would be matched by that seam: take the drift out.
    ends = views.showing(np.stack([starts, np.minimum(starts + lengths, total - 1)], axis=1))
    drift = np.diff(ends.images, axis=1) * np.reshape(ends.usable.all(1), (-1, 1, 1, 1))
    beat = views.showing(frames)
    steady = beat.images - drift * np.linspace(0, 1, count, endpoint=False, dtype=np.float32)[:, None, None]
    return frames, Synchrony.of(replace(beat, images=steady))


def _steadiest_start(views: Views, index: int, length: int) -> int:
    """Return the first frame of the beat that is most complete, ends as it began, and has the least breathing."""
    apart = views.distances[index]
    seam = np.nan_to_num(np.diagonal(apart, length), nan=np.nan_to_num(nan_mean(apart, None)))
    atypical = np.where(views.usable[index], nan_mean(apart), 10)
    return int((seam + 2 * np.convolve(atypical, np.ones(length) / length, "valid")[:-1]).argmin())


def _closes(views: Views) -> bool:
    steps = nan_quantile(np.diagonal(views.distances, 1, 1, 2), axis=1, fraction=0.75)
    return not nan_quantile(ratio(views.distances[:, 0, -1], steps)) > _MOST_SEAM
