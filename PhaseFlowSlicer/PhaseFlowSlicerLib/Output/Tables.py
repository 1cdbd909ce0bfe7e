"""The volume and strain curves as tables, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from PhaseFlowCore.metrics.ventricles import Curves
from PhaseFlowCore.notices import numbered
from PhaseFlowCore.study.record import Source
from PhaseFlowSlicerLib.Output.Details import EngineResult, shownCurves

CIRCUMFERENTIAL, RADIAL = "circumferential", "radial"
_TIME, _PHASE = "Time (s)", "Phase (rad)"
_UNITS = {"ml": "mL", "cm2": "cm2"}
_SIZES = {
    "lv": "{} LV",
    "rv": "{} RV",
    "myocardium": "{} myocardium",
    "low": "{} LV 90% low",
    "high": "{} LV 90% high",
    "measured_lv": "Real LV",
}
_BAND_STROKES = 400


def columnName(size: str, unit: str, kind: str = "Synthetic") -> str:
    """Return the heading of a curve's column, with its unit."""
    return f"{_SIZES[size].format(kind)} ({_UNITS[unit]})"


def timesOf(curves: Curves) -> np.ndarray:
    """Return (t,) seconds, or frame numbers where the times are unknown."""
    return curves.time_s if curves.is_timed else np.arange(len(curves.lv), dtype=float)


def timeColumn(curves: Curves) -> str:
    """Return the heading of the column that holds `timesOf`."""
    return _TIME if curves.is_timed else "Frame"


def strainsOf(beat: EngineResult, segments: Sequence[int]) -> dict[str, np.ndarray]:
    """Return the (t,) strains that the result has, by name: the global ones, and the mean of the picked segments."""
    if beat.strain is None:
        return {}
    strains = {CIRCUMFERENTIAL: beat.strain.circumferential[:, 0], RADIAL: beat.strain.radial[:, 0]}
    if shown := [segment for segment in segments if np.isfinite(beat.strain.circumferential[:, segment]).all()]:
        strains[f"{CIRCUMFERENTIAL}, {numbered('segment', shown)}"] = beat.strain.circumferential[:, shown].mean(1)
    return {name: curve for name, curve in strains.items() if np.isfinite(curve).all()}


def strainColumn(name: str, kind: str) -> str:
    """Return the heading of the column of one of `strainsOf`."""
    return f"{kind} strain, {name} (%)"


def fillVolumeTable(
    node: Any, curves: Curves, strains: dict[str, np.ndarray], kind: str, frameSources: list[Source]
) -> None:
    """Rounded, since Slicer shows six digits of whatever a table holds."""
    low, high = (None, None) if curves.lv_band is None else curves.lv_band
    values: dict[str, Any] = vars(curves) | {"low": low, "high": high}
    sizes = {columnName(size, curves.unit, kind): values[size].round(1) for size in _SIZES if values[size] is not None}
    sizes |= {strainColumn(name, kind): curve.round(1) for name, curve in strains.items()}
    times = {_TIME: curves.time_s.round(3)} if curves.is_timed else {}
    times |= {_PHASE: curves.phase.round(2)} if len(curves.lv) > 2 else {}
    _fill(node, {"Frame": np.arange(len(curves.lv), dtype=np.int32)} | times | sizes)
    sources = vtk.vtkStringArray()
    sources.SetName("Source")
    for source in frameSources:
        sources.InsertNextValue(source)
    node.AddColumn(sources)
    node.SetUseFirstColumnAsRowHeader(True)
    node.SetLocked(True)


def curvesOf(node: Any) -> Curves:
    """Return the curves of a table of format 1, which kept them nowhere else."""

    def column(name: str) -> Any:
        values = node.GetTable().GetColumnByName(name)
        return None if values is None else numpy_support.vtk_to_numpy(values).copy()

    unit = next(unit for unit in _UNITS if column(columnName("lv", unit)) is not None)
    sizes = {size: column(columnName(size, unit)) for size in _SIZES}
    low, high = sizes.pop("low"), sizes.pop("high")
    return Curves(unit, column(_TIME), column(_PHASE), lv_band=None if low is None else np.stack([low, high]), **sizes)


def fillBandTable(node: Any, curves: Curves, frameSources: list[Source]) -> None:
    """Two pairs of columns: a line that zigzags between the interval's edges, since Slicer's charts cannot fill an
    area; and the measured frames, over and over until the table is full."""
    frameTimes, strokes = timesOf(curves), max(_BAND_STROKES, len(curves.lv))
    times = np.linspace(frameTimes[0], frameTimes[-1], strokes)
    edges = [curves.lv, curves.lv] if curves.lv_band is None else curves.lv_band
    low, high = (np.interp(times, frameTimes, edge) for edge in edges)
    columns = {timeColumn(curves): times, "Interval": np.where(np.arange(strokes) % 2, low, high)}
    if measured := [frame for frame, source in enumerate(frameSources) if source == "measured"]:
        frames = np.resize(measured, strokes)
        columns |= {"Measured at": frameTimes[frames], "Measured": curves.lv[frames]}
    _fill(node, columns)


def makeMarkerTable(beat: EngineResult, frame: int) -> Any:
    """One point, outside any scene. A sequence of these moves the chart's marker with no code of ours running."""
    node, curves = slicer.vtkMRMLTableNode(), shownCurves(beat)
    strain = strainsOf(beat, ()).get(CIRCUMFERENTIAL, 0 * curves.lv)
    rows = [frame, frame]  # VTK logs an error for a line of one point
    columns = {timeColumn(curves): timesOf(curves), f"LV ({_UNITS[curves.unit]})": curves.lv, "Strain (%)": strain}
    _fill(node, {name: values[rows] for name, values in columns.items()})
    return node


def _fill(node: Any, columns: dict[str, np.ndarray]) -> None:
    with slicer.util.NodeModify(node):
        slicer.util.updateTableFromArray(node, list(columns.values()), list(columns))
