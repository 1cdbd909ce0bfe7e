"""Clicks on the real panel, answered by the real engine in its real child process."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Choices import OPTION_NAMES, Choices
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Report
from PhaseFlowSlicerLib.Tasks import Progress
from PhaseFlowSlicerLib.Worker.Protocol import Withdrawn
from PySide6.QtWidgets import QSlider

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import OPTIONS, Options
from PhaseFlowCore.results.headlines import GROUP_WORDS
from PhaseFlowCore.results.summary import warning_keys
from PhaseFlowCore.vocabulary import LV, SYNTHETIC_NOTICE
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.pythonqt import unwrap
from Testing.slicer_extension.scenes import FRAMES, phantom, phantom_cine, plotted


def test_the_modules_self_test_passes(app):
    app.code.PhaseFlowSlicerTest().runTest()
    assert app.logic.result().summary["ef_source"] == "user"


def test_one_click_gives_a_playing_heart_with_its_measurements(app):
    volume = scenes.choose(app)
    assert not (app.ui.resultSection.visible or app.ui.efSlider.visible), "nothing has been predicted"
    app.ui.predictEfCheckBox.checked = False
    assert app.ui.efSlider.visible and app.logic.choices().ef == app.ui.efSlider.value
    app.ui.predictEfCheckBox.checked = True
    result, ui = scenes.synthesize(app), app.ui
    assert ui.efSlider.visible
    summary, browser = result.summary, result.browser

    assert browser.GetPlaybackActive() and browser.GetPlaybackLooped() and app.play_bar is browser
    assert browser.GetPlaybackRateFps() == FRAMES
    app.until(lambda: slicer.modules.sequences.logic().UpdateAllProxyNodes() or browser.GetSelectedItemNumber() > 0)
    assert all("synthetic" in node.GetName().lower() for node in (browser, *result.nodes()))
    assert ui.noticeLabel.visible and ui.noticeLabel.text == SYNTHETIC_NOTICE
    low, high = summary["ef_interval"]
    rows = scenes.rows(ui.measurementsLabel.text)
    assert rows["LV ● measured"] == {"EDV": f"{summary['edv_ml']:.0f} mL", "Mass": f"{summary['lv_mass_g']:.0f} g"}
    assert rows["LV ○ predicted"]["ESV"] == f"{summary['esv_ml']:.0f} mL"
    assert rows["RV ○ predicted"]["EF"] == f"{summary['rv_ef_percent']:.0f} %"
    assert f"90% interval {low:.0f} to {high:.0f}" in ui.measurementsLabel.text
    assert summary["pathology"] and not any(words in ui.notesLabel.text for words in GROUP_WORDS.values())
    assert summary["device_reason"] in ui.engineLabel.text and "It ran on" not in ui.notesLabel.text
    assert ui.predictEfCheckBox.checked and ui.efSlider.value == round(summary["ef_percent"])
    assert scenes.offered(ui.inputSelector) == [volume.GetName()]


def test_contours_table_band_and_marker_agree_in_every_frame(app):
    scenes.choose(app)
    result = scenes.synthesize(app)
    curve, redraws = plotted(result)["Synthetic LV"], []
    result.node("chart").AddObserver("ModifiedEvent", lambda *_: redraws.append(1))
    for frame in reversed(range(FRAMES)):
        result.browser.SetSelectedItemNumber(frame)
        volume_ml = np.count_nonzero(scenes.shown_labels(result) == LV) * phantom().stack.voxel_volume_ml
        assert curve[frame] == round(volume_ml, 1) == plotted(result)["Synthetic, frame shown"][0].round(1)
    assert len(redraws) >= FRAMES
    lowest = plotted(result)["Synthetic, 90% interval"].min()
    assert 100 * (1 - lowest / curve[0]) == pytest.approx(result.summary["ef_interval"][1], abs=1)


def test_segments_have_terminology_that_slicer_understands(app):
    scenes.choose(app)
    segmentation, codes = scenes.synthesize(app).proxy("segmentation").GetSegmentation(), {}
    terminologies = slicer.modules.terminologies.logic()
    for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
        text, entry = vtk.reference(""), slicer.vtkSlicerTerminologyEntry()
        segment.GetTag(segment.GetTerminologyEntryTagName(), text)
        assert terminologies.DeserializeTerminologyEntry(text.get(), entry)
        assert terminologies.UpdateEntryFromLoadedTerminologies(entry, [], [])
        assert entry.GetTypeObject().GetRecommendedDisplayRGBValue() == tuple(
            round(255 * c) for c in segment.GetColor()
        )
        codes[segment.GetName()] = entry.GetTypeObject().GetCodeValue()
    assert codes == {"LV cavity": "87878005", "LV myocardium": "49848007", "RV cavity": "53085002"}


def test_every_option_reaches_the_engine(app):
    scenes.choose(app, phantom_cine(), frames=4)
    ui = app.ui
    ui.pathologyComboBox.currentIndex, ui.deviceComboBox.currentIndex = 2, 1
    ui.heartRateSpinBox.value, ui.edFrameSpinBox.value = 90, 2
    ui.sampleCheckBox.checked, ui.seedSpinBox.value = True, 7
    ui.rvEfSpinBox.value, ui.heightSpinBox.value, ui.weightSpinBox.value = 40, 180, 80
    result = scenes.synthesize(app)
    summary = result.summary
    chosen = {"pathology": "DCM", "ef": None, "frames": 4, "heart_rate": 90, "ed_frame": 2, "seed": 7}
    assert summary["options"].items() >= (chosen | {"rv_ef": 40, "height": 180, "weight": 80}).items()
    assert list(scenes.rows(ui.measurementsLabel.text)["RV ◇ set by you"]) == ["EF"]
    assert "dilated cardiomyopathy" in ui.notesLabel.text and "DCM" not in ui.notesLabel.text
    assert scenes.rows(ui.notesLabel.text)["LV ○ predicted"]["ESV"] == f"{summary['esv_ml'] / 2:.0f} mL/m²"
    assert summary["device"] == "cpu" and result.browser.GetPlaybackRateFps() == 6
    assert "one random draw" in ui.measurementsLabel.text and "guess" not in ui.notesLabel.text
    assert ui.warningsLabel.visible and "ed_frame_not_largest" in summary["warning_codes"]
    assert result.node("real").GetNumberOfDataNodes() == 4


def test_the_ef_slider_retunes_the_playing_heart_in_the_same_worker(app):
    scenes.choose(app)
    result = scenes.synthesize(app)
    app.ui.keepEarlierCheckBox.checked, app.ui.motionComboBox.currentIndex = True, 1
    predicted, worker, proxy = result.summary["ef_percent"], app.logic._worker, result.proxy("cine")

    app.ui.efSlider.value = 70
    app.until_started()
    app.ui.efSlider.value = 25
    app.settle()
    assert Result.all() == [result] and result.proxy("cine") is proxy and app.logic._worker is worker
    assert result.browser.GetPlaybackActive() and result.display("displacement").GetVisibility()
    assert result.summary["ef_percent"] == pytest.approx(25, abs=1)
    assert (
        not app.ui.predictEfCheckBox.checked
        and "EF" not in scenes.rows(app.ui.measurementsLabel.text)["LV ○ predicted"]
    )
    assert scenes.rows(app.ui.measurementsLabel.text)["LV ◇ set by you"] == {
        "EF": f"{result.summary['ef_percent']:.0f} %"
    }
    assert "Synthetic, 90% interval" not in plotted(result)

    app.ui.predictEfCheckBox.checked = True
    app.settle()
    assert result.summary["ef_percent"] == predicted


def test_a_held_slider_shows_the_warp_and_the_pictures_are_generated_when_it_rests(app, monkeypatch):
    """Whatever the model can do, the engine is asked for its warp, and that is given out as what was asked for."""
    ask, asked, withdrawals = app.logic.ask, [], []

    def ask_warp(action, options, **arguments):
        asked.append((options.ef, options.appearance))
        if asked[-1] == (35, None):  # the user takes the slider again while this is being generated
            app.ui.efSlider.value = 30
            yield Progress("Generating")
            assert withdrawals
            raise Withdrawn
        beat = yield from ask(action, options=replace(options, appearance="warp"), **arguments)
        return replace(beat, summary=beat.summary | {"appearance": options.appearance or "generated"})

    monkeypatch.setattr(app.logic, "ask", ask_warp)
    monkeypatch.setattr(app.logic, "withdraw", lambda: withdrawals.append(True))
    scenes.choose(app, frames=2)
    result, ui = scenes.synthesize(app), app.ui
    handle = unwrap(ui.efSlider).findChild(QSlider)
    handle.setSliderDown(True)
    ui.efSlider.value = 35
    app.until(lambda: "let go" in ui.statusLabel.text)
    assert result.summary["appearance"] == "warp" and ui.appearanceComboBox.currentText == "Generated"
    app.until(lambda: "pure warp" in ui.measurementsLabel.text)
    handle.setSliderDown(False)
    app.settle()
    assert asked == [(None, None), (35, "warp"), (35, None), (30, "warp"), (30, None)] and not ui.errorLabel.text
    app.click("esButton")
    assert "are generated" in ui.measurementsLabel.text and scenes.texts_in(app, "Red")[0].endswith("generated")

    ui.appearanceComboBox.currentIndex = 1
    app.settle()
    assert asked[5:] == [(30, "warp")] and result.summary["appearance"] == "warp"


def test_a_cancelled_update_puts_the_slider_back(app):
    scenes.choose(app, frames=2)
    predicted = scenes.synthesize(app).summary["ef_percent"]
    app.ui.efSlider.value = 23
    app.ui.cancelButton.click()
    app.settle()
    assert app.ui.predictEfCheckBox.checked and app.ui.efSlider.value == round(predicted)


def test_every_option_is_a_choice_with_the_same_default_and_the_widgets_have_its_range(app):
    assert {name: getattr(Choices, choice) for choice, name in OPTION_NAMES.items()} == {
        name: getattr(Options, name) for name in OPTIONS if name != "label"
    } | {"seed": 0}
    ui = app.ui
    assert (ui.efSlider.minimum, ui.efSlider.maximum) == OPTIONS["ef"].limits
    assert (ui.coversSpinBox.minimum + 1, ui.coversSpinBox.maximum) == (10, 100)
    assert scenes.offered(ui.papillaryComboBox) == ["Count as cavity", "Count as wall"]


def test_a_second_run_replaces_or_keeps_the_first(app):
    scenes.choose(app)
    hierarchy = app.scene.GetSubjectHierarchyNode()
    first = scenes.synthesize(app)
    size = app.scene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()
    second = scenes.synthesize(app)
    assert Result.all() == [second] != [first]
    assert (app.scene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()) == size
    folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(second.proxy("cine")))
    assert hierarchy.GetItemName(folder) == "Synthetic heartbeat - Heart"

    app.ui.keepEarlierCheckBox.checked = True
    third = scenes.synthesize(app)
    assert scenes.offered(app.ui.resultSelector) == ["Synthetic heartbeat - Heart", "Synthetic heartbeat 2 - Heart"]
    assert not second.browser.GetPlaybackActive() and not second.display("endocardium").GetVisibility()
    scenes.pick(app.ui.resultSelector, second.browser.GetName())
    assert app.view("Red").logic.GetSliceCompositeNode().GetBackgroundVolumeID() == second.proxy("cine").GetID()
    assert second.browser.GetPlaybackActive() and not third.browser.GetPlaybackActive()


def test_a_real_cine_plays_beside_the_synthetic_one_from_its_ed(app):
    cine = phantom_cine()
    scenes.choose(app, Cine(np.roll(cine.voxels, 2, axis=3), cine.affine, 75), frames=None)
    result = scenes.synthesize(app)
    summary = result.summary
    assert (summary["frames"], summary["heart_rate_bpm"]) == (FRAMES, 75) and summary["ed_frame"] in (1, 2)
    for frame in range(FRAMES):
        result.browser.SetSelectedItemNumber(frame)
        expected = cine.voxels[..., (frame + summary["ed_frame"] - 2) % FRAMES]
        np.testing.assert_array_equal(scenes.voxels(result.proxy("real")), expected)
    left, right = (app.view(name).logic for name in ("Green", "Yellow"))
    assert left.GetBackgroundLayer().GetVolumeNode() is result.proxy("real")
    assert right.GetBackgroundLayer().GetVolumeNode() is result.proxy("cine")
    assert left.GetSliceOffset() == right.GetSliceOffset()
    assert {"Real LV, measured", "Synthetic LV", "Synthetic RV"} <= set(plotted(result))
    efs = {row: cells["EF"] for row, cells in scenes.rows(app.ui.measurementsLabel.text).items()}
    assert efs["LV ● measured"] == f"{summary['measured_ef_percent']:.0f} %"
    assert efs["LV ○ predicted"] == f"{summary['ef_percent']:.0f} %" and len(efs) == 4


def test_a_single_slice_has_areas_and_says_so(app):
    stack = phantom().stack
    scenes.choose(app, Stack(stack.voxels[:, :, [4]], stack.affine))
    result = scenes.synthesize(app)
    figures = app.ui.measurementsLabel.text
    assert (
        "no volumes" in app.ui.notesLabel.text
        and "Area change" in figures
        and "mL" not in figures
        and "EF" not in figures
    )
    assert beatOf(result).curves.unit == "cm2"


def test_no_heart_and_a_wrong_model_folder_each_get_a_sentence_and_change_nothing(app, tmp_path):
    stack = phantom().stack
    scenes.choose(app, Stack(np.random.default_rng(0).random(stack.voxels.shape), stack.affine))
    before = scenes.node_ids(app)
    app.click("synthesizeButton")
    assert app.ui.errorLabel.visible and "heart" in app.ui.errorLabel.text
    app.ui.modelPathLineEdit.currentPath = str(tmp_path)
    app.click("synthesizeButton")
    assert "not a model folder" in app.ui.errorLabel.text
    assert scenes.node_ids(app) == before


def test_deleting_nodes_during_or_after_a_run_is_safe(app):
    volume = scenes.choose(app)
    app.click("synthesizeButton", wait=False)
    app.until_started()
    Nodes.removeNodes([volume])
    app.settle()
    result = app.logic.result()
    assert result.isWhole() and not app.ui.synthesizeButton.enabled

    Nodes.removeNodes([result.node("volumes")])
    app.click("correctButton")
    assert "has been deleted" in app.ui.errorLabel.text
    app.click("removeButton")
    assert Result.all() == []


def test_the_checks_of_the_input_warn_in_the_panel_and_the_views_number_the_slices_named(app):
    stack = phantom().stack
    voxels = stack.voxels.copy()
    voxels[:, :, 4] = 0
    scenes.choose(app, Stack(voxels, stack.affine), frames=2)
    result = scenes.synthesize(app)
    assert "lv_gap_bridged" in result.summary["warning_codes"]
    assert app.ui.warningsLabel.visible and "slice 4" in app.ui.warningsLabel.text
    scenes.follow(app, "4/0", app.ui.warningsLabel)
    assert "slice 4\nframe 0" in scenes.texts_in(app, "Red")[0]


def test_a_warning_stays_text(app):
    scenes.choose(app, frames=2)
    result = scenes.synthesize(app)
    summary = result.summary | warning_keys([Notice("other", "<b>1 & 2")])
    Nodes.store(result.browser, SceneFormat.SUMMARY_ATTRIBUTE, summary)
    app.widget.enter()
    assert app.ui.warningsLabel.text.endswith("⚠ &lt;b&gt;1 &amp; 2")


def test_the_engines_flags_become_the_panels_controls():
    assert (
        Report.withoutFlags("In a--es or --estimate; give it with --es.")
        == "In a--es or --estimate; give it with “ES stack”."
    )
