"""An ES stack, a stack of another phase, and the bull's-eye."""

import numpy as np
import pytest
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Words

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import click_on, phantom_cine, pixels_of, texts_in

POINTER, LV_RED = (255, 115, 255), (230, 75, 60)


def test_an_es_stack_gives_a_measured_ef_whichever_was_loaded_first(app, tmp_path):
    ed, es, ui = phantom_cine().frame(0), phantom_cine().frame(2), app.ui
    first = scenes.choose(app, es, name="Loaded first")
    ui.efSlider.value = 20
    for name, voxels in (("cine", phantom_cine().voxels), ("ed", ed.voxels)):
        app.dialogs.path = str(tmp_path / f"{name}.nii")
        write_nifti(app.dialogs.path, voxels, ed.affine, synthetic=False)
        scenes.pick(ui.esSelector, "Load a file…")
        app.settle()
        assert ("whole cine" in ui.errorLabel.text) == (name == "cine")
    assert (ui.inputSelector.currentText, ui.esSelector.currentText) == ("Loaded first", "ed")

    synthesis = scenes.synthesize(app)
    assert (ui.inputSelector.currentText, ui.esSelector.currentText) == ("ed", "Loaded first")
    assert list(scenes.rows(ui.measurementsLabel.text)) == ["LV ● measured", "RV ● measured"]
    app.click("esButton")
    np.testing.assert_array_equal(scenes.voxels(synthesis.proxy("cine")), scenes.voxels(first))
    assert texts_in(app, "Red")[-1] == "Real image" and not ui.weakenRow.visible
    synthesis.browser.SelectNextItem()
    assert texts_in(app, "Red")[-1] == SYNTHETIC_MARK

    measurement = scenes.run(app, "measure")
    assert Result.all() == [synthesis, measurement] and measurement.browser.GetNumberOfItems() == 2
    assert not ui.mapBox.visible and "Time to peak, ms" not in scenes.offered(ui.plotSelector)
    points = app.scene.GetNodeByID(measurement.node("chart").GetNthPlotSeriesNodeID(0))
    assert (points.GetName(), points.GetLineStyle()) == ("Measured LV", points.LineStyleNone)

    scenes.reopen(app, tmp_path / "scene.mrb")
    assert ui.esSelector.currentText == "Loaded first" and len(scenes.offered(ui.resultSelector)) == 2
    result = app.logic.result()
    before = result.summary
    app.click("esButton")
    app.click("lvCheckBox")
    assert ui.errorLabel.text == "" and result.job == "measure" and result.outline.record.is_edited[:, 1].sum() == 1
    assert result.summary["esv_ml"] < before["esv_ml"] and result.summary["edv_ml"] == before["edv_ml"]


def test_a_stack_at_es_has_a_predicted_edv_and_stays_the_frame_to_correct(app):
    volume = scenes.choose(app, phantom_cine().frame(2))
    scenes.pick(app.ui.phaseSelector, "ES")
    result = scenes.synthesize(app)
    rows = scenes.rows(app.ui.measurementsLabel.text)
    assert "EDV" in rows["LV ○ predicted"] and "ESV" in rows["LV ● measured"] and not app.ui.weakenRow.visible
    app.click("edButton")
    assert texts_in(app, "Red")[-1] == SYNTHETIC_MARK
    app.click("playButton")
    app.click("correctButton")
    np.testing.assert_array_equal(scenes.voxels(app.editor.logic.GetSourceVolumeNode()), scenes.voxels(volume))
    app.click("doneButton")
    app.ui.efSlider.value = 35
    app.settle()
    assert app.ui.errorLabel.text == "" and result.summary["ef_percent"] == pytest.approx(35, abs=2)


def test_a_click_in_the_bullseye_goes_to_that_wall_and_the_slider_weakens_it(app):
    scenes.choose(app, frames=4)
    result, ui, bullseye = scenes.synthesize(app), app.ui, app.panel.wall.canvas
    assert not ui.weakenSlider.enabled and "predicted" in ui.segmentLabel.text
    app.view("Green").logic.SetSliceOffset(app.view("Red").logic.GetSliceOffset())
    # The phantom is shown as the bull's-eye is: anterior wall at the top, septum on the left.
    for segment, view in ((8, "Green"), (1, "Red"), (14, "Yellow"), (11, "Green")):
        click_on(app, bullseye, segment)
        pictures = {name: app.view(name).picture() for name in ("Red", "Green", "Yellow")}
        assert [name for name, picture in pictures.items() if len(pixels_of(picture, POINTER))] == [view]
        toward = (pixels_of(pictures[view], POINTER).mean(0) - pixels_of(pictures[view], LV_RED).mean(0))[::-1]
        expected = np.subtract(bullseye.centreOf(segment), 100)
        assert toward @ expected > 0.8 * np.linalg.norm(toward) * np.linalg.norm(expected)
    assert ui.segmentSelector.currentText == "11 mid inferolateral"

    before, ef = result.outline.segments.circumferential_strain_percent, result.summary["ef_percent"]
    scenes.pick(ui.segmentSelector, "LCX territory")
    ui.weakenSlider.value = 100
    app.settle()
    kept = result.outline.segments.circumferential_strain_percent / before
    assert result.summary["options"]["weaken"] == "5-6, 11-12, 16:1" and result.browser.GetPlaybackActive()
    assert kept[10] < 0.5 < kept[7] and result.summary["ef_percent"] < ef - 3
    assert "Weakened: 5-6, 11-12, 16" in ui.segmentLabel.text
    click_on(app, bullseye, 8)
    assert ui.weakenSlider.value == 0 and not app.panel.runner.busy
    app.click("restoreButton")
    assert result.summary["ef_percent"] == ef

    # Marks, as a measurement has them.
    Nodes.store(result.browser, SceneFormat.SUMMARY_ATTRIBUTE, result.summary | {"marked_segments": [3]})
    app.widget.enter()
    [starred] = [part for part in bullseye.parts() if isinstance(part, Words) and part.text.endswith("*")]
    assert starred.centre == pytest.approx(bullseye.centreOf(3), abs=8) and "normal hearts: 3." in ui.segmentLabel.text
