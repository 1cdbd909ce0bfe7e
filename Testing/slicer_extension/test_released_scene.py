"""The scenes that the releases saved, of phantoms.

That of 0.1 has a cine and its result, with HCM and 72 bpm chosen. That of 0.2 has a stack's weakened beat at an EF of
40, and a cine's measurement and completion. In that cine, slice 2 lacks frame 1, frame 3 is blank in slice 3 and was
discarded in slice 6, and slice 5 is shifted.
"""

import json

import numpy as np
import pytest
from PhaseFlowSlicerLib import Arrays
from PhaseFlowSlicerLib.Display.Captions import MARKS_OF_TAGS
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from PhaseFlowSlicerLib.Tasks import wait
from PySide6.QtCore import Qt

from PhaseFlowCore import read_stack
from PhaseFlowCore.imaging.stack import on_grid_of
from PhaseFlowCore.results.migration import is_readable
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from Testing.slicer_extension import scenes


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return {release: scenes.released_scene(tmp_path_factory.mktemp("released"), release) for release in ("0.1", "0.2")}


def opened(app, path):
    assert app.scene.ReadFromMRB(str(path), False)
    app.settle()
    assert app.ui.errorLabel.text == "" and all(result.isWhole() for result in Result.all())
    return app.logic.result()


def assert_exported_as_shown(app, result, parent):
    folder = scenes.export(app, parent)
    labels = on_grid_of(result.edLabels(), read_stack(folder / "labels.nii.gz").frame(1))
    np.testing.assert_array_equal(labels.voxels, result.labels(1).voxels)
    summary = json.loads((folder / "summary.json").read_text())
    assert result.summary.items() <= summary.items() and is_readable(summary)
    return folder


def test_the_scene_of_0_1_opens_whole_gains_its_surfaces_and_marks_and_is_retuned(app, files, tmp_path):
    result = opened(app, files["0.1"])
    choices = app.logic.choices()
    assert (choices.pathology, choices.heartRate, choices.frames) == ("HCM", 72, 4)
    assert choices.input is result.node("input") is not None
    assert scenes.rows(app.ui.measurementsLabel.text) == {
        "LV ● measured": {"EF": "48 %", "EDV": "152 mL"},
        "LV ○ predicted": {"EF": "67 %", "ESV": "51 mL"},
    }
    assert "72 bpm" in app.ui.notesLabel.text and not app.ui.wallBox.visible
    assert result.outline.record["origin"][0].tolist() == ["acquired", "predicted", "predicted", "predicted"]
    result.browser.SetSelectedItemNumber(1)
    assert np.count_nonzero(scenes.shown_labels(result) == 3) * 2.5 * 2.5 * 12 / 1000 == pytest.approx(50.925)
    assert (result.summary["ef_percent"], result.summary["version"]) == (66.568, "0.1.0")
    assert_exported_as_shown(app, result, tmp_path)

    scenes.reopen(app, tmp_path / "again.mrb")
    result = app.logic.result()
    app.click("esButton")
    pictures = [app.view(name).picture() for name in ("Red", "Green", "Yellow")]
    assert [scenes.is_grey_below_the_mark(picture) for picture in pictures] == [False, True, True]
    assert [scenes.is_marked(picture) for picture in pictures] == [True, False, True]
    app.click("edButton")
    assert not scenes.is_marked(app.view("Red").picture())

    app.ui.efSlider.value = 40
    app.settle()
    summary = result.summary
    assert app.ui.errorLabel.text == "" and app.logic.result() == result
    assert summary["ef_percent"] == pytest.approx(40, abs=1.5) and app.ui.wallBox.visible
    assert (summary["pathology"], summary["heart_rate_bpm"], summary["frames"]) == ("HCM", 72, 4)


