"""The 2D images of a DICOM study: what their headers state, their pixels, and which of them lie in one place."""

import ctypes
import math
import os
import re
import sys
import tempfile
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import islice
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import MRImageStorage, RLELossless, generate_uid

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import decoding
from PhaseFlowCore.imaging.dicom import contrast
from PhaseFlowCore.imaging.dicom.files import DicomFile, Header, dataset_of, frame_count_of, open_dataset
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES, MAX_ZIP_BYTES, heart_rate_of_cycle
from PhaseFlowCore.notices import Notice

SAME_PLACE_MM = 0.5

_PATIENT = ("PatientID", "PatientName")
_VISIT = ("FrameOfReferenceUID", "StudyDate", "StudyTime", "PatientBirthDate", "PatientSex", "PatientAge")
_PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
_PARALLEL_DEGREES = 2

T = TypeVar("T")


class Plane:
    """One 2D image, as its header describes it. It holds patient identifiers, so it must never be logged."""

    def __init__(self, header: Header, file: DicomFile, frame: int | None) -> None:
        self.file, self.frame = file, frame
        """Its file, and its index there if that has several images."""
        self.pixels: np.ndarray | None = None
        """(columns, rows), where a converter has already taken them out of the DICOM file."""
        self.patient = tuple(header.text(key).strip("^ ").upper() for key in _PATIENT)
        self.study_uid, self.series_uid = header.text("StudyInstanceUID"), header.text("SeriesInstanceUID")
        self.sop_class_uid, self.sop_instance_uid = header.text("SOPClassUID"), header.text("SOPInstanceUID")
        self.visit = tuple(map(header.text, _VISIT))
        """What tells studies apart where their UIDs do not. The frame of reference comes first."""
        self.series_number = None if (number := header.number("SeriesNumber")) is None else int(number)
        self.description = header.text("SeriesDescription", "ProtocolName")
        self.modality = header.text("Modality").upper()
        self.body_part = header.text("BodyPartExamined").upper()

        # The synthetic and the acquired images of PhaseFlow's export are one series.
        self.image_type = tuple(one for one in header.image_type if one not in ("SYNTHETIC", "ACQUIRED", "RESAMPLED"))
        self.scanning_sequence = header.text("ScanningSequence")
        self.echo_ms = header.number("EffectiveEchoTime", "EchoTime") or 0.0
        self.contrast = contrast.contrast_of(header)
        self.named_contrast = contrast.named_contrast_of(header)
        self.is_stress = contrast.is_stress(header)
        self.is_synthetic = contrast.is_synthetic(header)
        self.is_resampled = header.image_type == ("DERIVED", "SECONDARY", "OTHER", "RESAMPLED")
        self.is_lossy = header.text("LossyImageCompression") == "01"
        self.rescale = header.number("RescaleSlope") or 1.0, header.number("RescaleIntercept") or 0.0

        cosines = header.numbers("ImageOrientationPatient").reshape(2, 3)
        self.size: tuple[int, int] = header.value("Columns"), header.value("Rows")
        self.steps = cosines * header.numbers("PixelSpacing")[::-1, None]  # It gives the distance between rows first.
        """(2, 3) LPS millimetres to the next column and to the next row."""
        self.normal = (normal := np.cross(*cosines)) / np.linalg.norm(normal)
        self.position = header.numbers("ImagePositionPatient")
        self.centre = self.position + (self.size[0] * self.steps[0] + self.size[1] * self.steps[1]) / 2
        """In LPS millimetres. Slices are spaced by it, because a tilt moves it least."""
        self.thickness = abs(header.number("SliceThickness") or 0.0)

        self.trigger_ms = header.number("TriggerTime", "NominalCardiacTriggerDelayTime")
        self.heart_rate, self.is_rate_measured = _heart_rate(header)
        """A rate that comes from no recorded R-R interval may have been entered before the scan."""
        self.gating = contrast.gating_of(header)
        self.is_real_time = contrast.is_real_time(header)
        philips_phases = header.private_number("PHILIPS", "Philips Imaging DD 001", 0x2001, 0x17)
        self.stated_phases = int(header.number("CardiacNumberOfImages") or philips_phases)
        """How many images its slice was given; 0 where that is not stated."""
        time = header.text("FrameAcquisitionDateTime", "AcquisitionDateTime")
        time = time or header.text("AcquisitionDate") + header.text("AcquisitionTime")
        self.acquired = time, header.number("FrameAcquisitionNumber", "AcquisitionNumber") or 0
        """Sorts earlier acquisitions first."""
        phase = header.number("TemporalPositionIndex", "TemporalPositionIdentifier")
        self.order = phase or 0, header.number("InstanceNumber") or 0, frame or 0
        """Temporal position, image number and frame: sorts a slice's images as the scanner numbered them."""
        self.is_export = header.text("Manufacturer") == "PhaseFlow" and bool(phase)
        """Whether PhaseFlow wrote it with its frame number, which then counts for more than its trigger time."""

    def changed(self, **attributes: Any) -> "Plane":
        """Return a copy with other values of these attributes."""
        vars(other := copy(self)).update(attributes)
        return other

    @property
    def clock_ms(self) -> float | None:
        """Return the time of day of its acquisition, if that is stated."""
        time = re.fullmatch(r"(?:\d{8})?(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)(?:[+-]\d{4})?", self.acquired[0])
        return 1000 * (3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])) if time else None


