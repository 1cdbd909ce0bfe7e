"""The images of one case."""

from typing import NamedTuple

from PhaseFlowCore.imaging.stack import Cine, Stack


class Inputs(NamedTuple):
    image: Stack | Cine
    mask: Stack | Cine | None = None
    es: Stack | Cine | None = None