def test_the_scene_of_0_2_opens_whole_and_its_moved_slice_is_no_longer_called_measured(app, files, tmp_path):
    synthesis, ui = opened(app, files["0.2"]), app.ui
    measurement, completion, _ = Result.readable()
    assert app.play_bar is synthesis.browser and ui.resultSelector.currentText == synthesis.browser.GetName()
    assert (app.logic.choices().ef, app.logic.choices().weaken) == (40, "7-8:0.5")
    assert scenes.rows(ui.measurementsLabel.text)["LV ◇ set by you"] == {"EF": "40 %"}
    assert "Weakened: 7-8" in ui.segmentLabel.text and ui.segmentSelector.currentText == "7 mid anterior"
    assert "normal heart" not in ui.notesLabel.text and not ui.warningsLabel.visible
    assert synthesis.node("cine").GetIndexUnit() == "" and completion.node("cine").GetIndexUnit() == "s"
    assert_exported_as_shown(app, synthesis, tmp_path)

    for result, gap, mark in (
        (measurement, "missing", MARKS_OF_TAGS["NO IMAGE"]),
        (completion, "filled", SYNTHETIC_MARK),
    ):
        scenes.pick(ui.resultSelector, result.browser.GetName())
        record, expected = result.outline.record, np.full((8, 4), "acquired")
        expected[[2, 3, 6], [1, 3, 3]], expected[5] = gap, "repaired"
        np.testing.assert_array_equal(record["origin"], expected)
        assert record["excluded"][[2, 3, 6, 5], [1, 3, 3, 0]].tolist() == ["absent", "blank", "named", "shifted"]
        assert scenes.rows(ui.measurementsLabel.text)["LV ◐ partly predicted"]["EDV"] == "152 mL"
        assert "1 image of the cine is absent." in ui.warningsLabel.text and ui.wallBox.visible
        for cell, shown in ((Cell(3, 3), mark), (Cell(4, 3), "Real image"), (Cell(5, 0), MARKS_OF_TAGS["REPAIRED"])):
            scenes.click_on(app, app.panel.map.canvas, cell)
            assert scenes.texts_in(app, "Red")[-1] == shown
        assert_exported_as_shown(app, result, tmp_path)

    image = wait(app.logic.read(app.logic.choices(), like=completion)).image
    assert np.argwhere(~image.acquired).tolist() == [[2, 1]] and not image.synthetic
    assert (image.heart_rate, image.notices[0].code) == (75, "images_missing")
    scenes.click_on(app, app.panel.map.canvas, Cell(6, 3), Qt.MouseButton.RightButton)
    assert ui.errorLabel.text == "" and completion.summary["filled"] == [[2, 1], [3, 3]]


def test_a_correction_that_0_2_left_open_becomes_the_mask(app, files):
    assert app.scene.ReadFromMRB(str(files["0.2"]), False)
    result, labels = Result.all()[-1], scenes.phantom().labels
    draft = app.scene.AddNode(makeSegmentation(labels, np.eye(4)))
    still = app.scene.AddNode(Arrays.makeVolume(labels, np.eye(4)))
    for role, node in (("draft", draft), ("ed", still)):
        node.CreateDefaultDisplayNodes()
        result.setNode(role, node)
    app.logic.getParameterNode().SetNodeReferenceID("mask", draft.GetID())
    scenes.show_loaded(app, still)
    app.settle()
    choices = app.logic.choices()
    assert app.logic.result() == result and choices.mask is draft is result.node("mask") and choices.noise is None
    assert scenes.shown_in(app) is result.proxy("cine") and result.recipe.choices["noise"] is None


def test_an_old_result_that_lacks_a_node_opens_and_can_be_removed(app, files):
    assert app.scene.ReadFromMRB(str(files["0.1"]), False)
    [result] = Result.all()
    result.setNode("volumes", None)
    app.settle()
    assert scenes.rows(app.ui.measurementsLabel.text)["LV ○ predicted"]["EF"] == "67 %"
    app.click("removeButton")
    assert Result.all() == []
