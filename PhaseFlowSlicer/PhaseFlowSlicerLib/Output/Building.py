"""Makes a result's nodes, and fills them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import slicer

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays, Window
from PhaseFlowSlicerLib.Input import Studies
from PhaseFlowSlicerLib.Output import Tables
from PhaseFlowSlicerLib.Output.Chart import drawChart
from PhaseFlowSlicerLib.Output.Contents import Contents
from PhaseFlowSlicerLib.Output.ReadingBack import detailsOf
from PhaseFlowSlicerLib.Output.Result import SEQUENCE_ROLES, Result
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES

_TITLE = "Synthetic heartbeat"
_NODES = {
    "cine": ("vtkMRMLSequenceNode", "Synthetic cine"),
    "segmentation": ("vtkMRMLSequenceNode", "Synthetic segmentation"),
    "displacement": ("vtkMRMLSequenceNode", "Synthetic displacement"),
    "marker": ("vtkMRMLSequenceNode", "Synthetic chart marker"),
    "real": ("vtkMRMLSequenceNode", "Real cine from ED"),
    **{role: ("vtkMRMLSequenceNode", f"Synthetic {surface.name}") for role, surface in SURFACES.items()},
    "volumes": ("vtkMRMLTableNode", "Synthetic volumes"),
    "band": ("vtkMRMLTableNode", "Synthetic chart band"),
    "chart": ("vtkMRMLPlotChartNode", "Synthetic LV chart"),
}


def addResult(contents: Contents, replacing: Result | None) -> Result:
    """On any error the scene is left as it was, `replacing` included."""
    source = contents.source
    taken = {other.browser.GetName() for other in Result.all() if other != replacing}
    names = (f"{_TITLE}{'' if run == 1 else f' {run}'} - {source.name}" for run in count(1))
    result = Result(Nodes.addNode("vtkMRMLSequenceBrowserNode", next(name for name in names if name not in taken)))
    try:
        addNodes(result, [role for role in _NODES if role != "real" or contents.hasRealCine])
        if Nodes.isInScene(source.node):
            result.setNode("input", source.node)
        fillResult(result, contents)
        Overlays.setUpDisplays(result)
        Window.fitToHeart(result)
    except Exception:
        result.remove()
        raise
    if replacing:
        replacing.remove()
    return result


def addNodes(result: Result, roles: Iterable[str]) -> None:
    for role in roles:
        className, name = _NODES[role]
        result.setNode(role, Nodes.addNode(className, name + result.browser.GetName().removeprefix(_TITLE)))


def fillResult(result: Result, contents: Contents) -> None:
    """Also while it plays: the proxies stay, with their displays and views."""
    browser, synthesis = result.browser, contents.synthesis
    summary, curves, shown = synthesis.summary, synthesis.curves, browser.GetSelectedItemNumber()
    if not contents.hasRealCine:  # nothing is measured on a cine that is itself synthetic
        curves = replace(curves, measured_lv=None)
    with slicer.util.NodeModify(browser):
        for role in filter(result.node, SEQUENCE_ROLES):
            fillSequence(result, role, contents.items(role), curves)
        browser.SetSelectedItemNumber(shown if 0 <= shown < len(curves.lv) else 0)
        browser.SetPlaybackRateFps(len(curves.lv) * synthesis.summary["heart_rate_bpm"] / 60)
        browser.SetAttribute(SceneFormat.SOURCE_UIDS_ATTRIBUTE, " ".join(contents.source.instanceUIDs))
        Nodes.store(browser, SceneFormat.SUMMARY_ATTRIBUTE, summary)
        Nodes.store(browser, SceneFormat.RECIPE_ATTRIBUTE, vars(contents.recipe))
    finish(result, detailsOf(synthesis) | {"curves": curves})


def fillSequence(result: Result, role: str, items: Iterable[Any], curves: Curves) -> None:
    sequence = result.node(role)
    sequence.SetAttribute(SceneFormat.COPY_ATTRIBUTE if role == "real" else SceneFormat.SYNTHETIC_ATTRIBUTE, "true")
    sequence.SetIndexName("time")
    sequence.SetIndexUnit("s")
    Nodes.setItems(sequence, items, curves.time_s.tolist())
    if not result.browser.IsSynchronizedSequenceNode(sequence, True):
        result.browser.AddSynchronizedSequenceNodeID(sequence.GetID())


def finish(result: Result, details: dict[str, Any]) -> None:
    """All that follows from the filled sequences: proxies, tables, chart, and their place in the hierarchy."""
    browser, curves = result.browser, details["curves"]
    with slicer.util.NodeModify(browser):
        Nodes.store(browser, SceneFormat.DETAILS_ATTRIBUTE, details)
        Nodes.store(browser, SceneFormat.AXIS_ATTRIBUTE, result.framing().longAxis)
        SceneFormat.stamp(browser)
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    for role in filter(result.proxy, SEQUENCE_ROLES):
        result.proxy(role).SetName(result.node(role).GetName())

    volumes, band = result.node("volumes"), result.node("band")
    Tables.fillVolumeTable(volumes, curves)
    Tables.fillBandTable(band, curves)
    drawChart(result.node("chart"), curves, volumeTable=volumes, bandTable=band, markerTable=result.proxy("marker"))
    gatherInFolder(result)


def gatherInFolder(result: Result) -> None:
    """The folder lies in the input's study, where that has one."""
    hierarchy, source = Application.scene().GetSubjectHierarchyNode(), result.node("input")
    study = Studies.studyItemOf(source) if source else 0
    folder = result.folder() or hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), result.browser.GetName())
    if study:
        hierarchy.SetItemParent(folder, study)
    for node in result.nodes():
        if not node.IsA("vtkMRMLSequenceNode"):
            hierarchy.CreateItem(folder, node)
