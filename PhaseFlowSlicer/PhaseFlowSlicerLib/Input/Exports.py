"""Knows PhaseFlow's own files again, whichever of Slicer's readers has loaded them. Those drop the header's mark."""

import gzip
from contextlib import suppress
from typing import Any

from PhaseFlowCore.imaging.assembly import has_mark
from PhaseFlowSlicerLib import Nodes, Origin
from PhaseFlowSlicerLib.Input import Studies

_HEADER_BYTES = 2048
_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")


def markIfExported(node: Any) -> None:
    """Mark a node as synthetic if its file or its DICOM header says that it is."""
    holder = Nodes.holderOf(node)
    if not Origin.isSynthetic(holder) and (_hasMarkedFile(holder) or _hasMarkedSeries(holder)):
        Origin.markSynthetic(holder)


def _hasMarkedFile(node: Any) -> bool:
    storage = node.GetStorageNode()
    path = (storage.GetFullNameFromFileName() or "") if storage and storage.GetFileName() else ""
    if path.lower().endswith(_SUFFIXES):
        # An unpacked scene's files are gone, and its nodes have their marks.
        with suppress(OSError, EOFError), (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
            return has_mark(file.read(_HEADER_BYTES).decode("latin-1"))
    return False


def _hasMarkedSeries(node: Any) -> bool:
    return any(map(has_mark, Studies.headerOf(node, "SeriesDescription", "ImageComments")))
