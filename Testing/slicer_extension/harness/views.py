"""Slice views drawn off screen by Slicer's own slice logic and displayable managers, and a lookalike plot view."""

import numpy as np
import slicer
import vtk
from PySide6.QtCore import QObject, Signal
from vtk.util import numpy_support

VIEW_SIZE = (480, 400)


class SliceView:
    def __init__(self, name, scene, application_logic):
        self._application_logic, self._managers = application_logic, None
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        self.logic.SetSliceNode(scene.GetSingletonNode(name, "vtkMRMLSliceNode"))
        self.logic.ResizeSliceNode(*VIEW_SIZE)
        application_logic.GetSliceLogics().AddItem(self.logic)
        self._renderer, self._window = vtk.vtkRenderer(), _offscreen(vtk.vtkRenderWindow())
        self._window.AddRenderer(self._renderer)
        self._mapper, self._image = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._image.SetMapper(self._mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)

    def sliceView(self):
        return self

    def renderWindow(self):
        return self._window

    def picture(self):
        """(rows, columns, 3) uint8, top row first."""
        if self._managers is None:
            self._interactor = vtk.vtkGenericRenderWindowInteractor()
            self._interactor.SetRenderWindow(self._window)
            self._managers = slicer.vtkMRMLDisplayableManagerGroup()
            self._managers.SetRenderer(self._renderer)
            for kind in (slicer.vtkMRMLSegmentationsDisplayableManager2D, slicer.vtkMRMLTransformsDisplayableManager2D):
                manager = kind()
                manager.SetMRMLApplicationLogic(self._application_logic)
                self._managers.AddDisplayableManager(manager)
            self._managers.SetMRMLDisplayableNode(self.logic.GetSliceNode())
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        return _pixels(self._window)


class LayoutManager(QObject):
    layoutChanged = Signal(int)

    def __init__(self, scene, application_logic):
        super().__init__()
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(scene)
        application_logic.SetSliceLogics(vtk.vtkCollection())
        self._views = {name: SliceView(name, scene, application_logic) for name in ("Red", "Green", "Yellow")}

    def sliceViewNames(self):
        return list(self._views)

    def sliceWidget(self, name):
        return self._views[name]


def chart_picture(node):
    """A chart node, drawn by the same VTK classes as Slicer's plot view."""
    view, chart = vtk.vtkContextView(), vtk.vtkChartXY()
    view.GetScene().AddItem(chart)
    chart.SetTitle(node.GetTitle())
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
    return _pixels(_offscreen(view.GetRenderWindow()))


def _offscreen(window):
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SetSize(*VIEW_SIZE)
    return window


def _pixels(window):
    window.Render()
    grabber = vtk.vtkWindowToImageFilter()
    grabber.SetInput(window)
    grabber.ReadFrontBufferOff()
    grabber.Update()
    pixels = numpy_support.vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
    return np.flipud(pixels.reshape(VIEW_SIZE[1], VIEW_SIZE[0], 3)).copy()
