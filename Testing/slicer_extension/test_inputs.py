"""Whatever form an image has in the scene, the engine gets the same voxels at the same place."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Input.Source import readSource
from PhaseFlowSlicerLib.Worker import Protocol
from scipy.spatial.transform import Rotation

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.dicom import MultiVolume
from Testing.slicer_extension.scenes import FRAMES, phantom, phantom_cine


def assert_same_in_world(image, expected):
    if image.affine[:3, 2] @ expected.affine[:3, 2] < 0:
        flip = np.diag([1.0, 1, -1, 1])
        flip[2, 3] = image.voxels.shape[2] - 1
        image = type(image)(image.voxels[:, :, ::-1], image.affine @ flip)
    np.testing.assert_array_equal(image.voxels, expected.voxels, strict=True)
    np.testing.assert_allclose(image.affine, expected.affine, atol=1e-3)


def cine_volumes():
    return [Arrays.makeVolume(frame, phantom_cine().affine) for frame in np.moveaxis(phantom_cine().voxels, 3, 0)]


def add_slice_sequences(indices=range(10)):
    return {index: scenes.add_sequence(f"s{index}", scenes.slice_frames(phantom_cine(), index)) for index in indices}


def test_a_volume_keeps_its_voxels_and_place(app):
    assert_same_in_world(readSource(scenes.choose(app)).image, phantom().stack)


@pytest.mark.parametrize("is_cine", [False, True])
def test_what_a_file_stated_reaches_the_engine_also_from_a_reopened_scene(app, tmp_path, is_cine):
    acquired, triggers = np.ones((10, FRAMES), bool), np.arange(10.0 * FRAMES).reshape(10, FRAMES)
    acquired[2, 1] = acquired[3] = False
    stated = {"heart_rate": 66.0, "height_cm": 171.0, "weight_kg": 80.0, "interpolated": (3,), "resampled": (1,)}
    stated["notices"] = (Notice("slices_interpolated", "A word.", (3,)),)
    given = replace(phantom_cine(), acquired=acquired, triggers_ms=triggers, **stated)
    given = replace(given, covers=0.9, frame_interval_s=0.136) if is_cine else replace(given.frame(0), trigger_ms=12.0)
    scenes.choose(app, given)
    scenes.reopen(app, tmp_path / "scene.mrb")  # which reverses the slices
    Protocol.send(tmp_path / "message.npz", {"image": readSource(app.logic.choices().input).image})
    image = Protocol.receive(tmp_path / "message.npz")["image"]
    np.testing.assert_allclose(image.affine, given.affine, atol=1e-3)
    assert Inputs(replace(image, affine=given.affine)).digests == Inputs(given).digests


@pytest.mark.parametrize("chosen", ["proxy", "sequence", "sequence without a browser"])
def test_a_dicom_sequence_gives_its_cine_and_its_heart_rate(app, chosen):
    sequence = scenes.add_sequence("Cine", cine_volumes(), browser="without" not in chosen)
    sequence.SetAttribute("MultiVolume.FrameLabels", "0.0,125.0,250.0,375.0,500.0,625.0")
    sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    image = readSource(Nodes.proxyOf(sequence) if chosen == "proxy" else sequence).image
    assert_same_in_world(image, phantom_cine())
    assert (image.heart_rate, image.frame_interval_s) == (80, 0.125)


def test_frame_numbers_give_no_heart_rate(app):
    image = readSource(scenes.add_sequence("Cine", cine_volumes())).image
    assert image.heart_rate is None and image.triggers_ms is None


def test_a_multivolume_gives_its_cine(app):
    node = app.scene.AddNode(MultiVolume().holding(phantom_cine().voxels, phantom_cine().affine))
    assert_same_in_world(readSource(node).image, phantom_cine())


def test_single_slice_sequences_are_stacked_by_position_without_other_views(app):
    sequences = add_slice_sequences([4, 9, 0, 7, 1, 3, 8, 2, 6, 5])
    long_axis = phantom_cine().affine[:, [0, 2, 1, 3]]
    scenes.add_sequence("Long axis", [Arrays.makeVolume(phantom_cine().voxels[:, :, [0], 0], long_axis)] * FRAMES)
    image = readSource(Nodes.proxyOf(sequences[3])).image
    assert_same_in_world(image, phantom_cine())
    assert image.warnings == ("10 slices were stacked by their position, 10.0 mm apart.",)


def test_one_sequence_of_every_image_is_sorted_by_position_and_trigger_time(app):
    volumes = []
    for index in range(10):
        for phase, volume in enumerate(scenes.slice_frames(phantom_cine(), index)):
            volume.SetAttribute("DICOM.triggerTime", str(200 * phase))
            volumes.append(volume)
    image = readSource(scenes.add_sequence("Images", np.random.default_rng(0).permutation(np.array(volumes)))).image
    assert_same_in_world(image, phantom_cine())
    assert image.heart_rate == 50 and image.acquired is None
    np.testing.assert_array_equal(image.triggers_ms, np.tile(200 * np.arange(FRAMES), (10, 1)))
    app.settle()
    scenes.pick(app.ui.inputSelector, "Images")
    assert app.ui.edFrameSpinBox.maximum == FRAMES - 1


def test_slices_of_another_study_are_never_merged(app):
    hierarchy, sequences = app.scene.GetSubjectHierarchyNode(), add_slice_sequences()
    studies = [hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), name) for name in "AB"]
    for index, sequence in sequences.items():
        hierarchy.CreateItem(studies[index >= 6], Nodes.proxyOf(sequence))
    assert readSource(sequences[0]).image.voxels.shape[2] == 6


def test_two_cines_of_one_slice_and_of_no_known_study_may_be_two_patients(app):
    for name in "AB":
        scenes.add_sequence(name, scenes.slice_frames(phantom_cine(), 4))
    app.settle()
    assert scenes.offered(app.ui.inputSelector)[1:] == ["A", "B"]


def test_a_missing_a_repeated_and_a_short_slice_are_made_up_for_and_never_count_as_acquired(app):
    cine, sequences = phantom_cine(), add_slice_sequences([0, 1, 2, 3, 5, 6, 7, 8])
    scenes.add_sequence("Repeat of 2", scenes.slice_frames(cine, 2, phases=[1] * FRAMES))
    scenes.add_sequence("Short", scenes.slice_frames(cine, 9, phases=range(FRAMES - 1)))
    hierarchy = app.scene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "Study")
    for volume in Nodes.nodesOfClass("vtkMRMLScalarVolumeNode"):
        hierarchy.CreateItem(study, volume)
    image = readSource(sequences[0]).image
    stack = image.voxels if image.affine[:3, 2] @ cine.affine[:3, 2] > 0 else image.voxels[:, :, ::-1]
    assert stack.shape == cine.voxels.shape
    np.testing.assert_array_equal(stack[:, :, 2, 0], cine.voxels[:, :, 2, 1])
    np.testing.assert_allclose(stack[:, :, 4], cine.voxels[:, :, [3, 5]].mean(axis=2), atol=0.51)
    assert all(words in " ".join(image.warnings) for words in ("loaded twice", "5 to 6 phases", "interpolated"))
    step = 1 if stack is image.voxels else -1
    assert image.acquired[::step].sum(1).tolist() == [6, 6, 6, 6, 0, 6, 6, 6, 6, 5]
    assert image.interpolated == (range(10)[::step][4],)


@pytest.mark.parametrize("image", [phantom, phantom_cine])
def test_linear_parent_transforms_move_the_image_and_leave_its_voxels(app, image):
    image = getattr(image(), "stack", image())
    volume, inner, outer = scenes.choose(app, image), np.diag([1.1, 1.1, 1.1, 1]), np.eye(4)
    outer[:3, :3], outer[:3, 3] = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix(), (10, -20, 30)
    parent = scenes.add_linear_transform(inner)
    parent.SetAndObserveTransformNodeID(scenes.add_linear_transform(outer).GetID())
    volume.SetAndObserveTransformNodeID(parent.GetID())
    assert_same_in_world(readSource(volume).image, type(image)(image.voxels, outer @ inner @ image.affine))


def test_a_warping_parent_transform_is_applied_and_reported(app):
    volume, stack = scenes.choose(app), phantom().stack
    corners = np.random.default_rng(0).uniform(-200, 200, (8, 3))
    shift, warp = 4 * stack.affine[:3, 0], vtk.vtkThinPlateSplineTransform()
    for setter, points in ((warp.SetSourceLandmarks, corners), (warp.SetTargetLandmarks, corners + shift)):
        landmarks = vtk.vtkPoints()
        for point in points:
            landmarks.InsertNextPoint(point)
        setter(landmarks)
    warp.SetBasisToR()
    parent = Nodes.addNode("vtkMRMLTransformNode", "Warp")
    parent.SetAndObserveTransformToParent(warp)
    volume.SetAndObserveTransformNodeID(parent.GetID())
    image = readSource(volume).image
    index = np.rint(np.linalg.solve(image.affine, stack.affine @ [54, 40, 5, 1])).astype(int)
    moved = image.voxels[index[0] : index[0] + 20, index[1] : index[1] + 20, index[2]]
    np.testing.assert_allclose(moved, stack.voxels[50:70, 40:60, 5], atol=2)
    assert image.notices[0].code == "input_resampled" and len(image.resampled) == image.voxels.shape[2]


def test_what_is_no_cine_is_refused_by_name(app):
    moving = cine_volumes()
    moving[2].SetOrigin(0, 0, 0)
    for node, cause in (
        (Nodes.addNode("vtkMRMLScalarVolumeNode", "Empty"), "holds no grey-scale image"),
        (Nodes.addNode("vtkMRMLSequenceNode", "No frames"), "holds no grey-scale image"),
        (scenes.add_sequence("Tables", [slicer.vtkMRMLTableNode()]), "holds no grey-scale image"),
        (scenes.add_sequence("Moving", moving), "do not share one position"),
    ):
        with pytest.raises(InputError, match=f"“{node.GetName()}”.*{cause}"):
            readSource(node)


def test_each_cine_is_offered_once_and_nothing_else_is(app):
    Nodes.proxyOf(scenes.add_sequence("Browsed", cine_volumes())).SetName("Its proxy")
    scenes.add_sequence("Bare", cine_volumes(), browser=False)
    scenes.add_sequence("Tables", [slicer.vtkMRMLTableNode()])
    Nodes.addNode("vtkMRMLLabelMapVolumeNode", "Labels")
    app.settle()
    assert scenes.offered(app.ui.inputSelector)[1:] == ["Browsed", "Bare"]


def test_the_load_button_reads_a_4d_nifti_and_chooses_it(app, tmp_path):
    cine = phantom_cine()
    app.dialogs.path = str(tmp_path / "心 cine.v2.nii.gz")
    write_nifti(app.dialogs.path, cine.voxels, cine.affine, frame_interval_s=0.125, synthetic=False)
    app.click("loadFileButton")
    source = readSource(app.logic.choices().input)
    assert_same_in_world(source.image, cine)
    assert (source.name, source.image.heart_rate) == ("心 cine.v2", 80)
    assert app.ui.edFrameSpinBox.enabled and app.ui.edFrameSpinBox.maximum == FRAMES - 1


def test_the_load_button_names_a_damaged_file(app, tmp_path):
    app.dialogs.path = str(tmp_path / "cut.nii.gz")
    (tmp_path / "cut.nii.gz").write_bytes(b"\x1f\x8b")
    before = scenes.node_ids(app)
    app.click("loadFileButton")
    assert "cut.nii.gz" in app.ui.errorLabel.text
    assert scenes.node_ids(app) == before


def test_opening_the_module_takes_the_image_in_the_red_view(app):
    app.scene.RemoveNode(app.logic.getParameterNode())  # as before the module's first use
    volume = scenes.show_loaded(
        app, app.scene.AddNode(Arrays.makeVolume(phantom().stack.voxels, phantom().stack.affine))
    )
    assert app.scene.GetFirstNodeByClass("vtkMRMLScriptedModuleNode") is None
    app.widget.enter()
    assert app.logic.choices().input is volume and app.ui.synthesizeButton.enabled
