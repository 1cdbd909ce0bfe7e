"""ACDC's layout: a folder for each patient, with Info.cfg, the ED and ES stacks, their labels, and maybe the cine."""

import re
from pathlib import Path

from PhaseFlowCore.cohorts.patient import NO_DISEASE, Patient
from PhaseFlowCore.cohorts.scans import Scan, nifti_in
from PhaseFlowCore.errors import InputError


def acdc_folders(root: Path) -> list[Path]:
    """Of the labelled patients."""
    folders = (path.parent for pattern in ("*", "*/*") for path in root.glob(f"{pattern}/Info.cfg"))
    return sorted((folder for folder in folders if any(folder.glob("[!.]*_gt.nii*"))), key=lambda folder: folder.name)


def read_patient(folder: Path) -> Patient:
    path = folder / "Info.cfg"
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    entries: dict[str, str] = {}
    for key, written in re.findall(r"^\s*(ed|es|group)[^\S\n]*[:=]([^\n#]*)", text, re.I | re.M):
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
    cine = nifti_in(folder, "4d")
    return Patient(folder, disease, *frames, images, labels, cine if cine.exists() else None)
