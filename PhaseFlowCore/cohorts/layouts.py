"""Find and read patients in the two layouts of labelled data.

ACDC has a folder for each patient, with Info.cfg, the ED and ES stacks, their labels, and perhaps the cine. M&Ms has a
table of cases, and for each case a 4D image and 4D labels with LV = 1 and RV = 3.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from PhaseFlowCore.cohorts.patient import NO_DISEASE, Patient, Scan, nifti_in
from PhaseFlowCore.cohorts.tables import plain_heading, read_table
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_MNMS_COLUMNS = {"externalcode", "ed", "es"}

Rows = Mapping[str, Mapping[str, str]]


def acdc_folders(root: Path) -> list[Path]:
    """Return the folders of the labelled patients in ACDC's layout."""
    folders = (path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg"))
    return sorted((folder for folder in folders if any(folder.glob("[!.]*_gt.nii*"))), key=lambda folder: folder.name)


def read_patient(folder: Path) -> Patient:
    """Read the Info.cfg of a patient in ACDC's layout. No image is opened."""
    path = folder / "Info.cfg"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    entries: dict[str, str] = {}
    for key, written in re.findall(r"^\s*(ed|es|group|labelled)[^\S\n]*[:=]([^\n#]*)", text, re.I | re.M):
        value = " ".join(written.split()).strip("\"'").upper()
        if entries.setdefault(key.lower(), value) != value:
            raise InputError(f"{path} has two values for {key}; remove one.")
    ed, es = (re.fullmatch(r"0*([1-9]\d*)(\.0)?( .*)?", entries.get(key, "")) for key in ("ed", "es"))
    if not ed or not es or ed[1] == es[1]:
        raise InputError(f"{path} needs two different frames, counted from 1, as `ED: 1` and `ES: 12`, in UTF-8.")
    # ACDC's files call the ARV group "RV".
    disease = re.sub(r"^RV$", "ARV", entries.get("group") or NO_DISEASE)
    frames = int(ed[1]) - 1, int(es[1]) - 1
    images, labels = (
        {frame: Scan(nifti_in(folder, f"frame{frame + 1:02d}{kind}")) for frame in frames} for kind in ("", "_gt")
    )
    cine, drawn = nifti_in(folder, "4d"), _drawn_labels(entries.get("labelled") or "RV, MYOCARDIUM, LV", path)
    return Patient(folder, disease, *frames, images, labels, cine if cine.exists() else None, drawn=drawn)


def _drawn_labels(text: str, path: Path) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Parse a list such as "LV, MYOCARDIUM AT ED" into the labels that were drawn at ED, and at ES."""
    items = [re.fullmatch(r"(RV|MYOCARDIUM|LV)(?: AT (ED|ES))?", item.strip()) for item in re.split("[,;]", text)]
    labels = {"RV": RV, "MYOCARDIUM": MYOCARDIUM, "LV": LV}
    ed, es = (
        tuple(sorted({labels[item[1]] for item in items if item and item[2] in (None, phase)}))
        for phase in ("ED", "ES")
    )
    if not all(items) or LV not in ed or LV not in es:
        raise InputError(
            f"{path} must list the LV under Labelled, with the RV or the myocardium if they were drawn, as in "
            "`Labelled: LV, myocardium at ED`."
        )
    return ed, es


def mnms_folders(root: Path) -> list[Path]:
    """Return the folders of the labelled patients in M&Ms' layout."""
    labelled = {path.parent for depth in range(1, 4) for path in root.glob("*/" * depth + "[!.]*_sa_gt.nii*")}
    return sorted(folder for folder in labelled if folder.parent.name.lower() != "unlabeled")


def mnms_split(root: Path, folder: Path) -> str:
    """Return a patient's split, by the download's Training and Validation folders. All others are for the test."""
    return {"training": "train", "validation": "val"}.get(folder.relative_to(root).parts[0].lower(), "test")


def read_mnms_rows(root: Path) -> Rows:
    """Return each case's cells by its code, from the tables that have the code, ED and ES."""
    cases: dict[str, dict[str, str]] = {}
    for path in sorted(root.glob("[!.]*.[ctCT][sS][vV]")):
        with naming(path):
            # Only codes and numbers are needed of it, so another column's encoding does not matter.
            table = read_table(path, lambda cells: set(map(plain_heading, cells)) >= _MNMS_COLUMNS, errors="replace")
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
    """Return a patient in M&Ms' layout, from its row of the tables. No image is opened."""
    if (row := rows.get(folder.name.upper())) is None:
        raise InputError(f"No CSV table lists {folder} under External code, ED and ES; add it.")
    ed, es = (re.fullmatch(r"(\d+)([.,]0*)?", row.get(column, "")) for column in ("ed", "es"))
    if not ed or not es or int(ed[1]) == int(es[1]):
        raise InputError(f"The table needs two different whole frames, ED and ES, for {folder}.")
    frames, cine = (int(ed[1]), int(es[1])), nifti_in(folder, "sa")
    images, labels = ({frame: Scan(path, frame) for frame in frames} for path in (cine, nifti_in(folder, "sa_gt")))
    disease = row.get("pathology", "").upper() or NO_DISEASE
    return Patient(folder, disease, *frames, images, labels, cine, label_order=(LV, MYOCARDIUM, RV))
