"""The public result: its data, and the way to its writers, which load only when it is saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from PhaseFlowCore.results.result import Result


@dataclass(frozen=True, eq=False)
class Synthesis(Result):
    """A synthetic heartbeat: a prediction, never a measurement."""

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, exports: Iterable[str] = ()) -> None:
        """Write the result files into `folder`, all or none. `exports` adds any of "seq.nrrd", "mp4" and "dicom".

        A different result there is replaced only with `overwrite`. Other files are never touched.
        """
        from PhaseFlowCore.results.saving import save

        save(self, Path(folder).expanduser(), overwrite=overwrite, exports=exports)
