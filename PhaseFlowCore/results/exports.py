"""The formats that are written only on request."""

from collections.abc import Iterable
from importlib.util import find_spec

from PhaseFlowCore.errors import InputError, missing_extra

EXPORTS = ("seq.nrrd", "mp4", "dicom")


def checked_exports(names: Iterable[str]) -> tuple[str, ...]:
    """Each format once, in a fixed order. Refuses one that is unknown or cannot be written here."""
    wanted = {name.strip().lstrip(".").lower() for name in ([names] if isinstance(names, str) else names)}
    if unknown := sorted(wanted - set(EXPORTS)):
        raise InputError(f"There is no export format {unknown[0]!r}; choose from {', '.join(EXPORTS)}.")
    if "mp4" in wanted and find_spec("av") is None:
        raise missing_extra("av")
    return tuple(name for name in EXPORTS if name in wanted)
