"""A result belongs to its image: the panel follows what is loaded, and one patient is never drawn on another."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Output.Result import Result
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QWidget

from PhaseFlowCore.notices import Notice
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.application import PANEL_SIZE
from Testing.slicer_extension.harness.pythonqt import unwrap, wrap
from Testing.slicer_extension.harness.widgets import ctkCollapsibleButton
from Testing.slicer_extension.scenes import is_grey_below_the_mark, phantom, phantom_cine


def test_the_next_patient_gets_nothing_of_the_last_who_keeps_their_result(app):
    scenes.choose(app, name="First", frames=3)
    app.ui.pathologyComboBox.currentIndex = 2
    first = scenes.synthesize(app)
    app.ui.motionComboBox.currentIndex, app.ui.tableCheckBox.checked = 1, True
    app.click("esButton")
    app.click("playButton")

    scenes.add_data(app, phantom().stack, "Second")
    assert app.ui.inputSelector.currentText == "Second" and app.logic.choices().pathology == "auto"
    assert not (app.ui.measurementsLabel.visible or app.ui.statusLabel.text or first.browser.GetPlaybackActive())
    assert all(is_grey_below_the_mark(app.view(name).picture()) for name in ("Red", "Green", "Yellow", "3D"))
    assert app.view("chart").mrmlPlotViewNode().GetPlotChartNode() is None and app.play_bar is None
    assert Nodes.nodesOfClass("vtkMRMLTableViewNode")[0].GetTableNode() is None

    second = scenes.synthesize(app)
    assert Result.all() == [first, second]
    scenes.pick(app.ui.inputSelector, "First")
    assert app.logic.result() == first and first.browser.GetPlaybackActive() and app.logic.choices().pathology == "DCM"
    scenes.show_loaded(app, second.proxy("cine"))
    app.settle()
    assert app.ui.inputSelector.currentText == "Second" and not first.display("endocardium").GetVisibility()


def test_replacing_or_deleting_a_result_never_turns_to_another_patient(app):
    scenes.add_data(app, phantom().stack, "Other")
    volume = scenes.choose(app, frames=2)
    scenes.synthesize(app)
    result = scenes.synthesize(app)
    assert scenes.shown_in(app) is result.proxy("cine") and result.node("input") is volume
    app.scene.RemoveNode(result.proxy("cine"))
    app.settle()
    assert scenes.shown_in(app) is volume is app.logic.choices().input
    app.scene.RemoveNode(volume)
    app.settle()
    assert scenes.shown_in(app) is app.logic.choices().input is None


def test_deleting_the_input_during_a_run_never_turns_to_another_patient(app):
    scenes.add_data(app, phantom().stack, "Other")
    volume = scenes.choose(app, frames=2)
    app.click("synthesizeButton", wait=False)
    app.until_started()
    app.scene.RemoveNode(volume)
    assert scenes.shown_in(app) is None
    app.settle()
    assert scenes.shown_in(app) is app.logic.result().proxy("cine") and app.logic.choices().input is None
    app.click("correctButton")
    assert "image has been deleted" in app.ui.errorLabel.text and app.module_shown != "SegmentEditor"


def test_another_image_in_one_view_gets_no_overlay(app):
    other = scenes.add_data(app, phantom().stack, "Other")
    scenes.choose(app, frames=3)
    result = scenes.synthesize(app)
    app.ui.motionComboBox.currentIndex = 2
    app.view("Green").logic.GetSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
    assert [is_grey_below_the_mark(app.view(name).picture()) for name in ("Red", "Green")] == [False, True]
    assert app.logic.result() == result


def test_a_patient_loaded_during_a_run_is_left_in_the_views(app):
    scenes.choose(app, frames=2)
    app.click("synthesizeButton", wait=False)
    app.until_started()
    second = scenes.add_data(app, phantom().stack, "Second")
    [result] = Result.all()
    assert scenes.shown_in(app) is second and app.logic.result() is None and "earlier image" in app.ui.statusLabel.text
    assert not result.display("endocardium").GetVisibility()
    scenes.pick(app.ui.resultSelector, result.browser.GetName())
    assert app.ui.inputSelector.currentText == "Heart" and result.browser.GetPlaybackActive()


def test_the_slider_changes_nothing_but_the_ef_of_a_kept_result(app, tmp_path):
    scenes.choose(app, frames=4)
    ui = app.ui
    ui.keepEarlierCheckBox.checked, ui.pathologyComboBox.currentIndex, ui.heartRateSpinBox.value = True, 3, 70
    kept = scenes.synthesize(app)
    options, labels = kept.summary["options"], kept.edLabels().voxels
    ui.framesSpinBox.value, ui.sampleCheckBox.checked, ui.pathologyComboBox.currentIndex = 3, True, 1
    scenes.synthesize(app)
    scenes.pick(ui.resultSelector, kept.browser.GetName())
    ui.heartRateSpinBox.value, ui.modelPathLineEdit.currentPath = 100, str(tmp_path)
    ui.maskSelector.setCurrentNode(Nodes.addNode("vtkMRMLSegmentationNode", "Empty"))
    ui.efSlider.value = 45
    app.settle()
    assert ui.errorLabel.text == "" and kept.summary["options"] == options | {"ef": 45}
    np.testing.assert_array_equal(kept.edLabels().voxels, labels)


def test_the_slider_does_not_remake_a_result_from_a_changed_image(app):
    volume = scenes.choose(app, frames=2)
    result = scenes.synthesize(app)
    summary = result.summary
    volume.SetOrigin(0, 0, 0)
    app.ui.efSlider.value = 20
    app.settle()
    assert "changed or moved" in app.ui.errorLabel.text and result.summary == summary
    assert app.ui.efSlider.value == round(summary["ef_percent"])


@pytest.mark.parametrize("how", ["button", "folder", "image", "browser"])
def test_a_playing_result_can_be_deleted_whole(app, how):
    scenes.choose(app, frames=2)
    scenes.synthesize(app)  # the first also makes the views of its layout
    app.click("removeButton")
    hierarchy = app.scene.GetSubjectHierarchyNode()
    before = scenes.node_ids(app), hierarchy.GetNumberOfItems()
    result = scenes.synthesize(app)
    browser, folder = result.browser, result.folder()
    assert hierarchy.GetNumberOfItems() == before[1] + 1 + hierarchy.GetNumberOfItemChildren(folder)
    if how == "button":
        app.click("removeButton")
        assert scenes.shown_in(app).GetName() == "Heart"
    elif how == "folder":
        hierarchy.RemoveItem(folder)
    else:
        app.scene.RemoveNode(result.proxy("cine") if how == "image" else browser)
    browser.SelectNextItem()
    app.settle()
    assert (scenes.node_ids(app), hierarchy.GetNumberOfItems()) == before and not app.ui.resultSection.visible


def test_one_deleted_surface_stays_deleted_and_the_rest_beats_on(app):
    scenes.choose(app, frames=2)
    result = scenes.synthesize(app)
    app.scene.RemoveNode(result.proxy("rightVentricle"))
    app.ui.efSlider.value = 40
    app.settle()
    result.browser.SelectNextItem()
    assert not app.scene.GetFirstNodeByName("Synthetic RV endocardium - Heart")
    assert result.browser.GetPlaybackActive() and result.summary["ef_source"] == "user"


def test_on_a_small_screen_the_efs_are_in_sight_and_no_figure_is_clipped(app):
    app.ui.scrollArea.verticalScrollBar().setValue(0)
    scenes.choose(
        app, replace(phantom_cine(), notices=(Notice("other", "A sentence that needs several lines. " * 3),)), frames=2
    )
    scenes.synthesize(app)
    figures = unwrap(app.ui.measurementsLabel)
    assert len(scenes.rows(figures.text())) == 4
    app.panel.runner.say(error="A message that is long enough to need two lines. " * 2)
    app.ui.outputButton.checked = True
    app.settle()
    assert app.window.size().toTuple() == PANEL_SIZE and app.window.verticalScrollBar().maximum() == 0
    assert app.window.widget().width() == PANEL_SIZE[0]
    for name in ("errorLabel", "measureButton", "correctButton", "reportButton", "exportButton", "meshCheckBox"):
        widget = unwrap(getattr(app.ui, name))
        assert widget.visibleRegion().boundingRect() == widget.rect(), name
    app.panel.runner.say()
    app.ui.outputButton.checked = False
    app.settle()
    assert all(figures.visibleRegion().contains(QPoint(5, y)) for y in (0, figures.minimumHeight() - 2))
    warnings = unwrap(app.ui.warningsLabel)
    assert warnings.visibleRegion().contains(QPoint(5, warnings.minimumHeight() - 2))
    # The application's layouts can keep a stale height, which only a minimum overrules.
    for label in (figures, unwrap(app.ui.warningsLabel)):
        assert label.minimumHeight() >= label.heightForWidth(label.width())


@pytest.mark.parametrize(("height", "is_folded"), [(730, True), (1050, False)])
def test_the_data_probe_is_folded_only_in_a_low_window(app, monkeypatch, height, is_folded):
    window = QWidget()
    window.resize(1366, height)
    probe = ctkCollapsibleButton(window, objectName="DataProbeCollapsibleWidget")
    monkeypatch.setattr(slicer.util, "mainWindow", lambda: wrap(window))
    Application.foldDataProbe()
    assert probe.collapsed == is_folded
