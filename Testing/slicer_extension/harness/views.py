"""Slice and 3D views, drawn off screen by Slicer's own logic and displayable managers."""

import slicer
import vtk
from PySide6.QtCore import Property, QEvent, QObject, QSize, Signal
from PySide6.QtWidgets import QApplication, QWidget

from Testing.slicer_extension.harness.plot_view import PlotView
from Testing.slicer_extension.harness.screens import VIEW_SIZE, offscreen, pixels


class _View:
    MANAGERS = ()

    def __init__(self, application_logic):
        self._application_logic, self._managers = application_logic, None
        self._renderer, self._window = vtk.vtkRenderer(), offscreen(vtk.vtkRenderWindow())
        self._window.AddRenderer(self._renderer)

    def renderWindow(self):
        return self._window

    def scheduleRender(self):
        pass

    def _start_managers(self, node):
        """Only once a picture is asked for: most tests need none."""
        if self._managers is None:
            self._interactor = vtk.vtkGenericRenderWindowInteractor()
            self._interactor.SetRenderWindow(self._window)
            self._managers = slicer.vtkMRMLDisplayableManagerGroup()
            self._managers.SetRenderer(self._renderer)
            for kind in self.MANAGERS:
                manager = kind()
                manager.SetMRMLApplicationLogic(self._application_logic)
                self._managers.AddDisplayableManager(manager)
            self._managers.SetMRMLDisplayableNode(node)


class SliceView(_View):
    minimumSizeHint = QSize(330, 60)
    MANAGERS = (
        slicer.vtkMRMLModelSliceDisplayableManager,
        slicer.vtkMRMLSegmentationsDisplayableManager2D,
        slicer.vtkMRMLTransformsDisplayableManager2D,
    )

    def __init__(self, name, scene, application_logic):
        super().__init__(application_logic)
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        self.logic.SetSliceNode(scene.GetSingletonNode(name, "vtkMRMLSliceNode"))
        self.logic.ResizeSliceNode(*VIEW_SIZE)
        self.logic.GetSliceNode().SetMappedInLayout(True)
        application_logic.GetSliceLogics().AddItem(self.logic)
        self._mapper, self._image = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._image.SetMapper(self._mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._jump_to_a_neighbour)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _jump_to_a_neighbour(self, scene, _event, node):
        """As the selector in a view's bar does, when the volume that it shows is removed."""
        layers = self.logic.GetSliceCompositeNode()
        if not scene.IsClosing() and layers and layers.GetBackgroundVolumeID() == node.GetID():
            others = [other for other in scene.GetNodes() if other.IsA("vtkMRMLVolumeNode") and other is not node]
            layers.SetBackgroundVolumeID(others[0].GetID() if others else None)

    def sliceView(self):
        return self

    def picture(self):
        self._start_managers(self.logic.GetSliceNode())
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        return pixels(self._window)


class ThreeDView(_View):
    MANAGERS = (slicer.vtkMRMLCameraDisplayableManager, slicer.vtkMRMLModelDisplayableManager)

    def __init__(self, scene, application_logic):
        super().__init__(application_logic)
        self._node = scene.GetSingletonNode("1", "vtkMRMLViewNode")
        self._start_managers(self._node)

    def threeDView(self):
        return self

    def mrmlViewNode(self):
        return self._node

    def picture(self):
        self._renderer.ResetCameraClippingRange()
        return pixels(self._window)


class LayoutManager(QObject):
    layoutChanged = Signal(int)
    threeDViewCount = Property(int, lambda self: 1)
    plotViewCount = Property(int, lambda self: 1)

    def __init__(self, scene, application_logic):
        super().__init__()
        self._logic, self._least_widths = slicer.vtkMRMLLayoutLogic(), []
        self._logic.SetMRMLScene(scene)
        application_logic.SetSliceLogics(vtk.vtkCollection())
        self._views = {name: SliceView(name, scene, application_logic) for name in ("Red", "Green", "Yellow")}
        self._viewport = QWidget(objectName="qSlicerMainWindow")  # it stands for the whole window too
        self._viewport.resize(1400, 900)
        self._three_d, self._plot = ThreeDView(scene, application_logic), PlotView(scene)
        self._logic.GetLayoutNode().AddObserver("ModifiedEvent", self._make_room)

    def _make_room(self, node, _event):
        """Three slice views abreast widen a window that is too narrow for their bars."""
        is_wide = node.GetViewArrangement() == node.SlicerLayoutConventionalPlotView
        self._least_widths = [self._viewport.minimumWidth(), 3 * SliceView.minimumSizeHint.width() * is_wide]
        self._viewport.setMinimumWidth(max(self._least_widths))
        QApplication.postEvent(self, QEvent(QEvent.LayoutRequest))

    def event(self, event):
        """The window may shrink again only after two rounds of layout requests."""
        if event.type() == QEvent.LayoutRequest and self._least_widths:
            self._viewport.setMinimumWidth(self._least_widths.pop(0))
            QApplication.postEvent(self, QEvent(QEvent.LayoutRequest))
        return super().event(event)

    def viewport(self):
        return self._viewport

    def sliceViewNames(self):
        return list(self._views)

    def sliceWidget(self, name):
        return self._views[name]

    def threeDWidget(self, _index):
        return self._three_d

    def plotWidget(self, _index):
        return self._plot
