"""What the slice views show, in their pixels."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Display import Views
from PhaseFlowSlicerLib.Display.ShortAxis import frameHeart

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV, RV, SYNTHETIC_MARK
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.pythonqt import unwrap
from Testing.slicer_extension.scenes import (
    is_grey_below_the_mark,
    is_marked,
    phantom,
    phantom_cine,
    pixels_of,
    texts_in,
)

LV_RED, RV_BLUE, BAND = (230, 75, 60), (80, 160, 240), (250, 209, 201)
VIEWS = ("Red", "Green", "Yellow")


def test_the_heart_is_centred_marked_outlined_and_named_by_level(app):
    scenes.choose(app)
    result = scenes.synthesize(app)
    app.click("esButton")
    assert (
        result.browser.GetSelectedItemNumber() == result.summary["es_frame"] and not result.browser.GetPlaybackActive()
    )
    assert all(is_marked(app.view(name).picture()) for name in (*VIEWS, "3D"))
    picture = app.view("Green").picture()
    lv, rv = pixels_of(picture, LV_RED), pixels_of(picture, RV_BLUE)
    assert rv[:, 1].mean() < lv[:, 1].mean()
    heart = np.vstack([lv, rv])
    np.testing.assert_allclose((heart.min(axis=0) + heart.max(axis=0)) / 2 / picture.shape[:2], 0.5, atol=0.12)

    assert [texts_in(app, name)[0].split() for name in VIEWS] == [
        [level, result.summary["appearance"]] for level in ("Base", "Mid", "Apex")
    ]
    red, yellow = app.view("Red").logic, app.view("Yellow").logic
    red.SetSliceOffset(yellow.GetSliceOffset())
    assert texts_in(app, "Red")[0].startswith("Apex")
    red.GetSliceNode().SetOrientationToAxial()
    assert texts_in(app, "Red") == [SYNTHETIC_MARK]


def test_the_mark_follows_the_very_image_that_is_shown(app):
    cine, acquired = phantom_cine(), np.ones((10, 6), bool)
    acquired[4, 2] = False
    volume = scenes.choose(app, replace(cine, acquired=acquired))
    view = app.view("Red").logic.GetSliceNode()
    for frame, height, is_made in ((2, 4, True), (1, 4, False), (2, 5, False), (2, 4.5, True)):
        Nodes.browserOfProxy(volume).SetSelectedItemNumber(frame)
        view.JumpSliceByOffsetting(*(cine.affine @ [0, 0, height, 1])[:3])
        assert is_marked(app.view("Red").picture()) == is_made

    scenes.choose(app, name="Stack")
    scenes.synthesize(app)
    app.click("edButton")
    assert (texts_in(app, "Red")[-1], texts_in(app, "3D")) == ("Real image", ["From the real image"])
    app.click("playButton")
    assert app.logic.result().browser.GetPlaybackActive()


def test_real_and_synthetic_share_a_window_that_suits_the_heart(app):
    cine = phantom_cine()
    voxels = cine.voxels.copy()
    fat = 10 * voxels.max()
    for index in range(10):  # under a coil, and elsewhere in each slice
        voxels[:12, 10 * index : 10 * index + 10, index] = fat
    scenes.choose(app, replace(cine, voxels=voxels))
    result = scenes.synthesize(app)
    displays, blood = [result.display(role) for role in ("cine", "real")], np.median(voxels[phantom().labels == LV, 0])
    assert all(0.6 < blood / display.GetWindowLevelMax() < 1 for display in displays)
    for changed, other, window in ((*displays, 777), (*displays[::-1], 555)):
        changed.SetWindowLevel(window, 333)
        assert (other.GetWindow(), other.GetLevel()) == (window, 333)


def test_the_chart_is_drawn_at_once_and_clear_of_its_legend(app, monkeypatch):
    scenes.choose(app)
    result, view, drawn = scenes.synthesize(app), app.view("chart"), []
    assert view.mrmlPlotViewNode().GetPlotChartNode() is result.node("chart")
    monkeypatch.setattr(view, "visible", True)
    view.picture()
    tag = view.renderWindow().AddObserver("StartEvent", lambda *_: drawn.append(1))
    view.update()
    app.settle()
    view.renderWindow().RemoveObserver(tag)
    assert drawn and len(pixels_of(view.picture(), BAND)) > 1000
    rows = pixels_of(view.picture(), BAND)[:, 0]
    axis_row = len(view.picture()) - view.chart().GetAxis(vtk.vtkAxis.BOTTOM).GetPoint1()[1]
    assert rows.max() > axis_row, "the legend's sample of the band should lie under the axis"


def test_a_chart_that_went_while_its_view_was_hidden_is_wiped_when_that_returns(app, monkeypatch):
    view, drawn = app.view("chart"), []
    view.update()
    app.settle()
    monkeypatch.setattr(view, "visible", True)
    tag = view.renderWindow().AddObserver("StartEvent", lambda *_: drawn.append(1))
    unwrap(slicer.app.layoutManager()).layoutChanged.emit(Views.LAYOUTS["plain"])
    app.settle()
    view.renderWindow().RemoveObserver(tag)
    assert drawn


def test_the_chart_has_the_rv_or_the_strain_with_that_of_the_picked_segment_and_is_never_black(app, monkeypatch):
    scenes.choose(app, phantom_cine(), frames=None)
    result, view = scenes.run(app, "measure"), app.view("chart")
    beat = result.outline
    np.testing.assert_allclose(scenes.plotted(result)["Measured RV"], beat.curves.rv, atol=0.051)
    scenes.pick(app.ui.chartSelector, "Strain curves")
    scenes.click_on(app, app.panel.wall.canvas, 9)
    app.click("esButton")
    curves, strain = scenes.plotted(result), beat.strain
    assert curves.pop("Measured, frame shown")[0] == pytest.approx(strain.circumferential[beat.summary["es_frame"], 0])
    assert list(curves) == ["Measured circumferential", "Measured radial", "Measured circumferential, segment 9"]
    expected = strain.circumferential[:, 0], strain.radial[:, 0], strain.circumferential[:, 9]
    np.testing.assert_allclose(list(curves.values()), expected, atol=0.051)

    monkeypatch.setattr(view, "visible", True)
    view.picture()
    for button in ("esButton", "removeButton"):
        app.click(button)
        view.update()
        app.settle()
    assert np.median(view.picture()) > 240 and view.chart().GetTitle() == ""


def test_the_mosaic_has_every_slice_at_ed_and_es_fits_the_window_and_goes_to_an_image(app):
    scenes.choose(app, phantom_cine(), frames=None)
    result, mosaic = scenes.run(app, "measure"), app.panel.mosaic
    app.click("mosaicButton")
    window, es = slicer.util.mainWindow(), result.summary["es_frame"]
    label = mosaic.ui.picturesLabel
    assert label.text.count("<img") == 20 and "MEASURED" in label.text
    assert 0.6 * window.width < mosaic.window.width < window.width and mosaic.window.height < window.height
    scenes.follow(app, f"7/{es}", label)
    assert f"slice 7\nframe {es}" in texts_in(app, "Red")[0] and not mosaic.window.visible
    app.click("mosaicButton")
    scenes.choose(app, name="Next patient")
    app.settle()
    assert not mosaic.window.visible


def test_a_scene_of_a_wide_screen_leaves_a_small_window_as_it_was(app, tmp_path):
    viewport = slicer.app.layoutManager().viewport()
    scenes.choose(app, frames=2)
    scenes.synthesize(app)
    assert Views.isThreeAbreast() and app.scene.WriteToMRB(path := str(tmp_path / "wide.mrb"))
    Views.setLayout("plain")
    app.settle()
    viewport.resize(910, 560)
    assert app.scene.ReadFromMRB(path, False) and viewport.width > 910
    app.settle()
    width = viewport.width
    viewport.resize(1400, 900)
    assert width == 910 and Views.layout() == "plain"


def test_the_toggles_change_what_is_drawn(app):
    scenes.choose(app)
    result = scenes.synthesize(app)
    result.browser.SetSelectedItemNumber(result.summary["es_frame"])
    app.ui.contoursCheckBox.checked = False
    pictures = []
    for style in range(3):
        app.ui.motionComboBox.currentIndex = style
        pictures.append(app.view("Red").picture())
    assert [is_grey_below_the_mark(picture) for picture in pictures] == [True, False, False]
    assert not np.array_equal(*pictures[1:])
    app.ui.tableCheckBox.checked = True
    assert Nodes.nodesOfClass("vtkMRMLTableViewNode")[0].GetTableNode() is result.node("volumes")
    assert not app.ui.surfaceCheckBox.checked


def test_a_small_window_is_never_given_three_slice_views_abreast(app):
    viewport, [layout] = slicer.app.layoutManager().viewport(), Nodes.nodesOfClass("vtkMRMLLayoutNode")
    scenes.choose(app, frames=2)
    scenes.synthesize(app)
    assert layout.GetViewArrangement() == layout.SlicerLayoutConventionalPlotView and app.ui.surfaceCheckBox.checked
    app.ui.surfaceCheckBox.checked = False
    app.logic.choose(layout="")
    app.settle()
    viewport.resize(910, 560)
    scenes.synthesize(app)
    assert layout.GetViewArrangement() == layout.SlicerLayoutFourUpPlotView
    app.ui.surfaceCheckBox.checked = True
    assert layout.GetViewArrangement() == layout.SlicerLayoutFourUpView
    viewport.resize(1400, 900)


def test_only_what_is_synthetic_is_marked_wherever_it_is_shown(app):
    volume = scenes.choose(app, phantom_cine())
    result = scenes.synthesize(app)
    app.click("esButton")
    real, layers = app.view("Green"), app.view("Green").logic.GetSliceCompositeNode()
    assert not is_marked(real.picture()) and is_grey_below_the_mark(real.picture())
    copy = slicer.vtkSlicerVolumesLogic.CloneVolume(app.scene, result.proxy("cine"), "Copy")
    layers.SetForegroundVolumeID(copy.GetID())
    assert is_marked(real.picture())
    layers.SetForegroundVolumeID(volume.GetID())
    assert not is_marked(real.picture())
    app.ui.motionComboBox.currentIndex = 1
    assert [is_grey_below_the_mark(app.view(name).picture()) for name in VIEWS] == [False, True, True]
    result.display("displacement").SetVisibility2D(True)  # in the Transforms module
    assert is_marked(real.picture())
    app.ui.motionComboBox.currentIndex = 0
    result.display("endocardium").RemoveAllViewNodeIDs()
    assert is_marked(real.picture())


def test_the_views_may_change_while_slicer_unloads_its_modules(app):
    scenes.choose(app)
    with pytest.MonkeyPatch.context() as patch, app.watching() as problems:
        patch.delattr(slicer.modules, "sequences")
        app.view("Red").logic.GetSliceCompositeNode().Modified()
        app.view("Red").picture()
    assert problems == []


def test_the_views_are_the_same_however_the_stack_is_stored():
    labels, affine = phantom().labels, phantom().stack.affine
    framing = frameHeart(Stack(labels, affine))
    turn = np.array([[0, -1, 0, labels.shape[0] - 1], [0, 0, 1, 0], [-1, 0, 0, labels.shape[2] - 1], [0, 0, 0, 1]])
    turned = frameHeart(Stack(labels[::-1, :, ::-1].transpose(2, 0, 1), affine @ turn))
    for one, other in zip(framing, turned, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-6)
    levels = [np.linalg.solve(affine, matrix[:, 3])[2] for matrix in framing[:3]]
    np.testing.assert_allclose(levels, np.round(levels), atol=1e-6)
    assert levels == sorted(levels) and np.allclose(framing.middle[:3, 2] @ affine[:3, :2], 0)
    centres = [affine[:3, :3] @ np.argwhere(labels == label).mean(axis=0) for label in (RV, LV)]
    assert (centres[1] - centres[0]) @ framing.middle[:3, 0] > 0
