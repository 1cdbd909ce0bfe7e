"""The volume curves as tables, and back."""

from typing import Any

import numpy as np
import slicer
from vtk.util import numpy_support

from PhaseFlowCore.figures.curves import Curves

TIME = "Time (s)"
_PHASE = "Phase (rad)"
_UNITS = {"ml": "mL", "cm2": "cm2"}
_SIZES = {
    "lv": "Synthetic LV",
    "rv": "Synthetic RV",
    "myocardium": "Synthetic myocardium",
    "low": "Synthetic LV 90% low",
    "high": "Synthetic LV 90% high",
    "measured_lv": "Real LV",
}
_BAND_STROKES = 400


def columnName(size: str, unit: str) -> str:
    return f"{_SIZES[size]} ({_UNITS[unit]})"


def fillVolumeTable(node: Any, curves: Curves) -> None:
    """Rounded, since Slicer shows six digits of whatever a table holds."""
    low, high = (None, None) if curves.lv_band is None else curves.lv_band
    values: dict[str, Any] = vars(curves) | {"low": low, "high": high}
    sizes = {columnName(size, curves.unit): values[size].round(1) for size in _SIZES if values[size] is not None}
    frames = np.arange(len(curves.lv), dtype=np.int32)
    _fill(node, {"Frame": frames, TIME: curves.time_s.round(3), _PHASE: curves.phase.round(2)} | sizes)
    node.SetUseFirstColumnAsRowHeader(True)
    node.SetLocked(True)


def curvesOf(node: Any) -> Curves:
    def column(name: str) -> Any:
        values = node.GetTable().GetColumnByName(name)
        return None if values is None else numpy_support.vtk_to_numpy(values).copy()

    unit = next(unit for unit in _UNITS if column(columnName("lv", unit)) is not None)
    sizes = {size: column(columnName(size, unit)) for size in _SIZES}
    low, high = sizes.pop("low"), sizes.pop("high")
    return Curves(unit, column(TIME), column(_PHASE), lv_band=None if low is None else np.stack([low, high]), **sizes)


def fillBandTable(node: Any, curves: Curves) -> None:
    """One line that zigzags between the interval's edges, since Slicer's charts cannot fill an area."""
    times = np.linspace(curves.time_s[0], curves.time_s[-1], _BAND_STROKES)
    edges = [curves.lv, curves.lv] if curves.lv_band is None else curves.lv_band
    low, high = (np.interp(times, curves.time_s, edge) for edge in edges)
    _fill(node, {TIME: times, columnName("lv", curves.unit): np.where(np.arange(_BAND_STROKES) % 2, low, high)})


def makeMarkerTable(curves: Curves, frame: int) -> Any:
    """One point, outside any scene. A sequence of these moves the chart's marker with no code of ours running."""
    node = slicer.vtkMRMLTableNode()
    rows = [frame, frame]  # VTK logs an error for a line of one point
    _fill(node, {TIME: curves.time_s[rows], columnName("lv", curves.unit): curves.lv[rows]})
    return node


def _fill(node: Any, columns: dict[str, np.ndarray]) -> None:
    with slicer.util.NodeModify(node):
        slicer.util.updateTableFromArray(node, list(columns.values()), list(columns))
