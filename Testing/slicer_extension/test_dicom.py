"""Studies as Slicer's DICOM module loads them."""

from functools import cache

import numpy as np
import pydicom
import pytest
import slicer
from PhaseFlowSlicerLib import Arrays, Nodes
from PhaseFlowSlicerLib.Display import SliceLines
from PhaseFlowSlicerLib.Input.Source import readSource
from PhaseFlowSlicerLib.Output.ReadingBack import labelsAt
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Setup import Requirements
from PhaseFlowSlicerLib.Tasks import wait

from PhaseFlowCore import read_stack
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.vocabulary import LV
from Testing.imaging.made_dicom import LONG_AXIS, make_series, save, series_per_slice
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness import dicom

STACK = "sax, series 5-14 (10 slices, 4 phases)"


@cache
def heart():
    return make_phantom_cine(frames=4, size=(140, 120, 10), spacing=(1.25, 1.5, 10)).cine.voxels.astype("u2")


def four_chambers(**attributes):
    return make_series(heart()[:, :, :1], number=40, directions=LONG_AXIS, SeriesDescription="4ch", **attributes)


def whole_study(folder, **attributes):
    return save(folder, series_per_slice(heart(), SeriesDescription="sax", **attributes) + four_chambers(**attributes))


@pytest.fixture(autouse=True)
def database(monkeypatch):
    monkeypatch.setattr(slicer, "dicomDatabase", dicom.Database(), raising=False)


def test_a_loaded_stack_is_shown_in_its_own_plane(app, tmp_path):
    dicom.load(app, save(tmp_path / "study", series_per_slice(heart(), SeriesDescription="sax")))
    normal = slicer.util.arrayFromVTKMatrix(app.view("Red").logic.GetSliceNode().GetSliceToRAS())[:3, 2]
    np.testing.assert_allclose(normal @ Arrays.affineOf(scenes.shown_in(app))[:3, :2], 0, atol=1e-4)


