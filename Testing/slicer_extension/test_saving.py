"""Saved scenes and exports."""

import json

import numpy as np
import pydicom
import pytest
import slicer
from PhaseFlowSlicerLib import Arrays, Nodes, SceneFormat
from PhaseFlowSlicerLib.Input.Source import isSynthetic, readSource
from PhaseFlowSlicerLib.SelfTest import resampled

from PhaseFlowCore import read_stack
from PhaseFlowCore.imaging.dicom_export import write_dicom_cine
from PhaseFlowCore.imaging.stack import Stack
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import FRAMES, export, phantom, phantom_cine


def reopen(app, path):
    assert app.scene.WriteToMRB(str(path))
    worker, app.logic._worker = app.logic._worker, None
    app.scene.Clear()
    assert app.scene.ReadFromMRB(str(path), False)  # as Add Data does, and a file dropped on the window
    app.logic._worker = worker
    app.settle()


def test_a_scene_reopens_whole_with_its_choices(app, tmp_path):
    scenes.choose(app, phantom_cine(), name='Hërz; 50% <a> "b"')
    app.ui.pathologyComboBox.currentIndex, app.ui.heartRateSpinBox.value = 3, 72
    app.ui.modelPathLineEdit.currentPath = ""
    result = scenes.synthesize(app)
    app.ui.motionComboBox.currentIndex = 1
    before, figures, names = result.synthesis(), app.ui.figuresLabel.text, [n.GetName() for n in result.nodes()]

    reopen(app, tmp_path / "scene.mrb")
    result, ui = app.logic.result(), app.ui
    assert result.browser.GetAttribute("PhaseFlow.FormatVersion") == "1"
    assert (ui.figuresLabel.text, [node.GetName() for node in result.nodes()]) == (figures, names)
    assert (ui.pathologyComboBox.currentIndex, ui.heartRateSpinBox.value, ui.motionComboBox.currentIndex) == (3, 72, 1)
    assert ui.inputSelector.currentNode() is result.node("input") is not None
    assert len(scenes.offered(ui.inputSelector)) == 1

    after = result.synthesis()
    order = slice(None, None, 1 if after.ed.affine[:3, 2] @ before.ed.affine[:3, 2] > 0 else -1)
    np.testing.assert_array_equal(after.cine[:, :, order], before.cine, strict=True)
    np.testing.assert_array_equal(after.labels[:, :, order], before.labels)
    np.testing.assert_allclose(after.curves.lv_band, before.curves.lv_band, rtol=1e-5)
    result.browser.SetSelectedItemNumber(es := before.summary["es_frame"])
    assert isSynthetic(result.proxy("cine")) and result.display("displacement").GetVisibility()
    assert slicer.util.arrayFromTableColumn(result.proxy("marker"), "Time (s)")[0] == pytest.approx(es / 7.2, abs=1e-4)
    moved, frames = resampled(Nodes.itemsOf(result.node("cine"))[0], result.proxy("displacement")), after.cine / 1
    assert np.abs(moved - frames[..., es]).sum() < 0.1 * np.abs(frames[..., 0] - frames[..., es]).sum()

    ui.efSlider.value = 30
    app.settle()
    assert app.logic.result() == result and result.summary["ef_percent"] == pytest.approx(30, abs=1)


def test_a_scene_reopens_on_the_result_that_was_shown(app, tmp_path):
    scenes.choose(app, frames=2)
    app.ui.keepEarlierCheckBox.checked = True
    scenes.synthesize(app)
    name = scenes.synthesize(app).browser.GetName()
    reopen(app, tmp_path / "scene.mrb")
    assert app.logic.result().browser.GetName() == app.ui.resultSelector.currentNode().GetName() == name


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
    assert (app.ui.inputSelector.currentNode(), app.ui.maskSelector.currentNode()) == (volume, mask)


def test_a_scene_from_a_newer_version_is_left_alone_and_says_so(app):
    browser, parameters = Nodes.addNode("vtkMRMLSequenceBrowserNode", "Later"), app.logic.getParameterNode()
    for node in (browser, parameters):
        node.SetAttribute(SceneFormat.VERSION_ATTRIBUTE, "2")
    parameters.SetParameter("ef", "a form that is yet to be invented")
    app.widget.enter()
    assert "newer PhaseFlow" in app.ui.errorLabel.text and not app.ui.resultSection.visible
    assert parameters.GetParameter("ef") == "a form that is yet to be invented"


def test_the_export_is_what_is_shown_and_needs_no_input(app, tmp_path):
    volume = scenes.choose(app)
    result = scenes.synthesize(app)
    Nodes.removeNodes([volume])
    app.ui.mp4CheckBox.checked = True
    folder = export(app, tmp_path)
    app.ui.mp4CheckBox.checked = False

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
    assert export(app, tmp_path).name == "synthetic-heartbeat-2"


def test_a_dicom_export_refers_to_the_series_in_slicers_database(app, tmp_path, monkeypatch):
    stack = phantom().stack
    write_dicom_cine(tmp_path / "source", stack.voxels[..., None], Stack(stack.voxels, stack.affine), heart_rate=66)
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in sorted(tmp_path.glob("source/*"))}
    monkeypatch.setattr(slicer, "dicomDatabase", scenes.DicomDatabase(headers), raising=False)
    volume = scenes.choose(app, frames=2)
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(header.SOPInstanceUID for header in headers.values()))
    assert scenes.synthesize(app).summary["heart_rate_bpm"] == 66

    app.ui.dicomCheckBox.checked = True
    folder = export(app, tmp_path)
    app.ui.dicomCheckBox.checked = False
    sources = {header.SOPInstanceUID: header for header in headers.values()}
    derived = [pydicom.dcmread(path) for path in folder.glob("dicom/*")]
    assert len(derived) == 20
    for image in derived:
        source = sources[image.SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert image.StudyInstanceUID == source.StudyInstanceUID
        np.testing.assert_allclose(image.ImagePositionPatient, source.ImagePositionPatient, atol=1e-3)

    volume.SetAndObserveTransformNodeID(scenes.add_linear_transform(Arrays.shifted(np.eye(4), (5, 0, 0))).GetID())
    assert readSource(volume).instanceUIDs == ()
