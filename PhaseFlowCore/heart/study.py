"""A heartbeat as a table of images, slices by frames, of which the user has some cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.vocabulary import LV


@dataclass(frozen=True, eq=False)
class Study:
    """Images and labels are (slices, t, rows, columns). The engine, training and evaluation all work on this."""

    layout: Layout
    images: np.ndarray
    """In the file's own units. A cell that was not acquired holds a stand-in."""
    acquired: np.ndarray
    """(slices, t): the cells that hold a real image."""
    times: np.ndarray
    """(t,): each frame's share of the cycle after frame 0."""
    labels: np.ndarray
    """uint8; empty where nothing is labelled yet."""
    ed: int = 0
    es: int = 0
    recorded: np.ndarray | None = None
    """Shaped like the images, where acquired ones hold only a part of the field."""
    lv_areas: np.ndarray | None = None
    """(slices, t) LV pixels by the segmenter alone, where experts' labels at ED and ES would put steps in the curve."""

    @classmethod
    def of(cls, cine: Cine, layout: Layout | None = None) -> "Study":
        """With no labels yet. The images are a view of the cine's voxels."""
        layout = layout or Layout.of(cine.frame(0))
        images = layout.to_table(cine.voxels)
        times = np.arange(cine.frame_count) / cine.frame_count
        return cls(layout, images, np.ones(images.shape[:2], bool), times, np.zeros(images.shape, np.uint8))

    @property
    def frame_count(self) -> int:
        return self.images.shape[1]

    @property
    def observed(self) -> np.ndarray:
        """Shaped like the images: the pixels that are real."""
        if self.recorded is not None:
            return self.recorded
        return np.broadcast_to(self.acquired[..., None, None], self.images.shape)

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy(self.labels[:, self.ed].copy(), self.layout.grid, self.layout.gap_mm)

    @cached_property
    def whole(self) -> np.ndarray:
        """(slices,): the LV cavity was observed, uncut, in every frame of a cine."""
        cavity = ndimage.binary_dilation(self.labels[:, self.ed] == LV, np.ones((1, 3, 3), bool))
        return cavity.any((1, 2)) & ~(cavity & ~self.observed.all(1)).any((1, 2)) & (self.frame_count > 2)

    @cached_property
    def areas(self) -> np.ndarray:
        """(slices, t) LV pixels."""
        return np.count_nonzero(self.labels == LV, axis=(2, 3)) if self.lv_areas is None else self.lv_areas

    def spread(self, places: np.ndarray, count: int) -> "Study":
        """A copy with `count` evenly timed frames, of which those at (t,) `places` are these, and the rest missing."""
        images, labels = (self.layout.empty_table(count, array.dtype) for array in (self.images, self.labels))
        acquired = np.zeros((len(images), count), bool)
        images[:, places], labels[:, places], acquired[:, places] = self.images, self.labels, self.acquired
        return Study(
            self.layout, images, acquired, np.arange(count) / count, labels, *places[[self.ed, self.es]].tolist()
        )

    def ejection_fraction(self, label: int) -> float:
        """In percent, from the labels of the whole heart at ED and ES."""
        return ejection_fraction(*(np.count_nonzero(self.labels[:, frame] == label) for frame in (self.ed, self.es)))
