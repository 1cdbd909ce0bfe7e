"""Writes into each view's pixels what it shows, so that a screenshot carries it."""

from typing import Any

import vtk

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Display import Captions
from PhaseFlowSlicerLib.Display.MotionActor import MotionActor
from PhaseFlowSlicerLib.Display.Pointer import PointerActor
from PhaseFlowSlicerLib.Display.SliceLines import SliceLinesActors

_WHITE, _AMBER = (1.0, 1.0, 1.0), (1.0, 0.82, 0.1)


class ViewMarks:
    """Those of one slice view or 3D view. It decides as the view renders, so no image can get past it."""

    def __init__(self, renderer: Any, layoutName: str, isSlice: bool) -> None:
        self._name, self._isSlice = layoutName, isSlice
        self._mark, self._level, self._motion = _makeText(0.5, 0.98), _makeText(0.02, 0.9), MotionActor()
        self._pointer, self._lines = PointerActor(), SliceLinesActors()
        self._mark.GetTextProperty().SetJustificationToCentered()
        renderer.AddObserver(vtk.vtkCommand.StartEvent, self._onRender)

    def _onRender(self, renderer: Any, _event: str) -> None:
        scene = None if Application.isQuitting() else Application.scene()
        view = scene and scene.GetSingletonNode(self._name, "vtkMRMLSliceNode" if self._isSlice else "vtkMRMLViewNode")
        if not view:
            return
        mark = Captions.markOfSliceView(view) if self._isSlice else Captions.markOfThreeDView(view)
        size = max(10, min(renderer.GetSize()) // 22)
        _write(self._mark, mark, _WHITE if mark in (Captions.REAL_MARK, Captions.REAL_SURFACE_MARK) else _AMBER, size)
        actors = [self._mark]
        if self._isSlice:
            _write(self._level, Captions.levelOfSliceView(view), _WHITE, size)
            self._motion.update(view)
            self._pointer.update(view)
            self._lines.update(view)
            actors[:0] = *self._lines.actors, self._motion.actor, self._pointer.actor, self._level
        if renderer.GetViewProps().GetLastProp() is not self._mark:  # last, so that no overlay covers them
            for actor in actors:
                renderer.RemoveViewProp(actor)
                renderer.AddViewProp(actor)


def _write(actor: Any, text: str, color: tuple[float, float, float], size: int) -> None:
    actor.SetVisibility(bool(text))
    actor.SetInput(text)
    actor.GetTextProperty().SetColor(*color)
    actor.GetTextProperty().SetFontSize(size)


def _makeText(x: float, y: float) -> Any:
    actor = vtk.vtkTextActor()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(x, y)
    actor.PickableOff()
    style = actor.GetTextProperty()
    style.SetVerticalJustificationToTop()
    style.BoldOn()
    style.SetBackgroundColor(0, 0, 0)
    style.SetBackgroundOpacity(0.7)
    return actor
