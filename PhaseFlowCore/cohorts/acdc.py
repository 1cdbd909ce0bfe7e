"""ACDC's layout: a folder for each patient, with Info.cfg, the ED and ES stacks, their labels, and maybe the cine."""

import re
from pathlib import Path

from PhaseFlowCore.cohorts.patient import NO_DISEASE, Patient
from PhaseFlowCore.cohorts.scans import Scan, nifti_in
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


def acdc_folders(root: Path) -> list[Path]:
    """Of the labelled patients."""
    folders = (path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg"))
    return sorted((folder for folder in folders if any(folder.glob("[!.]*_gt.nii*"))), key=lambda folder: folder.name)


def read_patient(folder: Path) -> Patient:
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
