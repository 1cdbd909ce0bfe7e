"""Small questions about the scene, and sequences."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowSlicerLib import Application


def addNode(className: str, name: str) -> Any:
    """Add a new node to the scene, and return it."""
    return Application.scene().AddNewNodeByClass(className, name)


def nodesOfClass(className: str) -> list[Any]:
    """Return the scene's nodes of a class and its subclasses."""
    return list(slicer.util.getNodesByClass(className, Application.scene()))


def isInScene(node: Any) -> bool:
    """Return whether `node`, which may be None, is still in the scene."""
    return node is not None and Application.scene().GetNodeByID(node.GetID()) is node


def withHelpers(nodes: Iterable[Any]) -> list[Any]:
    """Those that are in the scene, with their display and storage nodes."""
    present = filter(isInScene, nodes)
    return [each for node in present for each in (node, *map(node.GetNodeReference, ("display", "storage"))) if each]


def removeNodes(nodes: Iterable[Any]) -> None:
    """Remove those that are in the scene, with their display and storage nodes."""
    doomed = withHelpers(nodes)
    replaceInViews(doomed, None)
    for node in doomed:
        if isInScene(node):
            Application.scene().RemoveNode(node)


def replaceInViews(volumes: list[Any], replacement: Any) -> None:
    """Before they are removed. Slicer would show the next in its list, which may be another patient's."""
    volumeIDs = {volume.GetID() for volume in volumes}
    for layers in nodesOfClass("vtkMRMLSliceCompositeNode"):
        if layers.GetBackgroundVolumeID() in volumeIDs:
            layers.SetBackgroundVolumeID(replacement.GetID() if replacement else None)
        if layers.GetForegroundVolumeID() in volumeIDs:
            layers.SetForegroundVolumeID(None)


def removeIfEmpty(folder: int) -> None:
    """`folder` is an item of the subject hierarchy, which may have gone."""
    hierarchy, items = Application.scene().GetSubjectHierarchyNode(), vtk.vtkIdList()
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
    if items.IsId(folder) >= 0 and hierarchy.GetNumberOfItemChildren(folder) == 0:
        hierarchy.RemoveItem(folder)


def store(node: Any, attribute: str, value: Any) -> None:
    """Keep JSON values and arrays in an attribute. No other object is taken, so no scene holds a class's name."""
    node.SetAttribute(attribute, json.dumps(value, default=_plain))


def stored(node: Any, attribute: str, default: Any = None) -> Any:
    """Undo `store`."""
    text = node.GetAttribute(attribute)
    return decoded(text) if text else default


def decoded(text: str) -> Any:
    """Return the value of an attribute that `store` has written."""
    return json.loads(text, object_hook=lambda value: np.array(value["$values"]) if "$values" in value else value)


def packed(labels: np.ndarray) -> dict[str, Any]:
    """Return a label map as a small value for `store`."""
    return {"shape": list(labels.shape), "deflated": b64encode(zlib.compress(labels.astype("u1").tobytes())).decode()}


def unpacked(value: dict[str, Any]) -> np.ndarray:
    """Undo `packed`."""
    return np.frombuffer(zlib.decompress(b64decode(value["deflated"])), np.uint8).reshape(value["shape"]).copy()


def _plain(value: Any) -> Any:
    return {"$values": value.tolist()} if isinstance(value, np.ndarray) else value.item()


def volumesIn(view: Any) -> list[Any]:
    """The background and the foreground of a slice view's node, as far as it has them."""
    scene = Application.scene()
    layers = scene.GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")
    volumeIDs = (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()) if layers else ()
    return [volume for volumeID in volumeIDs if volumeID and (volume := scene.GetNodeByID(volumeID))]


def volumeInRedView() -> Any:
    """Return the red view's background volume, or None."""
    layers = Application.scene().GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    volumeID = layers.GetBackgroundVolumeID() if layers else None
    return Application.scene().GetNodeByID(volumeID) if volumeID else None


def toWorld(node: Any) -> Any:
    """The transform from a node's own coordinates to the scene's."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def browserOfProxy(node: Any) -> Any:
    """Return the sequence browser whose proxy the node is, or None."""
    return Application.moduleLogic("sequences").GetFirstBrowserNodeForProxyNode(node)


def sequenceOf(node: Any) -> Any:
    """The node itself if it is a sequence, the sequence that it is the proxy of, or None."""
    if node.IsA("vtkMRMLSequenceNode"):
        return node
    browser = browserOfProxy(node)
    return browser.GetSequenceNode(node) if browser else None


def holderOf(node: Any) -> Any:
    """The node that holds every frame: the sequence behind a proxy, and any other node itself."""
    return sequenceOf(node) or node


def shownFor(node: Any) -> Any:
    """The node that a view can show: a sequence's proxy, if it has one, and any other node itself."""
    return proxyOf(node) if node.IsA("vtkMRMLSequenceNode") else node


def proxyOf(sequence: Any) -> Any:
    """Return the node that shows a sequence's current frame, or None."""
    browser = Application.moduleLogic("sequences").GetFirstBrowserNodeForSequenceNode(sequence)
    return browser.GetProxyNode(sequence) if browser else None


def itemsOf(sequence: Any) -> list[Any]:
    """Return a sequence's frames."""
    return [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]


def setItems(sequence: Any, items: Iterable[Any], indexValues: Sequence[float]) -> None:
    """Replace a sequence's frames with copies of `items`."""
    with slicer.util.NodeModify(sequence):
        sequence.RemoveAllDataNodes()
        # The default tolerance, a millisecond, would merge the frames of a fast and finely sampled beat.
        sequence.SetNumericIndexValueTolerance(1e-5)
        for item, value in zip(items, indexValues, strict=True):
            sequence.SetDataNodeAtValue(item, f"{round(float(value), 4):g}")
