"""The scene that the released extension saved: a phantom cine and its result, with HCM and 72 bpm chosen."""

import json

import numpy as np
import pytest

from PhaseFlowCore import read_stack
from Testing.released.samples import unpack_samples
from Testing.slicer_extension import scenes


@pytest.fixture(scope="module")
def scene_file(tmp_path_factory):
    return unpack_samples(tmp_path_factory.mktemp("released")) / "scene.mrb"


@pytest.fixture
def result(app, scene_file):
    assert app.scene.ReadFromMRB(str(scene_file), False)
    app.settle()
    return app.logic.result()


def test_it_opens_with_its_result_figures_and_choices(app, result):
    choices = app.logic.choices()
    assert result.isWhole() and app.ui.errorLabel.text == ""
    assert (choices.pathology, choices.heartRate, choices.frames) == ("HCM", 72, 4)
    assert choices.input is result.node("input") is not None
    assert scenes.figures(app.ui.figuresLabel.text) == {
        "LV ● measured": {"EF": "48 %", "EDV": "152 mL"},
        "LV ○ predicted": {"EF": "67 %", "ESV": "51 mL"},
    }
    assert "72 bpm" in app.ui.notesLabel.text and not app.ui.wallBox.visible
    assert result.details["source_frames"] == [result.summary["ed_frame"], None, None, None]
    result.browser.SetSelectedItemNumber(1)
    assert np.count_nonzero(scenes.shown_labels(result) == 3) * 2.5 * 2.5 * 12 / 1000 == pytest.approx(50.925)


def test_it_gains_its_surfaces_and_marks_and_can_be_saved_again(app, result, tmp_path):
    scenes.reopen(app, tmp_path / "again.mrb")
    app.click("esButton")
    pictures = [app.view(name).picture() for name in ("Red", "Green", "Yellow")]
    assert [scenes.is_grey_below_the_mark(picture) for picture in pictures] == [False, True, True]
    assert [scenes.is_marked(picture) for picture in pictures] == [True, False, True]
    app.click("edButton")
    assert not scenes.is_marked(app.view("Red").picture())
    assert app.logic.result().proxy("endocardium").GetPolyData().GetNumberOfPoints() > 0


def test_it_is_exported_as_it_was_saved(app, result, tmp_path):
    folder = scenes.export(app, tmp_path)
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["ef_percent"], summary["measured_ef_percent"], summary["version"]) == (66.568, 47.75, "0.1.0")
    cine, labels = (read_stack(folder / name) for name in ("cine.nii.gz", "labels.nii.gz"))
    for frame in range(4):
        result.browser.SetSelectedItemNumber(frame)
        np.testing.assert_array_equal(cine.voxels[..., frame], scenes.voxels(result.proxy("cine")))
        np.testing.assert_array_equal(labels.voxels[..., frame], scenes.shown_labels(result))
    assert (folder / "preview.gif").stat().st_size > 0


def test_the_slider_retunes_it_with_the_choices_that_made_it(app, result):
    app.ui.efSlider.value = 40
    app.settle()
    summary = result.summary
    assert app.ui.errorLabel.text == "" and app.logic.result() == result
    assert summary["ef_percent"] == pytest.approx(40, abs=1.5)
    assert (summary["pathology"], summary["heart_rate_bpm"], summary["frames"]) == ("HCM", 72, 4)
    assert app.ui.wallBox.visible
