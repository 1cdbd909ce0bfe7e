"""Where the extension's parts lie."""

import sysconfig
from pathlib import Path

_MODULE_FOLDER = Path(__file__).resolve().parents[1]

HOME = _MODULE_FOLDER if (_MODULE_FOLDER / "PhaseFlowCore").is_dir() else _MODULE_FOLDER.parent
"""Holds PhaseFlowCore and Resources: the module's folder once installed, its parent in a checkout."""

RESOURCES = HOME / "Resources"

PRIVATE_PACKAGES = Path(sysconfig.get_path("purelib")).parent / "phaseflow-packages"
"""Other versions of packages that Slicer bundles. Only the worker imports from here."""
