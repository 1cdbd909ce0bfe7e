"""The DICOM Segmentations and the structured report, read back by highdicom, and a Segmentation as a mask."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.masks import fitted_masks, read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.metrics.ventricles import MEASUREMENTS
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.imaging.made_dicom import enhanced, images_of, make_series, save, series_per_slice
from Testing.results.known_results import gap, known_result, small_beat, without_drawing

FILES = ("seg/ed.dcm", "seg/es.dcm", "sr.dcm")
# The pixels of one image are no whole number of bytes.
BEAT = small_beat(4, (47, 41, 5))
VOXELS = BEAT.cine.voxels.clip(0).astype(np.uint16)


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    without_drawing(monkeypatch)


def from_dicom(folder, series, job="measure", cells=(), **options):
    cine = read_stack(save(folder / "study", series))
    result = known_result(job, cells, beat=BEAT, **options)
    return replace(result, cine=cine.voxels, ed=cine.frame(0), dicom_sources={"input": cine.dicom_source})


def references(segmentation):
    frames = segmentation.PerFrameFunctionalGroupsSequence
    return [source for frame in frames for item in frame.DerivationImageSequence for source in item.SourceImageSequence]


def as_mask(path, result):
    return fitted_masks(read_mask(path), result.ed).labels[0]


def numbers(path):
    """Return each group's name, with the code, unit, value and derivation of each of its measurements."""
    return {
        group.tracking_identifier: [
            (one.name.value, one.unit.value, one.value, one.derivation.meaning) for one in group.get_measurements()
        ]
        for group in hd.sr.srread(path).content.get_image_measurement_groups()
    }


def test_each_segmentation_lies_on_the_scanners_images_even_with_a_series_for_each_slice(tmp_path, capfd):
    series = series_per_slice(VOXELS, PatientSex="U", PatientName="Jane Müller")
    result = from_dicom(tmp_path, series)
    result.save(out := tmp_path / "out", exports=["seg", "sr"])
    assert not (out / "dicom").exists() and not capfd.readouterr().err
    for name, frame in {"ed": 0, "es": result.summary["es_frame"]}.items():
        segmentation, images = hd.seg.segread(out / f"seg/{name}.dcm"), [phases[frame] for phases in series]
        uids = [image.SOPInstanceUID for image in images]
        pixels = segmentation.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
        assert np.array_equal((pixels @ [LV, MYOCARDIUM, RV]).T, result.labels[..., frame])
        assert [item.SeriesInstanceUID for item in segmentation.ReferencedSeriesSequence] == [
            image.SeriesInstanceUID for image in images
        ]
        assert segmentation.FrameOfReferenceUID == "2.25.2" and segmentation.SeriesDescription.startswith("MEASURED")
        assert np.array_equal(as_mask(out / f"seg/{name}.dcm", result), result.labels[..., frame])
    for dataset in (pydicom.dcmread(out / name) for name in FILES):
        assert (dataset.PatientName, dataset.PatientID, dataset.StudyInstanceUID) == ("Jane Müller", "ID4711", "2.25.1")
    assert ("8811-2", "%", result.summary["ef_percent"], "Measured") in numbers(out / "sr.dcm")[
        "Left ventricle, measured"
    ]
    # A study that holds these objects beside its images is read as before.
    shutil.copytree(out, tmp_path / "study" / "derived")
    assert np.array_equal(read_stack(tmp_path / "study").voxels, VOXELS)


def test_an_enhanced_file_is_referred_to_by_frame_and_a_gap_refers_to_nothing(tmp_path):
    [[source]] = series = enhanced(make_series(VOXELS))
    result = from_dicom(tmp_path, series, cells=[((2, 0), gap("measure"))])
    result.save(tmp_path / "out", exports="seg")
    segmentation = pydicom.dcmread(tmp_path / "out/seg/ed.dcm")
    shown = {source.pixel_array[item.ReferencedFrameNumber - 1].tobytes() for item in references(segmentation)}
    labelled = [index for index in (0, 1, 3, 4) if result.labels[:, :, index, 0].any()]
    assert shown == {VOXELS[:, :, index, 0].T.tobytes() for index in labelled}
    assert segmentation.SegmentSequence[0].SegmentLabel == "LV cavity (partly predicted)"


