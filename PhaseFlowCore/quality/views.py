"""Small views of a cine's heart, on which every image is judged, and the comparisons that those checks share.

NaN stands for what is not known, and fails every test.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import ndimage

from PhaseFlowCore.study.layout import finite
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

FEWEST_TIMED_FRAMES = 6
_PIXEL_MM = 3.0
_MARGIN_MM = 30
_LEAST_HEART_FRACTION = 0.1
_LEAST_CAVITY_MM2 = 100
_LEAST_TIMED_BEAT = 0.25
_NEIGHBOURS = 4


@dataclass(frozen=True, eq=False)
class Views:
    """A cine around its heart at about 3 mm. Arrays are (slices, t, ...), and only `usable` cells mean anything."""

    images: np.ndarray
    """(slices, t, rows, columns) float32 at about 3 mm, each with a mean of 0 and a variance of 1."""
    labels: np.ndarray
    """Shaped like the images."""
    detail: np.ndarray
    """(slices, t): the root mean square step between the study's own pixels, in the views' units."""
    areas: np.ndarray
    """(slices, t) square millimetres of LV cavity."""
    usable: np.ndarray
    box: tuple[slice, slice]
    """The study's rows and columns that are shown."""
    spacing: np.ndarray
    """(2,) millimetres between the views' rows, and between their columns."""

    @classmethod
    def of(cls, study: Study) -> "Views":
        """Return the views of a segmented study's acquired images."""
        pixel_mm = study.layout.grid.spacing[::-1]
        down, across = steps = np.rint(_PIXEL_MM / pixel_mm).clip(1, study.images.shape[2:]).astype(int)
        box = _box(study, pixel_mm, steps)
        images, detail = [], []
        for frames, usable in zip(study.images, study.record.is_given, strict=True):
            fine = cropped(frames, box) * usable[:, None, None]
            coarse = reduce(np.add, (fine[:, row::down] for row in range(down)))
            coarse = reduce(np.add, (coarse[:, :, column::across] for column in range(across))) / int(down * across)
            coarse -= coarse.mean((1, 2), keepdims=True)
            spread = _size(coarse) + np.float32(1e-30)
            images.append(coarse / spread[:, None, None])
            detail.append(np.hypot(_size(np.diff(fine, axis=1)), _size(np.diff(fine, axis=2))) / spread)
        labels = np.ascontiguousarray(study.labels[:, :, *box][:, :, down // 2 :: down, across // 2 :: across])
        areas = study.areas[LV] * pixel_mm.prod()
        return cls(np.stack(images), labels, np.stack(detail), areas, study.record.is_given, box, steps * pixel_mm)

    @cached_property
    def heart(self) -> np.ndarray:
        """Return where each slice shows a ventricle in any frame, (slices, rows, columns)."""
        return ((self.labels > 0) & self.usable[..., None, None]).any(1)

    @cached_property
    def left(self) -> np.ndarray:
        """Return the fraction of each slice's frames in which a pixel is LV cavity or wall, (slices, rows, columns)."""
        held = np.count_nonzero((self.labels >= MYOCARDIUM) & self.usable[..., None, None], axis=1)
        return held / self.usable.sum(1).clip(1)[:, None, None]

    @cached_property
    def region(self) -> np.ndarray:
        """Return where any slice's heart moves, (rows, columns). It holds most of the atria too."""
        return ndimage.binary_dilation(self.heart.any(0), iterations=2) | ~self.heart.any()

    @cached_property
    def has_lv(self) -> np.ndarray:
        """Return the (slices,) that show a cavity in a third of their frames or more."""
        return 3 * (self.usable & (self.areas > _LEAST_CAVITY_MM2)).sum(1) > self.usable.sum(1)

    @cached_property
    def timed(self) -> np.ndarray:
        """Return the (slices,) whose timing can be judged: a beating LV in enough frames, with no long gap."""
        common = self.usable[:, 2 * self.usable.sum(0) >= self.usable.sum(0).max()]
        count = common.shape[1]
        hole = ndimage.minimum_filter1d(~common, max(4, count // 5), axis=1, mode="wrap").any(1)
        beats = self.beat > _LEAST_TIMED_BEAT * np.fmax.reduce(self.beat)
        return self.has_lv & beats & (self.usable.sum(1) >= FEWEST_TIMED_FRAMES) & ~hole

    @cached_property
    def beat(self) -> np.ndarray:
        """Return each slice's root mean square motion, or NaN for one frame. Adjacent pixels share no noise."""
        shared = np.einsum("stij,stij->sij", self.motion[:, :, 1:], self.motion[:, :, :-1])[:, self.region[1:]]
        return np.sqrt(ratio(shared.sum(1).clip(0), shared.shape[1] * (self.usable.sum(1) - 1)))

    @cached_property
    def mean(self) -> np.ndarray:
        """Return the mean over the frames, (slices, rows, columns)."""
        weights = self.usable / self.usable.sum(1, keepdims=True).clip(1)
        return np.einsum("st,stij->sij", weights.astype(np.float32), self.images)

    @cached_property
    def motion(self) -> np.ndarray:
        """Return what each image adds to its slice's mean. It is 0 where the image is not usable."""
        return (self.images - self.mean[:, None]) * self.usable[..., None, None]

    @cached_property
    def distances(self) -> np.ndarray:
        """Return how unlike the heart is in each two frames, (slices, t, t). It is NaN where either is not usable."""
        both = self.usable[:, :, None] & self.usable[:, None]
        return np.where(both, distances(self.motion[:, :, self.region]), np.nan)

    def without(self, cells: np.ndarray) -> "Views":
        """Return the views with `cells` unusable: (slices, t), or (slices, 1) for whole slices."""
        return replace(self, usable=self.usable & ~cells) if (self.usable & cells).any() else self

    def showing(self, frames: np.ndarray) -> "Views":
        """Return the views in which each cell shows the frame `frames`, (slices, t), of its slice."""
        cells = np.arange(len(frames))[:, None], frames
        tables = "images", "labels", "detail", "areas", "usable"
        return replace(self, **{name: getattr(self, name)[cells] for name in tables})


def cropped(frames: np.ndarray, box: tuple[slice, slice]) -> np.ndarray:
    """Return a finite float32 copy of a part of (t, rows, columns) frames, with its extreme pixels clipped."""
    fine = frames[:, *box].astype(np.float32, order="C")
    for index in np.flatnonzero(~np.isfinite(fine).all((1, 2))):
        fine[index] = finite(fine[index]) if np.isfinite(fine[index]).any() else 0
    ranked = np.sort(fine[:, ::3, ::3].reshape(len(fine), -1))
    low, high = ranked[:, [ranked.shape[1] // 100, -1 - ranked.shape[1] // 100]].T[..., None, None]
    return np.clip(fine, low, high, out=fine)


def _size(images: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("tij,tij->t", images, images) / max(1, images[0].size))


def _box(study: Study, pixel_mm: np.ndarray, steps: np.ndarray) -> tuple[slice, slice]:
    """Return the box, in whole `steps`, around the pixels that are often heart, or the whole field if none is."""
    cells = np.argwhere(study.record.is_given)
    counts = np.count_nonzero(study.labels[*cells[:: 1 + len(cells) // 25].T], axis=0)
    often = np.argwhere(counts >= _LEAST_HEART_FRACTION * counts.max())
    margin = np.rint(_MARGIN_MM / pixel_mm).astype(int)
    start, stop = (often.min(0) - margin).clip(0), np.minimum(often.max(0) + 1 + margin, counts.shape)
    stop = start + (stop - start) // steps * steps
    return slice(start[0], stop[0]), slice(start[1], stop[1])


def nan_quantile(values: np.ndarray, axis: int = 0, fraction: float = 0.5) -> np.ndarray:
    """Return the median, or another quantile, of the values that are not NaN."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    ranked = np.sort(values, axis)
    place = fraction * (np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True) - 1).clip(0)
    low, high = (np.take_along_axis(ranked, whole(place).astype(int), axis) for whole in (np.floor, np.ceil))
    return ((low + high) / 2).squeeze(axis)


def nan_mean(
    values: np.ndarray, axis: int | tuple[int, ...] | None = 0, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return the weighted mean of the values that are not NaN."""
    return ratio(np.nansum(weights * values, axis), (weights * ~np.isnan(values)).sum(axis))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Divide, with NaN where the divisor is not positive."""
    return above / np.where(below > 0, below, np.nan)


def of_neighbours(values: np.ndarray) -> np.ndarray:
    """Return, for each slice of (slices, ...) values, the median over the nearest other slices that have any."""
    places = np.arange(len(values))
    is_known = ~np.isnan(values).reshape(len(values), -1).all(1)
    apart = np.where(is_known & (places[:, None] != places), np.abs(places[:, None] - places), len(values))
    nearest = np.argsort(apart, kind="stable")[:, :_NEIGHBOURS]
    others = values[nearest]
    others[nearest == places[:, None]] = np.nan
    return nan_quantile(others, axis=1)


def by_lag(pairs: np.ndarray) -> np.ndarray:
    """Arrange (..., t, t) values of each two frames as (..., lag, first frame), with NaN past the last frame."""
    frames = np.arange(count := pairs.shape[-1])
    later = frames[:, None] + frames
    return np.where(later < count, pairs[..., frames, later % count], np.nan)


def distances(vectors: np.ndarray) -> np.ndarray:
    """Return the (..., t, t) root mean square differences between (..., t, n) vectors."""
    centred = vectors - vectors.mean(-2, keepdims=True)
    products = centred @ centred.swapaxes(-1, -2) / max(1, vectors.shape[-1])
    own = np.einsum("...tt->...t", products)
    return np.sqrt((own[..., None] + own[..., None, :] - 2 * products).clip(0))
