"""Find and open DICOM files, on disk or in a zip, without inflating any past the size that its header declares."""

import io
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES, MAX_HEADER_BYTES, MAX_VOXELS

_PIXEL_DATA = 0x7FE00010
_CHUNK = 1 << 16

_FRAME_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
    "MRImageFrameTypeSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRImagingModifierSequence",
    "SegmentIdentificationSequence",
)


@dataclass(frozen=True, eq=False, repr=False)
class DicomFile:
    """A file on disk or in a zip. Its name often holds the patient's, so it must never appear in a message."""

    path: Path
    member: tuple[ZipFile, ZipInfo] | None = None
    """The open archive and the entry, where `path` is a zip."""

    @property
    def size(self) -> int:
        """Return the unpacked size in bytes."""
        return self.member[1].file_size if self.member else self.path.stat().st_size

    def open(self) -> IO[bytes]:
        """Open the file for reading."""
        return self.member[0].open(self.member[1]) if self.member else self.path.open("rb")

    def is_dicom(self) -> bool:
        """Return whether the file begins as DICOM does, whatever its name."""
        with self.open() as stream:
            start = stream.read(132)
        # Old archives have no preamble and begin with an element of group 2 or 8.
        return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def open_dataset(file: DicomFile, *, with_pixels: bool = False) -> pydicom.Dataset:
    """Read a file's header and, on request, its pixel data. The transfer syntax is inferred if it is not stated."""
    with file.open() as stream:
        source: Any = _Limited(stream.read)
        read_preamble(source, force=True)
        meta = FileMetaDataset(read_dataset(source, False, True, stop_when=lambda tag, *_: tag.group != 2))
        syntax = meta.get("TransferSyntaxUID")
        if syntax == DeflatedExplicitVRLittleEndian:  # pydicom would inflate all of it at once.
            source, syntax = _Limited(_inflating(source)), ExplicitVRLittleEndian
            dataset = read_dataset(source, False, True, stop_when=_ends_header)
        else:
            source = source if file.member else stream  # A plain file needs no limit, and is faster without.
            source.seek(0)
            dataset = pydicom.filereader.read_partial(source, stop_when=_ends_header, force=True)
        syntax = syntax or (ImplicitVRLittleEndian if dataset.original_encoding[0] else ExplicitVRLittleEndian)
        is_implicit, is_little_endian = syntax == ImplicitVRLittleEndian, syntax != ExplicitVRBigEndian
        if with_pixels:
            declared = frame_count_of(dataset) * dataset.Rows * dataset.Columns * min(dataset.BitsAllocated, 64) // 8
            # Compression can make noise larger, and gives each frame a header.
            if isinstance(source, _Limited):
                source.limit = source.tell() + 2 * declared + _CHUNK * (frame_count_of(dataset) + 1)
            dataset.update(read_dataset(source, is_implicit, is_little_endian, stop_when=_is_past_pixels))
            if file.member:
                source.read(_CHUNK // 2)  # A zip verifies its checksum only on reaching the end.
    meta.TransferSyntaxUID = syntax
    dataset.file_meta = meta
    return dataset


def dataset_of(**attributes: Any) -> Dataset:
    """Return a dataset with these attributes, which are named by their DICOM keywords."""
    dataset = Dataset()
    dataset.update(attributes)  # type: ignore[arg-type]
    return dataset


def frame_count_of(dataset: pydicom.Dataset) -> int:
    """Return the number of images in a file. Raises InputError if the file is past the size limits."""
    count = int(dataset.get("NumberOfFrames") or 1)
    if count > MAX_DICOM_FILES or count * dataset.Rows * dataset.Columns > MAX_VOXELS:
        raise InputError(
            f"it is past the limit of {MAX_DICOM_FILES:,} images or {MAX_VOXELS:,} voxels; export the cine stack alone."
        )
    return count


def _ends_header(tag: pydicom.tag.BaseTag, *_: object) -> bool:
    return tag.group in (0, 0x7FE0)  # Zeros would be read as millions of empty elements.


def _is_past_pixels(tag: pydicom.tag.BaseTag, *_: object) -> bool:
    return tag.group != 0x7FE0 or tag > _PIXEL_DATA


def _inflating(deflated: "_Limited") -> Callable[[int], bytes]:
    inflater, deflated.limit = zlib.decompressobj(-zlib.MAX_WBITS), math.inf

    def read(size: int) -> bytes:
        data = b""
        while not data and not inflater.eof:
            chunk = inflater.unconsumed_tail or deflated.read(_CHUNK)
            data = inflater.decompress(chunk, size)
            if not chunk:
                break
        return data

    return read


class _Limited:
    """A seekable view of a stream, which is read only as far as it is asked for and never past `limit`."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.limit: float = MAX_HEADER_BYTES
        self._read, self._buffer, self._length = read, io.BytesIO(), 0
        self.tell, self.seek = self._buffer.tell, self._buffer.seek

    def read(self, size: int) -> bytes:
        start = self.tell()
        if start + size > self._length:
            self.seek(self._length)
            while self._length < start + size and (chunk := self._read(_CHUNK)):
                if self._length > self.limit:
                    raise InputError("it holds more data than its header declares; export it again, uncompressed.")
                self._length += self._buffer.write(chunk)
            self.seek(start)
        return self._buffer.read(size)


@dataclass(frozen=True)
class Header:
    """Looks an attribute up from the most specific dataset to the most general. A malformed value counts as absent."""

    datasets: list[Dataset]

    @classmethod
    def of_frame(cls, dataset: Dataset, frame: int) -> "Header":
        """Return the header of one image of a file. An enhanced file describes its images in functional groups."""
        own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
        groups = [*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])]
        macros = (group[tag].value for group in groups for tag in map(_tag, _FRAME_MACROS) if tag in group)
        return cls([*(item for items in macros for item in items or []), dataset])

    @cached_property
    def image_type(self) -> tuple[str, ...]:
        """Return the words of Image Type, or of its equivalent for one frame."""
        return self.words("FrameType", "ImageType")

    @cached_property
    def _tags(self) -> list[tuple[Dataset, set[int]]]:
        # Plain numbers are looked up several times faster.
        return [(dataset, set(map(int, dataset.keys()))) for dataset in self.datasets]

    def value(self, *keywords: str) -> Any:
        """Return the first of these attributes that has a value, or None."""
        tags = [_tag(keyword) for keyword in keywords]
        values = (dataset[tag].value for dataset, present in self._tags for tag in tags if tag in present)
        return next((value for value in values if value is not None and value != ""), None)

    def text(self, *keywords: str) -> str:
        """Return a value as the file spells it, or ""."""
        return _text(self.value(*keywords))

    def words(self, *keywords: str) -> tuple[str, ...]:
        """Return each part of a multi-valued attribute, in upper case."""
        return tuple(str(word).strip().upper() for word in np.atleast_1d(self.value(*keywords) or []))

    def numbers(self, *keywords: str) -> np.ndarray:
        """Return an attribute's finite numbers as a 1D array, which may be empty."""
        try:
            numbers = np.array(self.value(*keywords), float).ravel()
        except (ValueError, TypeError, OverflowError):
            return np.empty(0)
        return numbers[np.isfinite(numbers)]

    def number(self, *keywords: str) -> float | None:
        """Return an attribute's first finite number, or None."""
        return next(iter(self.numbers(*keywords).tolist()), None)

    def _private(self, vendor: str, creator: str, group: int, offset: int) -> Any:
        dataset, present = self._tags[-1]
        if all(tag >> 16 != group for tag in present):  # pydicom is slow to find that out.
            return None
        try:
            return dataset.get_private_item(group, offset, creator).value
        except KeyError:  # Where an anonymiser removed its creator, the usual block is tried.
            usual = Tag(group, 0x1000 + offset)
            is_orphan = usual in dataset and Tag(group, 0x10) not in dataset
            return dataset[usual].value if is_orphan and self.text("Manufacturer").upper().startswith(vendor) else None

    def private_text(self, vendor: str, creator: str, group: int, offset: int) -> str:
        """Return a private element as text, or ""."""
        return _text(self._private(vendor, creator, group, offset))

    def private_number(self, vendor: str, creator: str, group: int, offset: int) -> int:
        """Return a private element as a whole number, or 0."""
        value = self._private(vendor, creator, group, offset)
        # An archive that does not know the element's type passes its bytes on.
        return int.from_bytes(value, "little") if isinstance(value, bytes) else value if isinstance(value, int) else 0


def _text(value: Any) -> str:
    # pydicom splits a text at each backslash, even where the attribute has only one value.
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value)).strip()
    return (value.decode("latin-1").rstrip("\0") if isinstance(value, bytes) else str(value or "")).strip()


@cache
def _tag(keyword: str) -> int:
    return int(Tag(keyword))
