"""The files of a result, and what goes into each."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.results.preview.movies import write_gif, write_mp4
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.tables import write_segments, write_volumes

Writer = Callable[[Path, Result], None]


def writers(job: str, exports: Iterable[str]) -> dict[str, Writer]:
    """By name in the result folder, the slowest first."""
    files: dict[str, Writer] = {
        "cine.nii.gz": lambda path, result: _write_nifti(path, result.cine, result),
        "preview.gif": write_gif,
        "displacement.seq.nrrd": _write_displacement,
        "labels.nii.gz": lambda path, result: _write_nifti(path, result.labels, result),
        "segments.csv": write_segments,
        "volumes.csv": write_volumes,
    }
    if "seq.nrrd" in exports:
        files["cine.seq.nrrd"] = lambda path, result: _write_sequence(path, result.cine, result)
        files["labels.seq.nrrd"] = lambda path, result: _write_sequence(path, result.labels, result)
    if "mp4" in exports:
        files["preview.mp4"] = write_mp4
    if "dicom" in exports:
        files["dicom"] = _write_dicom
    return {name: write for name, write in files.items() if not (job == "measure" and name == "cine.nii.gz")}


def _write_nifti(path: Path, voxels: np.ndarray, result: Result) -> None:
    step_s = float(result.curves.time_s[1]) if result.curves.is_timed else None
    write_nifti(path, voxels, result.ed.affine, frame_interval_s=step_s, synthetic=result.summary["synthetic"])


def _write_sequence(path: Path, voxels: np.ndarray, result: Result) -> None:
    write_volume_sequence(path, voxels, result.ed.affine, result.curves.time_s, synthetic=result.summary["synthetic"])


def _write_displacement(path: Path, result: Result) -> None:
    write_displacement_sequence(path, result.displacement, result.curves.time_s, synthetic=result.summary["synthetic"])


def _write_dicom(folder: Path, result: Result) -> None:
    from PhaseFlowCore.imaging.dicom_export import write_dicom_cine  # pydicom is slow to import.

    write_dicom_cine(
        folder,
        result.cine,
        result.ed,
        result.summary["heart_rate_bpm"],
        made=~result.is_real,
        source_frames=result.source_frames,
    )
