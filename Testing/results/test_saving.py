import csv
import errno
import json
import shutil
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import av
import nibabel as nib
import numpy as np
import pytest

from PhaseFlowCore import InputError, read_stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.results import saving, writers
from PhaseFlowCore.results.folder import changed_files, saved_summary
from PhaseFlowCore.vocabulary import LV
from Testing.cli.stand_in import known_result, without_drawing

RESULT_FILES = {
    "cine.nii.gz",
    "labels.nii.gz",
    "displacement.seq.nrrd",
    "volumes.csv",
    "summary.json",
    "preview.gif",
    "segments.csv",
    "report.html",
}


def names(folder):
    return {path.name for path in folder.iterdir()}


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def other_result():
    return known_result(options=Options(ef=30))


@pytest.fixture
def no_drawing(monkeypatch):
    without_drawing(monkeypatch)


def test_the_files_hold_the_result(tmp_path):
    result, folder = known_result(options=Options(heart_rate=75)), tmp_path / "new" / "Herz ü 心"
    result.save(str(folder))
    assert names(folder) == RESULT_FILES and names(folder.parent) == {folder.name}
    cine, labels = nib.load(folder / "cine.nii.gz"), np.asarray(nib.load(folder / "labels.nii.gz").dataobj)
    assert np.array_equal(cine.dataobj, result.cine) and cine.get_data_dtype() == result.cine.dtype
    assert np.allclose(cine.affine, result.ed.affine, atol=1e-4) and cine.header["pixdim"][4] == pytest.approx(0.16)
    rows = list(csv.DictReader((folder / "volumes.csv").read_text().splitlines()))
    counted = (labels == LV).sum(axis=(0, 1, 2)) * result.ed.voxel_volume_ml
    assert [float(row["lv_ml"]) for row in rows] == pytest.approx(counted, abs=1e-3)
    assert [float(row["time_s"]) for row in rows] == [0, 0.16, 0.32, 0.48, 0.64]
    assert float(rows[2]["lv_low_ml"]) < counted[2] < float(rows[2]["lv_high_ml"])
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["format_version"] == 1 and result.summary.items() <= summary.items()


def test_areas_and_a_measured_curve_get_their_own_columns(tmp_path):
    result = known_result(edv_ml=None, esv_ml=None, ed_area_cm2=20.0, es_area_cm2=9.0, measured_ef_percent=50.0)
    result.summary["sources"] |= {"ed_area_cm2": "measured", "es_area_cm2": "predicted"}
    curves = replace(result.curves, unit="cm2", lv_band=None, measured_lv=result.curves.lv)
    replace(result, curves=curves).save(tmp_path)
    header = (tmp_path / "volumes.csv").read_text().splitlines()[0]
    assert header == "frame,time_s,phase_rad,lv_cm2,rv_cm2,myocardium_cm2,measured_lv_cm2,synthetic,source"


def test_exports_read_back(tmp_path):
    result = known_result(options=Options(heart_rate=75))
    result.save(tmp_path, exports=["seq.nrrd", "MP4", "dicom"])
    assert np.array_equal(read_stack(tmp_path / "cine.seq.nrrd").voxels, result.cine)
    assert np.array_equal(read_stack(tmp_path / "labels.seq.nrrd").voxels, result.labels)
    assert len(names(tmp_path / "dicom")) == 5 * 5
    with av.open(str(tmp_path / "preview.mp4")) as movie:
        assert [frame.time for frame in movie.decode(video=0)] == pytest.approx(0.16 * np.arange(25))


def test_an_export_that_cannot_be_made_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no export format 'avi'"):
        known_result().save(tmp_path / "out", exports="avi")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r'pip install -e ".*\[mp4\]"'):
        known_result().save(tmp_path / "out", exports=["mp4"])
    assert not names(tmp_path)


