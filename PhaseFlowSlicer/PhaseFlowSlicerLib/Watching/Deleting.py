"""Lets the user delete our cines. A sequence browser would make a deleted proxy again at its next step."""

from typing import Any

from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays
from PhaseFlowSlicerLib.Output.Result import Result


def onAboutToBeRemoved(node: Any) -> None:
    """A proxy takes its sequence along, and a result's image or browser takes the whole result."""
    browser = Nodes.browserOfProxy(node)
    sequence = browser.GetSequenceNode(node) if browser else None
    result = Result.owning(node)
    if result in Result.readable() and result:
        isVital = node in (result.browser, result.node("cine"), result.proxy("cine"))
        doomed, folder = [result.browser, *result.nodes()] if isVital else [sequence], result.folder()
        if node.IsA("vtkMRMLSequenceNode"):
            doomed.append(Nodes.proxyOf(node))
        if isVital:
            Overlays.putAside(result)
            Nodes.replaceInViews(result.nodes(), (source := result.node("input")) and Nodes.shownFor(source))
    elif sequence and sequence.GetAttribute(SceneFormat.STATED_ATTRIBUTE):
        doomed, folder = [browser if browser.GetNumberOfSynchronizedSequenceNodes(True) == 1 else None, sequence], 0
    else:
        return
    doomed = Nodes.withHelpers([node, *doomed])
    if sequence:
        browser.SetPlayback(sequence, False)

    def removeTheRest() -> None:  # not now: Slicer may be going through a list of them
        Nodes.removeNodes(doomed)
        Nodes.removeIfEmpty(folder)

    Application.soon(removeTheRest)
