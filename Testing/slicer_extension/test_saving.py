"""Saved scenes and exports."""

import json

import numpy as np
import pytest
import slicer
from PhaseFlowSlicerLib import Nodes, SceneFormat
from PhaseFlowSlicerLib.Origin import isSynthetic
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.SelfTest import resampled

from PhaseFlowCore import read_stack
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import FRAMES, export, phantom, phantom_cine, reopen


def test_a_scene_reopens_whole_with_its_choices(app, tmp_path):
    scenes.choose(app, phantom_cine(), name='Hërz; 50% <a> "b"')
    app.ui.pathologyComboBox.currentIndex, app.ui.heartRateSpinBox.value = 3, 72
    app.ui.modelPathLineEdit.currentPath = ""
    result = scenes.synthesize(app)
    app.ui.motionComboBox.currentIndex = 1
    before, figures, names = beatOf(result), app.ui.measurementsLabel.text, [n.GetName() for n in result.nodes()]

    reopen(app, tmp_path / "scene.mrb")
    result, ui = app.logic.result(), app.ui
    assert result.browser.GetAttribute("PhaseFlow.FormatVersion") == "3"
    assert not any("$type" in result.browser.GetAttribute(name) for name in result.browser.GetAttributeNames())
    assert (ui.measurementsLabel.text, [node.GetName() for node in result.nodes()]) == (figures, names)
    assert (ui.pathologyComboBox.currentIndex, ui.heartRateSpinBox.value, ui.motionComboBox.currentIndex) == (3, 72, 1)
    assert app.logic.choices().input is result.node("input") is not None
    assert len(scenes.offered(ui.inputSelector)) == 1

    after = beatOf(result)
    np.testing.assert_array_equal(after.cine, before.cine, strict=True)
    np.testing.assert_array_equal(after.labels, before.labels)
    assert after.record.cells.tobytes() == before.record.cells.tobytes() and after.fingerprint == before.fingerprint
    np.testing.assert_array_equal(after.strain.radial, before.strain.radial)
    np.testing.assert_array_equal(after.wall.centres, before.wall.centres)
    np.testing.assert_allclose(after.curves.lv_band, before.curves.lv_band, rtol=1e-5)
    result.browser.SetSelectedItemNumber(es := before.summary["es_frame"])
    assert isSynthetic(result.proxy("cine")) and result.display("displacement").GetVisibility()
    assert slicer.util.arrayFromTableColumn(result.proxy("marker"), "Time (s)")[0] == pytest.approx(es / 7.2, abs=1e-4)
    frames = np.stack([scenes.voxels(item) for item in Nodes.itemsOf(result.node("cine"))], axis=3) / 1
    moved = resampled(Nodes.itemsOf(result.node("cine"))[0], result.proxy("displacement"))
    error, change = (np.abs(image - frames[..., es])[:, :, 2:-2].sum() for image in (moved, frames[..., 0]))
    assert error < 0.5 * change

    ui.efSlider.value = 30
    app.settle()
    assert app.logic.result() == result and result.summary["ef_percent"] == pytest.approx(30, abs=1)


def test_adding_a_scene_file_keeps_the_choices(app):
    volume, mask = scenes.choose(app), Nodes.addNode("vtkMRMLSegmentationNode", "Corrected")
    app.ui.maskSelector.setCurrentNode(mask)
    app.ui.efSlider.value = 20
    app.scene.StartState(app.scene.ImportState)
    Nodes.addNode("vtkMRMLScalarVolumeNode", "From the file")
    app.scene.EndState(app.scene.ImportState)
    app.settle()
    choices = app.logic.choices()
    assert (choices.input, choices.mask, choices.ef) == (volume, mask, 20)
    assert (app.ui.inputSelector.currentText, app.ui.maskSelector.currentNode()) == ("Heart", mask)


