"""A result's nodes as the engine's result again, so that an export is what is shown, with or without the input."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Output.Displacement import displacementOf
from PhaseFlowSlicerLib.Output.Result import Result

_IN_NODES = ("cine", "labels", "displacement", "summary")


def detailsOf(synthesis: Synthesis) -> dict[str, Any]:
    """All that the nodes do not hold."""
    details = {field.name: getattr(synthesis, field.name) for field in fields(synthesis) if field.name not in _IN_NODES}
    return details | {"ed": replace(synthesis.ed, voxels=np.zeros((1, 1, 1)), dicom_source=None)}


def edOf(result: Result) -> Stack:
    """In the order of slices that the engine gave, which saving a scene may have reversed."""
    volume, ed = result.node("cine").GetNthDataNode(result.edFrame), result.details["ed"]
    return replace(ed, voxels=Arrays.voxelsOf(volume.GetImageData())[:, :, _order(volume, ed)])


def synthesisOf(result: Result) -> Synthesis:
    result.requireWhole()
    volumes, ed = Nodes.itemsOf(result.node("cine")), edOf(result)
    order, details = _order(volumes[0], ed), result.details
    details["ed"] = ed
    return Synthesis(
        cine=np.stack([Arrays.voxelsOf(volume.GetImageData())[:, :, order].T for volume in volumes]).T,
        labels=np.stack([result.labels(frame).voxels[:, :, order].T for frame in range(len(volumes))]).T,
        displacement=displacementOf(Nodes.itemsOf(result.node("displacement"))),
        summary=result.summary,
        **details,
    )


def _order(volume: Any, ed: Stack) -> slice:
    return slice(None, None, 1 if Arrays.affineOf(volume)[:3, 2] @ ed.affine[:3, 2] > 0 else -1)
