"""Which patients are for training, validation and the test, and which ones a model has been trained on."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import GROUPS

SPLITS = ("train", "val", "test")
DEVELOPMENT = ("train", "val")
SEEN_FILE = "seen_patients.txt"
_HELD_OUT_FRACTIONS = {"test": 0.2, "val": 0.1}

Member = TypeVar("Member")


def stated_split(path: Path, known: Collection[str]) -> dict[str, list[str]]:
    """Return the names under each split in a split.json. All must be `known`."""
    try:
        stated = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); correct it.") from error
    if not isinstance(stated, dict) or not all(key in SPLITS and isinstance(stated[key], list) for key in stated):
        raise InputError(f"{path} must hold lists of patient folders under the keys {', '.join(SPLITS)}.")
    names = {split: [str(name) for name in stated.get(split, [])] for split in SPLITS}
    for name, count in Counter(name for split in SPLITS for name in names[split]).items():
        if count > 1:
            raise InputError(f"{path} lists {name} more than once; keep each patient in one split.")
        if name not in known:
            raise InputError(
                f"{path} lists {name}, which has no folder with an Info.cfg and labels; add it or take it out."
            )
    return names


def stratified_split(patients: list[Patient], seed: int) -> dict[str, list[Patient]]:
    """Split the patients of each disease apart, at random."""
    random = np.random.default_rng(seed)
    splits: dict[str, list[Patient]] = {split: [] for split in SPLITS}
    for disease in in_usual_order({patient.disease for patient in patients}):
        members = [patient for patient in patients if patient.disease == disease]
        for split, part in shuffled_split(members, random).items():
            splits[split] += part
    return splits


def shuffled_split(members: list[Member], random: np.random.Generator) -> dict[str, list[Member]]:
    """Hold out 20% for the test and 10% for validation, at random."""
    rest, splits = [members[index] for index in random.permutation(len(members))], {}
    for split, fraction in _HELD_OUT_FRACTIONS.items():
        count = round(fraction * len(members))
        splits[split], rest = rest[:count], rest[count:]
    return splits | {"train": rest}


def in_usual_order(diseases: set[str]) -> list[str]:
    """Sort names of diseases, with those of the five groups first."""
    return [group for group in GROUPS if group in diseases] + sorted(diseases - set(GROUPS))


def seen_patients_bytes(patients: list[Patient], source: Path | None) -> bytes:
    """Return SEEN_FILE's content: a hash for each of `patients`, and those of the model `source`. It names nobody."""
    hashes = {_hash(patient) for patient in patients} | (_read(source) if source else set())
    return "".join(f"{line}\n" for line in sorted(hashes)).encode()


def count_seen(model: Path, patients: list[Patient]) -> int:
    """Return how many of the patients the model in this folder was trained on."""
    seen = _read(model)
    return sum(_hash(patient) in seen for patient in patients)


def _read(model: Path) -> set[str]:
    path = model / SEEN_FILE
    return set(path.read_text(encoding="ascii", errors="replace").split()) if path.is_file() else set()


def _hash(patient: Patient) -> str:
    return hashlib.sha256(patient.labels(patient.ed).voxels.astype(np.uint8).tobytes()).hexdigest()[:16]
