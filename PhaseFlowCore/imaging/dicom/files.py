"""Find the DICOM images in a folder by their content, reading headers only."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pydicom
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding
from PhaseFlowCore.imaging.dicom.planes import Plane, planes_of
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES


@contextmanager
def lenient() -> Iterator[None]:
    """Scanners and anonymisers break small rules, and pydicom's complaints would print patient identifiers."""
    with pydicom.config.disable_value_validation(), warnings.catch_warnings(action="ignore"):
        yield


def open_dataset(path: Path, *, with_pixels: bool = False) -> pydicom.Dataset:
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not with_pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
    return dataset


def find_planes(path: Path) -> tuple[list[Plane], list[str]]:
    """Every image in a file, or in a folder and the folders below it, and warnings."""
    files = list(islice(_files_in(path), MAX_DICOM_FILES + 1)) if path.is_dir() else [path]
    if len(files) > MAX_DICOM_FILES:
        raise InputError(f"it holds more than the limit of {MAX_DICOM_FILES:,} files; give one study's folder.")
    planes: list[Plane] = []
    faults: list[InputError] = []
    has_dicom = False
    for file in files:
        try:
            with decoding("DICOM"):
                if not _is_dicom(file):
                    continue
                dataset = open_dataset(file)
                if "Rows" not in dataset and _should_hold_an_image(dataset):
                    raise EOFError
                has_dicom = True
                planes += planes_of(dataset, file)
        except InputError as fault:
            faults.append(fault)
    if planes:
        return planes, [f"Damaged or unreadable files were left out: {len(faults)}."] if faults else []
    if faults:
        raise faults[0]
    if has_dicom:
        raise InputError("it holds no MR image with a position and pixel spacing; give the scanner's original cine.")
    if path.is_dir():
        raise InputError("the folder holds no DICOM images; name NIfTI and NRRD files one by one, and unpack archives.")
    raise InputError("it is not NIfTI (.nii, .nii.gz), NRRD (.nrrd, .nhdr) or DICOM; convert or unpack it first.")


def _files_in(folder: Path) -> Iterator[Path]:
    # Linked folders are followed, each once: cohorts are often put together from links.
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def _is_dicom(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(132)
    # Old archives have no preamble and begin with an element of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _should_hold_an_image(dataset: pydicom.Dataset) -> bool:
    sop_class = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    return not sop_class or "Image Storage" in sop_class.name
