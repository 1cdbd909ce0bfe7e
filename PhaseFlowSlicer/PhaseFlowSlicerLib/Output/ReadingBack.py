"""A result's nodes as the engine's result again, so that an export is what is shown, with or without the input."""

from dataclasses import replace

import numpy as np

from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Output.Details import EngineResult
from PhaseFlowSlicerLib.Output.Displacement import displacementOf
from PhaseFlowSlicerLib.Output.Result import Result


def voxelsAt(result: Result, frame: int) -> np.ndarray:
    """Return one (x, y, z) frame, with its slices in the engine's order."""
    return Arrays.voxelsOf(result.node("cine").GetNthDataNode(frame).GetImageData())[:, :, _order(result)]


def labelsAt(result: Result, frame: int) -> np.ndarray:
    """Return one frame's (x, y, z) labels, with its slices in the engine's order."""
    return result.labels(frame).voxels[:, :, _order(result)]


def beatOf(result: Result) -> EngineResult:
    """Return the engine's whole result, as it can be saved."""
    result.requireWhole()
    outline = result.outline
    frames = range(outline.cine.shape[3])
    return replace(
        outline,
        cine=np.stack([voxelsAt(result, frame).T for frame in frames]).T,
        labels=np.stack([labelsAt(result, frame).T for frame in frames]).T,
        displacement=displacementOf(Nodes.itemsOf(result.node("displacement"))),
        summary=result.summary,
        ed=replace(outline.ed, voxels=voxelsAt(result, result.edFrame)),
    )


def _order(result: Result) -> slice:
    """Return that of the slices as the engine gave them, which saving a scene may have reversed."""
    now, then = Arrays.affineOf(result.node("cine").GetNthDataNode(0)), result.outline.ed.affine
    return slice(None, None, 1 if now[:3, 2] @ then[:3, 2] > 0 else -1)
