"""What a derived series inherits from its source files, kept so that the files are not needed again."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import JPEGBaseline8Bit, JPEGExtended12Bit, JPEGLSNearLossless
from pydicom.valuerep import DA, TM

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.files import DicomFile, Header, open_dataset
from PhaseFlowCore.imaging.dicom.phases import Row, table_of
from PhaseFlowCore.imaging.dicom.planes import Plane, are_parallel, cluster, distance, found_planes, places_of
from PhaseFlowCore.imaging.dicom.stacks import find_stacks, with_true_studies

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
# These stay true of anything derived from the images.
_HISTORY = (
    "LossyImageCompression",
    "LossyImageCompressionRatio",
    "LossyImageCompressionMethod",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
)
OF_THE_PATIENT = tuple(
    keyword
    for keyword in (*_INHERITED, *_HISTORY, "PatientSize", "PatientWeight")
    if not keyword.startswith(("FrameOfReference", "PatientPosition", "Lossy"))
)
"""The attributes that hold for any object in the study, even one that is no image."""
_HEIGHTS_CM, _WEIGHTS_KG, _BODY_MASS_INDICES = (30, 250), (1.5, 400), (7, 90)
_OWN_PLACE_MM = 2


@dataclass(frozen=True, eq=False, repr=False)
class DicomSource:
    """The patient, study and images that an input came from. It holds identifiers, so it must never be logged."""

    attributes: dict[str, str]
    """The inherited attributes, by DICOM keyword."""
    rows: list[Row]
    history: dict[str, Any]
    """The attributes that tell how the images were compressed and anonymised."""
    height_cm: float | None
    weight_kg: float | None

    @property
    def files(self) -> list[Path]:
        """Return the files that hold the images."""
        return sorted({plane.file.path.absolute() for row in self.rows for plane in row.planes})

    def frame(self, index: int) -> "DicomSource":
        """Return the source of one frame of the cine."""
        rows = [Row([row.planes[index % len(row.own)]], row.own[[index % len(row.own)]]) for row in self.rows]
        return replace(self, rows=rows)

    def nearest(self, point: np.ndarray) -> Row:
        """Return the images of the slice nearest to `point`, which is in LPS millimetres."""
        return min(self.rows, key=lambda row: distance(row.planes[0], point))

    def own_image(self, point: np.ndarray, frame: int) -> Plane | None:
        """Return the image that was acquired at `point` in `frame`, if any. A single frame's source has no other."""
        planes, own, _ = self.nearest(point)
        frame = frame if len(own) > 1 else 0
        is_there = 0 <= frame < len(own) and own[frame] and distance(planes[0], point) < _OWN_PLACE_MM
        return planes[frame] if is_there else None


def source_of(rows: list[Row]) -> DicomSource:
    """Collect the source of a table's rows, whose files must still be readable."""
    planes = [plane for row in rows for plane in row.planes]
    dataset = open_dataset(next((plane for plane in planes if plane.is_lossy), planes[0]).file)
    history, header = {keyword: dataset.get(keyword) for keyword in filter(dataset.get, _HISTORY)}, Header([dataset])
    if dataset.file_meta.TransferSyntaxUID in (JPEGBaseline8Bit, JPEGExtended12Bit, JPEGLSNearLossless):
        history["LossyImageCompression"] = "01"
    # The open zip is dropped, so that the source outlives it and can be pickled.
    closed = {plane: plane.changed(file=DicomFile(plane.file.path)) for plane in planes}
    rows = [Row([closed[plane] for plane in row.planes], row.own) for row in rows]
    attributes = {key: header.text(key) for key in _INHERITED if _is_usable(dataset, key)}
    return DicomSource(attributes, rows, history, *_height_and_weight(header))


def source_of_files(paths: Iterable[str | PathLike[str]]) -> DicomSource | None:
    """Return the `dicom_source` of an image that another program read from these files. It reads only headers."""
    if not (files := [Path(path) for path in paths]):
        return None
    with found_planes(files) as (planes, _):
        planes = with_true_studies(planes)
        if len({(plane.patient, plane.study_uid) for plane in planes}) > 1:
            raise InputError("The source images belong to several patients or studies; load one study's stack.")
        with suppress(InputError):  # The other program may have put them in order where PhaseFlow cannot.
            if len(stacks := find_stacks(planes)) == 1:
                return source_of(table_of(stacks[0]).rows)
        places = [place for parallel in cluster(planes, are_parallel) for place in places_of(parallel)]
        return source_of([Row(place, np.full(len(place), len(place) == 1)) for place in places])


def _height_and_weight(header: Header) -> tuple[float | None, float | None]:
    """Return centimetres and kilograms. The standard asks for metres, but operators type centimetres too."""
    size, mass = header.number("PatientSize") or 0, header.number("PatientWeight") or 0
    height = next((round(cm, 1) for cm in (100 * size, size) if _HEIGHTS_CM[0] <= cm <= _HEIGHTS_CM[1]), None)
    weight = mass if _WEIGHTS_KG[0] <= mass <= _WEIGHTS_KG[1] else None
    if height and weight and not _BODY_MASS_INDICES[0] <= weight / (height / 100) ** 2 <= _BODY_MASS_INDICES[1]:
        return None, None
    return height, weight


def _is_usable(dataset: Dataset, keyword: str) -> bool:
    if not dataset.get(keyword):
        return False
    try:
        # Anonymisers leave dates such as 20120000, for which an archive may reject the series.
        {"DA": DA, "TM": TM}.get(dataset[keyword].VR, str)(dataset.get(keyword))
    except ValueError:
        return False
    return True
