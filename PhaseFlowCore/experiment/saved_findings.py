"""An entry's findings on disk, so that it is scored once."""

import io
import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from PhaseFlowCore.evaluation.findings import Finding, Findings
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.whole_files import write_whole


def save_findings(path: Path, key: str, found: Findings) -> None:
    """`key` must change whenever the findings would."""
    cases = [[case.name, case.disease, case.scores, list(case.trace)] for case in found.cases]
    arrays = {f"{name}_{index}": array for index, case in enumerate(found.cases) for name, array in case.trace.items()}
    arrays["record"] = np.array(json.dumps({"key": key, "fid": found.fid, "cases": cases}, default=float))
    np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    write_whole(path, buffer.getvalue())


def load_findings(path: Path, key: str, method: Contestant) -> Findings | None:
    """None unless `path` holds what was saved under `key`."""
    try:
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            record = json.loads(str(arrays["record"]))
            cases = [
                Finding(case, group, scores, {name: arrays[f"{name}_{index}"] for name in names})
                for index, (case, group, scores, names) in enumerate(record["cases"])
            ]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
    return Findings(method.name, method.title, method.segmented, cases, record["fid"]) if record["key"] == key else None
