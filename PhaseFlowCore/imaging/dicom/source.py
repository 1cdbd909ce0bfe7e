"""What a derived series keeps of the DICOM files that it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.files import find_planes, lenient, open_dataset
from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane

# With these a PACS files the new series under the same patient and study.
_INHERITED = (
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "StudyDescription",
    "AccessionNumber",
    "ReferringPhysicianName",
    "FrameOfReferenceUID",
    "PatientPosition",
)


@dataclass(frozen=True, repr=False)
class DicomSource:
    """Holds patient identifiers: never log it."""

    attributes: dict[str, str]
    """By DICOM keyword."""
    planes: list[list[Plane]]
    """Rows of source images at one place each: an image for every frame, or one for all."""

    def frame(self, index: int) -> "DicomSource":
        return replace(self, planes=[[row[index % len(row)]] for row in self.planes])

    def nearest(self, point: np.ndarray) -> list[Plane]:
        """The source images in the plane that is nearest to `point`, in LPS millimetres."""
        distances = {plane: abs((plane.centre - point) @ plane.normal) for row in self.planes for plane in row}
        reach = min(distances.values()) + SAME_PLACE_MM
        return [plane for plane, distance in distances.items() if distance < reach]


def source_of(planes: list[list[Plane]]) -> DicomSource:
    dataset = open_dataset(planes[0][0].path)
    return DicomSource({key: str(dataset.get(key)) for key in _INHERITED if _is_usable(dataset, key)}, planes)


def source_of_files(paths: Iterable[str | PathLike[str]]) -> DicomSource | None:
    """For `Stack.dicom_source`, where another program read the voxels from these files. Reads headers only."""
    with lenient():
        planes = [plane for path in paths for plane in find_planes(Path(path))[0]]
        if len({(plane.patient, plane.study_uid) for plane in planes}) > 1:
            raise InputError("The source images belong to several patients or studies; load one study's stack.")
        return source_of([[plane] for plane in planes]) if planes else None


def _is_usable(dataset: Dataset, keyword: str) -> bool:
    if not dataset.get(keyword):
        return False
    try:
        # Anonymisers leave dates such as 20120000, for which an archive may reject the series.
        {"DA": DA, "TM": TM}.get(dataset[keyword].VR, str)(dataset.get(keyword))
    except ValueError:
        return False
    return True
