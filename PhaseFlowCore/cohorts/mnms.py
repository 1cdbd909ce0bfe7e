"""The M&Ms layout: a table of cases, and for each a 4D image and 4D labels with LV = 1 and RV = 3."""

import csv
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_OUR_LABELS = np.array([0, LV, MYOCARDIUM, RV], np.uint8)
_COLUMNS = ("externalcode", "ed", "es")


@dataclass(frozen=True)
class _MnmsPatient(Patient):
    def image(self, frame: int) -> Stack:
        return self._frame("sa", frame)

    def labels(self, frame: int) -> Stack:
        labels = self._checked(self._frame("sa_gt", frame))
        if not labels.voxels.any():
            raise InputError(f"{self._path('sa_gt')} has no labels in frame {frame}; the table counts frames from 0.")
        return replace(labels, voxels=_OUR_LABELS[labels.voxels.astype(int)])

    def _cine_path(self) -> Path:
        return self._path("sa")

    def _frame(self, suffix: str, frame: int) -> Stack:
        path = self._path(suffix)
        cine = _read(path, path.stat().st_mtime_ns if path.exists() else 0)
        if not isinstance(cine, Cine) or frame >= cine.frame_count:
            raise InputError(f"{path} has no frame {frame}; check the table, which counts frames from 0.")
        return cine.frame(frame)


@lru_cache(maxsize=2)
def _read(path: Path, modified: int) -> Stack | Cine:
    return read_stack(path)


def read_mnms(root: Path) -> dict[str, list[Patient]]:
    """The labelled cases, split by the download's Training and Validation folders; all others are test cases."""
    splits: dict[str, list[Patient]] = {"train": [], "val": [], "test": []}
    labelled = (path.parent for depth in range(1, 4) for path in root.glob("*/" * depth + "*_sa_gt.nii*"))
    folders = sorted(folder for folder in labelled if folder.parent.name.lower() != "unlabeled")
    if not folders:
        return splits
    rows = {code: row for table in sorted(root.glob("*.[ct]sv")) for code, row in _read_table(table).items()}
    for folder in folders:
        if (row := rows.get(folder.name.upper())) is None:
            raise InputError(f"No CSV table in {root} lists {folder.name} under External code, ED and ES; add it.")
        ed, es = (re.fullmatch(r"(\d+)([.,]0*)?", row.get(column, "")) for column in ("ed", "es"))
        if not ed or not es or int(ed[1]) == int(es[1]):
            raise InputError(f"The table in {root} needs two different whole frames, ED and ES, for {folder.name}.")
        split = {"training": "train", "validation": "val"}.get(folder.relative_to(root).parts[0].lower(), "test")
        splits[split].append(
            _MnmsPatient(folder, row.get("pathology", "").upper() or "UNKNOWN", int(ed[1]), int(es[1]))
        )
    return splits


def _read_table(path: Path) -> dict[str, dict[str, str]]:
    """Each case's cells by its code. The header is the first row that names the code, ED and ES."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = [re.sub(r"[\W_]", "", name.lower()) for name in line.split(delimiter)]
            if set(_COLUMNS) <= set(header):
                cases: dict[str, dict[str, str]] = {}
                for cells in csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True):
                    row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
                    if (code := row.get("externalcode", "").upper()) and cases.setdefault(code, row) != row:
                        raise InputError(f"{path} has two different rows for {code}; remove one.")
                return cases
    return {}
