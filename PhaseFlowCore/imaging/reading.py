"""Open an image, whatever its format."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding, naming
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.nrrd_reading import read_nrrd
from PhaseFlowCore.imaging.stack import Cine, Stack

NIFTI_SUFFIXES = (".nii", ".nii.gz")
NRRD_SUFFIXES = (".nrrd", ".nhdr")

# A heart is about 100 mm long, so a stack with fewer slices than this cannot have them 1 mm apart.
_FEWEST_MILLIMETRE_SLICES = 40


def read_stack(path: str | PathLike[str], *, series: str | int | None = None) -> Stack | Cine:
    """Read NIfTI, NRRD, a DICOM file or a DICOM folder: a Cine if it has several frames, else a Stack.

    `series` chooses among DICOM series: a number, a list or range such as "5-9,12", a UID or part of a description.
    Raises InputError with the file, the cause and the mend.
    """
    path = Path(path)
    with naming(path):
        check_present(path)
        name = "" if path.is_dir() else path.name.lower()
        if name.endswith(NIFTI_SUFFIXES):
            image = read_nifti(path)
        elif name.endswith(NRRD_SUFFIXES):
            image, header = read_nrrd(path)
            if "Segment0_ID" in header:
                raise InputError("it is a segmentation, not an image; give it as the mask, beside the MRI.")
        else:
            from PhaseFlowCore.imaging.dicom.reading import read_dicom  # pydicom is slow to import.

            image = read_dicom(path, "" if series is None else str(series).strip())
        # fmin and fmax pass over NaNs.
        if not np.fmin.reduce(image.voxels, axis=None) < np.fmax.reduce(image.voxels, axis=None):
            raise InputError("the image is blank, with the same value in every voxel; export it again.")
    if np.allclose(image.spacing, 1) and min(image.voxels.shape[:3]) < _FEWEST_MILLIMETRE_SLICES:
        lost = "The voxel spacing is exactly 1 x 1 x 1 mm, so it was probably lost on saving and the sizes are wrong."
        image = replace(image, warnings=(*image.warnings, lost))
    return image


def check_present(path: Path) -> None:
    with decoding("readable"):
        if not path.exists():
            raise InputError("there is no such file or folder; check the path.")
        if not path.is_dir() and path.stat().st_size == 0:
            raise InputError("the file is empty; copy or export it again.")
