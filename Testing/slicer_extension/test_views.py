"""What the slice views show, in their pixels."""

import numpy as np
import slicer
from PhaseFlowSlicerLib import Nodes
from PhaseFlowSlicerLib.Output.ShortAxis import frameHeart

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV, RV
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.views import chart_picture
from Testing.slicer_extension.scenes import phantom, phantom_cine

MARK, LV_RED, RV_BLUE, BAND = (255, 209, 26), (230, 75, 60), (80, 160, 240), (250, 209, 201)


def pixels_of(picture, colour):
    return np.argwhere(np.abs(picture.astype(int) - colour).max(axis=2) < 12)


def is_marked(picture):
    return len(pixels_of(picture[:40], MARK)) > 200


def is_grey_below_the_mark(picture):
    return np.ptp(picture[40:], axis=2).max() == 0


def test_the_heart_is_centred_marked_and_outlined_with_the_inputs_window(app):
    display = scenes.choose(app).GetDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevel(777, 333)
    result = scenes.synthesize(app)
    result.browser.SetSelectedItemNumber(2)
    assert (result.display("cine").GetWindow(), result.display("cine").GetLevel()) == (777, 333)
    assert all(is_marked(app.view(name).picture()) for name in ("Red", "Green", "Yellow"))
    picture = app.view("Red").picture()
    lv, rv = pixels_of(picture, LV_RED), pixels_of(picture, RV_BLUE)
    assert rv[:, 1].mean() < lv[:, 1].mean()
    heart = np.vstack([lv, rv])
    np.testing.assert_allclose((heart.min(axis=0) + heart.max(axis=0)) / 2 / picture.shape[:2], 0.5, atol=0.12)
    assert len(pixels_of(chart_picture(result.node("chart")), BAND)) > 2000
    assert Nodes.nodesOfClass("vtkMRMLPlotViewNode")[0].GetPlotChartNodeID() == result.node("chart").GetID()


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


def test_only_what_is_synthetic_is_marked_wherever_it_is_shown(app):
    volume = scenes.choose(app, phantom_cine())
    result = scenes.synthesize(app)
    real, layers = app.view("Green"), app.view("Green").logic.GetSliceCompositeNode()
    assert not is_marked(real.picture()) and is_grey_below_the_mark(real.picture())
    copy = slicer.vtkSlicerVolumesLogic.CloneVolume(app.scene, result.proxy("cine"), "Copy")
    layers.SetForegroundVolumeID(copy.GetID())
    assert is_marked(real.picture())
    layers.SetForegroundVolumeID(volume.GetID())
    assert not is_marked(real.picture())
    app.ui.motionComboBox.currentIndex = 1
    assert is_marked(real.picture())
    app.ui.motionComboBox.currentIndex = 0
    result.display("segmentation").RemoveAllViewNodeIDs()
    assert is_marked(real.picture())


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
