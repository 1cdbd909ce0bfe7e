"""Makes a result's nodes, and fills them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import slicer

from PhaseFlowSlicerLib import Application, Arrays, Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Choices import Recipe
from PhaseFlowSlicerLib.Display import Overlays, Pointer, Window
from PhaseFlowSlicerLib.Input import Studies
from PhaseFlowSlicerLib.Input.LongAxes import LongAxis
from PhaseFlowSlicerLib.Output import Names, Tables
from PhaseFlowSlicerLib.Output.Chart import ChartTables, clearChart, drawChart
from PhaseFlowSlicerLib.Output.Contents import Contents, marked
from PhaseFlowSlicerLib.Output.Details import EngineResult, detailsOf, shownCurves
from PhaseFlowSlicerLib.Output.Result import FILLED_ROLES, SEQUENCE_ROLES, Result
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES

_SEQUENCE = "vtkMRMLSequenceNode"
_NODES = {
    "cine": (_SEQUENCE, "{kind} cine"),
    "segmentation": (_SEQUENCE, "{kind} segmentation"),
    "displacement": (_SEQUENCE, "{kind} displacement"),
    "marker": (_SEQUENCE, "{kind} chart marker"),
    "real": (_SEQUENCE, "Real cine{start}"),
    **{role: (_SEQUENCE, f"{{kind}} {surface.name}") for role, surface in SURFACES.items()},
    "volumes": ("vtkMRMLTableNode", "{kind} volumes"),
    "band": ("vtkMRMLTableNode", "{kind} chart band"),
    "chart": ("vtkMRMLPlotChartNode", "{kind} chart"),
}


def addResult(contents: Contents, replacing: Result | None) -> Result:
    """On any error the scene is left as it was, `replacing` included."""
    source, summary = contents.source, contents.beat.summary
    taken = {other.browser.GetName() for other in Result.all() if other != replacing}
    result = Result(Nodes.addNode("vtkMRMLSequenceBrowserNode", Names.titleOf(summary, source.name, taken)))
    try:
        addNodes(result, [role for role in _NODES if role != "real" or contents.hasRealCine], summary)
        for role, node in (("input", source.node), ("es", contents.es)):
            result.setNode(role, node if Nodes.isInScene(node) else None)
        fillResult(result, contents)
        Overlays.setUpDisplays(result)
        Window.fitToHeart(result)
    except Exception:
        result.remove()
        raise
    if replacing:
        replacing.remove()
    return result


def addNodes(result: Result, roles: Iterable[str], summary: Any) -> None:
    """Add an empty, named node for each role."""
    kind, ending = Names.kindOf(summary), Names.endingOf(result.browser.GetName())
    start = " from ED" if summary["job"] == "synthesize" else " as given"
    for role in roles:
        className, name = _NODES[role]
        result.setNode(role, Nodes.addNode(className, name.format(kind=kind, start=start) + ending))


def fillResult(result: Result, contents: Contents) -> None:
    """Also while it plays: the proxies stay, with their displays and views."""
    browser, beat = result.browser, contents.beat
    shown = browser.GetSelectedItemNumber()
    if not contents.hasRealCine:  # excluding an image has changed the sorting
        removeSequence(result, "real")
    if browser.GetNumberOfItems() != beat.cine.shape[3]:
        removeSequence(result, "longAxis")
    with slicer.util.NodeModify(browser):
        describe(result, beat, contents.recipe, contents.instanceUIDs)
        result.setMask(contents.mask)
        Nodes.store(browser, SceneFormat.SHOWN_EDITS_ATTRIBUTE, contents.edits)
        for role in filter(result.node, FILLED_ROLES):
            fillSequence(result, role, contents.items(role))
        browser.SetSelectedItemNumber(shown if 0 <= shown < beat.cine.shape[3] else 0)
        browser.SetPlaybackRateFps(round(1 / beat.curves.time_s[1], 6))
    finish(result)
    Pointer.aim(result, Pointer.segmentsOf(result))


def removeSequence(result: Result, role: str) -> None:
    """Remove a sequence of images that plays beside the result's cine, if there is one."""
    if proxy := result.proxy(role):
        Nodes.replaceInViews([proxy], result.proxy("cine"))
        Nodes.removeNodes([result.node(role), proxy])


