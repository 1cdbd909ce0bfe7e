"""Read a user's mask, and bring it onto the image's grid with the standard label values."""

from dataclasses import replace
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding, naming
from PhaseFlowCore.imaging.labels import MOST_LABELS, Segmentation, interpret_labels, merge_segments, too_many_labels
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.nrrd import Header, read_nrrd
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, check_present
from PhaseFlowCore.imaging.stack import Cine, Stack, placed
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
                mask = _merged(mask, header)
        else:
            from PhaseFlowCore.imaging.dicom.segmentation import read_segmentation  # pydicom is slow to import.

            mask = read_segmentation(path)
        # A fault that needs no image to be seen is reported here, with the file's name.
        if len(_label_values(mask.voxels)) > 3 and isinstance(mask, Stack):
            fitted_masks(mask, mask)
    return replace(mask, files=(str(path.absolute()),))


def _merged(layers: Stack | Cine, header: Header) -> Segmentation:
    """Return the segments of a .seg.nrrd as one label map. Its layers lie where a cine has its frames."""
    voxels, segments = layers.voxels.reshape(*layers.voxels.shape[:3], -1), []
    with decoding("a Slicer segmentation"):
        for index in takewhile(lambda index: f"Segment{index}_ID" in header, count()):
            # Before Slicer 4.11 each segment had a layer to itself and neither field.
            layer = voxels[..., int(header.get(f"Segment{index}_Layer", index))]
            inside = layer == int(header.get(f"Segment{index}_LabelValue", 1))
            segments.append((header.get(f"Segment{index}_Name", ""), inside))
    return merge_segments(segments, Stack(voxels[..., 0], layers.affine))


def fitted_masks(mask: Stack | Cine, image: Stack) -> FittedMasks:
    """Return the mask's frames on the grid of `image`, with the standard label values.

    The values are interpreted once for the whole mask, so a frame that lacks some structures keeps the others.
    Raises InputError if the mask is empty, is on another grid, or shows no LV inside a myocardium in any frame.
    """
    voxels, box = _on_grid(mask, image)
    voxels, axis = voxels.reshape(*voxels.shape[:3], -1), image.slice_axis
    if not (extent := _extent(voxels)):
        raise InputError("The mask is empty; label the LV, or leave the mask out.")
    drawn = np.moveaxis(voxels[extent], (3, axis), (0, 1))
    values, is_labelled = _label_values(drawn), _is_labelled(drawn)
    # The labels are numbered from 1, in the order of their values.
    numbered = {
        index: (is_labelled[index] * (1 + np.searchsorted(values, np.rint(drawn[index])))).astype(np.uint8)
        for index in np.flatnonzero(is_labelled.any(axis=(1, 2, 3))).tolist()
    }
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
    is_cropped = isinstance(mask, Segmentation)
    if is_cropped and mask.voxels.shape != image.voxels.shape and (extent := _extent(mask.voxels)):
        # Its empty margin may reach beyond the image.
        shift = from_matvec(np.eye(3), [side.start for side in extent])
        mask = replace(mask, voxels=mask.voxels[extent], affine=mask.affine @ shift)
    try:
        return placed(mask, image, may_be_smaller=is_cropped)
    except InputError as error:
        cause = str(error).partition(";")[0]
        raise InputError(f"The mask does not fit the image: {cause}; give the mask drawn on this image.") from None


def _is_labelled(voxels: np.ndarray) -> np.ndarray:
    return np.isfinite(voxels) & ((voxels > 0.5) | (voxels < -0.5)) if voxels.dtype.kind == "f" else voxels != 0


def _extent(voxels: np.ndarray) -> tuple[slice, ...]:
    """Return the smallest box that holds every label of (x, y, z[, t]) voxels, or () if there is none."""
    anywhere = _is_labelled(voxels).any(axis=tuple(range(3, voxels.ndim)))
    return next(iter(ndimage.find_objects(anywhere.view(np.uint8))), ())


def _label_values(voxels: np.ndarray) -> np.ndarray:
    """Return the distinct labels in ascending order, rounded to whole numbers. Raises InputError on too few or many."""
    found = [np.unique(part[_is_labelled(part)]) for part in voxels.T]
    values = np.unique(np.rint(np.concatenate([[], *found])))
    if not 2 <= len(values) <= MOST_LABELS:
        raise too_many_labels(len(values))
    return values