def planes_of(dataset: Dataset, file: DicomFile) -> Iterator[Plane]:
    """Yield a file's grey images that have a position in the patient. Screenshots and reports have none."""
    if dataset.get("SamplesPerPixel", 1) != 1 or not dataset.get("Rows") or not dataset.get("Columns"):
        return
    for frame in range(count := frame_count_of(dataset)):
        header = Header.of_frame(dataset, frame)
        cosines, spacing = header.numbers("ImageOrientationPatient"), header.numbers("PixelSpacing")
        is_placed = (len(cosines), len(header.numbers("ImagePositionPatient")), len(spacing)) == (6, 3, 2)
        if is_placed and spacing.min() > 0 and np.linalg.norm(np.cross(cosines[:3], cosines[3:])) >= 0.5:
            yield Plane(header, file, frame if count > 1 else None)


def _heart_rate(header: Header) -> tuple[float | None, bool]:
    """Return the best stated rate in beats a minute, and whether it comes from a recorded R-R interval."""
    rate = header.number("HeartRate")
    entered_ms = 60_000 / rate if rate else header.number("CardiacRRIntervalSpecified") or 0
    for keyword in ("RRIntervalTimeNominal", "NominalInterval"):
        interval_ms = header.number(keyword) or 0
        # GE derives its interval from the Heart Rate, so that one is no further evidence.
        if (recorded := heart_rate_of_cycle(interval_ms / 1000)) and abs(interval_ms - entered_ms) > 1:
            return recorded, True
    return heart_rate_of_cycle(entered_ms / 1000), False


