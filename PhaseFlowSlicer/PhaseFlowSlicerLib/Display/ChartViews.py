"""What a chart's node cannot say: where its legend goes, that its marker moves with the image, and that it is gone."""

from typing import Any

import vtk

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Output.Chart import MARKER_ENDING
from PhaseFlowSlicerLib.Output.Result import Result

_LEGEND = vtk.vtkChartLegend
_BEFORE_VTK = 100.0


class ChartView:
    """Looks after one plot view while that shows a result's chart."""

    def __init__(self, widget: Any) -> None:
        self._widget, self._view, self._isDue, self._isOurs = widget, widget.plotView(), False, False
        self._view.scene().AddObserver(vtk.vtkCommand.ModifiedEvent, self._onModified, _BEFORE_VTK)
        logic = Application.applicationLogic()
        logic.AddObserver(logic.ResumeRenderEvent, self._onFrameShown)
        Application.onLayoutChanged(self._redrawSoon)  # hidden while a scene closes, it would keep its last picture
        self._view.chart().SetRenderEmpty(True)  # else it paints nothing without plots, and the view is black

    def _onModified(self, scene: Any, _event: str) -> None:
        if not scene.GetDirty():
            return
        if self._isOurs:
            scene.SetDirty(False)  # VTK would draw it 40 ms later, which is more than a frame
        self._redrawSoon()

    def _redrawSoon(self) -> None:
        if not self._isDue:
            self._isDue = True
            Application.soon(self._redraw)

    def _onFrameShown(self, *_event: Any) -> None:
        """Now, so that the marker reaches the screen with its frame."""
        if self._isDue and not (Application.isQuitting() or Application.scene().IsBatchProcessing()):
            self._redraw()

    def _redraw(self) -> None:
        if not self._isDue:
            return
        node = self._widget.mrmlPlotViewNode()
        wasOurs, chart = self._isOurs, self._view.chart()
        self._isOurs = bool(node and node.GetPlotChartNode() and Result.owning(node.GetPlotChartNode()))
        if self._isOurs != wasOurs:
            chart.GetLegend().SetInline(not self._isOurs)
            chart.GetLegend().SetVerticalAlignment(_LEGEND.BOTTOM if self._isOurs else _LEGEND.TOP)
            chart.GetLegend().SetHorizontalAlignment(_LEGEND.CENTER if self._isOurs else _LEGEND.RIGHT)
        if self._isOurs:
            for plot in map(chart.GetPlot, range(chart.GetNumberOfPlots())):
                plot.SetLegendVisibility(not plot.GetLabel().endswith(MARKER_ENDING))
        if isEmpty := not (node and node.GetPlotChartNode()):  # Slicer keeps the last one's title
            chart.SetTitle("")
            chart.SetShowLegend(False)
        if (self._isOurs or wasOurs or isEmpty) and self._view.visible:
            self._view.renderWindow().Render()
        self._isDue = False
