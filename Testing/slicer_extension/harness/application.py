"""Starts the stand-in for the Slicer application, and loads the module into it as Slicer would."""

import importlib
import os
import shlex
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from Testing.slicer_extension.harness import base_classes, pythonqt
from Testing.slicer_extension.harness.views import LayoutManager

PANEL_SIZE = (430, 340)
"""What the application leaves a module in a window of 1366 x 730."""

_LOGICS = {
    "Colors": slicer.vtkMRMLColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
}


class _App(QtCore.QObject):
    startupCompleted = QtCore.Signal()
    temporaryPath = QtCore.Property(str, lambda self: self._logic.GetTemporaryPath())

    def __init__(self, logic, layout_manager):
        super().__init__()
        self._logic, self._layout_manager = logic, layout_manager

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layout_manager

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def testingEnabled(self):
        return False

    def topLevelWidgets(self):
        return [self._layout_manager.viewport()]


class SegmentEditor(QtWidgets.QWidget):
    """Slicer's own logic of Segment Editor, with its undo, behind the calls of its widget."""

    def __init__(self, scene, application_logic):
        super().__init__()
        self._scene, self.logic = scene, slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        self.logic.SetMaximumNumberOfUndoStates(10)
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag("SegmentEditor")
        self.logic.SetSegmentEditorNode(scene.AddNode(node))

    def segmentationNode(self):
        return self.logic.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)
        if node is not None and (volume := self.logic.GetSourceVolumeNode()):  # the widget shows whichever it has
            self._scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode").SetBackgroundVolumeID(volume.GetID())

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def setUndoEnabled(self, enabled):
        if enabled:
            self.logic.ClearUndoState()

    def stroke(self, segment, labelmap, erases=False):
        """What Paint and Erase do when the mouse is released."""
        mode = self.logic.ModificationModeRemove if erases else self.logic.ModificationModeAdd
        self.logic.SaveStateForUndo()
        self.logic.ModifySegmentByLabelmap(self.segmentationNode(), segment, labelmap, mode, True, False)


class _ModuleSelector(QtCore.QObject):
    moduleSelected = QtCore.Signal(str)


def _keep_subject_hierarchy(scene):
    """What the Subject Hierarchy module does: an item for each data node, for as long as that is in the scene."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def add(_scene, _event, node):
        is_data = any(map(node.IsA, ("vtkMRMLStorableNode", "vtkMRMLPlotSeriesNode", "vtkMRMLPlotChartNode")))
        if is_data and not (node.GetHideFromEditors() or node.IsA("vtkMRMLSequenceNode") or scene.IsBatchProcessing()):
            scene.GetSubjectHierarchyNode().CreateItem(scene.GetSubjectHierarchyNode().GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def remove(_scene, _event, node):
        if not scene.IsClosing() and (item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node)):
            scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)

    scene.AddObserver(scene.NodeAddedEvent, add)
    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, remove)
    scene.AddObserver(scene.StartCloseEvent, lambda *_: scene.GetSubjectHierarchyNode().RemoveAllItems(False))


class Dialogs:
    """What the user answers, and what they were asked."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.path, self.agree, self.questions = "", False, []
        self.tip, self.pages, self.has_browser = "", [], True

    def browse(self, url):
        self.pages.append(url.toLocalFile())
        return self.has_browser


_DIALOGS = Dialogs()


def install_stand_ins(module_folder):
    sys.modules["qt"] = pythonqt.make_qt_module(_DIALOGS)
    sys.modules["slicer.ScriptedLoadableModule"] = sys.modules["slicer.i18n"] = base_classes
    sys.path.insert(0, str(module_folder))


