"""Our own files, loaded again by any of Slicer's ways, are known for synthetic."""

import slicer
from PhaseFlowSlicerLib import Nodes, Origin
from PhaseFlowSlicerLib.Input.Source import readSource

from PhaseFlowCore.imaging.nifti import write_nifti
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import is_marked, phantom


def add_sequence_file(path):
    sequence = slicer.modules.sequences.logic().AddSequence(str(path))
    Nodes.addNode("vtkMRMLSequenceBrowserNode", "Browser").SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return Nodes.proxyOf(sequence)


def test_an_exported_cine_is_marked_in_every_frame_and_never_measured(app, tmp_path):
    scenes.choose(app, frames=3)
    scenes.synthesize(app)
    folder = scenes.export(app, tmp_path)
    # The rate was assumed, so neither a copy of the sequence nor a file may state one.
    copy = app.scene.CopyNode(app.logic.result().node("cine"))
    assert (readSource(copy).image.heart_rate, readSource(copy).image.synthetic) == (None, True)
    assert "Time (s)" not in map(app.logic.result().node("volumes").GetColumnName, range(3))
    app.scene.RemoveNode(copy)
    app.click("removeButton")

    field = add_sequence_file(folder / "displacement.seq.nrrd")
    proxy = scenes.show_loaded(app, add_sequence_file(folder / "cine.seq.nrrd"))
    assert is_marked(app.view("Red").picture())
    Nodes.browserOfProxy(proxy).SelectNextItem()
    app.settle()
    assert is_marked(app.view("Red").picture()) and Origin.isSynthetic(field)
    assert not is_marked(app.view("3D").picture())
    app.view("Red").logic.GetSliceNode().SetSliceVisible(True)
    assert is_marked(app.view("3D").picture())

    app.dialogs.path = str(folder / "cine.nii.gz")
    app.click("loadFileButton")
    assert is_marked(app.view("Red").picture())
    result = scenes.synthesize(app)
    app.click("edButton")
    assert all(is_marked(app.view(name).picture()) for name in ("Red", "Green", "Yellow"))
    assert result.summary["warning_codes"].count("synthetic_input") == 1
    assert "measured" not in app.ui.measurementsLabel.text and "Real, measured" not in scenes.plotted(result)

    result = scenes.run(app, "measure")
    assert result.summary["heart_rate_source"] == "assumed" and result.summary["cardiac_output_l_min"] is None
    assert all(is_marked(app.view(name).picture()) for name in ("Red", "3D"))
    assert "measured" not in app.ui.measurementsLabel.text + app.ui.segmentLabel.text
    assert all(node.GetName().startswith("Synthetic") for node in (result.browser, *result.nodes()))


def test_add_data_keeps_the_mark_of_a_nifti_file_and_gives_a_real_one_none(app, tmp_path):
    for synthetic in (False, True):
        path = tmp_path / f"{synthetic}.nii.gz"
        write_nifti(path, phantom().stack.voxels, phantom().stack.affine, synthetic=synthetic)
        scenes.show_loaded(app, slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "Added"))
        assert is_marked(app.view("Red").picture()) == synthetic
    scenes.reopen(app, tmp_path / "scene.mrb")
    assert is_marked(app.view("Red").picture())
