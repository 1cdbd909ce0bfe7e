"""A heartbeat as a table of images, slices by frames, of which the user has some."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.study.labels import between, box_around, bridged, ejection_fraction
from PhaseFlowCore.study.layout import Layout, to_planes
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.vocabulary import LABEL_COUNT, RV

AS_FULL_AS_ED = 0.99
"""The R wave marks ED better than a volume that is hardly larger does, so frame 0 need reach only this fraction."""


def likeliest_ed(sizes: np.ndarray) -> int:
    """Return the ED frame of the LV's (t,) sizes, which are NaN where unknown. Two frames follow no R wave."""
    return 0 if len(sizes) > 2 and sizes[0] >= AS_FULL_AS_ED * np.nanmax(sizes) else int(np.nanargmax(sizes))


class KeyFrames(NamedTuple):
    """The frames at which each ventricle is measured."""

    ed: int = 0
    es: int = 0
    rv_ed: int = 0
    rv_es: int = 0
    shows_ed: bool = True
    """It is false if the cine lacks the true ED, so that `ed` is only the fullest frame that it has."""
    shows_es: bool = True
    """It is false if the cine ends before the true ES, so that `es` is only the emptiest frame that it has."""

    @classmethod
    def at(cls, ed: int, es: int) -> "KeyFrames":
        """Return key frames that both ventricles share."""
        return cls(ed, es, ed, es)


