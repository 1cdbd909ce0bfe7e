"""The files of a result, and what goes into each."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.results.preview.film import Film
from PhaseFlowCore.results.preview.movies import write_gif, write_mp4
from PhaseFlowCore.results.report.page import write_report
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.tables import write_segments, write_volumes

Writer = Callable[[Path, Result], None]

_EXPORTED = {"seq.nrrd": ("cine.seq.nrrd", "labels.seq.nrrd"), "mp4": ("preview.mp4",), "dicom": ("dicom",)}
_ALWAYS = ("labels.nii.gz", "displacement.seq.nrrd", "volumes.csv", "segments.csv", "preview.gif", "report.html")


def file_names(job: str, exports: Collection[str]) -> list[str]:
    return [*["cine.nii.gz"] * (job != "measure"), *_ALWAYS, *(name for one in exports for name in _EXPORTED[one])]


def write_files(folder: Path, result: Result, exports: Collection[str], fingerprint: str) -> None:
    names, film = file_names(result.job, exports), Film(result)
    voxels: dict[str, Writer] = {
        "cine.nii.gz": lambda path, result: _write_nifti(path, result.cine, result),
        "displacement.seq.nrrd": _write_displacement,
        "labels.nii.gz": lambda path, result: _write_nifti(path, result.labels, result),
        "cine.seq.nrrd": lambda path, result: _write_sequence(path, result.cine, result),
        "labels.seq.nrrd": lambda path, result: _write_sequence(path, result.labels, result),
    }
    # Compression runs outside the GIL, beside the drawing.
    with ThreadPoolExecutor(max_workers=2) as pool:
        compressing = [pool.submit(voxels[name], folder / name, result) for name in voxels if name in names]
        write_volumes(folder / "volumes.csv", result)
        if result.wall is not None:
            write_segments(folder / "segments.csv", result)
        write_gif(folder / "preview.gif", film)
        write_report(folder / "report.html", film, fingerprint)
        if "mp4" in exports:
            write_mp4(folder / "preview.mp4", film)
        if "dicom" in exports:
            _write_dicom(folder / "dicom", result)
        for one in compressing:
            one.result()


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
        omit_made=result.job == "measure",
    )
