"""Why pip failed, from its own words."""

import re

from PhaseFlowSlicerLib.Failure import Failure

# In this order: without a connection pip goes on to say that no version fits, or that versions conflict.
_CAUSES = {
    "disk": (r"No space left|not enough space", "the disk is full; free some space (torch needs up to 8 GB)"),
    "paths": (
        r"WinError 206|Long Path support",
        "a path is too long for Windows; enable long paths, or install Slicer in a short folder such as C:\\Slicer",
    ),
    "permission": (
        r"Permission denied|Access is denied|Read-only file system",
        "you may not write to Slicer's folder; install Slicer in a folder of your own",
    ),
    "connection": (
        r"Connection(Error|ResetError)|ConnectTimeout|Read timed out|ProxyError|SSLError|HTTP error \d|Max retries"
        r"|Retry\(total=0",
        "the download failed; check the connection and, behind a proxy, set HTTPS_PROXY before starting Slicer",
    ),
    "conflict": (
        r"ResolutionImpossible|conflicting dependencies",
        "their versions conflict with each other or with those that are there; update Slicer and PhaseFlow",
    ),
    "unavailable": (
        r"No matching distribution",
        "the package source has no version for this Slicer's Python; update Slicer, or check pip's index settings",
    ),
}


class PipFailure(Failure):
    """A failed installation. `cause` is a key of _CAUSES, or empty."""

    def __init__(self, output: str) -> None:
        self.cause = next((name for name, (pattern, _) in _CAUSES.items() if re.search(pattern, output)), "")
        reason = f": {_CAUSES[self.cause][1]}" if self.cause else ""
        super().__init__(
            f"The Python packages could not be installed{reason}. The application log has the details.", output
        )
