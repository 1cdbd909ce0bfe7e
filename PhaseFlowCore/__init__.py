"""A full heartbeat from whatever short-axis MRI survives: synthesize, complete or measure it. For research only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.version import __version__
from PhaseFlowCore.waiting import let_threads_sleep

let_threads_sleep()

if TYPE_CHECKING:
    from PhaseFlowCore.imaging.reading import read_stack
    from PhaseFlowCore.imaging.stack import Cine, Stack
    from PhaseFlowCore.pipeline.api import complete, measure, synthesize
    from PhaseFlowCore.results.result import Completion, Measurement, Synthesis

__all__ = [
    "Cine",
    "Completion",
    "InputError",
    "Measurement",
    "NoHeartError",
    "Stack",
    "Synthesis",
    "__version__",
    "complete",
    "measure",
    "read_stack",
    "synthesize",
]

# Imported on first use, so that `--help` and Slicer's own process never load torch.
_HOME_MODULES = {
    "Cine": "imaging.stack",
    "Completion": "results.result",
    "Measurement": "results.result",
    "complete": "pipeline.api",
    "measure": "pipeline.api",
    "Stack": "imaging.stack",
    "Synthesis": "results.result",
    "read_stack": "imaging.reading",
    "synthesize": "pipeline.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_MODULES[name]}"), name)
