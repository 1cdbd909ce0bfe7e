"""What a result draws beside its images: contours, surfaces, the motion, the chart. And where it may draw them."""

from typing import Any

import slicer

from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Output.Result import SEQUENCE_ROLES, Result
from PhaseFlowSlicerLib.Output.Segments import colorOf
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES

MOTION_STYLES = ("none", "arrows", "grid")


def setUpDisplays(result: Result) -> None:
    """Its overlays start hidden."""
    for proxy in filter(None, map(result.proxy, SEQUENCE_ROLES)):
        if proxy.IsA("vtkMRMLDisplayableNode"):
            proxy.CreateDefaultDisplayNodes()
    result.display("segmentation").SetVisibility(False)  # its edges are pixel steps; the surfaces' are smooth
    for role, surface in SURFACES.items():
        with slicer.util.NodeModify(display := result.display(role)):
            display.SetVisibility(False)
            display.SetColor(*colorOf(surface.structure))
            display.SetOpacity(surface.opacity)
            display.SetAmbient(0.15)
            display.SetSpecular(0.25)
            display.SetPower(25)
            display.SetScalarVisibility(False)
            display.SetVisibility2D(True)
            display.SetSliceIntersectionThickness(2)

    motion = result.display("displacement")
    motion.SetVisibility(False)
    motion.SetVisibility2D(False)  # Slicer would draw it in every slice view, so MotionActor does
    motion.SetVisibility3D(False)
    motion.SetEditorVisibility(False)
    # One colour. Slicer would make its colour map in the middle of drawing, which can crash a reopened scene.
    motion.SetScalarVisibility(False)
    motion.SetColor(1.0, 0.9, 0.3)
    motion.SetGlyphSpacingMm(7)
    motion.SetGlyphDisplayRangeMinMm(0.5)
    motion.SetGridSpacingMm(8)
    motion.SetGridResolutionMm(4)


def bringOn(result: Result) -> None:
    """Show a result's surfaces, chart and table, and put it on the play bar."""
    confine(result)
    for display in _surfaces(result):
        display.SetVisibility(True)
    logic, chart, table = Application.applicationLogic(), result.node("chart"), result.node("volumes")
    logic.GetSelectionNode().SetActivePlotChartID(chart.GetID() if chart else None)
    logic.PropagatePlotChartSelection()
    logic.GetSelectionNode().SetActiveTableID(table.GetID() if table else None)
    logic.PropagateTableSelection()
    Application.showPlayBar(result.browser)


def putAside(result: Result) -> None:
    """Stop it, and take all but its images out of the views."""
    result.browser.SetPlaybackActive(False)
    Application.takeOffPlayBar(result.browser)  # a single stack brings no browser to take its place
    for display in (*_surfaces(result), *_labels(result)):
        display.SetVisibility(False)
    showMotion(result, "none")
    own, selection = {node.GetID() for node in result.nodes()}, Application.applicationLogic().GetSelectionNode()
    if selection.GetActivePlotChartID() in own:
        selection.SetActivePlotChartID(None)
    if selection.GetActiveTableID() in own:
        selection.SetActiveTableID(None)
    for view in Nodes.nodesOfClass("vtkMRMLPlotViewNode"):
        if view.GetPlotChartNodeID() in own:
            view.SetPlotChartNodeID(None)
    for view in Nodes.nodesOfClass("vtkMRMLTableViewNode"):
        if view.GetTableNodeID() in own:
            view.SetTableNodeID(None)


def confine(result: Result) -> None:
    """Keep its overlays to the slice views that show its own image. An empty list of views would mean all."""
    slices, others = Nodes.nodesOfClass("vtkMRMLSliceNode"), Nodes.nodesOfClass("vtkMRMLViewNode")
    viewIDs = [view.GetID() for view in (*others, *(view for view in slices if mayDrawIn(result, view)))]
    for display in (*_surfaces(result), *_labels(result)):
        if list(display.GetViewNodeIDs()) != viewIDs:
            display.SetViewNodeIDs(viewIDs)


def mayDrawIn(result: Result, view: Any) -> bool:
    """Return whether a slice view shows the result's cine and is not kept free of overlays."""
    isBare = view.GetLayoutName() == result.browser.GetAttribute(SceneFormat.BARE_VIEW_ATTRIBUTE)
    return Nodes.volumesIn(view)[:1] == [result.proxy("cine")] and not isBare


def contoursShown(result: Result) -> bool:
    """Return whether the slice views show the result's contours."""
    return any(display.GetVisibility2D() for display in _surfaces(result))


def showContours(result: Result, shown: bool) -> None:
    """Show or hide the result's contours in the slice views."""
    for display in _surfaces(result):
        display.SetVisibility2D(shown)


def motionStyle(result: Result) -> str:
    """Return which of MOTION_STYLES the result is drawn with."""
    display = result.display("displacement")
    if not (display and display.GetVisibility()):
        return "none"
    return "grid" if display.GetVisualizationMode() == display.VIS_MODE_GRID else "arrows"


def showMotion(result: Result, style: str) -> None:
    """Draw the result's motion in one of MOTION_STYLES."""
    if (display := result.display("displacement")) and style != motionStyle(result):
        display.SetVisualizationMode(display.VIS_MODE_GRID if style == "grid" else display.VIS_MODE_GLYPH)
        display.SetVisibility(style != "none")
        for view in Application.sliceViews().values():
            view.scheduleRender()


def _surfaces(result: Result) -> list[Any]:
    return list(filter(None, map(result.display, SURFACES)))


def _labels(result: Result) -> list[Any]:
    draft = result.node("draft")
    return list(filter(None, (result.display("segmentation"), draft and draft.GetDisplayNode())))
