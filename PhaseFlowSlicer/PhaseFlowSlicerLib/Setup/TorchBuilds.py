"""The build of torch that suits this computer, for when the PyTorch extension is not there to choose it."""

import re
import subprocess
import sys
from typing import NamedTuple

SERVER = "https://download.pytorch.org/whl"

# Newest first: the oldest NVIDIA driver and the oldest compute capability that each build runs on.
_CUDA_BUILDS = (("cu130", 580, 7.5), ("cu128", 570, 7.5), ("cu126", 528, 0.0), ("cu118", 452, 0.0))


class Build(NamedTuple):
    """Where to get torch, and what to tell the user about it."""

    url: str | None
    """Of the index where pip finds it; None for its usual source."""
    description: str


def forThisComputer() -> Build:
    """Return the newest build that the GPU and its driver can run, or else the CPU's."""
    if sys.platform == "darwin":
        return Build(None, "torch is about 200 MB.")
    driver, capability = _askDriver("driver_version"), _askDriver("compute_cap")
    for name, oldestDriver, oldestCapability in _CUDA_BUILDS:
        if driver >= oldestDriver and capability >= oldestCapability:
            description = (
                "You have an NVIDIA GPU, so torch's build for it comes from PyTorch's server. It is up to 3 GB."
            )
            return Build(f"{SERVER}/{name}", description)
    why = "Your NVIDIA driver is too old for torch" if driver else "No NVIDIA GPU was found"
    return Build(f"{SERVER}/cpu", f"{why}, so torch's CPU build comes from PyTorch's server. It is about 200 MB.")


def _askDriver(field: str) -> float:
    """The first GPU's, or 0. Old drivers know no compute capability."""
    try:
        answer = subprocess.run(
            ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=10,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0.0
    number = re.match(r"\d+\.\d+", answer)
    return float(number[0]) if number else 0.0
