"""What dcm2niix leaves beside and inside its NIfTI files."""

import json
import re
from pathlib import Path
from typing import Any

_LARGEST_SIDECAR_BYTES = 1_000_000
_DESCRIPTION = re.compile(r"\b(TE|Time)=[\d.]+|dcm2nii")


def stem_of(path: Path) -> str:
    return re.sub(r"\.nii(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def read_sidecar(path: Path) -> dict[str, Any]:
    """The JSON file beside a NIfTI file; empty if there is none that can be read, since the image needs none."""
    try:
        with path.with_name(f"{stem_of(path)}.json").open("rb") as file:
            content = json.loads(file.read(_LARGEST_SIDECAR_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def is_repetition_time(step_s: float, description: str, sidecar: dict[str, Any]) -> bool:
    """dcm2niix writes the sequence's repetition time as the time step, which for a cine is not the frames' interval."""
    stated = sidecar.get("RepetitionTime")
    return bool(_DESCRIPTION.search(description)) or (
        isinstance(stated, float) and abs(stated - step_s) < 1e-3 * step_s
    )
