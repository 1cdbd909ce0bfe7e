"""A user's corrections of single images of a result. It needs no torch, so that Slicer can make them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.study.labels import dilated, without_holes
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


@dataclass(frozen=True, eq=False)
class Edit:
    """The labels that a user drew on one image. Of several edits of an image, the last holds."""

    slice: int
    """It counts as in the input."""
    frame: int
    """It counts as in the input if `input` names one, and else as in the result."""
    labels: np.ndarray
    """The two-dimensional label map, with the input's in-plane axes in their order."""
    input: str = ""
    """As in the record: the edit stays with that given image wherever it is shown. It is empty for any other image."""
    shift_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    """How far a repair had moved the image when it was drawn on, in RAS."""
    keys: tuple[str, ...] = ()
    """The fields of `KeyFrames` that named its frame when it was drawn on. They go on naming it."""
    has_papillary_wall: bool = False
    """Whether the labels count the papillary muscles as wall."""

    def cells(self, record: Record) -> np.ndarray:
        """Return the (slices, t) cells that show its image. There is none once that has been excluded."""
        if self.input:
            is_own = record.has_image & (record["input"] == self.input) & (record["input_frame"] == self.frame)
        else:
            is_own = ~record.has_image & (np.arange(record.shape[1]) == self.frame)
        return is_own & (record["slice"] == self.slice)

    def pins(self, record: Record) -> dict[str, int]:
        """Return the frame that shows its image, under each of its `keys`."""
        return {key: frame for frame in np.nonzero(self.cells(record))[1][:1].tolist() for key in self.keys}


def without_erased_holes(drawn: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Return a 2D label map in which erasing has moved the endocardium, and left no hole within the epicardium.

    Erased cavity becomes wall, and the wall's erased inner edge becomes cavity. A cut through both, as at the outflow
    tract, stays empty.
    """
    cavity, wall = ((before == label) & (drawn == 0) for label in (LV, MYOCARDIUM))

    def touching(erased: np.ndarray, other: np.ndarray) -> np.ndarray:
        pieces, _ = ndimage.label(erased)
        return np.isin(pieces, pieces[erased & dilated(other)])

    is_enclosed = without_holes((drawn >= MYOCARDIUM)[None])[0]
    to_wall = (cavity & is_enclosed) | (touching(cavity, drawn == MYOCARDIUM) & ~touching(cavity, wall))
    to_cavity = touching(wall, drawn == LV) & is_enclosed
    return np.where(to_wall, MYOCARDIUM, np.where(to_cavity, LV, drawn)).astype(np.uint8)


def without_ventricle(labels: np.ndarray, ventricle: int) -> np.ndarray:
    """Return a label map without the RV, or without the LV's cavity and wall."""
    return np.where(labels == RV if ventricle == RV else labels >= MYOCARDIUM, 0, labels).astype(np.uint8)


def with_ventricle(
    labels_at: Callable[[int, int], np.ndarray], shape: tuple[int, ...], cell: tuple[int, int], ventricle: int
) -> np.ndarray:
    """Return the 2D labels of the slice and frame `cell` with the LV or the RV added, for the user to correct.

    Its outlines are those of the nearest frame of that slice which has it, or else of the nearest slice. `labels_at`
    gives any image's labels in a table of this (slices, t) `shape`. Raises InputError if no image has the ventricle.
    """
    slices, frames = np.indices(shape).reshape(2, -1)
    apart, own = np.abs(frames - cell[1]), labels_at(*cell)
    for index in np.lexsort((np.minimum(apart, shape[1] - apart), np.abs(slices - cell[0]))):
        if ((donor := labels_at(int(slices[index]), int(frames[index]))) == ventricle).any():
            added = donor - without_ventricle(donor, ventricle)
            return np.where((added == LV) | (own == 0), added, own).astype(np.uint8)
    raise InputError("No image has that ventricle's contour to copy; draw it.")
