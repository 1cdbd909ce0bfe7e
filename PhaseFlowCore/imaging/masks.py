"""Read a user's mask, and bring it onto the image's grid with the standard label values."""

from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding, naming
from PhaseFlowCore.imaging.labels import MOST_LABELS, Segmentation, interpret_labels, merge_segments, too_many_labels
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.nrrd import read_nrrd
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, check_present
from PhaseFlowCore.imaging.stack import Cine, Stack, grid_text, placed
from PhaseFlowCore.notices import Notice


class FittedMasks(NamedTuple):
    """A user's mask on the grid of an image."""

    labels: dict[int, np.ndarray]
    """For each frame of the mask that is drawn on, (x, y, z) uint8: 1 RV, 2 myocardium, 3 LV. Any may be absent."""
    frame_count: int
    """The number of frames in the mask's file, including the empty ones."""
    notices: tuple[Notice, ...]
    """The mask's own notices, and those about labels that were joined to others or left out."""


def read_mask(path: str | PathLike[str]) -> Stack | Cine:
    """Read a NIfTI or NRRD label map, a .seg.nrrd or a DICOM SEG. `fitted_masks` gives its values their meaning."""
    path = Path(path)
    with naming(path):
        check_present(path)
        if path.name.lower().endswith(NIFTI_SUFFIXES):
            mask = read_nifti(path)
        elif path.name.lower().endswith(NRRD_SUFFIXES):
            mask, header = read_nrrd(path)
            if "Segment0_ID" in header:
                with decoding("a Slicer segmentation"):
                    mask = merge_segments(mask, header)
        elif _is_dicom(path):
            from PhaseFlowCore.imaging.dicom.segmentation import read_segmentation  # pydicom is slow to import.

            mask = read_segmentation(path)
        else:
            raise InputError("a mask must be a NIfTI or NRRD file, or one DICOM SEG file; save it as one of these.")
        # A fault that needs no image to be seen is reported here, with the file's name.
        if len(_label_values(mask.voxels)) > 3 and isinstance(mask, Stack):
            fitted_masks(mask, mask)
    return replace(mask, files=(str(path.absolute()),))


def _is_dicom(path: Path) -> bool:
    if path.is_dir():
        return False
    with decoding("readable"), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def fitted_masks(mask: Stack | Cine, image: Stack) -> FittedMasks:
    """Return the mask's frames on the grid of `image`, with the standard label values.

    The values are interpreted once for the whole mask, so a frame that lacks some structures keeps the others.
    Raises InputError if the mask is empty, is on another grid, or shows no LV inside a myocardium in any frame.
    """
    voxels, box = _on_grid(mask, image)
    drawn = _drawn_frames(voxels)
    if not drawn:
        raise InputError("The mask is empty; label the LV, or leave the mask out.")
    extent = _extent(list(drawn.values()))
    values, axis = _label_values(voxels[extent]), image.slice_axis
    numbered = {index: np.moveaxis(_numbered(frame[extent], values), axis, 0) for index, frame in drawn.items()}
    frames, notices = interpret_labels(numbered)

    labels = {index: np.zeros(image.voxels.shape, np.uint8) for index, frame in frames.items() if frame.any()}
    for index, whole in labels.items():
        whole[box][extent] = np.moveaxis(frames[index], 0, axis)
    first = box[axis].start + extent[axis].start
    notices = [replace(one, slices=tuple(first + index for index in one.slices)) for one in notices]
    if isinstance(mask, Stack):
        return FittedMasks(labels, 1, (*mask.notices, *(replace(one, frames=()) for one in notices)))
    return FittedMasks(labels, mask.frame_count, (*mask.notices, *notices))


def _on_grid(mask: Stack | Cine, image: Stack) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Return a view of the mask's voxels with their axes as in `image`, and the box of the image that they fill."""
    own, wanted = grid_text(mask), grid_text(image)
    cause = "it lies elsewhere in the patient" if own == wanted else f"it has {own}, the image {wanted}"
    misfit = InputError(f"The mask does not fit the image: {cause}; give the mask drawn on this image, on its grid.")
    if isinstance(mask, Segmentation) and mask.voxels.any() and mask.voxels.shape != image.voxels.shape:
        # Its empty margin may reach beyond the image.
        extent, shift = _extent([mask.voxels]), np.eye(4)
        shift[:3, 3] = [side.start for side in extent]
        mask = replace(mask, voxels=mask.voxels[extent], affine=mask.affine @ shift)
    try:
        voxels, box = placed(mask, image)
    except InputError:
        raise misfit from None
    if voxels.shape[:3] != image.voxels.shape and not isinstance(mask, Segmentation):
        raise misfit
    return voxels, box


def _is_labelled(voxels: np.ndarray) -> np.ndarray:
    return np.isfinite(voxels) & (np.abs(voxels) > 0.5) if voxels.dtype.kind == "f" else voxels != 0


def _drawn_frames(voxels: np.ndarray) -> dict[int, np.ndarray]:
    frames = np.moveaxis(voxels, 3, 0) if voxels.ndim == 4 else [voxels]
    return {index: frame for index, frame in enumerate(frames) if _is_labelled(frame).any()}


def _extent(frames: list[np.ndarray]) -> tuple[slice, ...]:
    """Return the smallest box that holds every label of these (x, y, z) frames."""
    anywhere = reduce(np.logical_or, map(_is_labelled, frames))
    spans = (np.flatnonzero(anywhere.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def _label_values(voxels: np.ndarray) -> np.ndarray:
    """Return the distinct labels in ascending order, rounded to whole numbers. Raises InputError on too few or many."""
    found = [np.unique(frame.T[_is_labelled(frame.T)]) for frame in _drawn_frames(voxels).values()]
    values = np.unique(np.rint(np.concatenate([[], *found])))
    if not 2 <= len(values) <= MOST_LABELS:
        raise too_many_labels(len(values))
    return values


def _numbered(frame: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return uint8 in which the labels are numbered from 1, in the order of `values`."""
    numbered, rounded = np.zeros_like(frame, np.uint8), np.rint(frame) if frame.dtype.kind == "f" else frame
    for number, value in enumerate(values, start=1):
        numbered[rounded == value] = number
    return numbered
