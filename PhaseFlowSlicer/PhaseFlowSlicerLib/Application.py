"""Every call to the Slicer application, as opposed to its scene: the part that tests reach only through stand-ins."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer

from PhaseFlowSlicerLib.Failure import Failure

_LOW_WINDOW = 900
"""In pixels."""


def scene() -> Any:
    """Return the application's MRML scene."""
    return slicer.mrmlScene


def isQuitting() -> bool:
    """Slicer unloads its modules while the scene and the views still send events."""
    return slicer.mrmlScene is None or not hasattr(slicer.modules, "sequences")


def applicationLogic() -> Any:
    """Return the application's vtkSlicerApplicationLogic."""
    return slicer.app.applicationLogic()


def moduleLogic(name: str) -> Any:
    """Return the logic of a module that is named in lower case."""
    return getattr(slicer.modules, name).logic()


def onStartupCompleted(callback: Callable[[], None]) -> None:
    """Call back once Slicer has started, or soon if it already has."""
    slicer.app.connect("startupCompleted()", callback)
    # A module dropped on the window is created long after that signal.
    if slicer.util.mainWindow() is not None:
        soon(callback)


def processEvents() -> None:
    """Run the event loop once."""
    slicer.app.processEvents()


def python() -> str:
    """Return the path of PythonSlicer, or raise Failure."""
    if path := shutil.which("PythonSlicer"):
        return path
    raise Failure("Slicer's Python interpreter, PythonSlicer, was not found; reinstall Slicer.")


def temporaryFolder() -> Path:
    """Return Slicer's temporary folder."""
    return Path(slicer.app.temporaryPath)


def openModule(name: str) -> Any:
    """Switch to a scripted module and return its widget."""
    slicer.util.selectModule(name)
    return slicer.util.getModuleWidget(name)


def buildPanel() -> None:
    """Have Slicer build this module's panel, if it has not yet, without opening it."""
    slicer.util.getModuleWidget("PhaseFlowSlicer")


def editSegmentation(segmentation: Any, volume: Any) -> None:
    """Open Segment Editor on a segmentation and its image."""
    _emptyEditor()
    # Set before it opens, or it would take the scene's first segmentation and show that one's image.
    _editor().setSegmentationNode(segmentation)
    _editor().setSourceVolumeNode(volume)
    slicer.util.selectModule("SegmentEditor")


def putAboveSegmentEditor(widget: Any) -> None:
    """Insert a widget above Segment Editor's tools."""
    module = slicer.util.getModuleWidget("SegmentEditor")
    module.layout.insertWidget(module.layout.indexOf(module.editor), widget)


def editedSegmentation() -> Any:
    """Return the segmentation that Segment Editor shows, while that is the open module."""
    return _editor().segmentationNode() if isEditorOpen() else None


def isEditorOpen() -> bool:
    """Return whether Segment Editor is the open module."""
    return slicer.util.mainWindow() is not None and slicer.util.selectedModule() == "SegmentEditor"


def clearEditorHistory(segmentation: Any) -> None:
    """Leave Segment Editor nothing to undo, if it has this segmentation."""
    if _editor().segmentationNode() is segmentation:
        _editor().setUndoEnabled(True)  # the one call of its widget that clears the history


def takeOutOfEditor(segmentation: Any) -> None:
    """Before it is removed. Segment Editor would take the next one, and put that one's image into the views."""
    if (node := editorNode()) is not None and node.GetSegmentationNode() is segmentation:
        _emptyEditor()


def _emptyEditor() -> None:
    """With its next segmentation it would put its last image into the views, and that may be another patient's."""
    if (node := editorNode()) is not None:
        node.SetActiveEffectName("")
        node.SetAndObserveSourceVolumeNode(None)
        node.SetAndObserveSegmentationNode(None)


def editorNode() -> Any:
    """Return Segment Editor's parameter node, or None until that module has been opened."""
    return scene().GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")


def _editor() -> Any:
    return slicer.util.getModuleWidget("SegmentEditor").editor


def onModuleSelected(callback: Callable[[], None]) -> None:
    """Call back whenever the user switches modules."""
    if slicer.util.mainWindow() is not None:
        slicer.util.moduleSelector().connect("moduleSelected(QString)", callback)


def openDicomBrowser() -> None:
    """Switch to the DICOM module."""
    slicer.util.selectModule("DICOM")


