"""Bring a scene of release 0.1 (format 1) or 0.2 (format 2) up to today's format as it opens.

No other code knows those formats. Format 2 wrote each object as its fields with its Python class under "$type".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack
from PhaseFlowCore.metrics.segments import Segments
from PhaseFlowCore.metrics.ventricles import Curves
from PhaseFlowCore.notices import SEVERITIES
from PhaseFlowCore.results.migration import upgraded
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.summary import Summary, ed_index
from PhaseFlowCore.study.record import Record
from PhaseFlowSlicerLib import Arrays, Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Choices import Choices, Recipe
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Output import Building, Tables
from PhaseFlowSlicerLib.Output.Chart import clearChart
from PhaseFlowSlicerLib.Output.Contents import marked
from PhaseFlowSlicerLib.Output.Details import EngineResult
from PhaseFlowSlicerLib.Output.Result import SEQUENCE_ROLES, Result
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES, makeSurfaces

_SEGMENTS, _GRID, _UIDS = "PhaseFlow.Segments", "PhaseFlow.SliceGrid", "PhaseFlow.SourceInstanceUIDs"
_ACQUIRED_SLICES, _PLACEHOLDERS, _WARNINGS = "PhaseFlow.AcquiredSlices", "PhaseFlow.StandIn", "PhaseFlow.Warnings"
_MOVED = ("shifted", "out_of_step")
"""Release 0.2 moved such images unasked, and went on calling some of them acquired."""


def migrateScene(savedChoices: Callable[[], Choices]) -> None:
    """Convert every older node. The scene's choices tell the mask and the model of a result of format 1."""
    for holder in (*Nodes.nodesOfClass("vtkMRMLSequenceNode"), *Nodes.nodesOfClass("vtkMRMLScalarVolumeNode")):
        for volume in Nodes.itemsOf(holder) if holder.IsA("vtkMRMLSequenceNode") else [holder]:
            _migrateMarks(volume)
        if holder.GetAttribute(_WARNINGS):
            _migrateInput(holder)
    for node in Nodes.nodesOfClass("vtkMRMLScriptedModuleNode"):
        # It was the default, and now asks for a warp.
        if SceneFormat.versionOf(node) < SceneFormat.VERSION and node.GetParameter("noise") == '"frozen"':
            node.SetParameter("noise", "null")
    for result in Result.all():
        if SceneFormat.versionOf(result.browser) < SceneFormat.VERSION:
            _migrateResult(result, savedChoices())


def _migrateMarks(volume: Any) -> None:
    """Format 2 kept a point in each acquired slice, and whether the others were placeholders."""
    places, hasPlaceholders = Nodes.stored(volume, _ACQUIRED_SLICES), volume.GetAttribute(_PLACEHOLDERS)
    if (places or hasPlaceholders) and volume.IsA("vtkMRMLVolumeNode") and volume.GetImageData():
        stack = Stack(Arrays.voxelsOf(volume.GetImageData()), Arrays.affineOf(volume))
        axis, points = (places["axis"], places["points"]) if places else (stack.slice_axis, np.empty((0, 3)))
        toIndex = np.linalg.inv(stack.affine)[axis]
        acquired = np.isin(np.arange(stack.voxels.shape[axis]), np.rint(points @ toIndex[:3] + toIndex[3]))
        other = Origin.MISSING if hasPlaceholders else Origin.SYNTHETIC
        Origin.markSlices(volume, np.where(acquired, Origin.ACQUIRED, other), axis)
    for name in (_ACQUIRED_SLICES, _PLACEHOLDERS):
        if volume.GetAttribute(name):
            volume.RemoveAttribute(name)


def _migrateInput(holder: Any) -> None:
    pairs = (each["$notice"] if isinstance(each, dict) else ("other", each) for each in Nodes.stored(holder, _WARNINGS))
    notices = [{"code": code if code in SEVERITIES else "other", "message": message} for code, message in pairs]
    stated = Nodes.stored(holder, SceneFormat.STATED_ATTRIBUTE, {})
    Nodes.store(holder, SceneFormat.STATED_ATTRIBUTE, stated | {"notices": notices})
    holder.RemoveAttribute(_WARNINGS)


