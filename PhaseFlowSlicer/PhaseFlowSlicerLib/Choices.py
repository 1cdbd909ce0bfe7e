"""What the user chose, kept in the module's parameter node and so saved with the scene."""

import json
import re
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import slicer

from PhaseFlowCore.options import OPTIONS, Declaration, Job, Options
from PhaseFlowSlicerLib import SceneFormat

_NODE_CHOICES = ("input", "es", "mask")
OPTION_NAMES = {re.sub("_(.)", lambda match: match[1].upper(), name): name for name in OPTIONS if name != "label"}
"""The engine's option for each choice that is one. A label may name the patient, so no scene keeps one."""
_OF_ANY_HEART = ("frames", "seed", "appearance", "noise", "papillary")
OF_ONE_HEART = ("es", "esInstance", "mask", *(name for name in OPTION_NAMES if name not in _OF_ANY_HEART))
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
    ef: float | str | None = None
    rvEf: float | None = None
    phase: float | str | None = None
    weaken: str | None = None
    delay: str | None = None
    appearance: str | None = None
    noise: str | None = None
    discard: str | None = None
    """As on the command line, and so are the next two. Slices count as in the result that is shown."""
    repair: bool | str | None = None
    keep: str | None = None
    covers: float | None = None
    height: float | None = None
    weight: float | None = None
    pathology: str = Options.pathology
    papillary: str = Options.papillary
    frames: int | None = None
    heartRate: float | None = None
    edFrame: int | None = None
    esFrame: int | None = None
    sample: bool = False
    seed: int = 0
    device: str = "auto"
    model: str = ""
    keepEarlier: bool = False
    layout: str = ""
    """A key of Views.LAYOUTS; empty for the fullest that the window has room for."""

    def options(self, job: Job, isCine: bool) -> Options:
        """Return the engine's options, without the choices that this job or this input has no use for."""
        unused = ["phase"] if isCine else ["edFrame", "esFrame", "discard", "repair", "keep", "covers"]
        unused += [] if self.sample else ["seed"]
        if not isCine and self.es is not None:
            unused += ["ef", "rvEf", "phase", "weaken", "delay"]
        elif not isCine and self.phase:
            unused += ["weaken", "delay"]
        names = [name for name in OPTION_NAMES if appliesTo(job, name) and name not in unused]
        return Options(**{OPTION_NAMES[name]: getattr(self, name) for name in names})


class Recipe(NamedTuple):
    """How a result was made, so that it can be made again with one thing changed."""

    choices: dict[str, Any]
    """The fields of Choices that shaped it, but for the nodes."""
    masked: bool
    """A mask was given."""
    paired: bool = False
    """An ES stack was given."""

    @classmethod
    def of(cls, choices: Choices, masked: bool, paired: bool = False) -> "Recipe":
        """Return the recipe of a result that these choices make."""
        names = ("instance", "esInstance", "sample", "model", *OPTION_NAMES)
        return cls({name: getattr(choices, name) for name in names}, masked, paired)


def declarationOf(name: str) -> Declaration:
    """Return the engine's declaration of a choice, with its range or its words."""
    return OPTIONS[OPTION_NAMES[name]]


def appliesTo(job: Job, name: str) -> bool:
    """Return whether a job uses the field `name` of Choices."""
    return name not in OPTION_NAMES or job in declarationOf(name).jobs


def loadChoices(parameterNode: Any) -> Choices:
    """Return the choices in the parameter node, or the defaults if a later release saved it."""
    if SceneFormat.isNewer(parameterNode):
        return Choices()
    saved = {field.name: parameterNode.GetParameter(field.name) for field in fields(Choices)}
    nodes = {name: parameterNode.GetNodeReference(name) for name in _NODE_CHOICES}
    return Choices(**{name: json.loads(text) for name, text in saved.items() if text}, **nodes)


def saveChoices(parameterNode: Any, choices: Choices) -> None:
    """Write the choices into the parameter node."""
    with slicer.util.NodeModify(parameterNode):
        SceneFormat.stamp(parameterNode)
        for name, value in vars(choices).items():
            if name in _NODE_CHOICES:
                parameterNode.SetNodeReferenceID(name, value.GetID() if value else None)
            else:
                parameterNode.SetParameter(name, json.dumps(value))
