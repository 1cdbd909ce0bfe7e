"""The files of a result, and what goes into each."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.results.preview.movies import write_gif, write_mp4
from PhaseFlowCore.results.result import Result

Writer = Callable[[Path, Result], None]


def writers(exports: Iterable[str]) -> dict[str, Writer]:
    """By name in the result folder, the slowest first."""
    files: dict[str, Writer] = {
        "cine.nii.gz": lambda path, result: _write_nifti(path, result.cine, result),
        "displacement.seq.nrrd": _write_displacement,
        "preview.gif": write_gif,
        "labels.nii.gz": lambda path, result: _write_nifti(path, result.labels, result),
        "volumes.csv": _write_volumes,
    }
    if "seq.nrrd" in exports:
        files["cine.seq.nrrd"] = lambda path, result: _write_sequence(path, result.cine, result)
        files["labels.seq.nrrd"] = lambda path, result: _write_sequence(path, result.labels, result)
    if "mp4" in exports:
        files["preview.mp4"] = write_mp4
    if "dicom" in exports:
        files["dicom"] = _write_dicom
    return files


def _write_nifti(path: Path, voxels: np.ndarray, result: Result) -> None:
    write_nifti(path, voxels, result.ed.affine, frame_interval_s=float(result.curves.time_s[1]))


def _write_sequence(path: Path, voxels: np.ndarray, result: Result) -> None:
    write_volume_sequence(path, voxels, result.ed.affine, result.curves.time_s)


def _write_displacement(path: Path, result: Result) -> None:
    write_displacement_sequence(path, result.displacement, result.curves.time_s)


def _write_dicom(folder: Path, result: Result) -> None:
    from PhaseFlowCore.imaging.dicom_export import write_dicom_cine  # pydicom is slow to import.

    write_dicom_cine(folder, result.cine, result.ed, result.summary["heart_rate_bpm"])


def _write_volumes(path: Path, result: Result) -> None:
    curves = result.curves
    sizes = {"lv": curves.lv, "rv": curves.rv, "myocardium": curves.myocardium}
    if curves.lv_band is not None:
        sizes["lv_low"], sizes["lv_high"] = curves.lv_band
    if curves.measured_lv is not None:
        sizes["measured_lv"] = curves.measured_lv
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["frame", "time_s", "phase_rad", *(f"{name}_{curves.unit}" for name in sizes), "synthetic"])
        for frame, values in enumerate(zip(curves.time_s, curves.phase, *sizes.values(), strict=True)):
            table.writerow([frame, *(f"{value:.4f}" for value in values), "true"])
