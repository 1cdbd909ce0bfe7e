"""Open an image, whatever its format."""

from os import PathLike
from pathlib import Path

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.nifti import read_nifti
from PhaseFlowCore.imaging.stack import Cine, Stack


def read_stack(path: str | PathLike[str], *, series: str | int | None = None) -> Stack | Cine:
    path = Path(path)
    with naming(path):
        if not path.exists():
            raise InputError("there is no such file or folder; check the path.")
        return read_nifti(path)
