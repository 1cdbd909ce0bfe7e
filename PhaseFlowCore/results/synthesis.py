"""The public results: their data, and the way to their writers, which load only when one is saved."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from PhaseFlowCore.results.result import Result


class _Savable(Result):
    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, exports: Iterable[str] = ()) -> None:
        """Write the result files into `folder`, all or none. `exports` adds any of "seq.nrrd", "mp4" and "dicom".

        A different result there is replaced only with `overwrite`. Other files are never touched.
        """
        from PhaseFlowCore.results.saving import save

        save(self, Path(folder).expanduser(), overwrite=overwrite, exports=exports)


@dataclass(frozen=True, eq=False)
class Synthesis(_Savable):
    """A synthetic heartbeat, from ED on. All but the frames that were given is a prediction, never a measurement."""


@dataclass(frozen=True, eq=False)
class Completion(_Savable):
    """A mended cine: every good image as it was, and made ones in place of the rest."""


@dataclass(frozen=True, eq=False)
class Measurement(_Savable):
    """The labels, motion and figures of real frames. Its `cine` is the input's, and is not saved."""
