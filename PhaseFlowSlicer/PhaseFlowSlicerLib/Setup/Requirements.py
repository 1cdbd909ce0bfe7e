"""Which packages are needed, and which of them are missing. Reads metadata only: nothing is imported."""

import importlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from PhaseFlowSlicerLib.Locations import PRIVATE_PACKAGES

TORCH = "torch>=2.2"
FOR_DICOM = ("numpy>=1.26", "scipy>=1.11", "pydicom>=3.0.1")
FOR_FILES = (
    *FOR_DICOM,
    *("nibabel>=5.2", "pynrrd>=1.1.1", "pillow>=10.1", "pyyaml>=6.0", "safetensors>=0.4"),
    *("filelock>=3.29.5", "jinja2>=3.1", "isal>=1.9.1"),
)
FOR_SYNTHESIS = (TORCH, *FOR_FILES)
FOR_EXPORT = {"mp4": ("av>=12.0",), **dict.fromkeys(("seg", "sr"), ("highdicom>=0.27",))}
"""What a format needs beside FOR_FILES."""


@dataclass(frozen=True)
class Plan:
    """What must be installed. It is false if nothing must."""

    absent: tuple[str, ...]
    """To be added to Slicer's Python."""
    private: tuple[str, ...]
    """Slicer has these in a version that will not do, so the worker gets a copy of its own."""

    def __bool__(self) -> bool:
        return bool(self.absent or self.private)


def planFor(requirements: Iterable[str]) -> Plan:
    """Return what must be installed for the worker to meet these requirements."""
    importlib.invalidate_caches()
    wanted = list(requirements)
    if TORCH in wanted:
        wanted += neededByTorch()
    absent, private = [], []
    for text in wanted:
        requirement = Requirement(text)
        version = _workersVersion(requirement.name)
        if version is None:
            absent.append(text)
        elif not requirement.specifier.contains(version, prereleases=True):
            private.append(text)
    return Plan(tuple(absent), tuple(private))


def torchVersions() -> str:
    """Return the versions of torch that may be installed here. One that is there already need only meet TORCH."""
    # The paths within torch 2.13 are too long for Windows as it is set up by default (WinError 206).
    return str(Requirement(TORCH).specifier) + ",!=2.13.*" * (sys.platform == "win32")


def neededByTorch() -> list[str]:
    """Return the limit on NumPy, if the worker has or will get a torch that cannot exchange arrays with NumPy 2."""
    if (torch := _workersVersion("torch")) is None:  # On macOS Slicer is x86_64, for which 2.2 is the last.
        isOld = sys.platform == "darwin" and platform.machine() == "x86_64"
    else:
        isOld = torch < Version("2.4.1" if sys.platform == "win32" else "2.3")
    return ["numpy>=1.26.4,<2"] * isOld


def installedVersions(path: list[str], name: str | None = None) -> dict[str, Version]:
    """Of every distribution, or of the one named; where there are two, of the first on `path`."""
    versions: dict[str, Version] = {}
    for distribution in importlib.metadata.distributions(name=name, path=path):
        metadata = distribution.metadata
        if "Name" in metadata and "Version" in metadata:  # an interrupted installation leaves neither
            with suppress(InvalidVersion):
                versions.setdefault(canonicalize_name(metadata["Name"]), Version(metadata["Version"]))
    return versions


def _workersVersion(name: str) -> Version | None:
    return installedVersions([str(PRIVATE_PACKAGES), *sys.path], name).get(canonicalize_name(name))
