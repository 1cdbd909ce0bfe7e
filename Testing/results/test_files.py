"""What the files of a result hold."""

import csv
import errno
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import av
import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest

from PhaseFlowCore.errors import InputError, is_disk_full
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.preview import write_mp4
from PhaseFlowCore.vocabulary import LV
from Testing.results.known_results import gap, known_result, small_beat, without_drawing

IMAGE_FILES = ("cine.nii.gz", "labels.nii.gz", "cine.seq.nrrd", "labels.seq.nrrd", "dicom")


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    without_drawing(monkeypatch)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def column(path, name):
    return [row[name] for row in rows(path)]


def exported(folder, index, frame):
    return pydicom.dcmread(folder / "dicom" / f"slice{index:03}_frame{frame:03}.dcm")


def test_the_files_hold_the_result(tmp_path):
    result, folder = known_result(heart_rate=75), tmp_path / "new" / "Herz ü 心"
    result.save(str(folder), exports=["seq.nrrd", "MP4", "dicom"])
    cine, labels = nib.load(folder / "cine.nii.gz"), np.asarray(nib.load(folder / "labels.nii.gz").dataobj)
    assert np.array_equal(cine.dataobj, result.cine) and cine.get_data_dtype() == result.cine.dtype
    assert np.allclose(cine.affine, result.ed.affine, atol=1e-4)
    assert np.array_equal(read_stack(folder / "cine.seq.nrrd").voxels, result.cine)
    assert np.array_equal(read_stack(folder / "labels.seq.nrrd").voxels, result.labels)
    for name in IMAGE_FILES:
        assert (image := read_stack(folder / name)).heart_rate == pytest.approx(75) and image.synthetic
    counted = (labels == LV).sum(axis=(0, 1, 2)) * result.ed.voxel_volume_ml
    assert list(map(float, column(folder / "volumes.csv", "lv_ml"))) == pytest.approx(counted, abs=1e-3)
    for table in ("volumes.csv", "strain.csv"):
        assert list(map(float, column(folder / table, "time_s"))) == [0, 0.16, 0.32, 0.48, 0.64]
    with av.open(str(folder / "preview.mp4")) as movie:
        assert [frame.time for frame in movie.decode(video=0)] == pytest.approx(0.16 * np.arange(25))
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["format_version"] == 2 and result.summary.items() <= summary.items()


@pytest.mark.parametrize("job", ["synthesize", "complete"])
def test_an_assumed_heart_rate_is_written_into_no_image_file(tmp_path, job):
    known_result(job).save(tmp_path, exports=["seq.nrrd", "dicom"])
    for name in IMAGE_FILES:
        image = read_stack(tmp_path / name)
        assert (image.heart_rate, image.frame_interval_s, image.frame_count) == (None, None, 5)
    assert nrrd.read_header(str(tmp_path / "displacement.seq.nrrd"))["units"][-1] == ""
    assert not any(exported(tmp_path, 1, 3).get(name) for name in ("HeartRate", "NominalInterval", "TriggerTime"))
    assert set(column(tmp_path / "segments.csv", "time_to_peak_source")) == {"predicted"}
    assert set(column(tmp_path / "volumes.csv", "heart_rate_source")) == {"assumed"}
    assert set(column(tmp_path / "strain.csv", "time_s")) == {""}


@pytest.mark.parametrize("heart_rate", [52, None])
def test_an_acquired_image_keeps_its_own_trigger_time(tmp_path, heart_rate):
    es = {"origin": "acquired", "input": "es", "input_frame": 0, "labels": "model", "trigger_ms": 286}
    cells = [(np.s_[:, 0], {"trigger_ms": 8}), (np.s_[:, 2], es)]
    known_result(cells=cells, heart_rate=heart_rate).save(tmp_path, exports="dicom")
    images = [exported(tmp_path, 3, frame) for frame in range(5)]
    assert [image.ImageType[3] for image in images] == ["ACQUIRED", "SYNTHETIC", "ACQUIRED", "SYNTHETIC", "SYNTHETIC"]
    times = [image.TriggerTime for image in images]
    assert (times[0], times[2]) == (8, 286)
    assert times == (sorted(times) if heart_rate else [8, None, 286, None, None])


def test_the_stack_that_a_predicted_ed_came_from_is_exported_as_acquired(tmp_path):
    cells = [(np.s_[:, 0], {"origin": "predicted"}), (np.s_[:, 2], {"origin": "acquired", "labels": "model"})]
    result = known_result(cells=cells)
    replace(result, ed=replace(result.ed, synthetic=True)).save(tmp_path, exports="dicom")
    assert [exported(tmp_path, 0, frame).ImageType[3] for frame in (0, 2)] == ["SYNTHETIC", "ACQUIRED"]


