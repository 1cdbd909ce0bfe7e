"""The chart of both ventricles' volumes, or of the LV's strain."""

from typing import Any, NamedTuple

import numpy as np
import slicer

from PhaseFlowCore.metrics.ventricles import Curves
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.study.record import Source
from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Output import Names, Tables
from PhaseFlowSlicerLib.Output.Details import EngineResult, shownCurves

MARKER_ENDING = ", frame shown"
_HEADROOM = 1.1
"""The height of the axis over that of the curves."""
_MEASURED, _PREDICTED = (0.15, 0.3, 0.55), (0.85, 0.22, 0.16)
_RV, _STRAINS = (0.31, 0.63, 0.94), ((0.1, 0.5, 0.3), (0.9, 0.55, 0.1), (0.8, 0.2, 0.8))


class ChartTables(NamedTuple):
    """The table nodes that a chart is drawn from."""

    volumes: Any
    band: Any
    marker: Any


class _Series(NamedTuple):
    name: str
    table: Any
    columns: tuple[str, str]
    color: tuple[float, float, float]
    lineWidth: float = 3
    markerSize: float = 0
    isDashed: bool = False


def drawChart(chart: Any, beat: EngineResult, tables: ChartTables, strains: dict[str, np.ndarray]) -> None:
    """Draw any `strains`, or else the volumes, into a cleared chart.

    The axes are fixed, so that a change of EF shows as a change of the curve.
    """
    summary, curves = beat.summary, shownCurves(beat)
    times, kind, sources = Tables.timesOf(curves), Names.kindOf(summary), beat.record.frame_sources
    if strains:
        series = [
            _plain(
                name, kind, sources, tables.volumes, (Tables.timeColumn(curves), Tables.strainColumn(name, kind)), hue
            )
            for name, hue in zip(strains, _STRAINS, strict=False)
        ]
    else:
        series = _volumeSeries(kind, curves, sources, tables)
    marker = tables.marker.GetColumnName(0), tables.marker.GetColumnName(2 if strains else 1)
    with slicer.util.NodeModify(chart):
        for each in (*series, _Series(kind + MARKER_ENDING, tables.marker, marker, (0.1, 0.1, 0.1), 0, 12)):
            chart.AddAndObservePlotSeriesNodeID(_addSeries(each).GetID())
        chart.SetTitle(origin_of(beat.job, beat.record).mark)
        chart.SetXAxisTitle(_timeTitle(summary, curves))
        chart.SetYAxisTitle("LV strain (%)" if strains else "Volume (mL)" if curves.unit == "ml" else "Area (cm²)")
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(11)
        chart.SetXAxisRangeAuto(False)
        chart.SetXAxisRange(0 if curves.is_timed else -1, float(times[-1] + times[1]))
        chart.SetYAxisRangeAuto(False)
        sizes = curves.lv, curves.rv, curves.measured_lv, curves.lv_band
        drawn = np.vstack(list(strains.values()) or [curve for curve in sizes if curve is not None])
        chart.SetYAxisRange(float(min(drawn.min(), 0)) * _HEADROOM, float(max(drawn.max(), 1)) * _HEADROOM)


def clearChart(chart: Any) -> None:
    """Remove a chart's series from it and from the scene."""
    earlier = seriesOf(chart)
    chart.RemoveAllPlotSeriesNodeIDs()
    Nodes.removeNodes(earlier)


def seriesOf(chart: Any) -> list[Any]:
    """Return a chart's series nodes."""
    return [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]


def _plain(
    name: str, kind: str, sources: list[Source], table: Any, columns: tuple[str, str], color: tuple[float, float, float]
) -> _Series:
    """Return a thin curve whose name says what it rests on. Two frames are points, since nothing lies between them."""
    isPartly = kind != "Synthetic" and set(sources) != {"measured"}
    source = kind if kind == "Synthetic" else "Partly predicted" if isPartly else "Measured"
    return _Series(f"{source} {name}", table, columns, color, *(2, 0) if len(sources) > 2 else (0, 9), isPartly)


def _volumeSeries(kind: str, curves: Curves, frameSources: list[Source], tables: ChartTables) -> list[_Series]:
    """A measured line joins only frames that follow each other in time, and are all measured."""

    def columns(size: str) -> tuple[str, str]:
        return Tables.timeColumn(curves), Tables.columnName(size, curves.unit, kind)

    def pair(table: Any, first: int) -> tuple[str, str]:
        return table.GetColumnName(first), table.GetColumnName(first + 1)

    series, isWhole = [], set(frameSources) == {"measured"}
    if curves.lv_band is not None:
        series.append(_Series("Synthetic, 90% interval", tables.band, pair(tables.band, 0), (0.98, 0.82, 0.79), 6))
    if curves.measured_lv is not None:
        series.append(_Series("Real LV, measured", tables.volumes, columns("measured_lv"), _MEASURED))
    if kind == "Synthetic":
        series.append(_Series("Synthetic LV", tables.volumes, columns("lv"), _PREDICTED))
    elif not isWhole:
        series.append(
            _Series("Partly predicted LV", tables.volumes, columns("lv"), _PREDICTED, lineWidth=2, isDashed=True)
        )
    if kind != "Synthetic" and isWhole and len(frameSources) > 2:
        series.append(_Series("Measured LV", tables.volumes, columns("lv"), _MEASURED, lineWidth=2, markerSize=7))
    elif "measured" in frameSources[kind == "Synthetic" :]:  # a lone ED needs no point
        series.append(_Series("Measured LV", tables.band, pair(tables.band, 2), _MEASURED, lineWidth=0, markerSize=9))
    if curves.rv is not None and curves.rv.any():
        series.append(_plain("RV", kind, frameSources, tables.volumes, columns("rv"), _RV))
    return series


def _timeTitle(summary: Any, curves: Curves) -> str:
    if not curves.is_timed:
        return "Frame"
    return "Time (s)" if ed_index(summary) else "Time from ED (s)"


def _addSeries(series: _Series) -> Any:
    node = Nodes.addNode("vtkMRMLPlotSeriesNode", series.name)
    node.SetPlotType(node.PlotTypeScatter)
    node.SetAndObserveTableNodeID(series.table.GetID())
    node.SetXColumnName(series.columns[0])
    node.SetYColumnName(series.columns[1])
    node.SetColor(*series.color)
    style = node.LineStyleDash if series.isDashed else node.LineStyleSolid
    node.SetLineStyle(style if series.lineWidth else node.LineStyleNone)
    node.SetLineWidth(series.lineWidth or 1)
    node.SetMarkerStyle(node.MarkerStyleCircle if series.markerSize else node.MarkerStyleNone)
    node.SetMarkerSize(series.markerSize or 1)
    return node
