"""The attributes of an exported series: whose it is, and which of its images were made."""

from copy import deepcopy
from datetime import datetime

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.source import DicomSource
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE

_ACQUIRED_NOTICE = "Acquired image. For research only."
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


def new_series(ed: Stack, heart_rate: float, phases: int, mark: str) -> Dataset:
    source: DicomSource | None = ed.dicom_source
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    study_uid = new_uid()
    # Without a source each export is a patient of its own, so that an archive never merges two.
    invented = {"PatientName": "SYNTHETIC^PhaseFlow", "PatientID": f"SYNTHETIC-{study_uid[-12:]}"}
    invented |= {"StudyDate": date, "StudyTime": time, "StudyID": "SYNTHETIC"}
    attributes = {
        **dict.fromkeys(_UNKNOWN, ""),
        "SpecificCharacterSet": "ISO_IR 192",
        "StudyInstanceUID": study_uid,
        "FrameOfReferenceUID": new_uid(),
        **(source.attributes if source else invented),
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "BodyPartExamined": "HEART",
        "SeriesInstanceUID": new_uid(),
        "SeriesNumber": _SERIES_NUMBER,
        "SeriesDate": date,
        "SeriesTime": time,
        "ContentDate": date,
        "ContentTime": time,
        "SeriesDescription": f"{mark}: PhaseFlow short axis cine",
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
    if height := ed.height_cm or (source and source.height_cm):
        attributes["PatientSize"] = round(height / 100, 3)
    if weight := ed.weight_kg or (source and source.weight_kg):
        attributes["PatientWeight"] = round(weight, 3)
    dataset = deepcopy(source.history) if source else Dataset()
    if dataset.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethodCodeSequence" not in dataset:
        dataset.DeidentificationMethod = dataset.get("DeidentificationMethod") or "Not stated in the source"
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def describe_image(dataset: Dataset, is_made: bool, sources: list[Plane]) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER", "SYNTHETIC" if is_made else "ACQUIRED"]
    dataset.DerivationDescription = dataset.ImageComments = SYNTHETIC_NOTICE if is_made else _ACQUIRED_NOTICE
    dataset.pop("SourceImageSequence", None)
    if sources:
        dataset.SourceImageSequence = [_reference(plane) for plane in sources]


def _reference(plane: Plane) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = plane.sop_class_uid, plane.sop_instance_uid
    if plane.frame is not None:
        reference.ReferencedFrameNumber = plane.frame + 1
    return reference


def new_uid() -> UID:
    return generate_uid(prefix=None)  # From a random UUID, which needs no registered root.
