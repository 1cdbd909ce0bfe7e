"""Writes "SYNTHETIC" into every slice view that shows a synthetic image, so that a screenshot carries it."""

from typing import Any

import slicer
import vtk

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Application, SceneFormat

_REAL_MARK = "Real cine"
_MARK_COLORS = {SYNTHETIC_MARK: (1.0, 0.82, 0.1), _REAL_MARK: (1.0, 1.0, 1.0)}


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
                self._marks[renderer] = (name, _addText(renderer))
                self.addObserver(renderer, vtk.vtkCommand.StartEvent, self._onRender)

    def _onRender(self, renderer: Any, _event: str) -> None:
        name, actor = self._marks[renderer]
        mark = _markOfView(name)
        actor.SetVisibility(bool(mark))
        if mark:
            actor.SetInput(mark)
            actor.GetTextProperty().SetColor(*_MARK_COLORS[mark])
            actor.GetTextProperty().SetFontSize(max(10, min(renderer.GetSize()) // 22))
            if not renderer.HasViewProp(actor):  # Slicer's light box empties the renderer when it lays it out
                renderer.AddViewProp(actor)


def _markOfView(name: str) -> str:
    scene = Application.scene()
    layers = scene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode") if scene else None
    volumeIDs = (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) if layers else ()
    volumes = [volume for volumeID in volumeIDs if volumeID and (volume := scene.GetNodeByID(volumeID))]
    for attribute, mark in (
        (SceneFormat.SYNTHETIC_ATTRIBUTE, SYNTHETIC_MARK),
        (SceneFormat.COPY_ATTRIBUTE, _REAL_MARK),
    ):
        if any(volume.GetAttribute(attribute) for volume in volumes):
            return mark
    return ""


def _addText(renderer: Any) -> Any:
    actor = vtk.vtkTextActor()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(0.5, 0.98)
    style = actor.GetTextProperty()
    style.SetJustificationToCentered()
    style.SetVerticalJustificationToTop()
    style.BoldOn()
    style.SetBackgroundColor(0, 0, 0)
    style.SetBackgroundOpacity(0.7)
    renderer.AddViewProp(actor)
    return actor
