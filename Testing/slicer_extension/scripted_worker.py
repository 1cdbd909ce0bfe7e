"""The real worker loop around an engine that fails as the "model folder" tells it to."""

import os
import signal
import sys
import time
from pathlib import Path

ERRORS = {
    "memory": RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
    "gpu memory": RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    "old gpu": RuntimeError("CUDA error: no kernel image is available for execution on the device"),
    "broken package": ImportError("DLL load failed while importing _C"),
    "full disk": OSError(28, "No space left on device"),
    "bug": KeyError("oops"),
}


class Actions:
    def __init__(self, report):
        self._report = report

    def run(self, model, **_others):
        if model == "hang":
            self._report(f"process {os.getpid()}", 0.4)
            time.sleep(600)
        while model == "slow":
            self._report("slowly", 0.5)
            time.sleep(0.02)
        if model.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, model))
        raise ERRORS[model]


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2] / "PhaseFlowSlicer")
    from PhaseFlowSlicerLib.Worker.Server import serve

    serve(Path(sys.argv[1]), Actions, float(sys.argv[3]))
