"""A folder of patients in ACDC's layout, and its split."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import GROUPS, LABEL_COUNT

SPLITS = ("train", "val", "test")
_HELD_OUT_SHARES = {"test": 0.2, "val": 0.1}


@dataclass(frozen=True)
class Patient:
    folder: Path
    group: str
    ed: int
    """Frames count from 0 here, though from 1 in Info.cfg and in the file names."""
    es: int

    @property
    def name(self) -> str:
        return self.folder.name

    def image(self, frame: int) -> Stack:
        return self._stack(f"frame{frame + 1:02d}")

    def labels(self, frame: int) -> Stack:
        labels = self._stack(f"frame{frame + 1:02d}_gt")
        if not np.isin(labels.voxels, range(LABEL_COUNT)).all():
            raise InputError(f"{self.folder} has labels other than 0 to 3; use 1 RV, 2 myocardium, 3 LV.")
        return labels

    def recording(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The cycle from ED on as (x, y, z, t) in the ED frame's grid, and where it was observed, or None.

        A 4D file may hold only a box of the field. What it lacks, blank images too, is filled with the ED image.
        """
        if not (path := self._path("4d")).exists():
            return None
        cine, ed = read_stack(path), self.image(self.ed)
        if not isinstance(cine, Cine) or max(self.ed, self.es) >= cine.frame_count:
            raise InputError(f"{path} does not hold the ED and ES frames that Info.cfg names; mend one of them.")
        placement = np.linalg.inv(ed.affine) @ cine.affine
        start = np.rint(placement[:3, 3]).astype(int)
        stop = start + cine.voxels.shape[:3]
        if (
            not np.allclose(placement[:3, :3], np.eye(3), atol=0.01)
            or (start < 0).any()
            or (stop > ed.voxels.shape).any()
        ):
            raise InputError(f"{path} does not lie in the grid of its ED frame; export both from the same series.")
        box = tuple(slice(*ends) for ends in zip(start, stop, strict=True))
        frames = np.roll(cine.voxels, -self.ed, axis=3)
        voxels = np.repeat(ed.voxels[..., None].astype(np.float32), cine.frame_count, axis=3)
        observed = np.zeros(voxels.shape, dtype=bool)
        observed[box] = frames.max((0, 1)) > frames.min((0, 1))
        voxels[box] = np.where(observed[box], frames, voxels[box])
        return voxels, observed

    def _path(self, suffix: str) -> Path:
        plain = self.folder / f"{self.name}_{suffix}.nii"
        return plain if plain.is_file() else plain.with_suffix(".nii.gz")

    def _stack(self, suffix: str) -> Stack:
        image = read_stack(self._path(suffix))
        if not isinstance(image, Stack):
            raise InputError(f"{self._path(suffix)} holds several frames; it must be one stack.")
        return image


def read_cohort(root: Path, seed: int) -> dict[str, list[Patient]]:
    """The patients of each split: by split.json where there is one, else seeded and stratified by group."""
    folders = sorted((path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg")), key=str)
    if not folders:
        raise InputError(f"{root} holds no patient folder with an Info.cfg; give a folder in ACDC's layout.")
    if repeated := [name for name, count in Counter(folder.name for folder in folders).items() if count > 1]:
        raise InputError(f"{root} holds two folders named {repeated[0]}; remove or rename one.")
    patients = {folder.name: _read_patient(folder) for folder in folders}
    if (root / "split.json").exists():
        return _stated_split(root / "split.json", patients)
    return _stratified_split([patients[name] for name in sorted(patients)], seed)


def _read_patient(folder: Path) -> Patient:
    path = folder / "Info.cfg"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = re.findall(r"""^\s*(\w+)[ \t]*[:=][ \t]*["']?([^\s"'#]*)""", text, flags=re.MULTILINE)
    entries = {key.lower(): value.upper() for key, value in lines}
    group = {"RV": "ARV"}.get(entries.get("group", ""), entries.get("group"))
    frames = [entries.get(key, "").removesuffix(".0") for key in ("ed", "es")]
    if not all(frame.isdecimal() and int(frame) > 0 for frame in frames) or int(frames[0]) == int(frames[1]):
        raise InputError(f"{path} needs two different frames, counted from 1, as `ED: 1` and `ES: 12`, in UTF-8.")
    if group not in GROUPS:
        raise InputError(f"{path} needs a line such as `Group: NOR`, with one of {', '.join(GROUPS)}.")
    return Patient(folder, group, int(frames[0]) - 1, int(frames[1]) - 1)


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
            raise InputError(f"{path} lists {name}, which has no folder with an Info.cfg; add it or take it out.")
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
