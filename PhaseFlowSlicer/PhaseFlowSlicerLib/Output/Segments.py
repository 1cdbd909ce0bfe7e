"""Label arrays as segmentations with standard terminology, and back."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import slicer

from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from PhaseFlowSlicerLib import Application, Arrays, Locations

_TERMINOLOGY_FILE = Locations.RESOURCES / "Terminology" / "PhaseFlow.term.json"
_TERMINOLOGY = json.loads(_TERMINOLOGY_FILE.read_text(encoding="utf-8"))
_CATEGORY = _TERMINOLOGY["SegmentationCodes"]["Category"][0]
_LABELMAP = "Binary labelmap"


class Structure(NamedTuple):
    """One of the three labels, as a segment."""

    label: int
    segmentID: str
    name: str
    code: str
    """SNOMED CT. The terminology file has its meaning and colour."""


STRUCTURES = (
    Structure(LV, "LV", "LV cavity", "87878005"),
    Structure(MYOCARDIUM, "Myocardium", "LV myocardium", "49848007"),
    Structure(RV, "RV", "RV cavity", "53085002"),
)


def loadTerminology() -> None:
    """Tell Slicer the codes and colours of the structures."""
    Application.moduleLogic("terminologies").LoadTerminologyFromFile(str(_TERMINOLOGY_FILE))


def makeSegmentation(labels: np.ndarray, affine: np.ndarray) -> Any:
    """A node outside any scene. Its three segments share one label map, cropped to them."""
    node = slicer.vtkMRMLSegmentationNode()
    segmentation = node.GetSegmentation()
    whole = Arrays.makeLabelmap(labels, affine)
    converter = slicer.vtkSegmentationConverter
    segmentation.SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(whole)
    )
    labelmap = _cropped(whole)
    for structure in STRUCTURES:
        segmentation.AddSegment(_makeSegment(structure, labelmap), structure.segmentID)
    return node


def fillSegmentation(node: Any, labels: np.ndarray, affine: np.ndarray) -> None:
    """Give a node of `makeSegmentation` other labels. Its segments stay the same ones, as Segment Editor needs."""
    segmentation, labelmap = node.GetSegmentation(), _cropped(Arrays.makeLabelmap(labels, affine))
    with slicer.util.NodeModify(node):
        for structure in STRUCTURES:
            if segmentation.GetSegment(structure.segmentID) is None:
                segmentation.AddSegment(_makeSegment(structure, slicer.vtkOrientedImageData()), structure.segmentID)
            segment = segmentation.GetSegment(structure.segmentID)
            segment.SetLabelValue(structure.label)
            segment.AddRepresentation(_LABELMAP, labelmap)
        labelmap.Modified()


def _cropped(whole: Any) -> Any:
    labelmap, extent = slicer.vtkOrientedImageData(), [0] * 6
    slicer.vtkOrientedImageDataResample.CalculateEffectiveExtent(whole, extent)
    slicer.vtkOrientedImageDataResample.CopyImage(whole, labelmap, extent)
    return labelmap


def labelsOf(
    node: Any, labelOfSegment: dict[str, int], shape: Sequence[int], affine: np.ndarray, toWorld: Any = None
) -> np.ndarray:
    """(x, y, z) uint8 on the given grid."""
    labels = np.zeros(shape, np.uint8, order="F")
    grid, resample = Arrays.makeLabelmap(labels, affine), slicer.vtkOrientedImageDataResample
    resampled: dict[str, Any] = {}  # segments share their label maps
    for segmentID, label in labelOfSegment.items():
        segment = node.GetSegmentation().GetSegment(segmentID)
        if (labelmap := segment.GetRepresentation(_LABELMAP)) is None or labelmap.IsEmpty():
            continue
        if (onGrid := resampled.get(address := labelmap.GetAddressAsString(""))) is None:
            onGrid = resampled[address] = slicer.vtkOrientedImageData()
            resample.ResampleOrientedImageToReferenceOrientedImage(labelmap, grid, onGrid, False, False, toWorld)
        if not onGrid.IsEmpty():
            extent = onGrid.GetExtent()
            region = tuple(slice(low, high + 1) for low, high in zip(extent[::2], extent[1::2], strict=True))
            labels[region][Arrays.voxelsOf(onGrid) == segment.GetLabelValue()] = label
    return labels


def colorOf(structure: Structure) -> list[float]:
    """Return a structure's red, green and blue, from 0 to 1."""
    return [channel / 255 for channel in _typeOf(structure)["recommendedDisplayRGBValue"]]


def _typeOf(structure: Structure) -> Any:
    return next(kind for kind in _CATEGORY["Type"] if kind["CodeValue"] == structure.code)


def _makeSegment(structure: Structure, labelmap: Any) -> Any:
    kind = _typeOf(structure)
    segment = slicer.vtkSegment()
    segment.SetName(structure.name)
    segment.SetColor(*colorOf(structure))
    segment.SetLabelValue(structure.label)
    # List, category, type, modifier, region list, region, region modifier.
    parts = (_TERMINOLOGY["SegmentationCategoryTypeContextName"], _coded(_CATEGORY), _coded(kind), "^^", "", "^^", "^^")
    segment.SetTag(slicer.vtkSegment.GetTerminologyEntryTagName(), "~".join(parts))
    segment.AddRepresentation(_LABELMAP, labelmap)
    return segment


def _coded(entry: dict[str, Any]) -> str:
    return "^".join(entry[key] for key in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning"))
