"""Redraws the panel whenever the scene or the choices change."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Subject import Subject


class Refresher(slicer.util.VTKObservationMixin):
    """It listens to the scene and the parameter node."""

    def __init__(self, subject: Subject, redraw: Callable[[], None]) -> None:
        super().__init__()
        self._subject, self._redraw, scene = subject, redraw, Application.scene()
        self._isDrawing = False
        self._watched: dict[str, tuple[Any, Callable[..., None]]] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.now)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.soon)
        Application.onLayoutChanged(self.soon)
        Application.onModuleSelected(self.soon)

    def isAtRest(self) -> bool:
        """Only then is a widget's signal the user's doing: widgets emit the same ones when they are redrawn."""
        return not (self._isDrawing or Application.scene().IsBatchProcessing())

    def soon(self, *_event: Any) -> None:
        """Redraw when the event loop next runs, once for any number of calls."""
        self._timer.start()

    def now(self) -> None:
        """Redraw, unless that is under way or the scene is being changed in a batch."""
        if self.isAtRest():
            self._isDrawing = True
            try:
                self.watch("choices", self._subject.getParameterNode(), self.soon)
                self._subject.settle()
                self._redraw()
            finally:
                self._isDrawing = False

    def stop(self) -> None:
        """Never redraw again."""
        self.removeObservers()
        self._isDrawing = True  # for good: the layout manager still holds a connection

    def watch(self, name: str, node: Any, callback: Callable[..., None]) -> None:
        """Call back whenever a node is modified, in place of the one that was last watched under this name."""
        earlier, itsCallback = self._watched.get(name, (None, callback))
        if node is not earlier:
            if earlier is not None:
                self.removeObserver(earlier, vtk.vtkCommand.ModifiedEvent, itsCallback)
            if node is not None:
                self.addObserver(node, vtk.vtkCommand.ModifiedEvent, callback)
            self._watched[name] = node, callback