def addLongAxis(result: Result, cine: LongAxis, firstPhase: float) -> None:
    """Add a copy of a long-axis cine that plays in step. `firstPhase` is the fraction of the cycle at frame 0."""
    beat, browser = result.outline, result.browser
    phases = firstPhase + beat.curves.time_s * beat.summary["heart_rate_bpm"] / 60
    frames = [cine.frames[round(phase * len(cine.frames)) % len(cine.frames)] for phase in phases.tolist()]
    volumes = (Arrays.makeVolume(frame.voxels, frame.affine) for frame in frames)
    result.setNode("longAxis", sequence := Nodes.addNode(_SEQUENCE, f"Long axis{Names.endingOf(browser.GetName())}"))
    sequence.SetAttribute(SceneFormat.SOURCE_NAME_ATTRIBUTE, cine.name)
    fillSequence(result, "longAxis", marked(volumes, np.full((1, len(frames)), Origin.ACQUIRED), 2))
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    result.proxy("longAxis").SetName(sequence.GetName())
    result.proxy("longAxis").CreateDefaultDisplayNodes()
    low, high = np.nanpercentile(frames[0].voxels, (1, 99.5)).tolist()
    Window.setWindowLevel(result.display("longAxis"), high - low, (high + low) / 2)
    gatherInFolder(result)


def describe(result: Result, beat: EngineResult, recipe: Recipe, instanceUIDs: Mapping[str, Iterable[str]]) -> None:
    """Store on the browser all that no other node holds."""
    Nodes.store(result.browser, SceneFormat.SUMMARY_ATTRIBUTE, beat.summary)
    Nodes.store(result.browser, SceneFormat.DETAILS_ATTRIBUTE, detailsOf(beat))
    Nodes.store(result.browser, SceneFormat.RECIPE_ATTRIBUTE, recipe._asdict())
    Nodes.store(result.browser, SceneFormat.SOURCE_UIDS_ATTRIBUTE, instanceUIDs)


def fillSequence(result: Result, role: str, items: Iterable[Any]) -> None:
    """Replace the frames of one sequence of a result that has been described."""
    sequence, curves = result.node(role), shownCurves(result.outline)
    isReal = role in ("real", "longAxis") or not result.outline.summary["synthetic"]
    sequence.SetAttribute(SceneFormat.COPY_ATTRIBUTE, "true" if isReal else None)
    sequence.SetAttribute(SceneFormat.SYNTHETIC_ATTRIBUTE, None if isReal else "true")
    sequence.SetIndexName("time" if curves.is_timed else "frame")
    sequence.SetIndexUnit("s" if curves.is_timed else "")
    Nodes.setItems(sequence, items, Tables.timesOf(curves).tolist())
    if not result.browser.IsSynchronizedSequenceNode(sequence, True):
        result.browser.AddSynchronizedSequenceNodeID(sequence.GetID())


def finish(result: Result) -> None:
    """Make all that follows from the filled sequences: proxies, tables, chart, and their place in the hierarchy."""
    browser = result.browser
    with slicer.util.NodeModify(browser):
        Nodes.store(browser, SceneFormat.AXIS_ATTRIBUTE, result.framing().longAxis)
        SceneFormat.stamp(browser)
    Application.moduleLogic("sequences").UpdateProxyNodesFromSequences(browser)
    for role in filter(result.proxy, SEQUENCE_ROLES):
        result.proxy(role).SetName(result.node(role).GetName())
    plot(result)
    gatherInFolder(result)


def plot(result: Result) -> None:
    """Fill the tables and draw the chart, of the volumes or of the strain, with that of any picked segments."""
    beat, volumes, band = result.outline, result.node("volumes"), result.node("band")
    curves, strains = shownCurves(beat), Tables.strainsOf(beat, Pointer.segmentsOf(result))
    isStrain = result.browser.GetAttribute(SceneFormat.CHART_ATTRIBUTE) == "strain"
    clearChart(result.node("chart"))  # first: a series complains of a column that has gone
    Tables.fillVolumeTable(volumes, curves, strains, Names.kindOf(beat.summary), beat.record.frame_sources)
    Tables.fillBandTable(band, curves, beat.record.frame_sources)
    drawChart(
        result.node("chart"), beat, ChartTables(volumes, band, result.proxy("marker")), strains if isStrain else {}
    )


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