@pytest.mark.usefixtures("no_drawing")
class TestTheFolder:
    def test_the_working_directory_is_filled_in_place(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path("input.nii.gz").write_text("mine")
        known_result().save(".")
        assert names(Path()) == RESULT_FILES | {"input.nii.gz"}

    def test_another_result_is_replaced_only_on_request(self, tmp_path):
        known_result().save(tmp_path, exports=["seq.nrrd", "dicom"])
        for name in ("notes.txt", "dicom/notes.txt"):
            (tmp_path / name).write_text("mine")
        before = contents(tmp_path)
        with pytest.raises(InputError, match="--overwrite"):
            other_result().save(tmp_path)
        assert contents(tmp_path) == before
        other_result().save(tmp_path, overwrite=True)
        assert names(tmp_path) == RESULT_FILES | {"notes.txt", "dicom"} and names(tmp_path / "dicom") == {"notes.txt"}
        assert saved_summary(tmp_path)["ef_percent"] == 30

    def test_the_same_result_may_be_saved_again_and_keeps_its_exports(self, tmp_path):
        known_result().save(tmp_path, exports=["seq.nrrd"])
        known_result().save(tmp_path, exports=["dicom"])
        assert names(tmp_path) == RESULT_FILES | {"cine.seq.nrrd", "labels.seq.nrrd", "dicom"}

    def test_an_edited_file_is_not_lost_unasked(self, tmp_path):
        known_result().save(tmp_path)
        (tmp_path / "labels.nii.gz").write_text("corrected")
        with pytest.raises(InputError, match=r"labels\.nii\.gz has changed"):
            known_result().save(tmp_path)

    @pytest.mark.parametrize("name", ["cine.nii.gz", "summary.json", "dicom"])
    def test_a_strangers_file_is_never_replaced(self, tmp_path, name):
        (tmp_path / name).write_text('{"synthetic": true}')
        with pytest.raises(InputError, match="never replaced"):
            known_result().save(tmp_path, overwrite=True, exports=["dicom"])
        assert contents(tmp_path) == {Path(name): b'{"synthetic": true}'}

    def test_a_summary_cannot_claim_files_outside_its_folder(self, tmp_path):
        known_result().save(tmp_path / "out")
        (tmp_path / "mine").write_text("mine")
        summary = saved_summary(tmp_path / "out")
        summary["files"]["../mine"] = 4
        (tmp_path / "out" / "summary.json").write_text(json.dumps(summary))
        with pytest.raises(InputError, match="never replaced"):
            other_result().save(tmp_path / "out", overwrite=True)
        assert (tmp_path / "mine").exists()

    @pytest.mark.parametrize("folder", ["file", "file/below"])
    def test_a_file_is_no_folder(self, tmp_path, folder):
        (tmp_path / "file").write_text("mine")
        with pytest.raises(InputError, match="is not a folder"):
            known_result().save(tmp_path / folder, overwrite=True)

    @pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
    @pytest.mark.parametrize("folder", ["old", "new"])
    def test_a_failed_save_changes_nothing(self, tmp_path, monkeypatch, fault, folder):
        def fail(path, result):
            raise fault

        known_result().save(tmp_path / "old")
        before = contents(tmp_path)
        monkeypatch.setattr(writers, "write_gif", fail)
        with pytest.raises(type(fault)):
            other_result().save(tmp_path / folder, overwrite=True)
        assert contents(tmp_path) == before

    @pytest.mark.parametrize("replacing", [False, True])
    def test_a_kill_at_any_step_leaves_a_whole_result_or_none(self, tmp_path, monkeypatch, replacing):
        """A copy of the disk taken before each step is what a kill at that step would leave."""
        disk, steps = tmp_path / "disk", count()
        disk.mkdir()
        if replacing:
            known_result().save(disk / "out", exports=["seq.nrrd"])

        def after_a_copy(step):
            return lambda *args, **kwargs: shutil.copytree(disk, tmp_path / str(next(steps))) and step(*args, **kwargs)

        with monkeypatch.context() as patch:
            for owner, step in ((Path, "rename"), (Path, "replace"), (Path, "unlink"), (saving, "file_sizes")):
                patch.setattr(owner, step, after_a_copy(getattr(owner, step)))
            other_result().save(disk / "out", overwrite=True)

        step_count = next(steps)
        assert step_count >= (15 if replacing else 2)
        for folder in (tmp_path / str(step) / "out" for step in range(step_count)):
            if (folder / "summary.json").exists():
                summary = json.loads((folder / "summary.json").read_text())
                assert set(summary["files"]) <= names(folder) and not changed_files(folder, summary)
            else:
                assert replacing or not folder.exists()
            other_result().save(folder, overwrite=True)
            assert names(folder) == RESULT_FILES and names(folder.parent) == {"out"}
