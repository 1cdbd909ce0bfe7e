"""Listens to the scene and the views for as long as Slicer runs."""

from typing import Any

import slicer
import vtk

from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Correction import removeDraft
from PhaseFlowSlicerLib.Display import Views, Window
from PhaseFlowSlicerLib.Display.ChartViews import ChartView
from PhaseFlowSlicerLib.Display.ViewMarks import ViewMarks
from PhaseFlowSlicerLib.Input import Catalog, Exports
from PhaseFlowSlicerLib.Output.Migration import migrateScene
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import Subject
from PhaseFlowSlicerLib.Watching import Deleting
from PhaseFlowSlicerLib.Watching.Clock import Clock
from PhaseFlowSlicerLib.Watching.Following import Following

_MODIFIED = vtk.vtkCommand.ModifiedEvent


class Watcher(slicer.util.VTKObservationMixin):
    """There is one, from Slicer's start on."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self._subject, scene = subject, Application.scene()
        self._adopted: set[Any] = set()
        """The nodes and renderers that are being listened to."""
        self._added: list[Any] = []
        self._held: list[tuple[Any, int]] = []
        self._smallWindow: tuple[int, int] | None = None
        """The window's size before an import, if it had no room for three views abreast."""
        self._following = Following(subject)
        self.addObserver(scene, scene.StartImportEvent, self._onImporting)
        self.addObserver(scene, scene.NodeAddedEvent, self._onAdded, priority=100.0)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._onAboutToBeRemoved, priority=100.0)
        self.addObserver(scene, scene.EndImportEvent, self._onImported, priority=-100.0)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._following.onViewsChanged)
        self.addObserver(scene, scene.EndCloseEvent, lambda *_event: Catalog.forget())
        Application.onLayoutChanged(self._adoptViews)
        Application.onModuleSelected(_guardEditor)
        self._adoptViews()
        self._added = list(scene.GetNodes())
        self._onImported()
        self._adoptNodes()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onAdded(self, scene: Any, _event: str, node: Any) -> None:
        # Until an import has renumbered its references, a browser would fill its proxies from another patient's nodes.
        if scene.IsImporting() and node.IsA("vtkMRMLSequenceBrowserNode"):
            self._held.append((node, node.StartModify()))
        if not self._added:
            Application.soon(self._adoptNodes)
        self._added.append(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onAboutToBeRemoved(self, scene: Any, _event: str, node: Any) -> None:
        self._adopted.discard(node)
        isData = node.IsA("vtkMRMLStorableNode") or node.IsA("vtkMRMLSequenceBrowserNode")
        if isData and not (scene.IsClosing() or Application.isQuitting()):
            Deleting.onAboutToBeRemoved(node)
            self._following.onAboutToBeRemoved(node)

    def _onImporting(self, *_event: Any) -> None:
        self._smallWindow = None if Application.hasRoomForThreeAbreast() else Application.windowSize()

    def _onImported(self, *_event: Any) -> None:
        while self._held:
            browser, wasModifying = self._held.pop()
            browser.EndModify(wasModifying)
        Application.soon(self._onOpened)

    def _onOpened(self) -> None:
        """After the import, so that its subject hierarchy has been merged into the scene's."""
        migrateScene(self._subject.choices)
        for result in Result.readable():
            removeDraft(result)
        if Result.readable():
            self._subject.showOnlyItsResult()
            shown = self._subject.result()
            if shown and shown.isWhole() and Nodes.volumeInRedView() is None:  # an import can empty the views
                self._subject.show(shown)
            if self._smallWindow and Views.isThreeAbreast():  # the layout of a wider screen has widened the window
                Views.setLayout("plain")
                Application.resizeWindow(self._smallWindow)
        self._adoptNodes()
        self._following.onViewsChanged()
        _guardEditor()

    def _adoptNodes(self) -> None:
        if Application.scene().IsImporting():  # its progress dialog runs our timers before the frames are read
            return
        added, self._added = self._added, []
        for node in filter(Nodes.isInScene, added):
            if node.IsA("vtkMRMLStorableNode"):
                Exports.markIfExported(node)
            elif node.IsA("vtkMRMLSliceCompositeNode") and self._isNew(node):
                node.AddObserver(_MODIFIED, self._following.onViewsChanged)
            elif node is Views.redView() and self._isNew(node):
                node.AddObserver(_MODIFIED, self._following.onRedViewMoved)
            elif node.IsA("vtkMRMLSequenceBrowserNode") and _isOurs(node) and self._isNew(node):
                Clock(node)
        for result in Result.readable():
            for display in filter(self._isNew, Window.displaysOf(result)):
                display.AddObserver(_MODIFIED, _shareWindow)

    def _adoptViews(self) -> None:
        names = [(name, view, True) for name, view in Application.sliceViews().items()]
        names += [(view.mrmlViewNode().GetLayoutName(), view, False) for view in Application.threeDViews()]
        for name, view, isSlice in names:
            if self._isNew(renderer := view.renderWindow().GetRenderers().GetFirstRenderer()):
                ViewMarks(renderer, name, isSlice)
        for widget in Application.plotWidgets():
            if self._isNew(widget.plotView().chart()):
                ChartView(widget)

    def _isNew(self, thing: Any) -> bool:
        isNew = thing not in self._adopted
        self._adopted.add(thing)
        return isNew


def _guardEditor() -> None:
    """The panel gives Segment Editor a draft, but after a scene was opened nobody may have opened the panel."""
    if not Application.isQuitting() and Application.isEditorOpen() and Result.readable():
        Application.buildPanel()


def _isOurs(browser: Any) -> bool:
    master = browser.GetMasterSequenceNode()
    return Result(browser) in Result.all() or bool(master and master.GetAttribute(SceneFormat.STATED_ATTRIBUTE))


def _shareWindow(display: Any, _event: str) -> None:
    for result in () if Application.isQuitting() else Result.readable():
        if display in Window.displaysOf(result):
            Window.share(result, display)