def test_a_synthesized_es_is_marked_and_lies_on_the_exported_synthetic_images(tmp_path):
    result = from_dicom(tmp_path, series := make_series(VOXELS), "synthesize")
    result.save(out := tmp_path / "out", exports="sr")
    assert not (out / "dicom").exists()
    result.save(out, exports="seg")
    assert json.loads((out / "summary.json").read_text())["exports"] == ["dicom", "seg", "sr"]
    ed, es, report = (pydicom.dcmread(out / name) for name in FILES)
    exported = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, (out / "dicom").iterdir())}
    assert {item.ReferencedSOPInstanceUID for item in references(ed)} <= {row[0].SOPInstanceUID for row in series}
    assert {exported[item.ReferencedSOPInstanceUID].ImageType[3] for item in references(es)} == {"SYNTHETIC"}
    assert [each.SeriesDescription.split()[0] for each in (ed, es, report)] == ["MEASURED", "SYNTHETIC", "SYNTHETIC"]
    assert es.SegmentSequence[2].SegmentLabel == "RV cavity (predicted)"
    groups, summary = numbers(out / "sr.dcm"), result.summary
    assert ("8821-1", "ml", summary["edv_ml"], "Measured") in groups["Left ventricle, measured"]
    assert ("8818-7", "%", summary["rv_ef_percent"], "Estimated") in groups["Right ventricle, predicted"]


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
def test_without_dicom_the_objects_are_valid_in_the_exported_study_and_hold_every_measurement(tmp_path):
    values = {key: 1.5 + number for number, key in enumerate(MEASUREMENTS)}
    result = known_result(beat=BEAT, summary=values | {"sources": dict.fromkeys(values, "predicted")})
    # The slices lie along the first axis, and the grid is mirrored.
    ed = replace(result.ed, voxels=result.ed.voxels.T, affine=result.ed.affine[:, [2, 1, 0, 3]], chosen_slice_axis=0)
    result = replace(result, ed=ed, cine=result.cine.swapaxes(0, 2), labels=result.labels.swapaxes(0, 2))
    result.save(tmp_path, exports=["seg", "sr"])
    files = [*(tmp_path / name for name in FILES), next((tmp_path / "dicom").iterdir())]
    for command in (*(["dciodvfy", file] for file in files[:3]), ["dcentvfy", *files]):
        assert "Error" not in subprocess.run(command, capture_output=True, text=True).stderr
    assert len({(each.StudyInstanceUID, each.PatientID) for each in map(pydicom.dcmread, files)}) == 1
    assert sorted(row[2] for rows in numbers(files[2]).values() for row in rows) == list(values.values())
    assert np.array_equal(as_mask(files[0], result), result.labels[..., 0])


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    for export in ("seg", "sr"):
        with pytest.raises(InputError, match=r'pip install -e ".*\[dicom\]"'):
            known_result().save(tmp_path / "out", exports=export)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_programs_segmentation_is_a_mask(tmp_path, monkeypatch, kind):
    blank = dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"))
    result = from_dicom(tmp_path, series := make_series(VOXELS, **blank))
    labels, code = result.labels[..., 0].copy(), hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    labels[:, :, 2] = 0
    segments = [hd.seg.SegmentDescription(number, f"Segment {number}", code, code, "MANUAL") for number in (1, 2, 3)]
    masks = labels.T[..., None] == [MYOCARDIUM, RV, LV]
    made = hd.seg.Segmentation([row[0] for row in series], masks, kind, segments, "2.25.8", 1, "2.25.9", 1, *"abcd")
    made.save_as(path := tmp_path / "mask")
    monkeypatch.setitem(sys.modules, "highdicom", None)
    assert np.array_equal(as_mask(path, result), labels)

    frames = made.PerFrameFunctionalGroupsSequence
    frames[1].PlanePositionSequence = frames[0].PlanePositionSequence
    made.save_as(tmp_path / "phases")
    (tmp_path / "short").write_bytes(path.read_bytes()[:-200])
    images_of(series)[0].save_as(tmp_path / "image", enforce_file_format=True)
    for name, cause in {"phases": "several frames", "short": "truncated", "image": "no Segmentation"}.items():
        with pytest.raises(InputError, match=cause):
            read_mask(tmp_path / name)
