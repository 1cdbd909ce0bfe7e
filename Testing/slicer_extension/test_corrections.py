"""Correcting contours: in Segment Editor, and with one click."""

from dataclasses import replace

import numpy as np
import slicer
from PhaseFlowSlicerLib import Application, Edits, Nodes
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf, labelsAt
from PhaseFlowSlicerLib.Output.Segments import labelsOf
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from scipy import ndimage

from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import click_on, phantom, phantom_cine, stroke

SLICE = 4


def measured(app, cine=None):
    scenes.choose(app, cine or phantom_cine(), frames=None)
    return scenes.run(app, "measure")


def edge(labels, label=LV, pixels=2):
    """The outermost voxels of a label, in one slice."""
    inside = (labels == label) & (np.arange(labels.shape[2]) == SLICE)
    return inside & ~ndimage.binary_erosion(inside, np.ones((3, 3, 1)), pixels)


def drafted(app):
    ed = app.logic.result().outline.ed
    segments = {"LV": LV, "Myocardium": MYOCARDIUM, "RV": RV}
    return labelsOf(app.editor.segmentationNode(), segments, ed.voxels.shape, ed.affine)


def test_a_drawing_on_any_frame_is_kept_counts_at_once_is_saved_and_can_be_undone(app, tmp_path):
    result = measured(app, make_phantom_cine(frames=10, size=(80, 84, 10), spacing=(2.2, 2.2, 10)).cine)
    ui, first, nodes = app.ui, beatOf(result), scenes.node_ids(app)
    es, other = first.summary["es_frame"], 8
    app.click("esButton")
    app.click("correctButton")
    assert app.module_shown == "SegmentEditor" and app.editor.logic.GetSourceVolumeNode() is result.proxy("cine")
    assert not scenes.is_grey_below_the_mark(app.view("Green").picture())

    erased = edge(first.labels[..., es])
    at_es, esv = np.where(erased, MYOCARDIUM, first.labels[..., es]), first.summary["esv_ml"]
    esv -= erased.sum() * first.ed.voxel_volume_ml
    stroke(app, "LV", erased, erases=True)
    app.until(lambda: app.panel.runner.busy)
    assert result.summary == first.summary, "the engine has yet to answer"
    assert scenes.rows(ui.measurementsLabel.text)["LV ● measured"]["ESV"] == f"{esv:.0f} mL"
    assert f"{esv:.0f} mL" in app.panel.banner.ui.volumesLabel.text
    np.testing.assert_array_equal(drafted(app), at_es)

    # A stroke, and the next frame before the event loop has run.
    result.browser.SetSelectedItemNumber(other)
    np.testing.assert_array_equal(drafted(app), first.labels[..., other])
    assert not app.editor.logic.CanUndo(), "it would bring back the last frame's labels"
    painted = edge(first.labels[..., other], MYOCARDIUM, 1)
    stroke(app, "RV", painted)
    result.browser.SetSelectedItemNumber(es)
    app.click("doneButton")
    np.testing.assert_array_equal(labelsAt(result, es), at_es)
    np.testing.assert_array_equal(labelsAt(result, other), np.where(painted, RV, first.labels[..., other]))
    assert abs(result.summary["esv_ml"] - esv) < 0.01 and result.summary["es_frame"] == es
    assert result.outline.record["labels"][SLICE, es + 1] == "propagated"
    assert "You edited the contours of 2 images, in slice 4." in ui.editsLabel.text
    assert "mask" not in ui.measurementsLabel.text and ui.contoursCheckBox.checked
    assert len(scenes.node_ids(app)) == len(nodes) and not app.panel.banner.ui.doneButton.visible

    app.click("correctButton")
    scenes.reopen(app, tmp_path / "scene.mrb")
    result = app.logic.result()
    assert "2 images" in ui.editsLabel.text and result.node("draft") is None and not app.logic.isBehind()
    assert (scenes.export(app, tmp_path) / "images.csv").read_text().count("user") == 2
    app.click("undoButton")
    np.testing.assert_array_equal(labelsAt(result, es), at_es)
    app.click("undoButton")
    np.testing.assert_array_equal(beatOf(result).labels, first.labels)
    assert not (ui.editsLabel.visible or ui.undoButton.enabled)


def test_segment_editors_own_undo_and_redo_and_a_deleted_segment(app):
    result = measured(app)
    app.click("correctButton")
    labels = labelsAt(result, result.edFrame)
    stroke(app, "LV", edge(labels), erases=True)
    app.settle()
    app.editor.logic.Undo()
    app.settle()
    assert Edits.historyOf(result) == [] and not result.outline.record.is_edited.any()
    app.editor.logic.Redo()
    app.settle()
    np.testing.assert_array_equal(labelsAt(result, result.edFrame), np.where(edge(labels), MYOCARDIUM, labels))
    app.click("undoStrokeButton")
    app.editor.segmentationNode().GetSegmentation().RemoveSegment("RV")
    app.settle()
    np.testing.assert_array_equal(drafted(app), labels)
    assert Edits.historyOf(result) == []