def test_a_study_with_a_series_for_each_slice_is_offered_and_read_as_the_command_line_does(app, tmp_path):
    folder = whole_study(tmp_path / "study", PatientSize=1.7, PatientWeight=65, StudyDate="20240131")
    dicom.load(app, folder)
    assert scenes.shown_in(app).GetName().endswith(": sax"), "the long-axis view was loaded last"
    assert scenes.offered(app.ui.inputSelector) == [STACK] == [app.ui.inputSelector.currentText]
    assert app.ui.patientLabel.text == "Müller Jane, ID ID4711, 2024-01-31" and app.ui.edFrameSpinBox.maximum == 3
    image, expected = wait(app.logic.read(app.logic.choices())).image, read_stack(folder)
    np.testing.assert_array_equal(image.voxels, expected.voxels)
    assert (image.heart_rate, image.height_cm, image.weight_kg) == (75, 170, 65)

    app.ui.edFrameSpinBox.value = 3
    result, hierarchy = scenes.synthesize(app), app.scene.GetSubjectHierarchyNode()
    assert scenes.voxels(result.proxy("cine")).shape[2] == 10 and result.summary["ed_frame"] == 3
    assert hierarchy.GetItemLevel(hierarchy.GetItemParent(result.folder())) == "Study"
    assert "Müller" in app.ui.resultSelector.currentText
    kept = [result.browser.GetAttribute(name) for name in result.browser.GetAttributeNames()]
    assert not any("ID4711" in text for text in (*kept, *(node.GetName() for node in result.nodes())))

    app.ui.segCheckBox.checked = app.ui.srCheckBox.checked = True
    exported = scenes.export(app, tmp_path) / "dicom"  # The predicted ES needs it.
    app.ui.segCheckBox.checked = app.ui.srCheckBox.checked = False
    sources = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, folder.iterdir())}
    for image in map(pydicom.dcmread, exported.iterdir()):
        source = sources[image.SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert image.StudyInstanceUID == source.StudyInstanceUID and source.TriggerTime == 600
        np.testing.assert_allclose(image.ImagePositionPatient, source.ImagePositionPatient, atol=1e-3)
    labels, report = (pydicom.dcmread(exported.parent / name) for name in ("seg/ed.dcm", "sr.dcm"))
    labelled = [series.ReferencedInstanceSequence[0] for series in labels.ReferencedSeriesSequence]
    assert [sources[item.ReferencedSOPInstanceUID].TriggerTime for item in labelled] == [600] * 10
    assert report.PatientID == "ID4711"

    dicom.load(app, exported)
    assert scenes.is_marked(app.view("Red").picture()) and "9001" in app.ui.inputSelector.currentText
    again = scenes.synthesize(app)
    assert (
        again.node("real") is None
        and "measured" not in app.ui.measurementsLabel.text
        and Result.all() == [result, again]
    )


def test_the_studys_long_axis_plays_in_step_with_the_slices_on_it_and_the_report_is_named_if_asked(app, tmp_path):
    app.click("loadDicomButton")
    assert app.module_shown == "DICOM"
    stack = series_per_slice(heart(), SeriesDescription="sax")
    across, down = np.reshape(stack[0][0].ImageOrientationPatient, (2, 3)).astype(float)
    first, last = (np.array(images[0].ImagePositionPatient, float) for images in (stack[0], stack[-1]))
    along = (last - first) / np.linalg.norm(last - first)
    # Twice as many phases, each as bright as its number.
    voxels = (heart()[:, :, :1, :1] // 8 + 1000 * np.arange(8)).astype("u2")
    [cut] = make_series(voxels, number=40, directions=np.array([across, along]), SeriesDescription="4ch")
    for phase, image in enumerate(cut):
        image.ImagePositionPatient, image.TriggerTime = list((first + 90 * down - 40 * along).round(4)), 100 * phase
    loaded = dicom.load(app, save(tmp_path / "study", [*stack, cut]))
    result, ui = scenes.run(app, "measure"), app.ui
    assert (
        scenes.offered(ui.longAxisSelector)
        == ["No long axis", "40: 4ch"]
        == ["No long axis", ui.longAxisSelector.currentText]
    )

    view = app.view("Yellow").logic.GetSliceNode()
    offset = view.GetSliceOffset()
    app.logic.goTo(result, 3, 6)
    app.logic.goToSegments(result, [14])
    assert scenes.shown_in(app, "Yellow") is result.proxy("longAxis") and view.GetSliceOffset() == offset
    assert scenes.voxels(result.proxy("longAxis")).min() // 1000 == 6
    lines, to_ras = SliceLines.linesIn(view), slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
    heights = [[result.sliceGrid().toNumber @ to_ras @ [*end, 0, 1] for end in line.ends] for line in lines]
    np.testing.assert_allclose(heights, np.repeat(np.arange(10), 2).reshape(10, 2), atol=1e-6)
    crowded = SliceLines.numberedLines([line._replace(ends=0.6 * line.ends) for line in lines])
    assert SliceLines.numberedLines(lines) == lines and [line.number for line in crowded] == [0, 2, 4, 6, 8]
    has_lv = (labelsAt(result, 3) == LV).any((0, 1))
    colours = [SliceLines.WITH_LV if has else SliceLines.WITHOUT_LV for has in has_lv]
    assert [line.colour for line in lines] == [*colours[:6], SliceLines.IN_RED_VIEW, *colours[7:]]
    assert not scenes.is_grey_below_the_mark(app.view("Yellow").picture())
    assert scenes.texts_in(app, "Yellow") == ["Real image"]

    assert ui.nameLineEdit.text == "Müller Jane, ID ID4711" and not ui.nameCheckBox.checked
    ui.nameCheckBox.checked = True
    folder = scenes.export(app, tmp_path)
    assert "Müller Jane" in (folder / "report.html").read_text("utf-8")
    assert "ID4711" not in (folder / "summary.json").read_text()

    Nodes.removeNodes(loaded)  # the harness cannot save a MultiVolume
    scenes.reopen(app, tmp_path / "scene.mrb")
    result = app.logic.result()
    app.logic.goTo(result, 1)
    assert scenes.voxels(scenes.shown_in(app, "Yellow")).min() // 1000 == 2
    scenes.pick(ui.longAxisSelector, "No long axis")
    assert scenes.shown_in(app, "Yellow") is result.proxy("cine") and result.node("longAxis") is None
    scenes.choose(app, name="Next")
    app.settle()
    assert (ui.nameLineEdit.text, ui.nameCheckBox.checked) == ("", False)


def test_the_panel_follows_a_new_study_but_not_another_view_of_the_same(app, tmp_path):
    dicom.load(app, save(tmp_path / "first", series_per_slice(heart(), SeriesDescription="sax")))
    result = scenes.synthesize(app)
    dicom.load(app, save(tmp_path / "more", four_chambers()))
    assert app.logic.result() == result and not result.display("endocardium").GetVisibility("vtkMRMLSliceNodeRed")

    dicom.load(app, whole_study(tmp_path / "second", PatientName="Other", PatientID="2", StudyInstanceUID="2.25.9"))
    assert app.logic.result() is None and app.ui.patientLabel.text == "Other, ID 2"
    assert scenes.offered(app.ui.inputSelector) == [f"{STACK} - Müller Jane, ID ID4711", f"{STACK} - Other, ID 2"]

    dicom.load(app, save(tmp_path / "third", four_chambers(PatientID="3", StudyInstanceUID="2.25.10")))
    assert not app.ui.synthesizeButton.enabled and "No short-axis MRI stack" in app.ui.statusLabel.text


def test_two_stacks_in_one_node_are_told_apart(app, tmp_path):
    turned = np.array([[0, 1, 0], [0, 0, 1.0]])
    series = make_series(heart()[:16, :16], SeriesDescription="sax")
    uid = series[0][0].SeriesInstanceUID
    more = make_series(heart()[:16, :16, :5], directions=turned, SeriesDescription="sax", SeriesInstanceUID=uid)
    for number, image in enumerate(image for phases in more for image in phases):
        image.InstanceNumber = 100 + number
    dicom.load(app, save(tmp_path, series + more))
    for name, slices in zip(scenes.offered(app.ui.inputSelector), (10, 5), strict=True):
        scenes.pick(app.ui.inputSelector, name)
        assert wait(app.logic.read(app.logic.choices())).image.voxels.shape[2:] == (slices, 4)


@pytest.mark.parametrize("why", ["no files", "no packages", "hardened"])
def test_where_the_files_cannot_be_used_multivolumes_are_stacked_by_their_place(app, tmp_path, monkeypatch, why):
    if why == "no packages":
        monkeypatch.setattr(Requirements, "FOR_DICOM", ("pydicom>=99",))
    app.window.hide()
    nodes = dicom.load(app, whole_study(tmp_path, PatientWeight=65))
    if why == "no files":
        slicer.dicomDatabase = dicom.Database()
    for node in nodes if why == "hardened" else ():
        node.SetOrigin(np.add(node.GetOrigin(), (30, 0, 0)))
    app.window.show()
    app.widget.enter()
    app.settle()
    assert app.ui.inputSelector.currentText == "5: sax and 9 more" and app.dialogs.questions == []
    image = readSource(app.logic.choices().input).image
    np.testing.assert_array_equal(image.voxels, heart())
    assert (image.heart_rate, image.weight_kg) == (75, None if why == "no files" else 65)
    assert image.triggers_ms.tolist() == [[0, 200, 400, 600]] * 10


def test_a_moved_image_refers_to_no_source(app, tmp_path):
    [volume] = dicom.load(app, save(tmp_path, make_series(heart()[:16, :16])))
    volume.SetAndObserveTransformNodeID(scenes.add_linear_transform(Arrays.shifted(np.eye(4), (5, 0, 0))).GetID())
    source = wait(app.logic.read(app.logic.choices()))
    assert source.instanceUIDs == () and source.image.affine[0, 3] == pytest.approx(
        read_stack(tmp_path).affine[0, 3] + 5
    )
