"""A user's own labels: read them, lay them on the image, and find out which label is which."""

from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding, naming
from PhaseFlowCore.imaging.limits import sizes_text
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.nrrd_reading import read_nrrd
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, check_present
from PhaseFlowCore.imaging.segments import Segmentation, merge_segments
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV

_VOXEL_TOLERANCE = 0.25
# The myocardium makes up over 90% of the LV cavity's outline, and no other pair of labels reaches half.
_LEAST_ENCLOSED_SHARE = 0.6


def read_mask(path: str | PathLike[str]) -> Stack | Cine:
    """Read a NIfTI or NRRD label map, or a Slicer .seg.nrrd. `fit_mask` gives its values their meaning."""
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
        else:
            raise InputError("a mask must be a NIfTI or NRRD file; save it as .nii.gz or .seg.nrrd.")
        _label_values(mask.voxels)
    return mask


def fit_mask(mask: Stack, image: Stack) -> np.ndarray:
    """(x, y, z) uint8 on the image's grid: 1 RV, 2 myocardium, 3 LV, whatever values the mask gave them.

    The RV may be absent. Raises InputError if the mask is on another grid or shows no LV inside a myocardium.
    """
    numbered = np.zeros(mask.voxels.shape, np.uint8)
    for number, value in enumerate(_label_values(mask.voxels), start=1):
        numbered[np.rint(mask.voxels) == value] = number
    # Scripts often save a mask with no geometry at all; its shape is then all there is to go by.
    if mask.voxels.shape != image.voxels.shape or not np.allclose(mask.spacing, 1) or np.allclose(image.spacing, 1):
        numbered = _onto_grid(numbered, mask, image)
    return _meanings(numbered, image.slice_axis)[numbered]


def _label_values(voxels: np.ndarray) -> np.ndarray:
    values = np.unique(np.rint(np.unique(voxels[voxels != 0])))
    values = values[np.isfinite(values) & (values != 0)]
    if not 2 <= len(values) <= 3:
        raise InputError(
            f"The mask must have one label each for the LV cavity, the myocardium and optionally the RV, but it has "
            f"{len(values)}; mend it, or leave it out."
        )
    return values


def _onto_grid(labels: np.ndarray, mask: Stack, image: Stack) -> np.ndarray:
    """Move `labels` from the mask's grid to the image's, which may order and direct its axes differently."""
    to_image = (np.linalg.inv(image.affine) @ mask.affine)[:3]
    shape = np.array(image.voxels.shape)
    corners = np.array(list(product(*[(0, length - 1) for length in labels.shape], [1]))).T
    steps = np.rint(to_image).astype(int) * [*(np.array(labels.shape) > 1), 1]
    indices = steps @ np.vstack([np.nonzero(labels), np.ones(np.count_nonzero(labels), int)])
    reached = (steps @ corners).T

    is_aligned = np.abs((to_image - steps) @ corners).max() <= _VOXEL_TOLERANCE
    is_aligned &= np.abs(steps[:, :3]).sum(axis=0).max() <= 1
    if isinstance(mask, Segmentation):
        is_covered = ((indices.T >= 0) & (shape > indices.T)).all()
    else:
        is_covered = (reached.min(axis=0) == 0).all() and (reached.max(axis=0) == shape - 1).all()
    if not (is_aligned and is_covered):
        mask_grid, image_grid = (
            f"{sizes_text(i.voxels.shape)} voxels of {sizes_text(i.spacing)} mm" for i in (mask, image)
        )
        cause = (
            "it lies elsewhere in the patient"
            if mask_grid == image_grid
            else f"it has {mask_grid}, the image {image_grid}"
        )
        raise InputError(f"The mask does not fit the image: {cause}; give the mask drawn on this image, on its grid.")
    placed = np.zeros(image.voxels.shape, np.uint8)
    placed[tuple(indices)] = labels[labels != 0]
    return placed


def _meanings(numbered: np.ndarray, slice_axis: int) -> np.ndarray:
    """A table from the mask's numbers to labels. The LV is the region that one other, the myocardium, encloses."""
    contacts = np.zeros((LABEL_COUNT, LABEL_COUNT))
    for axis in {0, 1, 2} - {slice_axis}:
        along = np.moveaxis(numbered, axis, 0)
        edge = along[:-1] != along[1:]
        np.add.at(contacts, (along[:-1][edge], along[1:][edge]), 1)
    contacts = contacts + contacts.T
    shares = (contacts / np.maximum(contacts.sum(axis=1, keepdims=True), 1))[1:, 1:]
    if shares.max() < _LEAST_ENCLOSED_SHARE:
        raise InputError("The mask shows no LV cavity inside a ring of myocardium; mend it, or leave it out.")
    cavity, wall = np.unravel_index(shares.argmax(), shares.shape)
    table = np.array([0, RV, RV, RV], np.uint8)
    table[[cavity + 1, wall + 1]] = LV, MYOCARDIUM
    return table
