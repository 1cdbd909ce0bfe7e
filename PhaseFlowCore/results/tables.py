"""volumes.csv and segments.csv."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import SEGMENT_NAMES


def write_volumes(path: Path, result: Result) -> None:
    curves, count = result.curves, len(result.curves.lv)
    sizes = {"lv": curves.lv, "rv": curves.rv, "myocardium": curves.myocardium}
    if curves.lv_band is not None:
        sizes["lv_low"], sizes["lv_high"] = curves.lv_band
    if curves.measured_lv is not None:
        sizes["measured_lv"] = curves.measured_lv
    columns: dict[str, Iterable[object]] = {
        "frame": range(count),
        "time_s": curves.time_s if curves.is_timed else np.full(count, np.nan),
        "phase_rad": curves.phase,
        **{f"{name}_{curves.unit}": values for name, values in sizes.items()},
        "synthetic": [result.summary["synthetic"]] * count,
        "source": result.frame_sources,
    }
    _write(path, columns)


def write_segments(path: Path, result: Result) -> None:
    assert result.segments is not None  # saving leaves this file out for a result that has none
    figures = {name: values for name, values in asdict(result.segments).items() if values is not None}
    columns: dict[str, Iterable[object]] = {
        "segment": range(1, len(SEGMENT_NAMES) + 1),
        "name": SEGMENT_NAMES,
        **figures,
    }
    if (outside := result.segments.outside_expected) is not None:
        known = np.isfinite(result.segments.circumferential_strain_percent)
        columns["outside_expected"] = np.where(known, outside.astype(object), np.nan)
    sources = {
        "source": result.motion_source,
        "thickness_source": result.thickness_source,
        "time_to_peak_source": result.timing_source if result.curves.is_timed else "",
    }
    _write(path, columns | {name: [source] * len(SEGMENT_NAMES) for name, source in sources.items()})


def _write(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*(map(_text, cells) for cells in columns.values()), strict=True)])


def _text(value: object) -> object:
    if isinstance(value, float | np.floating):
        return f"{value:.4f}" if np.isfinite(value) else ""
    return str(value).lower() if isinstance(value, bool) else value
