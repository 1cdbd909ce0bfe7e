"""Phantom cohorts on disk, in the layouts that training and evaluation read."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack

TINY = Path(__file__).parents[1] / "tiny.yaml"
FRAMES, ES = 5, 2
# ACDC's names for the groups, and a heart to go with each.
_HEARTS = {
    "NOR": {"lv_radius_mm": 26, "wall_mm": 8, "contraction": 1.0},
    "DCM": {"lv_radius_mm": 34, "wall_mm": 7, "contraction": 0.35},
    "HCM": {"lv_radius_mm": 23, "wall_mm": 14, "contraction": 1.0},
    "MINF": {"lv_radius_mm": 30, "wall_mm": 8, "contraction": 0.55},
    "RV": {"lv_radius_mm": 24, "wall_mm": 7, "rv_scale": 1.3, "contraction": 0.9},
}


@cache
def phantom_patient(index):
    """ACDC's name for its group, and its cine with labels."""
    group = list(_HEARTS)[index % len(_HEARTS)]
    return group, make_phantom_cine(
        frames=FRAMES, seed=index, size=(72, 72, 8), spacing=(2.5, 2.5, 12), **_HEARTS[group]
    )


def write_phantom_cohort(folder, patients=6, *, test=1, first=0):
    """ACDC's layout, from the phantom `first` on. The last `test` patients are for the test, and others to train on."""
    names = [f"patient{index + 1:03d}" for index in range(patients)]
    for index, name in enumerate(names, start=first):
        group, phantom = phantom_patient(index)
        (folder / name).mkdir(parents=True)
        (folder / name / "Info.cfg").write_text(f"ED: 1\nES: {ES + 1}\nGroup: {group}\nNbFrame: {FRAMES}\n")
        files = {"4d": phantom.cine.voxels}
        for frame in (0, ES):
            files[f"frame{frame + 1:02d}"] = phantom.cine.voxels[..., frame]
            files[f"frame{frame + 1:02d}_gt"] = phantom.labels[..., frame]
        for suffix, voxels in files.items():
            write_nifti(folder / name / f"{name}_{suffix}.nii.gz", voxels, phantom.cine.affine, synthetic=False)
    split = {"train": names[: patients - test], "val": [], "test": names[patients - test :]}
    (folder / "split.json").write_text(json.dumps(split))
    return folder


def write_mnms_case(folder, index, code, *, ed=0):
    """The same phantom as M&Ms saves one, its cycle turned so that ED is frame `ed`. Returns its ED and ES."""
    _, phantom = phantom_patient(index)
    labels = np.zeros_like(phantom.labels)
    labels[..., [0, ES]] = np.array([0, 3, 2, 1])[phantom.labels[..., [0, ES]]]
    (folder / code).mkdir(parents=True)
    for suffix, voxels in (("sa", phantom.cine.voxels), ("sa_gt", labels)):
        write_nifti(
            folder / code / f"{code}_{suffix}.nii.gz", np.roll(voxels, ed, 3), phantom.cine.affine, synthetic=False
        )
    return ed, (ed + ES) % FRAMES


def rewrite(path, change):
    """The file with `change` made to its voxels."""
    image = read_stack(path)
    write_nifti(path, change(image.voxels), image.affine, synthetic=False)
