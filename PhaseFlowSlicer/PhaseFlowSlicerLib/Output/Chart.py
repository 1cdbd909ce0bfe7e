"""The LV volume chart."""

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


def drawChart(chart: Any, beat: EngineResult, tables: ChartTables) -> None:
    """Into a cleared chart. The axes are fixed, so that a change of EF shows as a change of the curve."""
    summary, curves = beat.summary, shownCurves(beat)
    times = Tables.timesOf(curves)
    with slicer.util.NodeModify(chart):
        for each in _series(Names.kindOf(summary), curves, beat.record.frame_sources, tables):
            chart.AddAndObservePlotSeriesNodeID(_addSeries(each).GetID())
        chart.SetTitle(origin_of(beat.job, beat.record).mark)
        chart.SetXAxisTitle(_timeTitle(summary, curves))
        chart.SetYAxisTitle("LV volume (mL)" if curves.unit == "ml" else "LV area (cm²)")
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(11)
        chart.SetXAxisRangeAuto(False)
        chart.SetXAxisRange(0 if curves.is_timed else -1, float(times[-1] + times[1]))
        chart.SetYAxisRangeAuto(False)
        drawn = [curve for curve in (curves.lv, curves.measured_lv) if curve is not None]
        if curves.lv_band is not None:
            drawn.append(curves.lv_band[1])
        chart.SetYAxisRange(0, float(np.max(drawn)) * _HEADROOM)


def clearChart(chart: Any) -> None:
    """Remove a chart's series from it and from the scene."""
    earlier = seriesOf(chart)
    chart.RemoveAllPlotSeriesNodeIDs()
    Nodes.removeNodes(earlier)


def seriesOf(chart: Any) -> list[Any]:
    """Return a chart's series nodes."""
    return [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]


def _series(kind: str, curves: Curves, frameSources: list[Source], tables: ChartTables) -> list[_Series]:
    """A measured line joins only frames that follow each other in time, and are all measured."""

    def columns(size: str) -> tuple[str, str]:
        return Tables.timeColumn(curves), Tables.columnName(size, curves.unit, kind)

    def pair(table: Any, first: int) -> tuple[str, str]:
        return table.GetColumnName(first), table.GetColumnName(first + 1)

    series, isWhole = [], set(frameSources) == {"measured"}
    if curves.lv_band is not None:
        series.append(_Series("Synthetic, 90% interval", tables.band, pair(tables.band, 0), (0.98, 0.82, 0.79), 6))
    if curves.measured_lv is not None:
        series.append(_Series("Real, measured", tables.volumes, columns("measured_lv"), _MEASURED))
    if kind == "Synthetic":
        series.append(_Series(kind, tables.volumes, columns("lv"), _PREDICTED))
    elif not isWhole:
        series.append(
            _Series("Partly predicted", tables.volumes, columns("lv"), _PREDICTED, lineWidth=2, isDashed=True)
        )
    if kind != "Synthetic" and isWhole and len(frameSources) > 2:
        series.append(_Series("Measured", tables.volumes, columns("lv"), _MEASURED, lineWidth=2, markerSize=7))
    elif "measured" in frameSources[kind == "Synthetic" :]:  # a lone ED needs no point
        series.append(_Series("Measured", tables.band, pair(tables.band, 2), _MEASURED, lineWidth=0, markerSize=9))
    return [*series, _Series(kind + MARKER_ENDING, tables.marker, pair(tables.marker, 0), (0.1, 0.1, 0.1), 0, 12)]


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
