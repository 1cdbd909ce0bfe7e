"""Small views of the heart and what lies around it, on which every image is judged."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.mending.comparing import distances, ratio
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

FEWEST_TIMED_FRAMES = 6
_PIXEL_MM = 3.0
_MARGIN_MM = 30
_LEAST_HEART_SHARE = 0.1
_LEAST_CAVITY_MM2 = 100
_LEAST_TIMED_BEAT = 0.25


@dataclass(frozen=True, eq=False)
class Views:
    """Arrays are (slices, t, ...). Cells that are not `usable` hold nothing of meaning."""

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
        pixel_mm = study.layout.grid.spacing[::-1]
        down, across = steps = np.rint(_PIXEL_MM / pixel_mm).clip(1, study.images.shape[2:]).astype(int)
        box = _box(study, pixel_mm, steps)
        images, detail = [], []
        for frames in study.images:
            fine = cropped(frames, box)
            coarse = reduce(np.add, (fine[:, row::down] for row in range(down)))
            coarse = reduce(np.add, (coarse[:, :, column::across] for column in range(across))) / int(down * across)
            coarse -= coarse.mean((1, 2), keepdims=True)
            spread = _size(coarse) + np.float32(1e-30)
            images.append(coarse / spread[:, None, None])
            detail.append(np.hypot(_size(np.diff(fine, axis=1)), _size(np.diff(fine, axis=2))) / spread)
        labels = np.ascontiguousarray(study.labels[:, :, *box][:, :, down // 2 :: down, across // 2 :: across])
        areas = np.count_nonzero(study.labels[:, :, *box] == LV, axis=(2, 3)) * pixel_mm.prod()
        return cls(np.stack(images), labels, np.stack(detail), areas, study.acquired.copy(), box, steps * pixel_mm)

    @cached_property
    def heart(self) -> np.ndarray:
        """(slices, rows, columns): where the slice shows a ventricle in any frame."""
        return ((self.labels > 0) & self.usable[..., None, None]).any(1)

    @cached_property
    def left(self) -> np.ndarray:
        """(slices, rows, columns): the share of the slice's frames in which the pixel is LV cavity or wall."""
        held = np.count_nonzero((self.labels >= MYOCARDIUM) & self.usable[..., None, None], axis=1)
        return held / self.usable.sum(1).clip(1)[:, None, None]

    @cached_property
    def region(self) -> np.ndarray:
        """(rows, columns): where any slice's heart moves. It holds most of the atria too."""
        return ndimage.binary_dilation(self.heart.any(0), iterations=2) | ~self.heart.any()

    @cached_property
    def has_lv(self) -> np.ndarray:
        """(slices,): a cavity is seen in a third of the frames or more."""
        return 3 * (self.usable & (self.areas > _LEAST_CAVITY_MM2)).sum(1) > self.usable.sum(1)

    @cached_property
    def timed(self) -> np.ndarray:
        """(slices,): a beating LV, in enough frames and with no long hole that the others lack, to judge its timing."""
        common = self.usable[:, 2 * self.usable.sum(0) >= self.usable.sum(0).max()]
        count = common.shape[1]
        hole = ndimage.minimum_filter1d(~common, max(4, count // 5), axis=1, mode="wrap").any(1)
        beats = self.beat > _LEAST_TIMED_BEAT * np.fmax.reduce(self.beat)
        return self.has_lv & beats & (self.usable.sum(1) >= FEWEST_TIMED_FRAMES) & ~hole

    @cached_property
    def beat(self) -> np.ndarray:
        """(slices,): the root mean square motion; NaN with one frame. Adjacent pixels share it, but not their noise."""
        shared = np.einsum("stij,stij->sij", self.motion[:, :, 1:], self.motion[:, :, :-1])[:, self.region[1:]]
        return np.sqrt(ratio(shared.sum(1).clip(0), shared.shape[1] * (self.usable.sum(1) - 1)))

    @cached_property
    def mean(self) -> np.ndarray:
        """(slices, rows, columns), over the frames."""
        weights = self.usable / self.usable.sum(1, keepdims=True).clip(1)
        return np.einsum("st,stij->sij", weights.astype(np.float32), self.images)

    @cached_property
    def motion(self) -> np.ndarray:
        """Shaped like the images: what each adds to its slice's mean; 0 where it is not usable."""
        return (self.images - self.mean[:, None]) * self.usable[..., None, None]

    @cached_property
    def distances(self) -> np.ndarray:
        """(slices, t, t): how unlike the heart is in each two frames; NaN where either is not usable."""
        both = self.usable[:, :, None] & self.usable[:, None]
        return np.where(both, distances(self.motion[:, :, self.region]), np.nan)

    def without(self, cells: np.ndarray) -> "Views":
        """`cells` is (slices, t), or (slices, 1) for whole slices."""
        return replace(self, usable=self.usable & ~cells) if (self.usable & cells).any() else self

    def showing(self, frames: np.ndarray) -> "Views":
        """Each cell shows frame `frames` (slices, t) of its slice."""
        cells = np.arange(len(frames))[:, None], frames
        images, labels, detail, areas, usable = (
            table[cells] for table in (self.images, self.labels, self.detail, self.areas, self.usable)
        )
        return Views(images, labels, detail, areas, usable, self.box, self.spacing)


def cropped(frames: np.ndarray, box: tuple[slice, slice]) -> np.ndarray:
    """A finite float32 copy of a part of (t, rows, columns) frames, without the tips of the brightest pixels."""
    fine = frames[:, *box].astype(np.float32, order="C")
    if (lost := ~np.isfinite(fine)).any():
        for image, holes in zip(fine, lost, strict=True):
            nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
            image[:] = 0 if holes.all() else image[tuple(nearest)]
    ranked = np.sort(fine[:, ::3, ::3].reshape(len(fine), -1))
    low, high = ranked[:, [ranked.shape[1] // 100, -1 - ranked.shape[1] // 100]].T[..., None, None]
    return np.clip(fine, low, high, out=fine)


def _size(images: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("tij,tij->t", images, images) / max(1, images[0].size))


def _box(study: Study, pixel_mm: np.ndarray, steps: np.ndarray) -> tuple[slice, slice]:
    """Around the pixels that are often heart, in whole `steps`; the whole field if none is."""
    cells = np.argwhere(study.acquired)
    counts = np.count_nonzero(study.labels[*cells[:: 1 + len(cells) // 50].T], axis=0)
    often = np.argwhere(counts >= _LEAST_HEART_SHARE * counts.max())
    margin = np.rint(_MARGIN_MM / pixel_mm).astype(int)
    start, stop = (often.min(0) - margin).clip(0), np.minimum(often.max(0) + 1 + margin, counts.shape)
    stop = start + (stop - start) // steps * steps
    return slice(start[0], stop[0]), slice(start[1], stop[1])
