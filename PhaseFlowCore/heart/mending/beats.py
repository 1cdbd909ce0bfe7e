"""One beat of each slice, in step, out of a cine that holds several or that ran without an ECG."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.mending.comparing import average, middle, ratio
from PhaseFlowCore.heart.mending.periods import barely_repeated, beat_lengths
from PhaseFlowCore.heart.mending.rhythm import Rhythm
from PhaseFlowCore.heart.mending.views import Views

# The step from a beat's last frame to its first, over the largest steps within it.
_MOST_SEAM = 1.6


@dataclass(frozen=True, eq=False)
class Beat:
    frames: np.ndarray
    """(slices, t): the input's frame for each cell."""
    views: Views
    """Of those cells."""
    rhythm: Rhythm
    """Of those cells, before a free-running cine's were brought into step."""
    length: float | None
    """The input's frames in one beat, if it repeats itself."""
    free_running: bool
    is_whole: bool = True

    @classmethod
    def of(cls, views: Views) -> "Beat":
        """A gated beat keeps its frames, and the first of several is taken. A free-running one starts at ED."""
        slices, count = views.usable.shape
        lengths = beat_lengths(views)
        if lengths is not None:
            frames, rhythm = _cut(views, lengths, np.zeros(slices, int))
            if not rhythm.is_in_step:
                return cls._brought_into_step(views, lengths)
            return cls(frames, views.showing(frames), rhythm, _median(lengths), free_running=False)
        gated = cls(np.indices((slices, count))[1], views, Rhythm.of(views), None, free_running=False)
        # A gated beat can end as it began, so a slight overlap counts only if it shows slices that are not in step.
        if not gated.rhythm.is_in_step and (length := barely_repeated(views)):
            beat = cls._brought_into_step(views, np.full(slices, length))
            if beat.rhythm.is_free_running:
                return beat
        return cls._brought_into_step(views, None) if gated.rhythm.is_free_running else gated

    @classmethod
    def _brought_into_step(cls, views: Views, lengths: np.ndarray | None) -> "Beat":
        if lengths is None:
            frames, rhythm = np.indices(views.usable.shape)[1], Rhythm.of(views)
        else:
            starts = np.array([_calmest_start(views, *each) for each in enumerate(lengths)])
            frames, rhythm = _cut(views, lengths, starts)
        frames = rolled(frames, rhythm.delays)
        frames = np.roll(frames, -fullest_frame(views.showing(frames)), axis=1)
        return cls(frames, views.showing(frames), rhythm, _median(lengths), True, lengths is not None or _closes(views))


def rolled(table: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """(slices, t), each slice starting `delays` frames later."""
    return np.take_along_axis(table, (np.arange(table.shape[1]) + delays[:, None]) % table.shape[1], axis=1)


def fullest_frame(views: Views, among: np.ndarray | None = None) -> int:
    """The frame, of those `among` (t,) bool, in which the LV is largest. A slice's gaps are bridged."""
    frames = np.arange(views.usable.shape[1])
    volume = np.zeros(len(frames))
    for areas, usable in zip(views.areas, views.usable, strict=True):
        if usable.any():
            volume += np.interp(frames, frames[usable], areas[usable], period=len(frames))
    volume = ndimage.convolve1d(volume, [0.1, 0.8, 0.1], mode="wrap")
    return int(np.where(True if among is None else among, volume, -1).argmax())


def _cut(views: Views, lengths: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, Rhythm]:
    """(slices, t): the nearest real frame for each phase; where that is not usable, that phase of another beat."""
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
    return frames, Rhythm.of(replace(beat, images=steady))


def _calmest_start(views: Views, index: int, length: int) -> int:
    """Of the beat that is most complete, ends where it began, and lies at the slice's usual depth of breath."""
    apart = views.distances[index]
    seam = np.nan_to_num(np.diagonal(apart, length), nan=np.nan_to_num(average(apart.ravel())))
    strange = np.where(views.usable[index], average(apart), 10)
    return int((seam + 2 * np.convolve(strange, np.ones(length) / length, "valid")[:-1]).argmin())


def _median(lengths: np.ndarray | None) -> float | None:
    return None if lengths is None else float(np.median(lengths))


def _closes(views: Views) -> bool:
    steps = middle(np.diagonal(views.distances, 1, 1, 2), axis=1, share=0.75)
    return not middle(ratio(views.distances[:, 0, -1], steps)) > _MOST_SEAM
