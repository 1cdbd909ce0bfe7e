"""The Slicer side of PhaseFlow. Nothing here imports torch, except the worker in its own process."""

import sys

from PhaseFlowSlicerLib.Locations import HOME

# First, so that a pip-installed PhaseFlowCore of another version is never mixed with this module.
if str(HOME) not in sys.path:
    sys.path.insert(0, str(HOME))