@dataclass(frozen=True, eq=False)
class Study:
    """Every step of the pipeline takes one and returns another.

    None changes the arrays of the one that it was given.
    """

    layout: Layout
    images: np.ndarray
    """(slices, t, rows, columns) in the input's type and units. A cell that the record calls missing is never read."""
    labels: np.ndarray
    """Shaped like the images, and empty where the record has no labels."""
    record: Record
    times: np.ndarray
    """(t,) fractions of the cycle after frame 0."""
    keys: KeyFrames = field(default_factory=KeyFrames)
    evidence: np.ndarray | None = None
    """(slices, t, n): how unsure the segmenter was of each image, and which artefacts it saw. See `Evidence`."""

    @property
    def frame_count(self) -> int:
        """Return the number of frames."""
        return self.images.shape[1]

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """Return the rows and columns that hold any label."""
        return box_around(self.labels.max((0, 1)) > 0)

    @cached_property
    def areas(self) -> np.ndarray:
        """Return the (4, slices, t) pixels of each label. The background's are zero."""
        labels = np.ascontiguousarray(self.labels[..., *self.box]).reshape(*self.record.shape, -1)
        counts = [np.add.reduce((labels == label).view(np.uint8), 2, np.int32) for label in range(1, LABEL_COUNT)]
        return np.stack([0 * counts[0], *counts])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Return the (4, t) voxels of each label, with an estimate for the images that have no labels yet.

        Such an image is taken to empty as the other slices do, and a slice that has none lies between its neighbours.
        """
        known = self.record["labels"] != ""
        if known.all():
            return self.areas.sum(1).astype(float)
        slices, frames = np.flatnonzero(known.any(1)), np.flatnonzero(known.any(0))
        sizes = np.zeros((LABEL_COUNT, self.frame_count))
        for label in range(1, LABEL_COUNT):
            areas, course = self.areas[label] * known, np.ones(self.frame_count)
            for _ in range(10):
                level = areas.sum(1) / (known @ course + 1e-9)
                seen = (areas.sum(0) + 1) / (level @ known + 1)
                course = np.interp(np.arange(len(course)), frames, seen[frames], period=len(course))
            level = np.interp(np.arange(len(level)), slices, level[slices], left=0, right=0)
            sizes[label] = np.where(known, areas, level[:, None] * course).sum(0)
        return sizes

    def ejection_fraction(self, ventricle: int) -> float:
        """Return the EF of the LV or the RV in percent, between its own key frames."""
        frames = [self.keys.rv_ed, self.keys.rv_es] if ventricle == RV else [self.keys.ed, self.keys.es]
        return ejection_fraction(*self.sizes[ventricle, frames])

    def nearest_images(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the (slices,) slice and frame of the image that best takes the place of each one of `frame`."""
        has_image = self.record.has_image
        present = np.flatnonzero(self.record.has_slice)
        slices = present[np.abs(np.arange(len(has_image))[:, None] - present).argmin(1)]
        apart = np.abs(np.arange(self.frame_count) - frame)
        return slices, np.where(has_image[slices], np.minimum(apart, self.frame_count - apart), np.inf).argmin(1)

    def planes(self, frame: int, box: tuple[slice, slice] = np.s_[:, :]) -> Tensor:
        """Return one frame as finite float32 (slices, 1, rows, columns), with a placeholder for each missing image.

        That is the nearest image of its slice or, for a slice with none, a blend of its neighbours. `box` selects
        rows and columns.
        """
        if self.record.has_image[:, frame].all():
            return to_planes(self.images[:, frame, *box])
        planes, present = to_planes(self.images[*self.nearest_images(frame), *box]), self.record.has_slice
        for index in np.flatnonzero(between(present) & ~present):
            before, after = np.flatnonzero(present[:index])[-1], index + np.flatnonzero(present[index:])[0]
            planes[index] = torch.lerp(planes[before], planes[after], (index - before) / (after - before))
        return planes

    def frame_labels(self, frame: int) -> np.ndarray:
        """Return the (slices, rows, columns) labels that go with `planes`. A slice with no image is interpolated."""
        lost = ~self.record.has_slice
        labels = self.labels[self.nearest_images(frame)]
        labels[lost] = self.labels[lost, frame]
        return bridged(labels, lost & ~labels.any((1, 2)))

    def copied_labels(self) -> np.ndarray:
        """Return labels that may be written to. Memory is touched only around the heart."""
        labels = self.layout.empty_table(self.frame_count, np.uint8)
        labels[..., *self.box] = self.labels[..., *self.box]
        return labels

    def rearranged(self, frames: np.ndarray, shifts: np.ndarray | None = None) -> "Study":
        """Return the study in which each cell shows the frame `frames`, (slices, t), of its slice. Nothing is blended.

        `shifts`, (slices, t, 2), moves images by whole rows and columns. The exposed edge repeats the last pixels.
        """
        cells, count = (np.arange(len(frames))[:, None], frames), frames.shape[1]
        images, labels = self.images[cells], self.labels[cells]
        for index, frame in () if shifts is None else np.argwhere(shifts.any(2)):
            assert shifts is not None
            images[index, frame] = _shifted(images[index, frame], shifts[index, frame], "edge")
            labels[index, frame] = _shifted(labels[index, frame], shifts[index, frame], "constant")
        times = self.times if count == self.frame_count else np.arange(count) / count
        evidence = None if self.evidence is None else self.evidence[cells]
        return Study(self.layout, images, labels, self.record.selected(cells), times, self.keys, evidence)

    def spread(self, places: np.ndarray, count: int, images: np.ndarray | None = None) -> "Study":
        """Return a copy with `count` evenly timed frames, of which those at the (t,) `places` are these.

        Its images are written into the table `images`, if one is given.
        """
        images = self.layout.empty_table(count, self.images.dtype) if images is None else images
        labels = self.layout.empty_table(count, np.uint8)
        for frame, place in enumerate(places):
            images[:, place], labels[:, place, *self.box] = self.images[:, frame], self.labels[:, frame, *self.box]
        cells = Record.empty(self.layout.numbers, count).updated(near_heart=self.record["near_heart"][:, :1]).cells
        cells[:, places] = self.record.cells
        keys = KeyFrames(*places[list(self.keys[:4])].tolist(), *self.keys[4:])  # type: ignore[call-arg]
        return Study(self.layout, images, labels, replace(self.record, cells=cells), np.arange(count) / count, keys)


def _shifted(plane: np.ndarray, shift: np.ndarray, fill: Literal["edge", "constant"]) -> np.ndarray:
    reach = np.abs(shift).max()
    top, left = reach - shift
    return np.pad(plane, reach, fill)[top : top + plane.shape[0], left : left + plane.shape[1]]
