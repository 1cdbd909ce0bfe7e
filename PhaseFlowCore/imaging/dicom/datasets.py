"""Open one DICOM file, on disk or in a zip, and never inflate it past what its header declares."""

import io
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

import pydicom
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble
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


@dataclass(frozen=True, eq=False, repr=False)
class DicomFile:
    """Its name often holds the patient's: never put it in a message."""

    path: Path
    member: tuple[ZipFile, ZipInfo] | None = None
    """Where `path` is a zip."""

    @property
    def size(self) -> int:
        return self.member[1].file_size if self.member else self.path.stat().st_size

    def open(self) -> IO[bytes]:
        return self.member[0].open(self.member[1]) if self.member else self.path.open("rb")


def open_dataset(file: DicomFile, *, with_pixels: bool = False) -> pydicom.Dataset:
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


def frame_count_of(dataset: pydicom.Dataset) -> int:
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
