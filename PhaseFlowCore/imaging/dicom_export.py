"""DICOM out: one MR series that a PACS viewer plays, marked as derived and synthetic."""

from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS
from PhaseFlowCore.imaging.dicom.display import marked_pixels
from PhaseFlowCore.imaging.dicom.files import lenient
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.source import DicomSource
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK, SYNTHETIC_NOTICE

# High, so that viewers list it after the scanner's own series.
_SERIES_NUMBER = 9001
# The standard wants these present, even if empty.
_UNKNOWN = (
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "PatientName",
    "PatientID",
    "PatientPosition",
    "PositionReferenceIndicator",
    "RepetitionTime",
    "EchoTime",
    "EchoTrainLength",
)


def write_dicom_cine(folder: str | PathLike[str], cine: np.ndarray, ed: Stack, heart_rate: float) -> None:
    """Write `cine`, (x, y, z, t) on the grid of `ed`, as one file for each slice and phase."""
    axes = [*(axis for axis in range(3) if axis != ed.slice_axis), ed.slice_axis]
    affine = (LPS_TO_RAS @ ed.affine)[:3, [*axes, 3]]
    pixels = marked_pixels(cine.transpose(3, *axes[::-1]))
    phases, slices, rows, columns = pixels.values.shape
    source: DicomSource | None = ed.dicom_source
    Path(folder).mkdir(parents=True, exist_ok=True)

    with lenient():
        dataset = _series(source, heart_rate, phases)
        dataset.WindowCenter, dataset.WindowWidth = _decimals(*pixels.window)
        if pixels.rescale != (1, 0):
            dataset.RescaleSlope, dataset.RescaleIntercept = _decimals(*pixels.rescale)
            dataset.RescaleType = "US"
        first_position, normal = _orient(dataset, affine, columns, rows)

        for index in range(slices):
            position = first_position + index * affine[:, 2]
            dataset.ImagePositionPatient = _decimals(*position)
            [dataset.SliceLocation] = _decimals(position @ normal)
            dataset.SliceThickness = dataset.SpacingBetweenSlices
            if source:
                planes = source.nearest(affine @ [columns / 2, rows / 2, index, 1])
                dataset.SourceImageSequence = [_reference(plane) for plane in planes]
                [dataset.SliceThickness] = _decimals(planes[0].thickness or dataset.SliceThickness)
            for phase in range(phases):
                dataset.InstanceNumber = index * phases + phase + 1
                [dataset.TriggerTime] = _decimals(60_000 / heart_rate * phase / phases)
                dataset.set_pixel_data(pixels.values[phase, index], "MONOCHROME2", 16, generate_instance_uid=False)
                dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = _new_uid()
                dataset.save_as(Path(folder, f"slice{index:03}_frame{phase:03}.dcm"), enforce_file_format=True)


def _series(source: DicomSource | None, heart_rate: float, phases: int) -> Dataset:
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    study_uid = _new_uid()
    # Without a source each export is a patient of its own, so that an archive never merges two.
    invented = {"PatientName": "SYNTHETIC^PhaseFlow", "PatientID": f"SYNTHETIC-{study_uid[-12:]}"}
    invented |= {"StudyDate": date, "StudyTime": time, "StudyID": "SYNTHETIC"}
    attributes = {
        **dict.fromkeys(_UNKNOWN, ""),
        "SpecificCharacterSet": "ISO_IR 192",
        "StudyInstanceUID": study_uid,
        "FrameOfReferenceUID": _new_uid(),
        **(source.attributes if source else invented),
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "BodyPartExamined": "HEART",
        "SeriesInstanceUID": _new_uid(),
        "SeriesNumber": _SERIES_NUMBER,
        "SeriesDate": date,
        "SeriesTime": time,
        "ContentDate": date,
        "ContentTime": time,
        "SeriesDescription": f"{SYNTHETIC_MARK}: PhaseFlow short axis cine",
        "ImageType": ["DERIVED", "SECONDARY", "OTHER", "SYNTHETIC"],
        "DerivationDescription": SYNTHETIC_NOTICE,
        "ImageComments": SYNTHETIC_NOTICE,
        "Manufacturer": "PhaseFlow",
        "SoftwareVersions": __version__,
        "ScanningSequence": "RM",
        "SequenceVariant": "NONE",
        "ScanOptions": "CG",
        "MRAcquisitionType": "2D",
        "HeartRate": round(heart_rate),
        "NominalInterval": round(60_000 / heart_rate),
        "CardiacNumberOfImages": phases,
    }
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _orient(dataset: Dataset, affine: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Set direction and spacings from a (3, 4) LPS `affine`; give the first slice's position and its normal."""
    spacing = np.linalg.norm(affine[:, :2], axis=0)
    # DICOM cannot describe a shear within the plane: take the nearest right angle, about the image's centre.
    left, _, right = np.linalg.svd(affine[:, :2] / spacing, full_matrices=False)
    cosines = left @ right
    normal = np.cross(*cosines.T)
    dataset.ImageOrientationPatient = _decimals(*cosines.T.ravel())
    dataset.PixelSpacing = _decimals(*spacing[::-1])
    [dataset.SpacingBetweenSlices] = _decimals(abs(affine[:, 2] @ normal))
    return affine[:, 3] + (affine[:, :2] - cosines * spacing) @ [(columns - 1) / 2, (rows - 1) / 2], normal


def _reference(plane: Plane) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = plane.sop_class_uid, plane.sop_instance_uid
    if plane.frame is not None:
        reference.ReferencedFrameNumber = plane.frame + 1
    return reference


def _new_uid() -> UID:
    return generate_uid(prefix=None)  # From a random UUID, which needs no registered root.


def _decimals(*numbers: float) -> list[str]:
    return [f"{float(number):.9g}" for number in numbers]  # Never over the 16 characters allowed.
