"""The script that starts a worker: PythonSlicer Main.py FOLDER PRIVATE_PACKAGES IDLE_LIMIT_S"""

import sys
from pathlib import Path

if __name__ == "__main__":
    folder, privatePackages, idleLimit = sys.argv[1:]
    sys.path[:1] = [str(Path(__file__).resolve().parents[2]), privatePackages]

    from PhaseFlowSlicerLib.Worker.Actions import Actions
    from PhaseFlowSlicerLib.Worker.Server import serve

    serve(Path(folder), Actions, float(idleLimit))
