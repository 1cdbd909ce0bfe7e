"""Let waiting threads sleep. Spinning ones hold the cores that another run, a writer or Slicer's playback needs."""

import os
import sys

_OPENMP_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
# Some tens of microseconds, which bridge the gap between two of torch's operations. GNU's default is milliseconds.
_SPINS = 2000


def let_threads_sleep() -> None:
    """Set the libraries' waiting policy, unless the user has. They read it as they load, so call this first."""
    if "torch" not in sys.modules and not any(name in os.environ for name in _OPENMP_SETTINGS):
        os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT=str(_SPINS))
    if "numpy" not in sys.modules:
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # as a power of two, in cycles
