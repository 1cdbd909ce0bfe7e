"""The stacks that the engine finds in the files of a loaded DICOM study. Only the worker can read those files."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Input import Frames, Studies

_POSITION_TAG = "0020,0032"
_SAME_PLACE_MM = 1.0


@dataclass(frozen=True)
class Listed:
    """One stack that the engine has found."""

    name: str
    files: list[str]
    phases: int


_listings: dict[frozenset[str], list[Listed] | None] = {}
"""By a study's loaded files, best first. None where the worker was asked and has not answered."""


def filesOf(node: Any) -> dict[str, str]:
    """Instance UID by file. Empty unless the database holds them all, and the node still lies where they say."""
    shown, uids = Nodes.shownFor(node), tuple(Studies.instancesOf(node))
    if not uids or shown is None or not Frames.isInPlace(shown):
        return {}
    holder = Nodes.holderOf(node)
    first = holder.GetNthDataNode(0) if holder.IsA("vtkMRMLSequenceNode") else holder
    return _filesAt(uids, first.GetOrigin()) if Application.dicomFiles(uids[:1]) else {}


def listingOf(files: frozenset[str]) -> list[Listed] | None:
    """Return the stacks among a study's files, or None until the worker has answered."""
    return _listings.get(files)


def wasAsked(files: frozenset[str]) -> bool:
    """Return whether the worker has been asked about these files."""
    return files in _listings


def remember(files: frozenset[str], listing: list[Listed] | None) -> None:
    """Keep the worker's answer about these files, or None while it is awaited."""
    _listings[files] = listing


def forget() -> None:
    """Drop every listing, as when the scene closes."""
    _listings.clear()
    _filesAt.cache_clear()


@lru_cache(maxsize=1024)
def _filesAt(uids: tuple[str, ...], origin: tuple[float, ...]) -> dict[str, str]:
    files = Application.dicomFiles(uids)
    if len(files) < len(uids) or not any(_liesAt(path, origin) for path in files):
        return {}
    return dict(zip(files, uids, strict=True))


def _liesAt(path: str, origin: tuple[float, ...]) -> bool:
    """A hardened transform moves a node off its files. An enhanced file has no one position to tell by."""
    try:
        position = np.array(Application.dicomValue(path, _POSITION_TAG).split("\\"), float).reshape(3)
    except ValueError:
        return True
    return bool(np.linalg.norm(position * [-1, -1, 1] - origin) < _SAME_PLACE_MM)