def windowSize() -> tuple[int, int]:
    """Return the main window's width and height, or those of a small screen if there is none."""
    window = slicer.util.mainWindow()
    return (window.width, window.height) if window is not None else (1366, 730)


def resizeWindow(size: tuple[int, int]) -> None:
    """Give the main window this width and height, as far as its layout now allows."""
    if (window := slicer.util.mainWindow()) is not None:
        for _level in range(4):  # a view's least width reaches the window through one nested layout at a time
            qt.QApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)
        window.resize(*size)


def makeDialog(widget: Any) -> None:
    """Make a widget a window that stays above the main one, and goes with it."""
    if (window := slicer.util.mainWindow()) is not None:
        widget.setParent(window)
        widget.setWindowFlags(qt.Qt.Dialog)


def soon(callback: Callable[[], None]) -> None:
    """Call back when the event loop next runs, unless Slicer is quitting by then."""
    qt.QTimer.singleShot(0, lambda: None if isQuitting() else callback())


def hide(widget: Any) -> None:
    """Hide a widget that lies outside the panel. When Slicer quits, it has been destroyed with its parent already."""
    with suppress(ValueError):
        widget.hide()


def foldDataProbe() -> None:
    """Fold Slicer's Data Probe in a low window, where it takes a third of the panel's height."""
    if (window := slicer.util.mainWindow()) is not None and window.height < _LOW_WINDOW:
        for probe in slicer.util.findChildren(window, name="DataProbeCollapsibleWidget"):
            probe.collapsed = True


def showPlayBar(browser: Any) -> None:
    """Put a sequence browser on the play bar."""
    slicer.modules.sequences.showSequenceBrowser(browser)


def takeOffPlayBar(browser: Any) -> None:
    """Empty the play bar if it shows this browser."""
    if slicer.modules.sequences.toolBar().activeBrowserNode() is browser:
        slicer.modules.sequences.setToolBarActiveBrowserNode(None)


def onLayoutChanged(callback: Callable[[], None]) -> None:
    """Call back whenever the views are rearranged."""
    if layoutManager := slicer.app.layoutManager():
        layoutManager.connect("layoutChanged(int)", callback)


def sliceViews() -> dict[str, Any]:
    """Each qMRMLSliceView by its layout name. There are none without a main window."""
    layoutManager = slicer.app.layoutManager()
    names = layoutManager.sliceViewNames() if layoutManager else ()
    return {name: layoutManager.sliceWidget(name).sliceView() for name in names}


def hasRoomForThreeAbreast() -> bool:
    """A slice view cannot be narrower than its bar, and three of them would push a small window off the screen."""
    layoutManager = slicer.app.layoutManager()
    red = layoutManager.sliceWidget("Red") if layoutManager else None
    return red is None or bool(layoutManager.viewport().width > 3.3 * red.minimumSizeHint.width())


def threeDViews() -> list[Any]:
    """Return each qMRMLThreeDView."""
    layoutManager = slicer.app.layoutManager()
    count = layoutManager.threeDViewCount if layoutManager else 0
    return [layoutManager.threeDWidget(index).threeDView() for index in range(count)]


def plotWidgets() -> list[Any]:
    """Return each qMRMLPlotWidget."""
    layoutManager = slicer.app.layoutManager()
    count = layoutManager.plotViewCount if layoutManager else 0
    return [layoutManager.plotWidget(index) for index in range(count)]


def dicomFiles(instanceUIDs: Iterable[str]) -> list[str]:
    """The files of those instances that Slicer's DICOM database still holds."""
    database = getattr(slicer, "dicomDatabase", None)
    if database is None or not database.isOpen:
        return []
    return [path for uid in instanceUIDs if (path := database.fileForInstance(uid)) and Path(path).is_file()]


def dicomValue(path: str, tag: str) -> str:
    """Return the value of a tag such as "0010,0010" in a file of the DICOM database."""
    return str(slicer.dicomDatabase.fileValue(path, tag))


def confirm(question: str) -> bool:
    """Ask the user, and return whether they agreed."""
    return bool(slicer.util.confirmOkCancelDisplay(question, "PhaseFlow"))


def openInBrowser(path: Path) -> bool:
    """Open a file in the web browser, and return whether one could be started."""
    return bool(qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path))))


def chooseFile(title: str, nameFilter: str) -> str:
    """Ask for a file. The path is empty if the user cancels."""
    return str(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", nameFilter))


def chooseFolder(title: str) -> str:
    """Ask for a folder. The path is empty if the user cancels."""
    return str(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title))
