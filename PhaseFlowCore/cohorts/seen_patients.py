"""Which patients a model was fitted to, so that an evaluation on another split of the same data can say so."""

import hashlib
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient

SEEN_FILE = "seen_patients.txt"


def seen_patients_bytes(patients: list[Patient], source: Path | None) -> bytes:
    """One hash a line, for `patients` and for those of the model that was fine-tuned. It names nobody."""
    hashes = {_hash(patient) for patient in patients} | (_read(source) if source else set())
    return "".join(f"{line}\n" for line in sorted(hashes)).encode()


def count_seen(model: Path, patients: list[Patient]) -> int:
    seen = _read(model)
    return sum(_hash(patient) in seen for patient in patients)


def _read(model: Path) -> set[str]:
    path = model / SEEN_FILE
    return set(path.read_text(encoding="ascii", errors="replace").split()) if path.is_file() else set()


def _hash(patient: Patient) -> str:
    return hashlib.sha256(patient.labels(patient.ed).voxels.astype(np.uint8).tobytes()).hexdigest()[:16]
