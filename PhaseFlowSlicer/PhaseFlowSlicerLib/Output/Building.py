"""Makes a result's nodes, and fills them with a synthesis."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowSlicerLib import Application, Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Input.SliceSequences import nearestFrames
from PhaseFlowSlicerLib.Input.Source import Source
from PhaseFlowSlicerLib.Output import Overlays, Tables
from PhaseFlowSlicerLib.Output.Chart import drawChart
from PhaseFlowSlicerLib.Output.Displacement import makeTransform
from PhaseFlowSlicerLib.Output.Result import SEQUENCE_ROLES, Result
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation

_NODES = {
    "cine": ("vtkMRMLSequenceNode", "Synthetic cine"),
    "segmentation": ("vtkMRMLSequenceNode", "Synthetic segmentation"),
    "displacement": ("vtkMRMLSequenceNode", "Synthetic displacement"),
    "marker": ("vtkMRMLSequenceNode", "Synthetic chart marker"),
    "real": ("vtkMRMLSequenceNode", "Real cine from ED"),
    "volumes": ("vtkMRMLTableNode", "Synthetic volumes"),
    "band": ("vtkMRMLTableNode", "Synthetic chart band"),
    "chart": ("vtkMRMLPlotChartNode", "Synthetic LV chart"),
}


def addResult(synthesis: Synthesis, source: Source, replacing: Result | None) -> Result:
    """On any error the scene is left as it was, `replacing` included."""
    taken = {other.browser.GetAttribute(SceneFormat.RUN_ATTRIBUTE) for other in Result.all() if other != replacing}
    run = next(str(number) for number in count(1) if str(number) not in taken)
    suffix = f"{'' if run == '1' else f' {run}'} - {source.name}"
    result = Result(Nodes.addNode("vtkMRMLSequenceBrowserNode", f"Synthetic heartbeat{suffix}"))
    try:
        result.browser.SetAttribute(SceneFormat.RUN_ATTRIBUTE, run)
        for role, (className, name) in _NODES.items():
            if role != "real" or isinstance(source.image, Cine):
                result.setNode(role, Nodes.addNode(className, name + suffix))
        fillResult(result, synthesis, source)
        Overlays.setUpDisplays(result, source.windowLevel)
        _gatherInFolder(result)
    except Exception:
        result.remove()
        raise
    if replacing:
        replacing.remove()
    return result


def fillResult(result: Result, synthesis: Synthesis, source: Source) -> None:
    """Also while it plays: the proxies stay, with their displays and views."""
    browser, curves, logic = result.browser, synthesis.curves, Application.moduleLogic("sequences")
    shown = browser.GetSelectedItemNumber()
    sequences = {role: result.node(role) for role in SEQUENCE_ROLES if result.node(role)}
    for role, sequence in sequences.items():
        attribute = SceneFormat.COPY_ATTRIBUTE if role == "real" else SceneFormat.SYNTHETIC_ATTRIBUTE
        sequence.SetAttribute(attribute, "true")
        sequence.SetIndexName("time")
        sequence.SetIndexUnit("s")
        Nodes.setItems(sequence, _marked(_items(role, synthesis, source), attribute), curves.time_s.tolist())
        if not browser.IsSynchronizedSequenceNode(sequence, True):
            browser.AddSynchronizedSequenceNodeID(sequence.GetID())
    browser.SetSelectedItemNumber(shown if 0 <= shown < len(curves.lv) else 0)
    browser.SetPlaybackRateFps(len(curves.lv) * synthesis.summary["heart_rate_bpm"] / 60)
    logic.UpdateProxyNodesFromSequences(browser)
    for role, sequence in sequences.items():
        result.proxy(role).SetName(sequence.GetName())

    Tables.fillVolumeTable(result.node("volumes"), curves)
    Tables.fillBandTable(result.node("band"), curves)
    drawChart(
        result.node("chart"),
        curves,
        volumeTable=result.node("volumes"),
        bandTable=result.node("band"),
        markerTable=result.proxy("marker"),
    )
    if Nodes.isInScene(source.node):
        result.setNode("input", source.node)
    browser.SetAttribute(SceneFormat.SOURCE_UIDS_ATTRIBUTE, " ".join(source.instanceUIDs))
    browser.SetAttribute(SceneFormat.SUMMARY_ATTRIBUTE, json.dumps(synthesis.summary))
    SceneFormat.stamp(browser)


def _items(role: str, synthesis: Synthesis, source: Source) -> Iterator[Any]:
    affine, field, frames = synthesis.ed.affine, synthesis.displacement, range(synthesis.cine.shape[3])
    if role == "cine":
        return (Arrays.makeVolume(synthesis.cine[..., frame], affine) for frame in frames)
    if role == "segmentation":
        return (makeSegmentation(synthesis.labels[..., frame], affine) for frame in frames)
    if role == "displacement":
        return (makeTransform(field.vectors[:, :, :, frame], field.affine) for frame in frames)
    if role == "marker":
        return (Tables.makeMarkerTable(synthesis.curves, frame) for frame in frames)
    real = source.image.voxels
    aligned = (nearestFrames(real.shape[3], len(frames)) + synthesis.summary["ed_frame"]) % real.shape[3]
    return (Arrays.makeVolume(real[..., frame], affine) for frame in aligned)


def _marked(items: Iterable[Any], attribute: str) -> Iterator[Any]:
    for item in items:
        item.SetAttribute(attribute, "true")
        yield item


def _gatherInFolder(result: Result) -> None:
    hierarchy = Application.scene().GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), result.browser.GetName())
    for node in (*map(result.proxy, SEQUENCE_ROLES), *map(result.node, ("volumes", "band", "chart"))):
        if node is not None:
            hierarchy.CreateItem(folder, node)
