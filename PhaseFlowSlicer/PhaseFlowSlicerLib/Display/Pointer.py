"""Points out the AHA segments that the user has picked, by a bracket around their wall in each of their slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.metrics.segments import RAY_ANGLES, cast_rays
from PhaseFlowCore.vocabulary import segment_at
from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays
from PhaseFlowSlicerLib.Output.Result import Result

_CLEARANCE_MM, _TICK_MM = 5.0, 4.0


def segmentsOf(result: Result) -> list[int]:
    """Return the AHA segments that the user has picked."""
    return list(Nodes.stored(result.browser, SceneFormat.POINTER_ATTRIBUTE, {"segments": []})["segments"])


def aim(result: Result, segments: Sequence[int]) -> dict[int, np.ndarray]:
    """Returns, for each level (0 is basal) that has one of them, a point in its middle slice."""
    wall, brackets, places = result.outline.wall if segments else None, [], {}
    if wall is not None:
        labels, halfStep = result.edLabels(), RAY_ANGLES[0]
        rays = cast_rays(labels.voxels, labels.affine, wall)
        for index, level in enumerate(wall.levels.tolist()):
            for segment in segments:
                if (own := segment_at(np.array(level), RAY_ANGLES) == segment).any():
                    middle = np.angle(np.exp(1j * RAY_ANGLES[own]).sum())
                    angles = middle + halfStep * np.arange(-own.sum(), own.sum() + 1, 2)
                    radius = (rays.inner[index] + np.nan_to_num(rays.thickness[index]))[own].max() + _CLEARANCE_MM
                    radii = np.array([radius - _TICK_MM, *[radius] * len(angles), radius - _TICK_MM])
                    outline = radii[:, None] * wall.directions(np.array([angles[0], *angles, angles[-1]]))
                    brackets.append((rays.centres[index] + outline).round(2))
                    members = np.flatnonzero(wall.levels == level)
                    places[level] = wall.centres[members[len(members) // 2]]
    Nodes.store(result.browser, SceneFormat.POINTER_ATTRIBUTE, {"segments": list(segments), "brackets": brackets})
    for view in Application.sliceViews().values():
        view.scheduleRender()
    return places


class PointerActor:
    """In one slice view."""

    def __init__(self) -> None:
        self._mapper, self.actor = vtk.vtkPolyDataMapper2D(), vtk.vtkActor2D()
        self.actor.SetMapper(self._mapper)
        self.actor.GetProperty().SetColor(1.0, 0.45, 1.0)
        self.actor.GetProperty().SetLineWidth(3)

    def update(self, view: Any) -> None:
        """Redraw the brackets for the slice that the view shows."""
        points, lines, outlines = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
        for bracket in _bracketsIn(view):
            toScreen = np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()))
            lines.InsertNextCell(len(bracket))
            for x, y in bracket @ toScreen[:2, :3].T + toScreen[:2, 3]:
                lines.InsertCellPoint(points.InsertNextPoint(x, y, 0))
        outlines.SetPoints(points)
        outlines.SetLines(lines)
        self._mapper.SetInputData(outlines)
        self.actor.SetVisibility(points.GetNumberOfPoints() > 0)


def _bracketsIn(view: Any) -> list[np.ndarray]:
    for result in Result.readable():
        pointer = Overlays.mayDrawIn(result, view) and Nodes.stored(result.browser, SceneFormat.POINTER_ATTRIBUTE)
        if pointer and pointer["brackets"]:
            grid = result.sliceGrid()
            shown = grid.sliceIn(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()))
            return [bracket for bracket in pointer["brackets"] if grid.numberAt(bracket[0]) == shown]
    return []