def group(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Group the items that have equal keys, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def cluster(items: Iterable[T], match: Callable[[T, T], bool]) -> list[list[T]]:
    """Put each item in the first group whose first member it matches."""
    clusters: list[list[T]] = []
    for item in items:
        if found := next((one for one in clusters if match(one[0], item)), None):
            found.append(item)
        else:
            clusters.append([item])
    return clusters


def commonest(counts: Iterable[int]) -> int:
    """Return the most common number or, of two that are equally common, the larger."""
    votes = Counter(counts)
    return max(votes, key=lambda count: (votes[count], count))


def tilt_degrees(a: Plane, b: Plane) -> float:
    """Return the angle between two images' planes, from 0 to 90."""
    return math.degrees(math.acos(min(abs(float(a.normal @ b.normal)), 1)))


def are_parallel(a: Plane, b: Plane) -> bool:
    """Return whether two images are parallel, to within the rounding of their headers."""
    return tilt_degrees(a, b) < _PARALLEL_DEGREES


def distance(plane: Plane, point: np.ndarray) -> float:
    """Return the distance from an image's plane to a point, in LPS millimetres."""
    return abs(float((plane.centre - point) @ plane.normal))


def places_of(parallel: Iterable[Plane]) -> list[list[Plane]]:
    """Group parallel images by their slice position."""
    return cluster(parallel, lambda a, b: distance(a, b.centre) < SAME_PLACE_MM)


class NoDicomError(InputError):
    """None of the given files is DICOM."""


@contextmanager
def lenient() -> Iterator[None]:
    """Silence pydicom's validation, which many real files fail and whose warnings print patient identifiers."""
    with pydicom.config.disable_value_validation(), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def found_planes(paths: Iterable[Path]) -> Iterator[tuple[list[Plane], list[Notice]]]:
    """Yield every image in these files, zips and folders, and notices. The pixels are readable within the context."""
    paths = [path.parent if path.name.upper() == "DICOMDIR" else path for path in paths]
    with lenient(), ExitStack() as zips:
        files = list(islice((file for path in paths for file in _files_of(path, zips)), MAX_DICOM_FILES + 1))
        if len(files) > MAX_DICOM_FILES:
            raise InputError(f"it holds more than the limit of {MAX_DICOM_FILES:,} files; give one study's folder.")
        planes, faults, has_dicom = _planes_in(files)
        if not planes:
            raise faults[0] if faults else _why_empty(paths, files, has_dicom)
        damaged = Notice("damaged_files", f"Damaged or unreadable files were skipped: {len(faults)}.")
        yield planes, [damaged] if faults else []


def is_macos_metadata(relative_path: str | Path) -> bool:
    """Return whether a file is one that macOS adds beside the real ones."""
    path = PurePath(relative_path)
    return path.name.startswith("._") or "__MACOSX" in path.parts


def _planes_in(files: list[DicomFile]) -> tuple[list[Plane], list[InputError], bool]:
    planes: list[Plane] = []
    faults, has_dicom = [], False
    for file in files:
        try:
            with decoding("DICOM"):
                if not file.is_dicom():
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
        yield from (file for file in files if file.is_file() and not is_macos_metadata(file.relative_to(folder)))


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the files of a zip. They are read in memory, so their names decide nothing."""
    members = [one for one in archive.infolist() if not one.is_dir() and not is_macos_metadata(one.filename)]
    if sum(member.file_size for member in members) > MAX_ZIP_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_ZIP_BYTES / 1e9:g} GB; give the cine stack alone.")
    if any(member.flag_bits & 1 for member in members):
        raise InputError("the zip has a password; unpack it, and give the folder.")
    # Python bounds what it inflates at a time only for these.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("the zip is compressed in an unusual way; unpack it, and give the folder.")
    return members


def _should_hold_an_image(dataset: pydicom.Dataset) -> bool:
    sop_class = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    return not sop_class or "Image Storage" in sop_class.name


def read_pixels(planes: Iterable[Plane]) -> dict[Plane, np.ndarray]:
    """Return each image as (columns, rows) in rescaled units. Raises InputError if one cannot be decoded."""
    files: dict[DicomFile, np.ndarray] = {}
    images = {}
    for plane in planes:
        if plane.pixels is not None:
            images[plane] = plane.pixels
            continue
        try:
            if plane.file not in files:
                files[plane.file] = _stored_values(plane.file).reshape(-1, *plane.size[::-1])
            stored = files[plane.file][plane.frame or 0].T
        except (InputError, MemoryError):
            raise
        except Exception:
            # The original error is dropped, because it may hold the file's name and so the patient's.
            raise InputError(
                f"the pixels of image {plane.order[1]:.0f} of series {plane.series_number or 0} are truncated, damaged "
                "or compressed in an unknown way; export the series again, uncompressed."
            ) from None
        slope, intercept = plane.rescale
        images[plane] = stored if plane.rescale == (1, 0) else stored * slope + intercept
    return images


def _stored_values(file: DicomFile) -> np.ndarray:
    dataset = open_dataset(file, with_pixels=True)
    syntax = dataset.file_meta.TransferSyntaxUID
    values = _decompress(dataset) if syntax.is_compressed and syntax != RLELossless else dataset.pixel_array
    if dataset.get("PhotometricInterpretation") == "MONOCHROME1":  # Low values are white.
        return ~values if dataset.PixelRepresentation else (2**dataset.BitsStored - 1) - values
    return values


def _decompress(dataset: Dataset) -> np.ndarray:
    """Decode with SimpleITK, because pydicom alone cannot read the lossless JPEG and JPEG-LS that archives favour."""
    import SimpleITK

    # The file holds the pixels alone, so that ITK applies no rescaling and no identifier reaches the disk.
    bare = dataset_of(PhotometricInterpretation="MONOCHROME2", NumberOfFrames=frame_count_of(dataset))
    for keyword in (*_PIXEL_FORMAT, "PixelData"):
        bare.add(dataset[keyword])
    bare.SOPClassUID, bare.SOPInstanceUID = MRImageStorage, generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with _ascii_temporary_folder() as folder:
        bare.save_as(file := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(file), imageIO="GDCMImageIO"))


def _ascii_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Create a folder with an ASCII path. On Windows, SimpleITK opens no other, and TEMP holds the user's name."""
    usual = tempfile.gettempdir()
    others = ["/tmp"]
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(1024)
        ctypes.windll.kernel32.GetShortPathNameW(usual, short, len(short))  # A volume may have no short names.
        others = [short.value, os.environ.get("PROGRAMDATA", ""), os.environ.get("PUBLIC", "")]
    for parent in (usual, *others):
        if parent and parent.isascii():
            with suppress(OSError):
                return tempfile.TemporaryDirectory(dir=parent)
    raise InputError(
        "its compressed images need a temporary folder whose path has only ASCII characters; set the environment "
        "variable TEMP to one, or export the series uncompressed."
    )
