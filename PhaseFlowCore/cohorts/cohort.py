"""A folder of patients in ACDC's or M&Ms' layout, and its split."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.mnms import read_mnms
from PhaseFlowCore.cohorts.patient import Patient, read_patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import GROUPS

SPLITS = ("train", "val", "test")
_HELD_OUT_SHARES = {"test": 0.2, "val": 0.1}


def labelled_folders(root: Path) -> list[Path]:
    folders = (path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg"))
    return sorted((folder for folder in folders if any(folder.glob("*_gt.nii*"))), key=lambda folder: folder.name)


def read_cohort(root: Path, seed: int, model_labelled: Sequence[Patient] = ()) -> dict[str, list[Patient]]:
    """The patients of each split: by split.json where there is one, else seeded and stratified by group.

    `model_labelled` patients join them. They cannot serve as truth, so none is held out unless split.json says so.
    """
    labelled = [read_patient(folder) for folder in labelled_folders(root)]
    splits = _stratified_split(labelled, seed) if labelled else read_mnms(root)
    splits["train"] += model_labelled
    patients = [patient for split in SPLITS for patient in splits[split]]
    if not patients:
        raise InputError(
            f"{root} holds no patient folder with an Info.cfg and labels; give a folder in ACDC's or M&Ms' layout."
        )
    if repeated := [name for name, count in Counter(patient.name for patient in patients).items() if count > 1]:
        raise InputError(f"{root} holds two patients named {repeated[0]}; remove or rename one.")
    if (root / "split.json").exists():
        return _stated_split(root / "split.json", {patient.name: patient for patient in patients})
    return splits


def _stated_split(path: Path, patients: dict[str, Patient]) -> dict[str, list[Patient]]:
    try:
        stated = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}); mend it.") from error
    if not isinstance(stated, dict) or not all(key in SPLITS and isinstance(stated[key], list) for key in stated):
        raise InputError(f"{path} must hold lists of patient folders under the keys {', '.join(SPLITS)}.")
    names = {split: [str(name) for name in stated.get(split, [])] for split in SPLITS}
    for name, count in Counter(name for split in SPLITS for name in names[split]).items():
        if count > 1:
            raise InputError(f"{path} lists {name} more than once; keep each patient in one split.")
        if name not in patients:
            raise InputError(
                f"{path} lists {name}, which has no folder with an Info.cfg and labels; add it or take it out."
            )
    return {split: [patients[name] for name in names[split]] for split in SPLITS}


def _stratified_split(patients: list[Patient], seed: int) -> dict[str, list[Patient]]:
    random = np.random.default_rng(seed)
    splits: dict[str, list[Patient]] = {split: [] for split in SPLITS}
    for group in GROUPS:
        members = [patient for patient in patients if patient.group == group]
        rest = [members[index] for index in random.permutation(len(members))]
        for split, share in _HELD_OUT_SHARES.items():
            count = round(share * len(members))
            splits[split] += rest[:count]
            rest = rest[count:]
        splits["train"] += rest
    return splits
