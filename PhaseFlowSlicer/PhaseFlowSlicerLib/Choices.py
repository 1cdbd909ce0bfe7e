"""What the user chose, kept in the module's parameter node and so saved with the scene."""

import json
from dataclasses import dataclass, fields
from typing import Any

import slicer

from PhaseFlowCore.options import Options
from PhaseFlowSlicerLib import SceneFormat

_NODE_CHOICES = ("input", "mask")
OF_ONE_HEART = ("mask", "ef", "pathology", "heartRate", "edFrame")
"""The choices that describe a patient, and so never pass on to the next."""


@dataclass(frozen=True)
class Choices:
    """None leaves a choice to the engine. The names are those of the saved parameters."""

    input: Any = None
    """A scalar volume, a MultiVolume, a volume sequence or its proxy."""
    instance: str = ""
    """Where `input` holds several DICOM stacks: an instance UID of the one that is meant."""
    bestOfStudy: bool = False
    """`input` only stands for its study, whose best stack is meant. So it is until the user picks or synthesizes."""
    mask: Any = None
    """A segmentation node."""
    ef: float | None = None
    pathology: str = "auto"
    frames: int | None = None
    heartRate: float | None = None
    edFrame: int | None = None
    sample: bool = False
    seed: int = 0
    device: str = "auto"
    model: str = ""
    keepEarlier: bool = False
    layout: str = ""
    """A key of Views.LAYOUTS; empty for the fullest that the window has room for."""

    def options(self, isCine: bool) -> Options:
        return Options(
            pathology=self.pathology,
            ef=self.ef,
            frames=self.frames,
            heart_rate=self.heartRate,
            ed_frame=self.edFrame if isCine else None,
            seed=self.seed if self.sample else None,
        )


def loadChoices(parameterNode: Any) -> Choices:
    if SceneFormat.isNewer(parameterNode):
        return Choices()
    saved = {field.name: parameterNode.GetParameter(field.name) for field in fields(Choices)}
    nodes = {name: parameterNode.GetNodeReference(name) for name in _NODE_CHOICES}
    return Choices(**{name: json.loads(text) for name, text in saved.items() if text}, **nodes)


def saveChoices(parameterNode: Any, choices: Choices) -> None:
    with slicer.util.NodeModify(parameterNode):
        SceneFormat.stamp(parameterNode)
        for name, value in vars(choices).items():
            if name in _NODE_CHOICES:
                parameterNode.SetNodeReferenceID(name, value.GetID() if value else None)
            else:
                parameterNode.SetParameter(name, json.dumps(value))