def _migrateResult(result: Result, saved: Choices) -> None:
    browser, isFormat1 = result.browser, SceneFormat.versionOf(result.browser) == 1
    summary = result.summary
    _closeCorrection(result)
    summary["warnings"] = [each["$notice"][1] if isinstance(each, dict) else each for each in summary["warnings"]]
    summary = upgraded(summary)
    recipe = _recipeOfFormat1(result, summary, saved) if isFormat1 else _recipeOfFormat2(result)
    beat = _outline(result, summary, recipe.paired)
    with slicer.util.NodeModify(browser):
        Building.describe(result, beat, recipe, {"input": (browser.GetAttribute(_UIDS) or "").split()})
        for name in (_SEGMENTS, _GRID, _UIDS):
            browser.RemoveAttribute(name)
        if not result.isWhole():
            SceneFormat.stamp(browser)
            return
        lacksSurfaces = isFormat1 and not any(map(result.node, SURFACES))
        clearChart(result.node("chart"))  # its series would complain of the marker's new columns
        _refill(result, beat, lacksSurfaces)
    Building.finish(result)
    if lacksSurfaces:
        browser.SetAttribute(SceneFormat.BARE_VIEW_ATTRIBUTE, Views.BARE_VIEW if result.node("real") else None)
        motion = Overlays.motionStyle(result)
        Overlays.setUpDisplays(result)
        Overlays.showMotion(result, motion)


def _closeCorrection(result: Result) -> None:
    """Format 2 corrected a mask on a still copy of ED. Its draft is the user's work, and stays as a mask."""
    if draft := result.node("draft"):
        draft.SetDisplayVisibility(False)
        result.setNode("mask", draft)
        result.setNode("draft", None)
    if still := result.node("ed"):
        Nodes.replaceInViews([still], result.proxy("cine"))
        Nodes.removeNodes([still])


def _recipeOfFormat1(result: Result, summary: Summary, saved: Choices) -> Recipe:
    options = summary["options"]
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
    result.setNode("mask", saved.mask if saved.input is result.node("input") else None)
    return Recipe.of(choices, masked=result.node("mask") is not None)


def _recipeOfFormat2(result: Result) -> Recipe:
    choices, masked, paired = result.recipe
    if choices.get("noise") == "frozen":
        del choices["noise"]
    return Recipe.of(Choices(**choices), masked, paired)


def _outline(result: Result, summary: Summary, isPair: bool) -> EngineResult:
    """Return the engine's result with blank images. The user may have deleted any node that format 1 is read from."""
    details, frames = Nodes.stored(result.browser, SceneFormat.DETAILS_ATTRIBUTE, {}), summary["frames"]
    volume = (cine := result.node("cine")) and cine.GetNthDataNode(0)
    blank = np.broadcast_to(np.uint8(0), (*(volume.GetImageData().GetDimensions() if volume else (1, 1, 1)), frames))
    stated = details.get("ed") or {"affine": Arrays.affineOf(volume) if volume else np.eye(4)}
    ed = Stack(
        blank[..., 0],
        stated["affine"],
        heart_rate=summary["heart_rate_bpm"] if summary["heart_rate_source"] == "input" else None,
        synthetic=summary["input_synthetic"],
        height_cm=stated.get("height_cm"),
        weight_kg=stated.get("weight_kg"),
        chosen_slice_axis=stated.get("chosen_slice_axis"),
    )
    if "curves" in details:
        curves = Curves(**_fields(details["curves"], "acquired"))
    elif table := result.node("volumes"):
        curves = Tables.curvesOf(table)
    else:
        curves = Curves("ml", np.arange(frames) / frames, *np.zeros((4, frames)))
    if summary["input_synthetic"]:
        curves = replace(curves, measured_lv=None)
    stored, _sources = Nodes.stored(result.browser, _SEGMENTS, (None, None))
    segments, wall = stored and Segments(**_fields(stored)), details.get("wall")
    if wall:  # its levels were the thirds of its slices
        count = len(wall["centres"])
        wall = Wall(**_fields(wall), levels=(3 * np.arange(count) + 1) // count)
    if segments and segments.expected_high_percent is not None:
        isWeak = segments.circumferential_strain_percent > segments.expected_high_percent
        summary["marked_segments"] = (np.flatnonzero(isWeak) + 1).tolist()

    record = _record(summary, details, (blank.shape[ed.slice_axis], frames), isPair)
    if (record["origin"] == "repaired").any():
        summary = _withRepairs(summary, record)
    still = DisplacementSequence(np.zeros((0, 0, 0, frames, 3)), np.eye(4))
    return EngineResult(blank, blank, still, curves, summary, ed, record, wall, segments)


def _fields(stored: dict[str, Any], *dropped: str) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name not in ("$type", *dropped)}