def test_an_edit_that_fails_or_is_cancelled_is_not_lost_and_says_so(app):
    result = measured(app)
    app.click("correctButton")
    labels, banner = labelsAt(result, result.edFrame), app.panel.banner.ui
    stroke(app, "LV", labels == LV, erases=True)
    app.settle()
    assert banner.problemLabel.visible and "undo the last correction" in banner.problemLabel.text
    app.click("undoStrokeButton")
    assert not banner.problemLabel.visible

    stroke(app, "LV", edge(labels), erases=True)
    app.until(lambda: app.panel.runner.busy)
    app.panel.runner.cancel()
    app.click("doneButton")
    assert "has not followed" in app.ui.editsLabel.text
    scenes.follow(app, "update", app.ui.editsLabel)
    assert result.outline.record.is_edited.sum() == 1 and "has not followed" not in app.ui.editsLabel.text


def test_one_click_includes_or_excludes_and_sets_a_key_frame_and_the_next_job_keeps_the_edits(app):
    result, ui = measured(app), app.ui
    first = result.summary
    assert not ui.lvCheckBox.visible, "it plays"
    click_on(app, app.panel.map.canvas, Cell(SLICE, ed := first["ed_frame"]))
    assert app.logic.choices().discard is None and ui.imageLabel.text == f"Slice 4, frame {ed}:"
    assert ui.lvCheckBox.checked and not ui.makeEsButton.enabled
    app.click("lvCheckBox")
    assert set(np.unique(labelsAt(result, ed)[..., SLICE])) == {0, RV} and result.summary["ed_frame"] == ed
    assert result.summary["edv_ml"] < first["edv_ml"] - 10 and not ui.lvCheckBox.checked
    assert scenes.texts_in(app, "Red")[0].endswith("edited")
    app.click("lvCheckBox")
    assert abs(result.summary["edv_ml"] - first["edv_ml"]) < 6

    result.browser.SetSelectedItemNumber(4)
    assert ui.imageLabel.text == "Slice 4, frame 4:"
    app.click("makeEsButton")
    assert result.summary["es_frame"] == 4 and "You set ES to frame 4." in ui.editsLabel.text
    scenes.follow(app, "esFrame", ui.editsLabel)
    app.click("imageCheckBox")
    assert result.summary["discarded"] == [{"slice": SLICE, "frames": [4], "reason": "named"}]
    assert result.summary["es_frame"] == first["es_frame"]

    completion = scenes.run(app, "complete")
    np.testing.assert_array_equal(labelsAt(completion, ed), labelsAt(result, ed))
    app.click("undoButton")
    scenes.pick(ui.resultSelector, result.browser.GetName())
    assert "has not followed" in ui.editsLabel.text
    scenes.choose(app, replace(phantom_cine(), heart_rate=70.0), name="Next", frames=None)
    assert not scenes.run(app, "measure").outline.record.is_edited.any()


def test_an_edit_of_a_synthetic_image_rests_while_the_beat_is_another(app):
    scenes.choose(app, frames=2)
    result = scenes.synthesize(app)
    for button in ("edButton", "rvCheckBox", "esButton", "lvCheckBox"):
        app.click(button)
    assert result.outline.record.is_edited.sum(0).tolist() == [1, 1]
    assert result.summary["sources"]["esv_ml"] == "predicted"
    app.ui.efSlider.value = 30
    app.settle()
    assert result.outline.record.is_edited.sum(0).tolist() == [1, 0] and "are not used" in app.ui.editsLabel.text
    app.ui.predictEfCheckBox.checked = True
    app.settle()
    assert result.outline.record.is_edited.sum(0).tolist() == [1, 1]


def test_segment_editor_that_is_opened_by_itself_gets_a_draft_which_never_lies_over_the_next_patient(app):
    scenes.choose(app, frames=2)
    result = scenes.synthesize(app)
    slicer.util.selectModule("SegmentEditor")
    app.editor.setSegmentationNode(result.proxy("segmentation"))
    app.settle()
    draft = app.editor.segmentationNode()
    assert draft is result.node("draft") and app.panel.banner.ui.doneButton.visible
    scenes.add_data(app, phantom().stack, "Next")
    assert scenes.is_grey_below_the_mark(app.view("Green").picture()) and not Nodes.isInScene(draft)
    assert not app.panel.banner.ui.doneButton.visible


def test_segment_editor_never_turns_to_the_patient_whom_it_had_before(app):
    scenes.choose(app, frames=2)
    first = scenes.synthesize(app)
    app.click("correctButton")
    app.click("doneButton")
    scenes.choose(app, name="Next", frames=2)
    result = scenes.synthesize(app)
    app.play_bar = first.browser
    app.editor.logic.GetSegmentEditorNode().SetAndObserveSourceVolumeNode(first.proxy("cine"))
    app.click("correctButton")
    assert app.logic.result() == result and app.editor.segmentationNode() is result.node("draft")
    assert scenes.shown_in(app) is result.proxy("cine") and app.play_bar is result.browser
    app.click("doneButton")

    slicer.util.selectModule("SegmentEditor")
    app.editor.setSegmentationNode(first.proxy("segmentation"))  # opened by hand, it takes the scene's first
    app.settle()
    assert app.logic.result() == result and app.editor.segmentationNode() is result.node("draft")


def test_segment_editor_has_the_panel_built_once_there_is_a_result(app, monkeypatch):
    built = []
    monkeypatch.setattr(Application, "buildPanel", lambda: built.append(True))
    slicer.util.selectModule("SegmentEditor")
    slicer.util.selectModule("PhaseFlowSlicer")
    scenes.choose(app, frames=2)
    scenes.synthesize(app)
    assert not built
    slicer.util.selectModule("SegmentEditor")
    assert built