def test_a_scene_from_a_newer_version_is_left_alone_and_says_so(app):
    browser, parameters = Nodes.addNode("vtkMRMLSequenceBrowserNode", "Later"), app.logic.getParameterNode()
    for node in (browser, parameters):
        node.SetAttribute(SceneFormat.VERSION_ATTRIBUTE, str(SceneFormat.VERSION + 1))
    parameters.SetParameter("ef", "a form that is yet to be invented")
    app.widget.enter()
    assert "newer PhaseFlow" in app.ui.errorLabel.text and not app.ui.resultSection.visible
    assert parameters.GetParameter("ef") == "a form that is yet to be invented"


def test_the_export_is_what_is_shown_and_needs_no_input(app, tmp_path):
    volume = scenes.choose(app)
    result = scenes.synthesize(app)
    Nodes.removeNodes([volume])
    app.ui.mp4CheckBox.checked = app.ui.meshCheckBox.checked = True
    folder = export(app, tmp_path)
    app.ui.mp4CheckBox.checked = app.ui.meshCheckBox.checked = False

    assert (folder / "preview.mp4").stat().st_size > 0 and not (folder / "dicom").exists()
    assert result.summary.items() <= json.loads((folder / "summary.json").read_text()).items()
    cine, labels = read_stack(folder / "cine.seq.nrrd"), read_stack(folder / "labels.nii.gz")
    np.testing.assert_allclose(cine.affine, phantom().stack.affine, atol=1e-4)
    for frame in range(FRAMES):
        result.browser.SetSelectedItemNumber(frame)
        np.testing.assert_array_equal(cine.voxels[..., frame], scenes.voxels(result.proxy("cine")))
        np.testing.assert_array_equal(labels.voxels[..., frame], scenes.shown_labels(result))
    field = slicer.modules.sequences.logic().AddSequence(str(folder / "displacement.seq.nrrd"))
    first = result.node("cine").GetNthDataNode(0)
    ours, theirs = (resampled(first, each.GetNthDataNode(2)) for each in (result.node("displacement"), field))
    np.testing.assert_allclose(ours, theirs, atol=1)
    meshes = slicer.modules.sequences.logic().AddSequence(str(folder / "meshes" / "lv_cavity.seq.mrb"))
    assert meshes.GetNumberOfDataNodes() == FRAMES and "SYNTHETIC" in meshes.GetNthDataNode(1).GetName()
    surfaces = (each.GetNthDataNode(0).GetPolyData() for each in (meshes, result.node("endocardium")))
    np.testing.assert_allclose(*(surface.GetBounds() for surface in surfaces), atol=3)
    assert export(app, tmp_path).name == "synthetic-heartbeat-2"


def test_a_scene_opened_into_itself_and_another_gives_each_result_its_own_nodes(app, tmp_path):
    scenes.choose(app, name="First", frames=3)
    first = scenes.synthesize(app)
    labels, path = first.edLabels().voxels, tmp_path / "first.mrb"
    assert app.scene.WriteToMRB(str(path))
    for each in (path, scenes.released_scene(tmp_path, "0.1")):
        assert app.scene.ReadFromMRB(str(each), False)
        app.settle()
    results = Result.all()
    nodes = [node for result in results for node in (*result.nodes(), result.node("input"))]
    assert len(results) == 3 and len(set(nodes)) == len(nodes) and app.logic.result() == results[2]
    assert len(Nodes.nodesOfClass("vtkMRMLSegmentationNode")) == 3 and len(scenes.offered(app.ui.inputSelector)) == 3
    assert [result.display("endocardium").GetVisibility() for result in results] == [False, False, True]
    for result in results:
        app.logic.show(result)
        result.browser.SetSelectedItemNumber(1)
        stored = result.node("cine").GetNthDataNode(1)
        np.testing.assert_array_equal(scenes.voxels(result.proxy("cine")), scenes.voxels(stored))
    np.testing.assert_array_equal(first.edLabels().voxels, labels)
