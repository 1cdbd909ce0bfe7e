"""A lookalike of Slicer's plot view, of the same VTK classes."""

import vtk

from Testing.slicer_extension.harness.screens import offscreen, pixels


class PlotView:
    """Like the original, a change of its chart only makes it dirty: the drawing comes later, here never."""

    def __init__(self, scene):
        self._scene, self._view, self._chart = scene, vtk.vtkContextView(), vtk.vtkChartXY()
        self._view.GetScene().AddItem(self._chart)
        self._view.GetRenderer().SetBackground(0, 0, 0)  # so the application's view looks where nothing is painted
        self._chart.GetBackgroundBrush().SetColor(255, 253, 246, 255)
        offscreen(self._view.GetRenderWindow())
        self.visible = False

    def plotView(self):
        return self

    def chart(self):
        return self._chart

    def scene(self):
        return self._view.GetScene()

    def renderWindow(self):
        return self._view.GetRenderWindow()

    def mrmlPlotViewNode(self):
        return self._scene.GetFirstNodeByClass("vtkMRMLPlotViewNode")

    def picture(self):
        return pixels(self.renderWindow())

    def update(self):
        """What the original does whenever its chart node is modified."""
        node, chart = self.mrmlPlotViewNode().GetPlotChartNode(), self._chart
        chart.ClearPlots()
        self.scene().SetDirty(True)
        if node is None:
            return
        chart.SetTitle(node.GetTitle())
        chart.GetTitleProperties().SetFontSize(node.GetTitleFontSize())
        chart.GetLegend().GetLabelProperties().SetFontSize(node.GetLegendFontSize())
        chart.SetShowLegend(node.GetLegendVisibility())
        for axis, title, limits in (
            (vtk.vtkAxis.BOTTOM, node.GetXAxisTitle(), node.GetXAxisRange()),
            (vtk.vtkAxis.LEFT, node.GetYAxisTitle(), node.GetYAxisRange()),
        ):
            chart.GetAxis(axis).SetTitle(title)
            chart.GetAxis(axis).SetBehavior(vtk.vtkAxis.FIXED)
            chart.GetAxis(axis).SetRange(*limits)
        for series in map(node.GetNthPlotSeriesNode, range(node.GetNumberOfPlotSeriesNodes())):
            plot = chart.AddPlot(vtk.vtkChart.LINE)
            plot.SetInputData(series.GetTableNode().GetTable(), series.GetXColumnName(), series.GetYColumnName())
            plot.SetLabel(series.GetName())
            plot.SetColorF(*series.GetColor())
            plot.SetWidth(series.GetLineWidth())
            plot.GetPen().SetLineType(vtk.vtkPen.SOLID_LINE if series.GetLineStyle() else vtk.vtkPen.NO_PEN)
            plot.SetMarkerStyle(vtk.vtkPlotPoints.CIRCLE if series.GetMarkerStyle() else vtk.vtkPlotPoints.NONE)
            plot.SetMarkerSize(series.GetMarkerSize())
