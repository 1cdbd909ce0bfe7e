"""Find and read patients in the two layouts of labelled data.

ACDC has a folder for each patient, with Info.cfg, the ED and ES stacks, their labels, and perhaps the cine. M&Ms has a
table of cases, and for each case a 4D image and 4D labels with LV = 1 and RV = 3.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.patient import Patient, Scan
from PhaseFlowCore.cohorts.tables import plain_cell, read_records
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

NO_DISEASE = "UNKNOWN"


def labelled_folders(root: Path) -> list[Path]:
    """Return the folders of the labelled patients: those in ACDC's layout, or else those in M&Ms'."""
    acdc = (path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg"))
    if folders := [folder for folder in acdc if any(folder.glob("[!.]*_gt.nii*"))]:
        return sorted(folders, key=lambda folder: folder.name)
    mnms = {path.parent for depth in range(1, 4) for path in root.glob("*/" * depth + "[!.]*_sa_gt.nii*")}
    return sorted(folder for folder in mnms if folder.parent.name.lower() != "unlabeled")


def read_patient(folder: Path) -> Patient:
    """Read the Info.cfg of a patient in ACDC's layout. No image is opened."""
    path = folder / "Info.cfg"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    entries: dict[str, str] = {}
    for key, written in re.findall(r"^\s*(ed|es|group|labelled)[^\S\n]*[:=]([^\n#]*)", text, re.I | re.M):
        value = " ".join(plain_cell(written).split()).strip("\"'").upper()
        if entries.setdefault(key.lower(), value) != value:
            raise InputError(f"{path} has two values for {key}; remove one.")
    ed, es = (re.fullmatch(r"0*([1-9]\d*)(\.0)?( .*)?", entries.get(key, "")) for key in ("ed", "es"))
    if not ed or not es or ed[1] == es[1]:
        raise InputError(f"{path} needs two different frames, counted from 1, as `ED: 1` and `ES: 12`, in UTF-8.")
    # ACDC's files call the ARV group "RV".
    disease = re.sub(r"^RV$", "ARV", _disease(entries.get("group", "")))
    frames = int(ed[1]) - 1, int(es[1]) - 1
    images, labels = (
        {frame: Scan(_nifti_in(folder, f"frame{frame + 1:02d}{kind}")) for frame in frames} for kind in ("", "_gt")
    )
    cine, drawn = _nifti_in(folder, "4d"), _drawn_labels(entries.get("labelled") or "RV, MYOCARDIUM, LV", path)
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


def mnms_split(root: Path, folder: Path) -> str:
    """Return a patient's split, by the download's Training and Validation folders. All others are for the test."""
    return {"training": "train", "validation": "val"}.get(folder.relative_to(root).parts[0].lower(), "test")


def mnms_reader(root: Path) -> Callable[[Path], Patient]:
    """Read the tables that have each case's code, ED and ES, and return what `read_patient` is for M&Ms' layout."""
    cases: dict[str, dict[str, str]] = {}
    for path in sorted(root.glob("[!.]*.[ctCT][sS][vV]")):
        with naming(path):
            # Only codes and numbers are needed of it, so another column's encoding does not matter.
            rows = read_records(path, ("External code", "ED", "ES"), errors="replace")
        own: dict[str, dict[str, str]] = {}
        for _, row in rows or ():
            if (code := row.get("externalcode", "").upper()) and own.setdefault(code, row) != row:
                raise InputError(f"{path} has two different rows for {code}; remove one.")
        cases |= own
    if not cases:
        raise InputError(f"No CSV table in {root} lists the cases under External code, ED and ES; add it.")
    return partial(_mnms_patient, cases)


def _mnms_patient(rows: Mapping[str, Mapping[str, str]], folder: Path) -> Patient:
    if (row := rows.get(folder.name.upper())) is None:
        raise InputError(f"No CSV table lists {folder} under External code, ED and ES; add it.")
    ed, es = row.get("ed", ""), row.get("es", "")
    if not (ed.isdecimal() and es.isdecimal()) or int(ed) == int(es):
        raise InputError(f"The table needs two different whole frames, ED and ES, for {folder}.")
    frames, cine = (int(ed), int(es)), _nifti_in(folder, "sa")
    images, labels = ({frame: Scan(path, frame) for frame in frames} for path in (cine, _nifti_in(folder, "sa_gt")))
    disease = _disease(row.get("pathology", ""))
    return Patient(folder, disease, *frames, images, labels, cine, label_order=(LV, MYOCARDIUM, RV))


def _disease(text: str) -> str:
    return text.upper().rstrip(".") or NO_DISEASE


def _nifti_in(folder: Path, suffix: str) -> Path:
    """Return NAME/NAME_suffix.nii if it exists, and else the same with .nii.gz."""
    plain = folder / f"{folder.name}_{suffix}.nii"
    return plain if plain.is_file() else plain.with_suffix(".nii.gz")
