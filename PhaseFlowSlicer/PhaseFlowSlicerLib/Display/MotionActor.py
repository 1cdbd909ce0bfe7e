"""The motion as arrows or a grid, in one slice view. Slicer's own drawing cannot be kept off the real cine."""

from typing import Any

import slicer
import vtk

from PhaseFlowSlicerLib.Display import Overlays
from PhaseFlowSlicerLib.Output.Result import Result


class MotionActor:
    """The arrows or the grid of one slice view."""

    def __init__(self) -> None:
        self._toScreen = vtk.vtkTransformPolyDataFilter()
        mapper = vtk.vtkPolyDataMapper2D()
        mapper.SetInputConnection(self._toScreen.GetOutputPort())
        mapper.ScalarVisibilityOff()
        self.actor = vtk.vtkActor2D()
        self.actor.SetMapper(mapper)

    def update(self, view: Any) -> None:
        """Redraw them for what the view shows now."""
        self.actor.SetVisibility(False)
        for result in Result.readable():
            if Overlays.motionStyle(result) != "none" and Overlays.mayDrawIn(result, view):
                self._draw(result.display("displacement"), view)

    def _draw(self, display: Any, view: Any) -> None:
        lines, toScreen = vtk.vtkPolyData(), vtk.vtkTransform()
        slicer.vtkSlicerTransformLogic.GetVisualization2d(lines, display, view)
        toScreen.SetMatrix(view.GetXYToRAS())
        toScreen.Inverse()
        self._toScreen.SetTransform(toScreen)
        self._toScreen.SetInputData(lines)
        self.actor.GetProperty().SetColor(display.GetColor())
        self.actor.SetVisibility(lines.GetNumberOfPoints() > 0)
