"""Every call to the Slicer application, as opposed to its scene: the part that tests reach only through stand-ins."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from PhaseFlowSlicerLib.Failure import Failure


def scene() -> Any:
    return slicer.mrmlScene


def applicationLogic() -> Any:
    return slicer.app.applicationLogic()


def moduleLogic(name: str) -> Any:
    return getattr(slicer.modules, name).logic()


def onStartupCompleted(callback: Callable[[], None]) -> None:
    slicer.app.connect("startupCompleted()", callback)
    # A module dropped on the window is created long after that signal.
    if slicer.util.mainWindow() is not None:
        qt.QTimer.singleShot(0, callback)


def processEvents() -> None:
    slicer.app.processEvents()


def python() -> str:
    if path := shutil.which("PythonSlicer"):
        return path
    raise Failure("Slicer's Python interpreter, PythonSlicer, was not found; reinstall Slicer.")


def temporaryFolder() -> Path:
    return Path(slicer.app.temporaryPath)


def openModule(name: str) -> Any:
    """Switch to a scripted module and return its widget."""
    slicer.util.selectModule(name)
    return slicer.util.getModuleWidget(name)


def editSegmentation(segmentation: Any, volume: Any) -> None:
    editor = openModule("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)


def showPlayBar(browser: Any) -> None:
    slicer.modules.sequences.showSequenceBrowser(browser)


def onLayoutChanged(callback: Callable[[], None]) -> None:
    if layoutManager := slicer.app.layoutManager():
        layoutManager.connect("layoutChanged(int)", callback)


def sliceViews() -> dict[str, Any]:
    """Each qMRMLSliceView by its layout name. There are none without a main window."""
    layoutManager = slicer.app.layoutManager()
    names = layoutManager.sliceViewNames() if layoutManager else ()
    return {name: layoutManager.sliceWidget(name).sliceView() for name in names}


def dicomFiles(instanceUIDs: Iterable[str]) -> list[str]:
    """The files of those instances that Slicer's DICOM database still holds."""
    database = getattr(slicer, "dicomDatabase", None)
    if database is None or not database.isOpen:
        return []
    return [path for uid in instanceUIDs if (path := database.fileForInstance(uid)) and Path(path).is_file()]


def dicomValue(path: str, tag: str) -> str:
    return str(slicer.dicomDatabase.fileValue(path, tag))


def confirm(question: str) -> bool:
    return bool(slicer.util.confirmOkCancelDisplay(question, "PhaseFlow"))


def chooseFile(title: str, nameFilter: str) -> str:
    return str(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", nameFilter))


def chooseFolder(title: str) -> str:
    return str(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title))
