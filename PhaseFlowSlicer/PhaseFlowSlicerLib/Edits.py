"""The user's corrections of contours, as a history of steps that the results of one image share.

A step is a list of edits, and an edit is a JSON object: the fields of the engine's `Edit`, the labels `before` it, and
for a synthesized image the `beat` that it was part of. The history lies on each result's browser, and is saved with it.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from PhaseFlowCore.metrics.ventricles import volume_measurements
from PhaseFlowCore.options import Job
from PhaseFlowCore.study.edits import Edit
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Output.ReadingBack import labelsAt
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import resultsOf

Step = list[dict[str, Any]]

_OF_A_CINE = ("frames", "covers")
_OF_A_SYNTHESIS = (
    *("frames", "heartRate", "phase", "edFrame"),
    *("ef", "rvEf", "pathology", "weaken", "delay", "sample", "seed"),
)
"""The choices with which a synthesized image becomes another, so that an edit of it no longer applies."""


def historyOf(result: Result) -> list[Step]:
    """Return every step, the oldest first."""
    return list(Nodes.stored(result.browser, SceneFormat.EDITS_ATTRIBUTE, []))


def inherited(result: Result | None, es: Any) -> list[Step]:
    """Return the steps that pass from a result to a new one of its image, which has the node `es` as its ES stack."""
    if result is None or not Nodes.isInScene(result.browser):
        return []
    if result.node("es") is es:
        return historyOf(result)
    return list(filter(None, ([edit for edit in step if edit["input"] == "input"] for step in historyOf(result))))


def setHistory(result: Result, steps: list[Step]) -> None:
    """Give the steps to a result, and to every other one of the same images."""
    others = resultsOf(result.node("input"), result.recipe.choices["instance"]) if result.node("input") else []
    for each in {result, *(other for other in others if other.node("es") is result.node("es"))}:
        Nodes.store(each.browser, SceneFormat.EDITS_ATTRIBUTE, steps)


def applying(steps: Iterable[Step], job: Job, choices: Mapping[str, Any]) -> Step:
    """Return the edits that apply to a job with these fields of Choices."""
    return [edit for step in steps for edit in step if edit["beat"] in (None, _beatOf(job, choices))]


def wantedIn(result: Result) -> Step:
    """Return the edits that a result should show."""
    return applying(historyOf(result), result.job, result.recipe.choices)


def areDue(result: Result) -> bool:
    """Return whether edits have been made or undone since the engine made the result."""
    return wantedIn(result) != _shownIn(result)


def forEngine(edit: Mapping[str, Any]) -> Edit:
    """Return a stored edit as the engine takes it."""
    own = {name: value for name, value in edit.items() if name not in ("labels", "before", "beat")}
    return Edit(labels=Nodes.unpacked(edit["labels"]), **own)


def add(result: Result, frame: int, before: np.ndarray, after: np.ndarray) -> None:
    """Add a step that turns a frame's (slices, ...) labels from `before` into `after`, if they differ."""
    record, step = result.outline.record, []
    keys = [name for name, key in _keyFrames(result).items() if key == frame]
    for number in np.flatnonzero((before != after).any((1, 2))).tolist():
        cell, isGiven = record.cells[number, frame], record.has_image[number, frame]
        edit = {"slice": number, "frame": frame, "input": "", "beat": _beatOf(result.job, result.recipe.choices)}
        if isGiven:
            # Two stacks that were swapped keep their first names in the record, but not in the next run.
            name = "es" if result.recipe.paired and frame != result.edFrame else "input"
            edit |= {"frame": cell["input_frame"], "input": name, "beat": None, "shift_mm": cell["shift_mm"].tolist()}
            # In a synthesis, a repaired image is another frame's, which only stands in for ED.
            edit["keys"] = keys * bool(result.job != "synthesize" or record.is_given[number, frame])
        edit["has_papillary_wall"] = result.recipe.choices["papillary"] == "wall"
        step.append(edit | {"labels": Nodes.packed(after[number]), "before": Nodes.packed(before[number])})
    if step:
        setHistory(result, [*historyOf(result), step])


def undo(result: Result) -> None:
    """Take back the last step that applies to the result, if there is one."""
    steps, job, choices = historyOf(result), result.job, result.recipe.choices
    if own := [index for index, step in enumerate(steps) if applying([step], job, choices)]:
        setHistory(result, steps[: own[-1]] + steps[own[-1] + 1 :])


def labelsNow(result: Result, frame: int) -> np.ndarray:
    """Return a frame's (slices, ...) labels with the edits that are due, though not yet as they will spread."""
    labels, shown, wanted = _bySlice(result, frame), _shownIn(result), wantedIn(result)
    same = sum(takewhile(bool, map(dict.__eq__, shown, wanted)))
    for edit in (*(edit | {"labels": edit["before"]} for edit in reversed(shown[same:])), *wanted[same:]):
        if _frameOf(result, own := forEngine(edit)) == frame:
            labels[own.slice] = own.labels
    return labels


def summaryNow(result: Result) -> dict[str, Any]:
    """Return the result's summary with the volumes that follow at once from the edits that are due."""
    summary = dict(result.summary)
    if not (result.isWhole() and areDue(result)):
        return summary
    before, after = (_volumes(result, labelsOf) for labelsOf in (_bySlice, labelsNow))
    # From one stack the engine predicts the other phase anew, so only the edited phase's own sizes are known.
    isKnown = result.job != "synthesize" or result.recipe.paired
    for name in before.keys() & after.keys():
        for values in (summary, summary["measured_figures"]) if isKnown or not _needsBothPhases(name) else ():
            if values.get(name) is not None:
                values[name] += after[name] - before[name]
    return summary


def _needsBothPhases(name: str) -> bool:
    return name.endswith(("ef_percent", "stroke_volume_ml"))


def _volumes(result: Result, labelsOf: Callable[[Result, int], np.ndarray]) -> dict[str, float]:
    beat, keys = result.outline, _keyFrames(result)
    volume, unit = beat.ed.voxel_volume_ml, beat.curves.unit
    voxel = volume if unit == "ml" else 10 * volume / beat.ed.spacing[beat.ed.slice_axis]
    sizes = {
        frame: voxel * np.bincount(labelsOf(result, frame).ravel(), None, LABEL_COUNT) for frame in {*keys.values()}
    }
    ed, es, rvEd, rvEs = map(sizes.__getitem__, keys.values())
    return volume_measurements((ed[LV], es[LV]), (rvEd[RV], rvEs[RV]), ed[MYOCARDIUM], unit)


def _keyFrames(result: Result) -> dict[str, int]:
    summary = result.outline.summary
    return {"ed": result.edFrame} | {name: summary[f"{name}_frame"] for name in ("es", "rv_ed", "rv_es")}


def _frameOf(result: Result, edit: Edit) -> int | None:
    """Return the result's frame that shows an edit's image."""
    if result.recipe.paired and edit.input:
        return int(result.outline.summary["es_frame"]) if edit.input == "es" else result.edFrame
    return next(iter(np.nonzero(edit.cells(result.outline.record))[1].tolist()), None)


def _bySlice(result: Result, frame: int) -> np.ndarray:
    return np.moveaxis(labelsAt(result, frame), result.outline.ed.slice_axis, 0)


def _shownIn(result: Result) -> Step:
    return list(Nodes.stored(result.browser, SceneFormat.SHOWN_EDITS_ATTRIBUTE, []))


def _beatOf(job: Job, choices: Mapping[str, Any]) -> list[Any]:
    return [job, *(choices.get(name) for name in (_OF_A_SYNTHESIS if job == "synthesize" else _OF_A_CINE))]
