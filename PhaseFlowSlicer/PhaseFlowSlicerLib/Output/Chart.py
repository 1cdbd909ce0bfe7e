"""The LV volume chart."""

from typing import Any, NamedTuple

import numpy as np
import slicer

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Output import Tables

MARKER_NAME = "Synthetic, frame shown"
_HEADROOM = 1.1
"""The height of the axis over that of the curves."""


class _Series(NamedTuple):
    name: str
    table: Any
    size: str
    color: tuple[float, float, float]
    lineWidth: float = 3
    markerSize: float = 0


def drawChart(chart: Any, curves: Curves, *, volumeTable: Any, bandTable: Any, markerTable: Any) -> None:
    """Replace the chart's series. The axes are fixed, so that a change of EF shows as a change of the curve."""
    series = []
    if curves.lv_band is not None:
        series.append(_Series("Synthetic, 90% interval", bandTable, "lv", (0.98, 0.82, 0.79), lineWidth=6))
    if curves.measured_lv is not None:
        series.append(_Series("Real, measured", volumeTable, "measured_lv", (0.15, 0.3, 0.55)))
    series.append(_Series("Synthetic", volumeTable, "lv", (0.85, 0.22, 0.16)))
    series.append(_Series(MARKER_NAME, markerTable, "lv", (0.1, 0.1, 0.1), lineWidth=0, markerSize=12))

    earlier = seriesOf(chart)
    chart.RemoveAllPlotSeriesNodeIDs()
    Nodes.removeNodes(earlier)
    with slicer.util.NodeModify(chart):
        for each in series:
            chart.AddAndObservePlotSeriesNodeID(_addSeries(each, curves.unit).GetID())
        chart.SetTitle(SYNTHETIC_MARK)
        chart.SetXAxisTitle("Time from ED (s)")
        chart.SetYAxisTitle("LV volume (mL)" if curves.unit == "ml" else "LV area (cm²)")
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(11)
        chart.SetXAxisRangeAuto(False)
        chart.SetXAxisRange(0, float(curves.time_s[-1] + curves.time_s[1]))
        chart.SetYAxisRangeAuto(False)
        drawn = [curve for curve in (curves.lv, curves.measured_lv) if curve is not None]
        chart.SetYAxisRange(0, float(np.max(drawn)) * _HEADROOM)


def seriesOf(chart: Any) -> list[Any]:
    return [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]


def _addSeries(series: _Series, unit: str) -> Any:
    node = Nodes.addNode("vtkMRMLPlotSeriesNode", series.name)
    node.SetPlotType(node.PlotTypeScatter)
    node.SetAndObserveTableNodeID(series.table.GetID())
    node.SetXColumnName(Tables.TIME)
    node.SetYColumnName(Tables.columnName(series.size, unit))
    node.SetColor(*series.color)
    node.SetLineStyle(node.LineStyleSolid if series.lineWidth else node.LineStyleNone)
    node.SetLineWidth(series.lineWidth or 1)
    node.SetMarkerStyle(node.MarkerStyleCircle if series.markerSize else node.MarkerStyleNone)
    node.SetMarkerSize(series.markerSize or 1)
    return node
