"""What goes into each file of a result. Marks, times and DICOM attributes all follow from its record."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.meshes import write_meshes
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.preview import write_gif, write_mp4, write_thumbnail
from PhaseFlowCore.results.report.page import write_report
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.vocabulary import SEGMENT_NAMES

Columns = Mapping[str, Iterable[object]]


def write_files(folder: Path, result: Result, names: Collection[str], fingerprint: str) -> None:
    """Write the files `names` into `folder`. A table for which the result has no values is left out."""
    times, affine, film = _known_times(result), result.ed.affine, Film(result)
    interval = None if times is None else float(times[1] - times[0])
    synthetic = origin_of(result.job, result.record).is_synthetic
    nifti = partial(write_nifti, affine=affine, frame_interval_s=interval, synthetic=synthetic)
    sequence = partial(write_volume_sequence, affine=affine, times_s=times, synthetic=synthetic)
    fields = partial(write_displacement_sequence, times_s=times, synthetic=synthetic)
    compressed: dict[str, Callable[[Path], None]] = {
        "cine.nii.gz": lambda path: nifti(path, _without_missing_images(result)),
        "labels.nii.gz": lambda path: nifti(path, result.labels),
        "cine.seq.nrrd": lambda path: sequence(path, _without_missing_images(result)),
        "labels.seq.nrrd": lambda path: sequence(path, result.labels),
        "displacement.seq.nrrd": lambda path: fields(path, result.displacement),
    }
    others: dict[str, Callable[[Path], None]] = {
        "volumes.csv": lambda path: _write_table(path, _volumes(result)),
        "segments.csv": lambda path: _write_table(path, _segments(result)),
        "strain.csv": lambda path: _write_table(path, _strain(result)),
        "images.csv": lambda path: _write_table(path, _images(result)),
        "preview.gif": lambda path: write_gif(path, film),
        "thumbnail.jpg": lambda path: write_thumbnail(path, film),
        "report.html": lambda path: write_report(path, film, fingerprint),
        "preview.mp4": lambda path: write_mp4(path, film),
        "meshes": lambda path: write_meshes(path, result, times),
    }
    # Compression runs outside the GIL, and so beside the drawing.
    with ThreadPoolExecutor(max_workers=2) as pool:
        compressing = [pool.submit(write, folder / name) for name, write in compressed.items() if name in names]
        for name in filter(others.__contains__, names):
            others[name](folder / name)
        if {"dicom", "seg", "sr.dcm"} & set(names):
            from PhaseFlowCore.results.dicom import write_dicom  # pydicom is slow to import

            write_dicom(folder, result, names)
        for future in compressing:
            future.result()


def _known_times(result: Result) -> np.ndarray | None:
    """An assumed rate in an image file would be read back as the patient's."""
    return result.curves.time_s if result.curves.is_timed and result.known_heart_rate else None


def _without_missing_images(result: Result) -> np.ndarray:
    """Blank the gaps that `measure` leaves, since a placeholder there would be read back as an acquired image."""
    if not (missing := result.record["origin"] == "missing").any():
        return result.cine
    cine = result.cine.copy(order="K")
    np.moveaxis(cine, (result.ed.slice_axis, 3), (0, 1))[missing] = 0
    return cine


def _volumes(result: Result) -> Columns:
    curves, count = result.curves, len(result.curves.lv)
    sizes = {"lv": curves.lv, "rv": curves.rv, "myocardium": curves.myocardium}
    if curves.lv_band is not None:
        sizes["lv_low"], sizes["lv_high"] = curves.lv_band
    if curves.measured_lv is not None:
        sizes["measured_lv"] = curves.measured_lv
    return {
        "frame": range(count),
        "time_s": curves.time_s if curves.is_timed else [""] * count,
        "phase_rad": curves.phase,
        **{f"{name}_{curves.unit}": values for name, values in sizes.items()},
        "synthetic": [origin_of(result.job, result.record).is_synthetic] * count,
        "source": result.record.frame_sources,
        "heart_rate_source": [result.summary["heart_rate_source"]] * count,
    }


def _segments(result: Result) -> Columns:
    if (segments := result.segments) is None:
        return {}
    columns: dict[str, Iterable[object]] = {"segment": range(1, len(SEGMENT_NAMES) + 1), "name": SEGMENT_NAMES}
    columns |= {name: values for name, values in asdict(segments).items() if values is not None}
    if (outside := segments.outside_expected) is not None:
        is_shown = np.isfinite([segments.circumferential_strain_percent, segments.thickening_percent]).any(0)
        columns["outside_expected"] = np.where(is_shown, outside.astype(object), "")
    sources = {
        "source": result.motion_source,
        "thickness_source": result.thickness_source,
        "time_to_peak_source": result.timing_source if result.curves.is_timed else "",
    }
    return columns | {name: [source] * len(SEGMENT_NAMES) for name, source in sources.items()}


def _strain(result: Result) -> Columns:
    if result.strain is None:
        return {}
    frames, times, strains = range(result.record.shape[1]), _known_times(result), asdict(result.strain)
    return {
        "frame": frames,
        "time_s": [""] * len(frames) if times is None else times,
        **{f"global_{kind}_strain_percent": values[:, 0] for kind, values in strains.items()},
        **{
            f"segment_{segment}_{kind}_strain_percent": values[:, segment]
            for kind, values in strains.items()
            for segment in range(1, len(SEGMENT_NAMES) + 1)
        },
        "source": [result.record.source([ed_index(result.summary), frame]) for frame in frames],
    }


def _images(result: Result) -> Columns:
    record = result.record
    input_frames = record["input_frame"].ravel()
    return {
        "slice": record["slice"].ravel(),
        "frame": np.indices(record.shape)[1].ravel(),
        "origin": record["origin"].ravel(),
        "is_real": record.is_real.ravel(),
        "input": record["input"].ravel(),
        "input_frame": np.where(input_frames >= 0, input_frames.astype(object), ""),
        "trigger_ms": record["trigger_ms"].ravel(),
        **{f"shift_{axis}_mm": record["shift_mm"][..., index].ravel() for index, axis in enumerate("ras")},
        **{name: record[name].ravel() for name in ("excluded", "suspect", "labels", "near_heart")},
    }


def _write_table(path: Path, columns: Columns) -> None:
    if columns:
        rows = zip(*(map(_cell, cells) for cells in columns.values()), strict=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *rows])


def _cell(value: object) -> object:
    if isinstance(value, float | np.floating):
        return f"{round(float(value), 4) + 0:.4f}" if np.isfinite(value) else ""
    return str(value).lower() if isinstance(value, bool | np.bool_) else value