class Slicer:
    """One to a process, after `install_stand_ins`."""

    def __init__(self, work_folder):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.dialogs, self.play_bar, self.module_shown = _DIALOGS, None, None
        self.temporary = work_folder / "Slicer temp ü"
        self.temporary.mkdir()
        self._start_core()
        self._stand_in(work_folder)
        self.code = importlib.import_module("PhaseFlowSlicer")
        self.module = self.code.PhaseFlowSlicer(SimpleNamespace())
        pythonqt.unwrap(slicer.app).startupCompleted.emit()
        self.window, inside = QtWidgets.QScrollArea(widgetResizable=True), QtWidgets.QWidget()
        self.window.setWidget(inside)
        self.window.resize(*PANEL_SIZE)
        # As qSlicerModulePanel holds a module.
        self.window.setFrameShape(QtWidgets.QFrame.NoFrame)
        layout, module = QtWidgets.QVBoxLayout(inside), QtWidgets.QWidget()
        layout.setSizeConstraint(QtWidgets.QLayout.SetMinAndMaxSize)
        layout.addWidget(module, 1)
        layout.addItem(QtWidgets.QSpacerItem(0, 0, vData=QtWidgets.QSizePolicy.MinimumExpanding))
        for each in (layout, QtWidgets.QVBoxLayout(module)):
            each.setContentsMargins(0, 0, 0, 0)
        self.widget = self.code.PhaseFlowSlicerWidget(pythonqt.wrap(module))
        self.widget.setup()
        self.window.show()
        self.panel, self.logic, self.ui = self.widget.panel, self.widget.logic, self.widget.panel.ui

    def view(self, name):
        """A slice view, or "3D" or "chart"."""
        manager = slicer.app.layoutManager()
        others = {"3D": manager.threeDWidget, "chart": manager.plotWidget}
        return others[name](0) if name in others else manager.sliceWidget(name)

    def until(self, condition, limit_s=300):
        """Run the event loop. The limit only keeps a hang from lasting for ever."""
        deadline = time.monotonic() + limit_s
        self.qt.processEvents()
        while not condition():
            assert time.monotonic() < deadline, "still waiting"
            time.sleep(0.005)
            self.qt.processEvents()

    def until_started(self):
        """Until the panel's task has taken its first step, in which it reads the scene."""
        self.until(lambda: self.panel.runner._task.gi_suspended)

    def settle(self):
        """Until the panel is idle, and what was put off to the event loop is done."""
        for _ in range(3):
            self.until(lambda: not self.panel.runner.busy)

    def click(self, name, wait=True):
        self.qt.processEvents()
        button = getattr(self.ui, name, None) or getattr(self.panel.banner.ui, name)
        assert button.enabled and button.visible, f"{name} cannot be clicked"
        button.click()
        if wait:
            self.settle()

    @contextmanager
    def watching(self):
        """Gives a list that gathers exceptions in slots and observers, and VTK's errors and warnings."""
        problems = []

        @vtk.calldata_type(vtk.VTK_STRING)
        def note(_window, _event, text):
            if "preset name: Reformat" not in text:  # Slicer says this on loading any scene with an oblique view
                problems.append(text)

        window = vtk.vtkOutputWindow.GetInstance()
        tags = [window.AddObserver(event, note) for event in ("ErrorEvent", "WarningEvent")]
        try:
            with mock.patch.object(sys, "excepthook", lambda _kind, error, _traceback: problems.append(error)):
                yield problems
        finally:
            for tag in tags:
                window.RemoveObserver(tag)

    def _start_core(self):
        self.scene = scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.application_logic = application_logic = slicer.vtkSlicerApplicationLogic()
        application_logic.SetTemporaryPath(str(self.temporary))
        scene.SetCacheManager(slicer.vtkCacheManager())
        scene.GetCacheManager().SetRemoteCacheDirectory(str(self.temporary / "cache"))
        scene.SetDataIOManager(slicer.vtkDataIOManager())
        scene.GetDataIOManager().SetCacheManager(scene.GetCacheManager())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        application_logic.SetMRMLScene(scene)
        slicer.modules = SimpleNamespace()
        for name, kind in _LOGICS.items():
            logic = kind()
            logic.SetMRMLApplicationLogic(application_logic)
            application_logic.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        slicer.modules.colors.logic().AddDefaultColorNodes()

    def _stand_in(self, work_folder):
        slicer.app = pythonqt.wrap(_App(self.application_logic, LayoutManager(self.scene, self.application_logic)))
        sequences = slicer.modules.sequences
        sequences.showSequenceBrowser = lambda browser: setattr(self, "play_bar", browser)
        sequences.setToolBarActiveBrowserNode = sequences.showSequenceBrowser
        sequences.toolBar = lambda: SimpleNamespace(activeBrowserNode=lambda: self.play_bar)
        self._modules = _ModuleSelector()
        slicer.util.selectModule, slicer.util.selectedModule = self._select_module, lambda: self.module_shown
        slicer.util.moduleSelector = lambda: pythonqt.wrap(self._modules)
        self.editor, self._editor_window = SegmentEditor(self.scene, self.application_logic), QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self._editor_window).addWidget(self.editor)
        self._editor_window.show()
        editor = SimpleNamespace(editor=pythonqt.wrap(self.editor), layout=pythonqt.wrap(self._editor_window.layout()))
        slicer.util.getModuleWidget = lambda name: editor if name == "SegmentEditor" else self.widget
        slicer.util.messageBox = self._answer

        _keep_subject_hierarchy(self.scene)

        # Like the real one, this launcher stays between Slicer and Python, which outlives it when it is killed.
        launcher = work_folder / "bin" / "PythonSlicer"
        launcher.parent.mkdir()
        launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
        launcher.chmod(0o755)
        os.environ["PATH"] = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"

    def _select_module(self, name):
        before, self.module_shown = self.module_shown, name
        if name == "PhaseFlowSlicer" != before:
            self.widget.enter()
        self._modules.moduleSelected.emit(name)

    def _answer(self, text, **_options):
        self.dialogs.questions.append(text)
        return QtWidgets.QMessageBox.Ok if self.dialogs.agree else QtWidgets.QMessageBox.Cancel
