"""A segmentation as the ED mask."""

import numpy as np
import pytest
import shiboken6
import slicer
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Input.Mask import readMask
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation
from PhaseFlowSlicerLib.Panel.Panel import Panel

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.masks import fitted_masks
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.pythonqt import unwrap
from Testing.slicer_extension.scenes import phantom


def draw(volume, segments):
    node = Nodes.addNode("vtkMRMLSegmentationNode", "Drawn")
    for name, inside in segments.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.AddRepresentation("Binary labelmap", Arrays.makeLabelmap(inside.astype("u1"), Arrays.affineOf(volume)))
        node.GetSegmentation().AddSegment(segment)
    return node


@pytest.mark.parametrize(
    "segments",
    [
        {"Right ventricle": [RV], "Liver": [0], "LV epicardium": [LV, MYOCARDIUM], "LV": [LV]},
        {"Segment_1": [LV], "Segment_2": [MYOCARDIUM], "Segment_3": [RV]},
    ],
)
def test_segments_are_told_apart_by_name_or_by_anatomy(app, segments):
    stack, labels = phantom().stack, phantom().labels
    node = draw(scenes.choose(app), {name: np.isin(labels, values) for name, values in segments.items()})
    np.testing.assert_array_equal(fitted_masks(readMask(node, stack), stack).labels[0], labels)


def test_a_segment_that_was_joined_to_another_is_warned_of(app):
    labels = phantom().labels
    scar = (labels == MYOCARDIUM) & (np.arange(labels.shape[2]) == 4)
    node = draw(scenes.choose(app), {"LV": labels == LV, "Myocardium": (labels == MYOCARDIUM) & ~scar, "Scar": scar})
    assert [notice.code for notice in readMask(node, phantom().stack).notices] == ["mask_scar"]


def test_a_mask_follows_its_parent_transform(app):
    stack, shift = phantom().stack, np.eye(4)
    shift[:3, 3] = 3 * stack.affine[:3, 1]
    node = app.scene.AddNode(makeSegmentation(phantom().labels, stack.affine))
    node.SetAndObserveTransformNodeID(scenes.add_linear_transform(shift).GetID())
    np.testing.assert_array_equal(readMask(node, stack).voxels, np.roll(phantom().labels, 3, axis=1))


def test_an_empty_mask_and_one_of_another_image_are_refused(app):
    stack = phantom().stack
    elsewhere = makeSegmentation(phantom().labels, Arrays.shifted(stack.affine, (500, 0, 0)))
    for node in (app.scene.AddNode(elsewhere), Nodes.addNode("vtkMRMLSegmentationNode", "Empty")):
        with pytest.raises(InputError, match="empty or lies outside the image"):
            readMask(node, stack)


def test_a_result_keeps_its_mask_when_that_is_deleted_and_when_an_edit_is_undone(app):
    scenes.choose(app, frames=2)
    labels = phantom().labels
    mask = app.scene.AddNode(makeSegmentation(labels, phantom().stack.affine))
    app.ui.maskSelector.setCurrentNode(mask)
    result = scenes.synthesize(app)
    assert "Your mask was used." in app.ui.measurementsLabel.text
    with pytest.raises(InputError, match="moves with the beat"):
        readMask(result.proxy("segmentation"), phantom().stack)

    Nodes.removeNodes([mask])
    app.click("edButton")
    app.click("rvCheckBox")
    assert (result.edLabels().voxels != labels).any((0, 1)).sum() == 1
    app.click("undoButton")
    np.testing.assert_array_equal(result.edLabels().voxels, labels)


def test_quitting_stops_the_worker_though_the_banner_went_with_segment_editor(app, monkeypatch):
    panel, stopped = Panel(app.logic), []
    monkeypatch.setattr(app.logic, "stopWorker", lambda: stopped.append(True))
    shiboken6.delete(unwrap(panel.banner._widget))
    panel.cleanup()
    assert stopped
    shiboken6.delete(unwrap(panel.ui.statusLabel))  # its redraw is still waiting for the event loop
    with monkeypatch.context() as unloaded:
        unloaded.delattr(slicer.modules, "sequences")
        app.qt.processEvents()


def test_what_was_chosen_for_one_heart_is_not_used_on_the_next(app):
    scenes.choose(app)
    app.ui.maskSelector.setCurrentNode(Nodes.addNode("vtkMRMLSegmentationNode", "First patient"))
    app.ui.efSlider.value, app.ui.deviceComboBox.currentIndex = 20, 1
    scenes.choose(app, name="Second patient")
    choices = app.logic.choices()
    assert (choices.mask, choices.ef, choices.device) == (None, None, "cpu")


def test_deleting_the_mask_does_not_select_its_neighbour(app):
    scenes.choose(app)
    masks = [Nodes.addNode("vtkMRMLSegmentationNode", name) for name in "ABC"]
    app.ui.maskSelector.setCurrentNode(masks[1])
    app.scene.RemoveNode(masks[1])
    app.settle()
    assert app.logic.choices().mask is app.ui.maskSelector.currentNode() is None
