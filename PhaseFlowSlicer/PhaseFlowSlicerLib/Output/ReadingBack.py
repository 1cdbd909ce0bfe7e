"""A result's nodes as the engine's result again, so that an export is what is shown, with or without the input."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from PhaseFlowCore.results.synthesis import Completion, Measurement, Synthesis
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Encoding import Beat
from PhaseFlowSlicerLib.Output.Displacement import displacementOf
from PhaseFlowSlicerLib.Output.Result import Result

_IN_NODES = ("cine", "labels", "displacement", "summary")
_KINDS: dict[str, type[Beat]] = {"synthesize": Synthesis, "complete": Completion, "measure": Measurement}


def detailsOf(beat: Beat) -> dict[str, Any]:
    """All that the nodes do not hold."""
    details = {field.name: getattr(beat, field.name) for field in fields(beat) if field.name not in _IN_NODES}
    return details | {"ed": replace(beat.ed, voxels=np.zeros((1, 1, 1)), dicom_source=None)}


def voxelsAt(result: Result, frame: int) -> np.ndarray:
    """(x, y, z)."""
    return Arrays.voxelsOf(result.node("cine").GetNthDataNode(frame).GetImageData())[:, :, _order(result)]


def beatOf(result: Result) -> Beat:
    result.requireWhole()
    volumes, order, details = Nodes.itemsOf(result.node("cine")), _order(result), result.details
    details["ed"] = replace(details["ed"], voxels=voxelsAt(result, result.edFrame))
    return _KINDS[result.job](
        cine=np.stack([Arrays.voxelsOf(volume.GetImageData())[:, :, order].T for volume in volumes]).T,
        labels=np.stack([result.labels(frame).voxels[:, :, order].T for frame in range(len(volumes))]).T,
        displacement=displacementOf(Nodes.itemsOf(result.node("displacement"))),
        summary=result.summary,
        **details,
    )


def _order(result: Result) -> slice:
    """That of the slices as the engine gave them, which saving a scene may have reversed."""
    now, then = Arrays.affineOf(result.node("cine").GetNthDataNode(0)), result.details["ed"].affine
    return slice(None, None, 1 if now[:3, 2] @ then[:3, 2] > 0 else -1)
