"""Small questions about the scene, and sequences."""

from collections.abc import Iterable, Sequence
from typing import Any

import slicer
import vtk

from PhaseFlowSlicerLib import Application


def addNode(className: str, name: str) -> Any:
    return Application.scene().AddNewNodeByClass(className, name)


def nodesOfClass(className: str) -> list[Any]:
    return list(slicer.util.getNodesByClass(className, Application.scene()))


def isInScene(node: Any) -> bool:
    return node is not None and Application.scene().GetNodeByID(node.GetID()) is node


def removeNodes(nodes: Iterable[Any]) -> None:
    """Remove the nodes with their display and storage nodes."""
    for node in nodes:
        helpers = [] if node is None else [node.GetNodeReference(role) for role in ("display", "storage")]
        for each in (node, *helpers):
            if isInScene(each):
                Application.scene().RemoveNode(each)


def toWorld(node: Any) -> Any:
    """The transform from a node's own coordinates to the scene's."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def browserOfProxy(node: Any) -> Any:
    return Application.moduleLogic("sequences").GetFirstBrowserNodeForProxyNode(node)


def sequenceOf(node: Any) -> Any:
    """The node itself if it is a sequence, the sequence that it is the proxy of, or None."""
    if node.IsA("vtkMRMLSequenceNode"):
        return node
    browser = browserOfProxy(node)
    return browser.GetSequenceNode(node) if browser else None


def proxyOf(sequence: Any) -> Any:
    browser = Application.moduleLogic("sequences").GetFirstBrowserNodeForSequenceNode(sequence)
    return browser.GetProxyNode(sequence) if browser else None


def itemsOf(sequence: Any) -> list[Any]:
    return [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]


def setItems(sequence: Any, items: Iterable[Any], indexValues: Sequence[float]) -> None:
    with slicer.util.NodeModify(sequence):
        sequence.RemoveAllDataNodes()
        # The default tolerance, a millisecond, would merge the frames of a fast and finely sampled beat.
        sequence.SetNumericIndexValueTolerance(1e-5)
        for item, value in zip(items, indexValues, strict=True):
            sequence.SetDataNodeAtValue(item, f"{round(float(value), 4):g}")
