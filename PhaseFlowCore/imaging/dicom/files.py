"""Find the DICOM images in folders, zips and lists of files by their content, reading headers only."""

import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path, PurePath

import pydicom

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding
from PhaseFlowCore.imaging.dicom.datasets import DicomFile, open_dataset
from PhaseFlowCore.imaging.dicom.planes import Plane, planes_of
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES, MAX_ZIP_BYTES
from PhaseFlowCore.notices import Notice


class NoDicomError(InputError):
    """Nothing there is a DICOM file."""


@contextmanager
def lenient() -> Iterator[None]:
    """Scanners and anonymisers break small rules, and pydicom's complaints would print patient identifiers."""
    with pydicom.config.disable_value_validation(), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def found_planes(paths: Iterable[Path]) -> Iterator[tuple[list[Plane], list[Notice]]]:
    """Every image in these files, zips and folders, and warnings. The images can be read until the context ends."""
    paths = [path.parent if path.name.upper() == "DICOMDIR" else path for path in paths]
    with lenient(), ExitStack() as zips:
        files = list(islice((file for path in paths for file in _files_of(path, zips)), MAX_DICOM_FILES + 1))
        if len(files) > MAX_DICOM_FILES:
            raise InputError(f"it holds more than the limit of {MAX_DICOM_FILES:,} files; give one study's folder.")
        planes, faults, has_dicom = _planes_in(files)
        if not planes:
            raise faults[0] if faults else _why_empty(paths, files, has_dicom)
        damaged = Notice("damaged_files", f"Damaged or unreadable files were left out: {len(faults)}.")
        yield planes, [damaged] if faults else []


def is_macos_litter(relative_path: str | Path) -> bool:
    path = PurePath(relative_path)
    return path.name.startswith("._") or "__MACOSX" in path.parts


def _planes_in(files: list[DicomFile]) -> tuple[list[Plane], list[InputError], bool]:
    planes: list[Plane] = []
    faults, has_dicom = [], False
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
            faults.append(InputError(str(fault)))  # Without its cause, which may name the file.
    return planes, faults, has_dicom


def _why_empty(paths: list[Path], files: list[DicomFile], has_dicom: bool) -> InputError:
    if has_dicom:
        return InputError("it holds no MR image with a position and pixel spacing; give the scanner's original cine.")
    if any(file.member for file in files):
        return NoDicomError("the zip holds no DICOM images; unpack it, and give the image itself.")
    if any(map(Path.is_dir, paths)):
        return NoDicomError("the folder holds no DICOM images; name NIfTI, NRRD and zip files one by one.")
    return NoDicomError("it is not NIfTI (.nii, .nii.gz), NRRD (.nrrd, .nhdr) or DICOM; convert or unpack it first.")


def _files_of(path: Path, zips: ExitStack) -> Iterator[DicomFile]:
    if path.is_dir():
        yield from map(DicomFile, _files_in(path))
    elif path.suffix.lower() == ".zip":
        with decoding("a zip"):
            archive = zips.enter_context(zipfile.ZipFile(path))
        yield from (DicomFile(path, (archive, member)) for member in _members(archive))
    else:
        yield DicomFile(path)


def _files_in(folder: Path) -> Iterator[Path]:
    # Linked folders are followed, each once: cohorts are often put together from links.
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        files = (Path(parent, name) for name in sorted(names))
        yield from (file for file in files if file.is_file() and not is_macos_litter(file.relative_to(folder)))


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """They are read in memory, so their names decide nothing and nothing reaches the disk."""
    members = [one for one in archive.infolist() if not one.is_dir() and not is_macos_litter(one.filename)]
    if sum(member.file_size for member in members) > MAX_ZIP_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_ZIP_BYTES / 1e9:g} GB; give the cine stack alone.")
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the zip has a password; unpack it, and give the folder.")
    # Python bounds what it inflates at a time only for these.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("the zip is compressed in an unusual way; unpack it, and give the folder.")
    return members


def _is_dicom(file: DicomFile) -> bool:
    with file.open() as stream:
        start = stream.read(132)
    # Old archives have no preamble and begin with an element of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _should_hold_an_image(dataset: pydicom.Dataset) -> bool:
    sop_class = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    return not sop_class or "Image Storage" in sop_class.name
