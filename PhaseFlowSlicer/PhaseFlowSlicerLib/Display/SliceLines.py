"""Where a result's short-axis slices cut the long-axis cine that plays beside it."""

import math
from typing import Any, NamedTuple

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Views
from PhaseFlowSlicerLib.Output.Result import Result

_HALF_LENGTH_MM = 60.0
_NUMBER_PIXELS = 18
"""The room that a number of two digits needs."""
IN_RED_VIEW, WITH_LV, WITHOUT_LV = (243, 74, 51), (90, 220, 235), (150, 150, 150)


class Line(NamedTuple):
    """One slice."""

    number: int
    ends: np.ndarray
    """(2, 2) in the view's pixels, the left one first."""
    colour: tuple[int, int, int]


def linesIn(view: Any) -> list[Line]:
    """Return a line for each slice, coloured by whether the LV's cavity is counted in it at the frame that is shown."""
    result = next((each for each in Result.readable() if Views.showsLongAxis(each, view)), None)
    if result is None:
        return []
    grid, toRas = result.sliceGrid(), slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
    *slope, _, level = grid.toNumber @ toRas
    pixelMm = float(np.linalg.norm(toRas[:3, 0]))
    if np.linalg.norm(slope) < 0.5 * pixelMm * np.linalg.norm(grid.toNumber[:3]):  # the user has turned the view
        return []
    across = np.array(slope)
    along = np.array([across[1], -across[0]]) * np.copysign(_HALF_LENGTH_MM / pixelMm, across[1]) / np.hypot(*across)
    middle = np.linalg.solve(toRas, [*Nodes.stored(result.browser, SceneFormat.AXIS_ATTRIBUTE).mean(0), 1])[:2]
    surface = result.proxy("endocardium")
    points = surface and surface.GetPolyData() and surface.GetPolyData().GetPoints()
    heights = numpy_support.vtk_to_numpy(points.GetData()) @ grid.toNumber[:3] + grid.toNumber[3] if points else []
    withLv, inRed = np.rint(heights)[np.abs(heights - np.rint(heights)) < 0.01], Views.sliceInRedView(result)
    lines = []
    for number in range(grid.slices):
        centre = middle + across * (number - level - across @ middle) / (across @ across)
        colour = IN_RED_VIEW if number == inRed else WITH_LV if number in withLv else WITHOUT_LV
        lines.append(Line(number, np.array([centre - along, centre + along]), colour))
    return lines


def numberedLines(lines: list[Line]) -> list[Line]:
    """Return the lines that get a number: all, or as many as leave their numbers apart."""
    gap = np.linalg.norm(lines[-1].ends[0] - lines[0].ends[0]) / max(len(lines) - 1, 1)
    return lines[:: math.ceil(_NUMBER_PIXELS / max(gap, 1))]


class SliceLinesActors:
    """The lines and their numbers in one slice view."""

    def __init__(self) -> None:
        self._lines, self._numbers = vtk.vtkPolyDataMapper2D(), vtk.vtkLabeledDataMapper()
        self._numbers.SetLabelModeToLabelScalars()
        self._numbers.CoordinateSystemDisplay()
        style = self._numbers.GetLabelTextProperty()
        style.ItalicOff()
        style.SetFontSize(11)
        style.SetJustificationToRight()
        style.SetVerticalJustificationToCentered()
        self.actors = [vtk.vtkActor2D(), vtk.vtkActor2D()]
        for actor, mapper in zip(self.actors, (self._lines, self._numbers), strict=True):
            actor.SetMapper(mapper)
        self.actors[0].GetProperty().SetOpacity(0.7)

    def update(self, view: Any) -> None:
        """Redraw them for what the view shows."""
        lines = linesIn(view)
        for actor in self.actors:
            actor.SetVisibility(bool(lines))
        if not lines:
            return
        drawn = _atPoints([end for line in lines for end in line.ends])
        drawn.SetLines(cells := vtk.vtkCellArray())
        for line in lines:
            cells.InsertNextCell(2, [2 * line.number, 2 * line.number + 1])
        colours = np.repeat([line.colour for line in lines], 2, axis=0).astype(np.uint8)
        drawn.GetPointData().SetScalars(numpy_support.numpy_to_vtk(colours, deep=True))
        self._lines.SetInputData(drawn)
        numbered = numberedLines(lines)
        starts, numbers = _atPoints([line.ends[0] for line in numbered]), [line.number for line in numbered]
        starts.GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.array(numbers, np.int32), deep=True))
        self._numbers.SetInputData(starts)


def _atPoints(places: list[np.ndarray]) -> Any:
    points, data = vtk.vtkPoints(), vtk.vtkPolyData()
    for x, y in places:
        points.InsertNextPoint(x, y, 0)
    data.SetPoints(points)
    return data
