"""What the user chose, kept in the module's parameter node and so saved with the scene."""

import json
from dataclasses import dataclass, fields
from typing import Any

import slicer

from PhaseFlowCore.options import OPTIONS_OF, Job, Options
from PhaseFlowSlicerLib import SceneFormat

_NODE_CHOICES = ("input", "es", "mask")
OPTIONS = {
    **{name: name for name in ("pathology", "ef", "frames", "seed", "phase", "weaken", "discard", "covers")},
    **{"heartRate": "heart_rate", "edFrame": "ed_frame", "rvEf": "rv_ef", "height": "height", "weight": "weight"},
}
"""The engine's option for each choice that is one."""
OF_ONE_HEART = ("es", "esInstance", "mask", *(name for name in OPTIONS if name not in ("frames", "seed")))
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
    es: Any = None
    """The end-systolic stack, where `input` is one stack."""
    esInstance: str = ""
    mask: Any = None
    """A segmentation node."""
    ef: float | None = None
    rvEf: float | None = None
    phase: float | str | None = None
    weaken: str | None = None
    discard: str | None = None
    """As on the command line. Slices count as in the result that is shown."""
    covers: float | None = None
    height: float | None = None
    weight: float | None = None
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

    def options(self, job: Job, isCine: bool) -> Options:
        """Without the choices that this job, or this input, has no use for."""
        unused = ["phase"] if isCine else ["edFrame", "discard", "covers"]
        unused += [] if self.sample else ["seed"]
        if not isCine and self.es is not None:
            unused += ["ef", "rvEf", "phase", "weaken"]
        elif not isCine and self.phase:
            unused += ["weaken"]
        names = [name for name in OPTIONS if appliesTo(job, name) and name not in unused]
        return Options(**{OPTIONS[name]: getattr(self, name) for name in names})


def appliesTo(job: Job, name: str) -> bool:
    return name not in OPTIONS or OPTIONS[name] in OPTIONS_OF[job]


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
