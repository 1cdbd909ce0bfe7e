"""How a result's nodes look: window and level, contours, and the motion as arrows or a grid."""

from typing import Any

from PhaseFlowSlicerLib.Output.Result import Result

MOTION_STYLES = ("none", "arrows", "grid")


def setUpDisplays(result: Result, windowLevel: tuple[float, float]) -> None:
    for role in ("cine", "real", "segmentation", "displacement"):
        if proxy := result.proxy(role):
            proxy.CreateDefaultDisplayNodes()
    for role in ("cine", "real"):
        if display := result.display(role):
            setWindowLevel(display, windowLevel)

    contours = result.display("segmentation")
    contours.SetOpacity2DFill(0.08)
    contours.SetSliceIntersectionThickness(2)

    motion = result.display("displacement")
    motion.SetVisibility(False)
    motion.SetVisibility2D(True)
    motion.SetVisibility3D(False)
    motion.SetEditorVisibility(False)
    # One colour. Slicer would make its colour map in the middle of drawing, which can crash a reopened scene.
    motion.SetScalarVisibility(False)
    motion.SetColor(1.0, 0.9, 0.3)
    motion.SetGlyphSpacingMm(7)
    motion.SetGlyphDisplayRangeMinMm(0.5)
    motion.SetGridSpacingMm(8)
    motion.SetGridResolutionMm(4)


def setWindowLevel(display: Any, windowLevel: tuple[float, float]) -> None:
    display.SetAutoWindowLevel(False)  # else the brightness would flicker from frame to frame
    display.SetWindowLevel(*windowLevel)


def contoursShown(result: Result) -> bool:
    display = result.display("segmentation")
    return bool(display and display.GetVisibility())


def showContours(result: Result, shown: bool) -> None:
    if display := result.display("segmentation"):
        display.SetVisibility(shown)


def isDrawnIn(result: Result, view: Any) -> bool:
    """Slicer draws a transform in every slice view, whichever its display node names."""
    contours = result.display("segmentation")
    return motionStyle(result) != "none" or bool(contours and contours.GetVisibility(view.GetID()))


def motionStyle(result: Result) -> str:
    display = result.display("displacement")
    if not (display and display.GetVisibility()):
        return "none"
    return "grid" if display.GetVisualizationMode() == display.VIS_MODE_GRID else "arrows"


def showMotion(result: Result, style: str) -> None:
    if display := result.display("displacement"):
        display.SetVisualizationMode(display.VIS_MODE_GRID if style == "grid" else display.VIS_MODE_GLYPH)
        display.SetVisibility(style != "none")
