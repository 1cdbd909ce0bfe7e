"""Whose an image is, and what its DICOM header says. Patient identifiers are for the panel: never log or store one."""

from contextlib import suppress
from typing import Any

from PhaseFlowCore.imaging.limits import heart_rate_of_cycle
from PhaseFlowSlicerLib import Application, Nodes

_TAGS = {
    "PatientName": "0010,0010",
    "PatientID": "0010,0020",
    "PatientSize": "0010,1020",
    "PatientWeight": "0010,1030",
    "StudyDate": "0008,0020",
    "StudyInstanceUID": "0020,000D",
    "SeriesDescription": "0008,103E",
    "ImageComments": "0020,4000",
    "HeartRate": "0018,1088",
    "NominalInterval": "0018,1062",
    "TriggerTime": "0018,1060",
}


def instancesOf(node: Any) -> list[str]:
    """The UIDs of the DICOM instances that it was loaded from, in all its frames."""
    holder = Nodes.holderOf(node)
    parts = (holder, *Nodes.itemsOf(holder)) if holder.IsA("vtkMRMLSequenceNode") else (holder,)
    return list(dict.fromkeys(uid for part in parts for uid in (part.GetAttribute("DICOM.instanceUIDs") or "").split()))


def headerOf(node: Any, *keywords: str) -> list[str]:
    """Values of its first instance; empty where Slicer's DICOM database does not hold that."""
    files = Application.dicomFiles(instancesOf(node)[:1])
    return [Application.dicomValue(files[0], _TAGS[keyword]).strip() if files else "" for keyword in keywords]


def studyItemOf(node: Any) -> int:
    """Its study in the subject hierarchy, or 0. Not every DICOM loader fills that."""
    hierarchy, shown = Application.scene().GetSubjectHierarchyNode(), Nodes.shownFor(node)
    item = hierarchy.GetItemByDataNode(shown) if shown else 0
    return int(hierarchy.GetItemAncestorAtLevel(item, "Study")) if item else 0


def studyOf(node: Any) -> Any:
    """Equal for the images of one study. None if nothing tells."""
    header = tuple(headerOf(node, "StudyInstanceUID", "PatientID", "PatientName"))
    return header if any(header) else studyItemOf(node) or None


def patientOf(node: Any) -> str:
    """Name, ID and study date, as far as they are known."""
    name, number, date = headerOf(node, "PatientName", "PatientID", "StudyDate")
    if not (name or number) and (study := studyItemOf(node)):
        hierarchy = Application.scene().GetSubjectHierarchyNode()
        patient = hierarchy.GetItemAncestorAtLevel(study, "Patient")
        return ", ".join(hierarchy.GetItemName(item) for item in (patient, study) if item)
    day = "-".join((date[:4], date[4:6], date[6:])) if len(date) == len("YYYYMMDD") else date
    return ", ".join(filter(None, (" ".join(name.replace("^", " ").split()), number and f"ID {number}", day)))


def statedBy(node: Any) -> dict[str, Any]:
    """Fields of a Stack or a Cine, from the header."""
    keywords = ("HeartRate", "NominalInterval", "PatientSize", "PatientWeight", "TriggerTime")
    rate, intervalMs, heightM, weightKg, triggerMs = map(_number, headerOf(node, *keywords))
    return {
        "heart_rate": heart_rate_of_cycle((intervalMs or 0) / 1000) or heart_rate_of_cycle(60 / rate if rate else 0),
        "height_cm": 100 * heightM if heightM and 0.3 < heightM < 2.5 else None,
        "weight_kg": weightKg if weightKg and 1 < weightKg < 400 else None,
        "trigger_ms": triggerMs,
    }


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