def _record(summary: Summary, details: dict[str, Any], shape: tuple[int, int], isPair: bool) -> Record:
    """Rebuild the record from which images were called acquired, and from the list of those that were not used."""
    job, columns = summary["job"], np.arange(shape[1])
    acquired = details.get("acquired")
    if acquired is None or acquired.shape != shape:
        acquired = np.broadcast_to(columns == (summary["input_frame"] or 0), shape)
    isEs = isPair & (columns == summary["es_frame"])
    if job == "synthesize":
        frames = np.where(columns == (summary["input_frame"] or 0), summary["ed_frame"] or 0, -1)
    else:
        frames = np.array([-1 if frame is None else frame for frame in details.get("source_frames") or columns])
    isSorted, frames = (frames < 0).all(), np.where(isEs | (isPair & (frames > 0)), 0, frames)
    other = {"synthesize": "predicted", "complete": "filled", "measure": "missing"}[job]
    fields: dict[str, Any] = {
        "origin": np.where(acquired, "resorted" if isSorted else "acquired", other),
        "input": np.select([isEs, frames >= 0], ["es", "input"], ""),
        "input_frame": frames,
        "labels": np.where(acquired, "model", "predicted"),
        "excluded": np.where(~acquired & (frames >= 0), "absent", ""),
    }
    record = Record.from_fields(fields, summary["input_synthetic"])
    for group in summary["discarded"]:
        cells = (record["slice"] == group["slice"]) & np.isin(record.input_frames, group["frames"])
        if group["reason"] in _MOVED:
            cells |= (record["slice"] == group["slice"]) & acquired & isSorted
            record = record.updated(cells, origin="repaired", excluded=group["reason"], labels="model")
        else:
            record = record.updated(cells & ~acquired, excluded=group["reason"])
    return record


def _withRepairs(summary: Summary, record: Record) -> Summary:
    """Return the summary in which no value is called measured if a moved image went into it."""
    ed, es, origin = ed_index(summary), summary["es_frame"], origin_of(summary["job"], record)
    sources = summary["sources"]
    if record.source([ed] if summary["job"] == "synthesize" else [ed, es]) != "measured":
        sources = {name: "partly predicted" if source == "measured" else source for name, source in sources.items()}
    efSource = summary["ef_source"] if summary["job"] == "synthesize" else sources["ef_percent"]
    changes = {"sources": sources, "ef_source": efSource, "notice": origin.notice, "synthetic": origin.is_synthetic}
    return summary | changes


def _refill(result: Result, beat: EngineResult, lacksSurfaces: bool) -> None:
    """Mark each frame from the record, and index the sequences as a new result's are."""
    frames = range(beat.cine.shape[3])
    items = {role: Nodes.itemsOf(result.node(role)) for role in filter(result.node, SEQUENCE_ROLES)}
    items["marker"] = [Tables.makeMarkerTable(beat, frame) for frame in frames]
    if lacksSurfaces:
        surfaces = [makeSurfaces(result.labels(frame)) for frame in frames]
        items |= {role: [frame[role] for frame in surfaces] for role in SURFACES}
        Building.addNodes(result, SURFACES, beat.summary)
    # Saving may have reversed the volumes' slices, and their tags go by that order.
    isReversed = beat.ed.slice_axis == 2 and Arrays.affineOf(items["cine"][0])[:3, 2] @ beat.ed.affine[:3, 2] < 0
    tags = beat.record.tags[:: -1 if isReversed else 1]
    for role, own in items.items():
        Building.fillSequence(result, role, own if role == "real" else marked(own, tags, beat.ed.slice_axis))
    for node in filter(None, (result.node("real"), result.node("input"))) if beat.record.synthetic_input else ():
        Origin.markSynthetic(Nodes.holderOf(node))
