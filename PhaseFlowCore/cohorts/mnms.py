"""The M&Ms layout: a table of cases, and for each a 4D image and 4D labels with LV = 1 and RV = 3."""

import re
from collections.abc import Mapping
from pathlib import Path

from PhaseFlowCore.cohorts.patient import NO_DISEASE, Patient
from PhaseFlowCore.cohorts.scans import Scan, nifti_in
from PhaseFlowCore.cohorts.tables import plain_heading, read_table
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_COLUMNS = {"externalcode", "ed", "es"}

Rows = Mapping[str, Mapping[str, str]]


def mnms_folders(root: Path) -> list[Path]:
    """Of the labelled patients."""
    labelled = {path.parent for depth in range(1, 4) for path in root.glob("*/" * depth + "[!.]*_sa_gt.nii*")}
    return sorted(folder for folder in labelled if folder.parent.name.lower() != "unlabeled")


def mnms_split(root: Path, folder: Path) -> str:
    """By the download's Training and Validation folders; all others are test cases."""
    return {"training": "train", "validation": "val"}.get(folder.relative_to(root).parts[0].lower(), "test")


def read_mnms_rows(root: Path) -> Rows:
    """Each case's cells by its code, from the tables that have the code, ED and ES."""
    cases: dict[str, dict[str, str]] = {}
    for path in sorted(root.glob("[!.]*.[ctCT][sS][vV]")):
        with naming(path):
            # Only codes and numbers are needed of it, so another column's encoding does not matter.
            table = read_table(path, lambda cells: set(map(plain_heading, cells)) >= _COLUMNS, errors="replace")
        if table is None:
            continue
        own: dict[str, dict[str, str]] = {}
        for _, cells in table.rows:
            row = dict(zip(map(plain_heading, table.header), cells, strict=False))
            if (code := row.get("externalcode", "").upper()) and own.setdefault(code, row) != row:
                raise InputError(f"{path} has two different rows for {code}; remove one.")
        cases |= own
    if not cases:
        raise InputError(f"No CSV table in {root} lists the cases under External code, ED and ES; add it.")
    return cases


def read_mnms_patient(rows: Rows, folder: Path) -> Patient:
    if (row := rows.get(folder.name.upper())) is None:
        raise InputError(f"No CSV table lists {folder} under External code, ED and ES; add it.")
    ed, es = (re.fullmatch(r"(\d+)([.,]0*)?", row.get(column, "")) for column in ("ed", "es"))
    if not ed or not es or int(ed[1]) == int(es[1]):
        raise InputError(f"The table needs two different whole frames, ED and ES, for {folder}.")
    frames, cine = (int(ed[1]), int(es[1])), nifti_in(folder, "sa")
    images, labels = ({frame: Scan(path, frame) for frame in frames} for path in (cine, nifti_in(folder, "sa_gt")))
    disease = row.get("pathology", "").upper() or NO_DISEASE
    return Patient(folder, disease, *frames, images, labels, cine, label_order=(LV, MYOCARDIUM, RV))