def test_images_csv_is_the_record_and_the_export_agrees_with_it(tmp_path):
    repaired = {
        "origin": "repaired",
        "suspect": "shifted",
        "shift_mm": (1.5, -3, 0),
        "input_frame": 4,
        "trigger_ms": 31.5,
    }
    cells = [((1, 2), gap("complete", "blank")), ((3, 0), repaired), ((4, 1), {"suspect": "ghosted", "labels": "user"})]
    known_result("complete", cells).save(tmp_path, exports="dicom")
    table = {(int(row.pop("slice")), int(row.pop("frame"))): row for row in rows(tmp_path / "images.csv")}
    assert list(table) == list(np.ndindex(5, 5))
    assert ",".join(table[1, 2].values()) == "filled,false,input,2,,0.0000,0.0000,0.0000,blank,,predicted,true"
    assert ",".join(table[3, 0].values()) == "repaired,false,input,4,31.5000,1.5000,-3.0000,0.0000,,shifted,model,true"
    assert (
        table[4, 1].items() >= {"origin": "acquired", "is_real": "true", "suspect": "ghosted", "labels": "user"}.items()
    )
    for cell, row in table.items():
        assert (exported(tmp_path, *cell).ImageType[3] == "ACQUIRED") == (row["is_real"] == "true")


def test_strain_csv_has_each_segment_in_each_frame(tmp_path):
    known_result("complete", [((1, 3), gap("complete"))]).save(tmp_path)
    table = rows(tmp_path / "strain.csv")
    assert len(table[0]) == 3 + 2 * 17 and table[0]["global_circumferential_strain_percent"] == "0.0000"
    names = ("global_circumferential", "global_radial", "segment_16_circumferential", "segment_1_radial")
    assert [float(table[2][f"{name}_strain_percent"]) for name in names] == [-15, 40, -19, 41]
    assert [row["source"] == "measured" for row in table] == [True, True, True, False, True]


def test_segments_csv_compares_strain_at_es_and_thickening_with_normal_hearts(tmp_path):
    segments = (result := known_result("measure")).segments
    segments.es_circumferential_strain_percent[0], segments.thickening_percent[1] = -9, 19
    for values in (segments.circumferential_strain_percent, segments.thickening_percent):
        values[2] = np.nan
    result.save(tmp_path)
    assert column(tmp_path / "segments.csv", "outside_expected") == ["true", "true", "", *["false"] * 13]
    assert rows(tmp_path / "segments.csv")[0]["expected_thickening_percent"] == "20.0000"


def test_areas_an_interval_and_a_measured_curve_get_their_own_columns(tmp_path):
    lv = (result := known_result()).curves.lv
    replace(result, curves=replace(result.curves, unit="cm2", lv_band=np.stack([lv, lv]), measured_lv=lv)).save(
        tmp_path
    )
    sizes = [f"{name}_cm2" for name in ("lv", "rv", "myocardium", "lv_low", "lv_high", "measured_lv")]
    assert list(rows(tmp_path / "volumes.csv")[0])[:11] == [
        "frame",
        "time_s",
        "phase_rad",
        *sizes,
        "synthetic",
        "source",
    ]


def test_ed_and_es_alone_have_no_times(tmp_path):
    known_result("measure", beat=small_beat(2), heart_rate=70).save(tmp_path, exports=["seq.nrrd", "dicom"])
    assert column(tmp_path / "volumes.csv", "time_s") == ["", ""] and exported(tmp_path, 0, 1).TriggerTime is None
    assert read_stack(tmp_path / "cine.seq.nrrd").frame_interval_s is None and not (tmp_path / "cine.nii.gz").exists()


def test_measure_writes_a_cine_that_it_resorted_with_its_gaps_blank(tmp_path):
    result = known_result("measure", [(np.s_[:], {"origin": "resorted"}), ((1, 3), gap("measure"))])
    result.save(tmp_path, exports="dicom")
    expected, cine = result.cine.copy(), read_stack(tmp_path / "cine.nii.gz")
    expected[:, :, 1, 3] = 0
    assert np.array_equal(cine.voxels, expected) and not cine.synthetic and result.cine[:, :, 1, 3].any()
    assert len(list((tmp_path / "dicom").iterdir())) == 24


def test_an_export_that_cannot_be_made_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no export format 'avi'"):
        known_result().save(tmp_path / "out", exports="avi")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r'pip install -e ".*\[mp4\]"'):
        known_result().save(tmp_path / "out", exports=["mp4"])
    assert not list(tmp_path.iterdir())


def test_a_disk_that_fills_during_the_movie_is_called_full(tmp_path, monkeypatch, capfd):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    film = Film(known_result(beat=small_beat(2), heart_rate=30))
    monkeypatch.setattr(Path, "open", lambda *_, **__: Full())
    with pytest.raises(OSError) as failure:
        write_mp4(tmp_path / "preview.mp4", film)
    assert is_disk_full(failure.value) and "Traceback" not in capfd.readouterr().err
