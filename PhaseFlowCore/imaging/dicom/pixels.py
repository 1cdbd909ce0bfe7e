"""The pixels of DICOM images, in the scanner's units."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import MRImageStorage, RLELossless, generate_uid

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.datasets import DicomFile, open_dataset
from PhaseFlowCore.imaging.dicom.planes import Plane


def read_pixels(planes: Iterable[Plane]) -> dict[Plane, np.ndarray]:
    """(columns, rows) for each plane. Each file is decoded once."""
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
            # Neither the file's name nor the error, which may hold it: it often holds the patient's.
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
    """pydicom alone has no decoder for lossless JPEG and JPEG-LS, which archives favour; SimpleITK has."""
    import SimpleITK

    # A file with the pixels alone, so that ITK applies no rescaling and no identifier reaches the disk.
    bare = Dataset()
    for keyword in (
        "Rows",
        "Columns",
        "SamplesPerPixel",
        "BitsAllocated",
        "BitsStored",
        "HighBit",
        "PixelRepresentation",
    ):
        bare.add(dataset[keyword])
    bare.add(dataset["PixelData"])
    bare.NumberOfFrames = dataset.get("NumberOfFrames") or 1
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = MRImageStorage, generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(file := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(file), imageIO="GDCMImageIO"))
