"""What the headers say about each 2D image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from PhaseFlowCore.imaging.dicom.contrast import contrast_of, is_real_time, is_stress, is_synthetic
from PhaseFlowCore.imaging.dicom.datasets import DicomFile, frame_count_of
from PhaseFlowCore.imaging.dicom.header import Header, macros
from PhaseFlowCore.imaging.limits import heart_rate_of_cycle

SAME_PLACE_MM = 0.5

_PATIENT = ("PatientID", "PatientName")
_VISIT = ("FrameOfReferenceUID", "StudyDate", "StudyTime", "PatientBirthDate", "PatientSex", "PatientAge")
_CYCLE_LENGTH = ("NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified")


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    file: DicomFile
    frame: int | None
    """Its index in a multi-frame file."""
    patient: tuple[str, ...]
    study_uid: str
    visit: tuple[str, ...]
    """What tells studies apart where their UIDs do not. The frame of reference comes first."""
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    series_number: int | None
    description: str
    modality: str
    body_part: str
    image_type: tuple[str, ...]
    scanning_sequence: str
    contrast: str | None
    """What it is, if no magnitude image of a bright-blood cine."""
    is_stress: bool
    is_real_time: bool
    is_synthetic: bool
    is_lossy: bool
    echo_ms: float
    size: tuple[int, int]
    """Columns, rows."""
    steps: np.ndarray
    """(2, 3) LPS millimetres to the next column and to the next row."""
    normal: np.ndarray
    position: np.ndarray
    thickness: float
    """0 where it is not stated."""
    rescale: tuple[float, float]
    trigger_ms: float | None
    heart_rate: float | None
    gating: str
    """RETROSPECTIVE, PROSPECTIVE, NONE and so on, or empty."""
    stated_phases: int
    """How many images its slice was given; 0 where that is not stated."""
    acquired: tuple[str, float]
    """Sorts earlier acquisitions first."""
    order: tuple[float, float, int]
    """Temporal position, image number and frame: sorts a slice's images as the scanner numbered them."""
    pixels: np.ndarray | None = None
    """(columns, rows), where a converter has already taken them out of the DICOM file."""

    @cached_property
    def centre(self) -> np.ndarray:
        """Distances between slices are measured here, where a slight tilt between them matters least."""
        return self.position + (self.size[0] * self.steps[0] + self.size[1] * self.steps[1]) / 2

    @property
    def clock_ms(self) -> float | None:
        """The time of day of its acquisition."""
        time = re.fullmatch(r"(?:\d{8})?(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)(?:[+-]\d{4})?", self.acquired[0])
        return 1000 * (3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])) if time else None


def planes_of(dataset: Dataset, file: DicomFile) -> Iterator[Plane]:
    """The grey images of one file that have a place in the patient; screenshots and reports have none."""
    if dataset.get("SamplesPerPixel", 1) != 1 or not dataset.get("Rows") or not dataset.get("Columns"):
        return
    frame_count = frame_count_of(dataset)
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = macros(dataset.get("SharedFunctionalGroupsSequence") or [])
    for frame in range(frame_count):
        header = Header([*macros(per_frame[frame : frame + 1]), *shared, dataset])
        cosines, position = header.numbers("ImageOrientationPatient"), header.numbers("ImagePositionPatient")
        spacing = header.numbers("PixelSpacing")
        if (len(cosines), len(position), len(spacing)) != (6, 3, 2) or spacing.min() <= 0:
            continue
        normal = np.cross(cosines[:3], cosines[3:])
        if np.linalg.norm(normal) < 0.5:
            continue
        cycles_ms = [header.number(key) for key in _CYCLE_LENGTH]
        cycles_ms.insert(0, 60_000 / rate if (rate := header.number("HeartRate")) else None)
        number, image_type = header.number("SeriesNumber"), header.words("FrameType", "ImageType")
        philips_phases = header.private_number("PHILIPS", "Philips Imaging DD 001", 0x2001, 0x17)
        yield Plane(
            file=file,
            frame=frame if frame_count > 1 else None,
            patient=tuple(header.text(key).strip("^ ").upper() for key in _PATIENT),
            study_uid=header.text("StudyInstanceUID"),
            visit=tuple(map(header.text, _VISIT)),
            series_uid=header.text("SeriesInstanceUID"),
            sop_class_uid=header.text("SOPClassUID"),
            sop_instance_uid=header.text("SOPInstanceUID"),
            series_number=None if number is None else int(number),
            description=header.text("SeriesDescription", "ProtocolName"),
            modality=header.text("Modality").upper(),
            body_part=header.text("BodyPartExamined").upper(),
            # The made and the acquired images of our export are one series.
            image_type=tuple(word for word in image_type if word not in ("SYNTHETIC", "ACQUIRED")),
            scanning_sequence=header.text("ScanningSequence"),
            contrast=contrast_of(header),
            is_stress=is_stress(header),
            is_real_time=is_real_time(header),
            is_synthetic=is_synthetic(header),
            is_lossy=header.text("LossyImageCompression") == "01",
            echo_ms=header.number("EffectiveEchoTime", "EchoTime") or 0.0,
            size=(dataset.Columns, dataset.Rows),
            steps=cosines.reshape(2, 3) * spacing[::-1, None],  # PixelSpacing gives the distance between rows first.
            normal=normal / np.linalg.norm(normal),
            position=position,
            thickness=abs(header.number("SliceThickness") or 0.0),
            rescale=(header.number("RescaleSlope") or 1.0, header.number("RescaleIntercept") or 0.0),
            trigger_ms=header.number("TriggerTime", "NominalCardiacTriggerDelayTime"),
            heart_rate=next(filter(None, (heart_rate_of_cycle((cycle or 0) / 1000) for cycle in cycles_ms)), None),
            gating="RETROSPECTIVE" if "RETRO" in image_type else header.text("CardiacSynchronizationTechnique"),
            stated_phases=int(header.number("CardiacNumberOfImages") or philips_phases or 0),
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
