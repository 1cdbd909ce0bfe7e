"""What the headers say about each 2D image, in classic and enhanced multi-frame files alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES, MAX_VOXELS, heart_rate_of_cycle

SAME_PLACE_MM = 0.5

_PATIENT = ("PatientID", "PatientName")
_CYCLE_LENGTH = ("NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified")
_FRAME_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CardiacSynchronizationSequence",
    "MRImageFrameTypeSequence",
)


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    path: Path
    frame: int | None
    """Its index in a multi-frame file."""
    patient: tuple[str, ...]
    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    series_number: int | None
    description: str
    modality: str
    body_part: str
    image_type: tuple[str, ...]
    scanning_sequence: str
    size: tuple[int, int]
    """Columns, rows."""
    steps: np.ndarray
    """(2, 3) LPS millimetres to the next column and to the next row."""
    normal: np.ndarray
    position: np.ndarray
    centre: np.ndarray
    """Distances between slices are measured here, where a slight tilt between them matters least."""
    thickness: float
    """0 where it is not stated."""
    rescale: tuple[float, float]
    trigger_ms: float | None
    heart_rate: float | None
    acquired: tuple[str, float]
    """Sorts earlier acquisitions first."""
    order: tuple[float, float, int]
    """Sorts a slice's images as the scanner numbered them."""


def planes_of(dataset: Dataset, path: Path) -> Iterator[Plane]:
    """The grey images of one file that have a place in the patient; screenshots and reports have none."""
    if dataset.get("SamplesPerPixel", 1) != 1 or not dataset.get("Rows") or not dataset.get("Columns"):
        return
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    if frame_count > MAX_DICOM_FILES or frame_count * dataset.Rows * dataset.Columns > MAX_VOXELS:
        raise InputError(
            f"it is past the limit of {MAX_DICOM_FILES:,} images or {MAX_VOXELS:,} voxels; export the cine stack alone."
        )
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = _macros(dataset.get("SharedFunctionalGroupsSequence") or [])
    for frame in range(frame_count):
        header = _Header([*_macros(per_frame[frame : frame + 1]), *shared, dataset])
        cosines, position = header.numbers("ImageOrientationPatient"), header.numbers("ImagePositionPatient")
        spacing = header.numbers("PixelSpacing")
        if (len(cosines), len(position), len(spacing)) != (6, 3, 2) or spacing.min() <= 0:
            continue
        normal = np.cross(cosines[:3], cosines[3:])
        if np.linalg.norm(normal) < 0.5:
            continue
        steps = cosines.reshape(2, 3) * spacing[::-1, None]  # PixelSpacing gives the distance between rows first.
        cycles_ms = [header.number(key) for key in _CYCLE_LENGTH]
        cycles_ms.insert(0, 60_000 / rate if (rate := header.number("HeartRate")) else None)
        number = header.number("SeriesNumber")
        yield Plane(
            path=path,
            frame=frame if frame_count > 1 else None,
            patient=tuple(header.text(key).strip("^ ").upper() for key in _PATIENT),
            study_uid=header.text("StudyInstanceUID"),
            series_uid=header.text("SeriesInstanceUID"),
            sop_class_uid=header.text("SOPClassUID"),
            sop_instance_uid=header.text("SOPInstanceUID"),
            series_number=None if number is None else int(number),
            description=header.text("SeriesDescription", "ProtocolName"),
            modality=header.text("Modality").upper(),
            body_part=header.text("BodyPartExamined").upper(),
            image_type=tuple(np.atleast_1d(header.value("FrameType", "ImageType") or []).tolist()),
            scanning_sequence=header.text("ScanningSequence"),
            size=(dataset.Columns, dataset.Rows),
            steps=steps,
            normal=normal / np.linalg.norm(normal),
            position=position,
            centre=position + [dataset.Columns / 2, dataset.Rows / 2] @ steps,
            thickness=abs(header.number("SliceThickness") or 0.0),
            rescale=(header.number("RescaleSlope") or 1.0, header.number("RescaleIntercept") or 0.0),
            trigger_ms=header.number("TriggerTime", "NominalCardiacTriggerDelayTime"),
            heart_rate=next(filter(None, (heart_rate_of_cycle((cycle or 0) / 1000) for cycle in cycles_ms)), None),
            acquired=(
                header.text("FrameAcquisitionDateTime", "AcquisitionDateTime")
                or header.text("AcquisitionDate") + header.text("AcquisitionTime"),
                header.number("FrameAcquisitionNumber", "AcquisitionNumber") or 0,
            ),
            order=(
                header.number("TemporalPositionIndex", "TemporalPositionIdentifier") or 0,
                header.number("InstanceNumber") or 0,
                frame,
            ),
        )


def _macros(groups: list[Dataset]) -> list[Dataset]:
    return [item for group in groups for name in _FRAME_MACROS for item in group.get(name) or []]


@dataclass(frozen=True)
class _Header:
    """Looks an attribute up from the most specific dataset to the most general. A malformed value counts as absent."""

    datasets: list[Dataset]

    def value(self, *keywords: str) -> Any:
        values = (dataset.get(keyword) for dataset in self.datasets for keyword in keywords)
        return next((value for value in values if value is not None and value != ""), None)

    def text(self, *keywords: str) -> str:
        return str(self.value(*keywords) or "").strip()

    def numbers(self, *keywords: str) -> np.ndarray:
        try:
            numbers = np.array(self.value(*keywords), float).ravel()
        except (ValueError, TypeError, OverflowError):
            return np.empty(0)
        return numbers[np.isfinite(numbers)]

    def number(self, *keywords: str) -> float | None:
        return next(iter(self.numbers(*keywords).tolist()), None)
