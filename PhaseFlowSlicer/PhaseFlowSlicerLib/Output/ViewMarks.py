"""Writes "SYNTHETIC" into every slice view that shows a synthetic image or overlay, so that a screenshot carries it."""

from typing import Any

import slicer
import vtk

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Application, SceneFormat
from PhaseFlowSlicerLib.Input.Source import isSynthetic
from PhaseFlowSlicerLib.Output import Overlays
from PhaseFlowSlicerLib.Output.Result import Result

_REAL_MARK, _OVERLAY_MARK = "Real cine", "SYNTHETIC overlay - research only"
_WHITE, _AMBER = (1.0, 1.0, 1.0), (1.0, 0.82, 0.1)


class ViewMarks(slicer.util.VTKObservationMixin):
    """Decides as each view renders, so no way of putting an image into a view can get past it."""

    def __init__(self) -> None:
        super().__init__()
        self._marks: dict[Any, tuple[str, Any]] = {}
        self._watching = False

    def watch(self) -> None:
        if not self._watching:
            self._watching = True
            Application.onLayoutChanged(self._adoptViews)
            self._adoptViews()

    def _adoptViews(self) -> None:
        for name, view in Application.sliceViews().items():
            renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
            if renderer not in self._marks:
                self._marks[renderer] = (name, _makeText())
                self.addObserver(renderer, vtk.vtkCommand.StartEvent, self._onRender)

    def _onRender(self, renderer: Any, _event: str) -> None:
        name, actor = self._marks[renderer]
        mark = _markOfView(name)
        actor.SetVisibility(bool(mark))
        if mark:
            actor.SetInput(mark)
            actor.GetTextProperty().SetColor(*(_WHITE if mark == _REAL_MARK else _AMBER))
            actor.GetTextProperty().SetFontSize(max(10, min(renderer.GetSize()) // 22))
            if renderer.GetViewProps().GetLastProp() is not actor:  # last, so that no overlay covers it
                renderer.RemoveViewProp(actor)
                renderer.AddViewProp(actor)


def _markOfView(name: str) -> str:
    scene = Application.scene()
    if scene is None:  # Slicer is quitting
        return ""
    view, layers = (scene.GetSingletonNode(name, kind) for kind in ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode"))
    if view is None or layers is None:
        return ""
    volumeIDs = (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID())
    volumes = [volume for volumeID in volumeIDs if volumeID and (volume := scene.GetNodeByID(volumeID))]
    if any(map(isSynthetic, volumes)):
        return SYNTHETIC_MARK
    if any(Overlays.isDrawnIn(result, view) for result in Result.all()):
        return _OVERLAY_MARK
    return _REAL_MARK if any(volume.GetAttribute(SceneFormat.COPY_ATTRIBUTE) for volume in volumes) else ""


def _makeText() -> Any:
    actor = vtk.vtkTextActor()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(0.5, 0.98)
    style = actor.GetTextProperty()
    style.SetJustificationToCentered()
    style.SetVerticalJustificationToTop()
    style.BoldOn()
    style.SetBackgroundColor(0, 0, 0)
    style.SetBackgroundOpacity(0.7)
    return actor
