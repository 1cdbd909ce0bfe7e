"""The round through Segment Editor: a still draft of a result's ED contours, on its real ED image."""

from typing import Any

import slicer

from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Display import Overlays, Views, Window
from PhaseFlowSlicerLib.Output.Building import gatherInFolder
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation


def isPossible(result: Result) -> bool:
    """The engine labels every frame of a cine that it measures or completes itself, whatever the mask."""
    return result.job == "synthesize" or result.recipe.paired


def begin(result: Result) -> Any:
    """Returns the draft. One that was left unfinished is taken up again."""
    result.requireWhole()
    scene, labels = Application.scene(), result.labels(result.givenFrame)
    if result.node("draft") is None:
        draft = makeSegmentation(labels.voxels, labels.affine)
        draft.SetName(scene.GenerateUniqueName("Mask" if result.givenFrame else "ED mask"))
        result.setNode("draft", scene.AddNode(draft))
        draft.CreateDefaultDisplayNodes()
        draft.GetDisplayNode().SetOpacity2DFill(0.15)
    if result.node("ed") is None:
        ed = slicer.vtkMRMLScalarVolumeNode()
        ed.CopyContent(result.node("cine").GetNthDataNode(result.givenFrame))
        ed.SetName(scene.GenerateUniqueName("Given image" if result.givenFrame else "ED image"))
        result.setNode("ed", scene.AddNode(ed))
        ed.CreateDefaultDisplayNodes()
        Window.share(result, result.display("cine"))
        gatherInFolder(result)
    result.browser.SetPlaybackActive(False)
    result.browser.SetSelectedItemNumber(result.givenFrame)
    Views.setLayout("plain")  # Segment Editor needs a wide panel
    Views.showAtThreeLevels(result.node("ed"), result.framing())
    result.node("draft").SetDisplayVisibility(True)
    Application.editSegmentation(result.node("draft"), result.node("ed"))
    return result.node("draft")


def isOpen(result: Result) -> bool:
    """Return whether the result's contours are being corrected."""
    return result.node("draft") is not None or result.node("ed") is not None


def end(result: Result, *, keepDraft: bool) -> None:
    """A kept draft stays in the scene, hidden, as the user's own segmentation."""
    draft = result.node("draft")
    result.setNode("draft", None)
    if draft is not None and keepDraft:
        draft.SetDisplayVisibility(False)
    Nodes.removeNodes([result.node("ed"), None if keepDraft else draft])
    Overlays.confine(result)
