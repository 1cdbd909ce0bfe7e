"""A user's own labels: read them, lay them on the image, and find out which label is which."""

from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding, naming
from PhaseFlowCore.imaging.limits import sizes_text
from PhaseFlowCore.imaging.meanings import MOST_LABELS, meanings, too_many_labels
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.nrrd_reading import read_nrrd
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, check_present
from PhaseFlowCore.imaging.segments import Segmentation, merge_segments
from PhaseFlowCore.imaging.stack import Cine, Stack

_VOXEL_TOLERANCE = 0.25


def read_mask(path: str | PathLike[str]) -> Stack | Cine:
    """Read a NIfTI or NRRD label map, or a Slicer .seg.nrrd. `fitted_mask` gives its values their meaning."""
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
        if len(_label_values(mask.voxels)) > 3 and isinstance(mask, Stack):
            meanings(_numbered(mask.voxels), mask.slice_axis)
    return mask


def labelled_frames(mask: Cine) -> list[int]:
    """The frames that hold any label: often only ED and ES do."""
    return [index for index in range(mask.frame_count) if (np.abs(mask.voxels[..., index]) > 0.5).any()]


def fitted_mask(mask: Stack, image: Stack) -> Stack:
    """uint8 on the image's grid: 1 RV, 2 myocardium, 3 LV, whatever values the mask gave them. The RV may be absent.

    Its warnings are the mask's, and those about labels that were joined to others or left out.
    Raises InputError if the mask is on another grid or shows no LV inside a myocardium.
    """
    numbered = _numbered(mask.voxels)
    # Scripts often save a mask with no geometry at all; its shape is then all there is to go by.
    if mask.voxels.shape != image.voxels.shape or not np.allclose(mask.spacing, 1) or np.allclose(image.spacing, 1):
        numbered = _onto_grid(numbered, mask, image)
    table, notices = meanings(numbered, image.slice_axis)
    return Stack(table[numbered], image.affine, warnings=(*mask.warnings, *notices), synthetic=mask.synthetic)


def _label_values(voxels: np.ndarray) -> np.ndarray:
    values = np.unique(np.rint(np.unique(voxels[voxels != 0])))
    values = values[np.isfinite(values) & (values != 0)]
    if not 2 <= len(values) <= MOST_LABELS:
        raise too_many_labels(len(values))
    return values


def _numbered(voxels: np.ndarray) -> np.ndarray:
    numbered, rounded = np.zeros(voxels.shape, np.uint8), np.rint(voxels)
    for number, value in enumerate(_label_values(voxels), start=1):
        numbered[rounded == value] = number
    return numbered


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
