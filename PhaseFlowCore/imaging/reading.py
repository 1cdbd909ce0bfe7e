"""Read an image in any supported format."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import ALREADY_SYNTHETIC, decoding, naming, shows_mark
from PhaseFlowCore.imaging.nifti import read_nifti, read_sidecar
from PhaseFlowCore.imaging.nrrd import read_nrrd
from PhaseFlowCore.imaging.similarity import SEVERAL_BEATS, holds_several_beats
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

NIFTI_SUFFIXES = (".nii", ".nii.gz")
NRRD_SUFFIXES = (".nrrd", ".nhdr")

_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# A heart is about 100 mm long, so a stack with fewer slices than this cannot have them 1 mm apart.
_FEWEST_MILLIMETRE_SLICES = 40


def read_stack(
    path: str | PathLike[str] | Sequence[str | PathLike[str]], *, series: str | int | None = None
) -> Stack | Cine:
    """Read NIfTI, NRRD or DICOM: a Cine if it has several frames, else a Stack.

    DICOM may be a file, a folder, a zip or a list of files. A folder may also hold the NIfTI files of one cine.
    `series` chooses among series: a number, a list or range such as "5-9,12", a UID or part of a description.
    Raises InputError with the file, the cause and what to do.
    """
    wanted = "" if series is None else str(series).strip()
    paths = [Path(path)] if isinstance(path, str | PathLike) else list(map(Path, path))
    with naming(paths[0] if (is_one := isinstance(path, str | PathLike)) else "these files"):
        image = _read(paths[0], wanted) if is_one else _read_dicom(paths, wanted)
        # fmin and fmax ignore NaNs.
        if not np.fmin.reduce(image.voxels, axis=None) < np.fmax.reduce(image.voxels, axis=None):
            raise InputError("the image is blank, with the same value in every voxel; export it again.")
    if not image.synthetic and shows_mark(image.voxels):
        image = replace(image, synthetic=True).with_notices(ALREADY_SYNTHETIC)
    if np.allclose(image.spacing, 1) and min(image.voxels.shape[:3]) < _FEWEST_MILLIMETRE_SLICES:
        lost = "The voxel spacing is exactly 1 x 1 x 1 mm, so it was probably lost on saving and the sizes are wrong."
        image = image.with_notices(Notice("spacing_lost", lost))
    files = [*(file for file in paths if not file.is_dir()), *map(Path, image.files)]
    return replace(image, files=tuple(dict.fromkeys(str(file.absolute()) for file in files)))


def _read(path: Path, series: str) -> Stack | Cine:
    check_present(path)
    name = "" if path.is_dir() else path.name.lower()
    if name.endswith(_SPREADSHEET_SUFFIXES):
        raise InputError("it is a spreadsheet; to use it as a manifest, save it as CSV.")
    if name.endswith(NIFTI_SUFFIXES):
        image = read_nifti(path)
        if read_sidecar(path):
            from PhaseFlowCore.imaging.dicom.converted import sidecar_notices  # pydicom is slow to import.

            image = image.with_notices(*sidecar_notices(path, isinstance(image, Cine)))
    elif name.endswith(NRRD_SUFFIXES):
        image, header = read_nrrd(path)
        if "Segment0_ID" in header:
            raise InputError("it is a segmentation, not an image; give it as the mask, beside the MRI.")
    else:
        return _read_dicom([path], series)
    # These formats state no heart rate, so it was derived from the span of the frames.
    is_timed = isinstance(image, Cine) and image.frame_interval_s
    if is_timed and holds_several_beats(np.moveaxis(image.voxels, image.slice_axis, 2)):
        return replace(image, heart_rate=None).with_notices(SEVERAL_BEATS)
    return image


def _read_dicom(paths: list[Path], series: str) -> Stack | Cine:
    # pydicom is slow to import.
    from PhaseFlowCore.imaging.dicom.converted import read_converted
    from PhaseFlowCore.imaging.dicom.planes import NoDicomError, is_macos_metadata
    from PhaseFlowCore.imaging.dicom.reading import read_dicom

    try:
        return read_dicom(paths, series)
    except NoDicomError:
        with decoding("readable"):
            files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
        files = [one for one in files if one.name.lower().endswith(NIFTI_SUFFIXES) and not is_macos_metadata(one.name)]
        if len(files) < 2:
            raise
    return replace(read_converted(files, series), files=tuple(map(str, files)))


def check_present(path: Path) -> None:
    """Raise InputError if the path does not exist or is an empty file."""
    with decoding("readable"):
        if not path.exists():
            raise InputError("there is no such file or folder; check the path.")
        if not path.is_dir() and path.stat().st_size == 0:
            raise InputError("the file is empty; copy or export it again.")
