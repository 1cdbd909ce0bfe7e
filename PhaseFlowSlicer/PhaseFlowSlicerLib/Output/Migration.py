"""Brings the results of a scene saved by release 0.1, format 1, up to today's format."""

from dataclasses import replace

import numpy as np
import slicer

from PhaseFlowCore.figures.summary import Source
from PhaseFlowCore.imaging.assembly import ALREADY_SYNTHETIC
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowSlicerLib import Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Output import Building, Tables
from PhaseFlowSlicerLib.Output.Contents import markOrigin
from PhaseFlowSlicerLib.Output.Recipe import recipeOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES, makeSurfaces


def migrate(result: Result, saved: Choices) -> None:
    """`saved` are the choices of the result's scene. Format 1 kept no others, so they tell its mask and model."""
    summary, browser = result.summary, result.browser
    options, isChosen = summary["options"], saved.input is result.node("input")
    choices = Choices(
        ef=options["ef"],
        pathology=options["pathology"],
        frames=options["frames"],
        heartRate=options["heart_rate"],
        edFrame=options["ed_frame"],
        sample=options["seed"] is not None,
        seed=options["seed"] or 0,
        model=saved.model,
    )
    result.setNode("mask", saved.mask if isChosen else None)
    Nodes.store(browser, SceneFormat.RECIPE_ATTRIBUTE, vars(recipeOf(choices, bool(result.node("mask")))))
    if not result.isWhole():
        SceneFormat.stamp(browser)
        return

    curves, isReal = Tables.curvesOf(result.node("volumes")), ALREADY_SYNTHETIC not in summary["warnings"]
    surfaces = [makeSurfaces(result.labels(frame)) for frame in range(len(curves.lv))]
    with slicer.util.NodeModify(browser):
        browser.SetAttribute(SceneFormat.BARE_VIEW_ATTRIBUTE, Views.BARE_VIEW if result.node("real") else None)
        Building.addNodes(result, SURFACES, summary)
        for role in SURFACES:
            Building.fillSequence(result, role, (frame[role] for frame in surfaces), curves, isSynthetic=True)
            Origin.markSynthetic(result.node(role))
        for role in ("cine", "segmentation", "displacement", *SURFACES):
            markOrigin(result.node(role).GetNthDataNode(0), np.array([isReal]), 0)
        if not isReal:
            for node in filter(None, (result.node("real"), result.node("input"))):
                Origin.markSynthetic(Nodes.holderOf(node))
            Nodes.store(browser, SceneFormat.SUMMARY_ATTRIBUTE, summary | {"input_synthetic": True})
            curves = replace(curves, measured_lv=None)
    ed = Stack(np.zeros((1, 1, 1)), result.edLabels().affine, summary["heart_rate_bpm"], synthetic=not isReal)
    later = len(curves.lv) - 1
    sourceFrames = [summary["ed_frame"] or 0, *[None] * later]
    frameSources: list[Source] = ["measured" if isReal and not at else "predicted" for at in range(later + 1)]
    Building.finish(result, {"curves": curves, "ed": ed, "source_frames": sourceFrames}, frameSources)
    motion = Overlays.motionStyle(result)
    Overlays.setUpDisplays(result)
    Overlays.showMotion(result, motion)
