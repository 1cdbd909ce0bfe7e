"""Which folders a result may take. Testing/storage tests how the files arrive there."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.results.saving import check_destination, is_whole, save, saved_summary
from PhaseFlowCore.storage import files
from Testing.results.known_results import known_result, without_drawing

RESULT_FILES = {
    *("cine.nii.gz", "labels.nii.gz", "displacement.seq.nrrd", "summary.json", "preview.gif", "report.html"),
    *("volumes.csv", "segments.csv", "strain.csv", "images.csv", "thumbnail.jpg"),
}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    without_drawing(monkeypatch)


def names(folder):
    return {path.name for path in folder.iterdir()}


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def other_result():
    return known_result(ef=30)


def test_the_working_directory_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("input.nii.gz").write_text("mine")
    known_result().save(".")
    assert names(Path()) == RESULT_FILES | {"input.nii.gz"}


def test_another_result_is_replaced_only_on_request(tmp_path):
    known_result().save(tmp_path, exports=["seq.nrrd", "dicom"])
    for name in ("notes.txt", "dicom/notes.txt"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        other_result().save(tmp_path)
    assert contents(tmp_path) == before
    other_result().save(tmp_path, overwrite=True)
    assert names(tmp_path) == RESULT_FILES | {"notes.txt", "dicom"} and names(tmp_path / "dicom") == {"notes.txt"}
    assert saved_summary(tmp_path)["options"]["ef"] == 30


@pytest.mark.parametrize("fingerprint", ["known", ""])
def test_the_same_result_may_be_saved_again_and_keeps_its_exports(tmp_path, fingerprint):
    result = replace(known_result(), fingerprint=fingerprint)
    result.save(tmp_path, exports=["seq.nrrd"])
    result.save(tmp_path, exports=["dicom"])
    assert names(tmp_path) == RESULT_FILES | {"cine.seq.nrrd", "labels.seq.nrrd", "dicom"}
    with pytest.raises(InputError, match="--overwrite"):
        replace(other_result(), fingerprint="").save(tmp_path)


def test_a_rerun_keeps_only_a_whole_result_and_never_loses_an_edit(tmp_path):
    saved = save(known_result(), tmp_path, more_files={"input.txt": lambda path: path.write_text("input")})
    assert saved == saved_summary(tmp_path) and is_whole(tmp_path, saved) and not is_whole(tmp_path, saved, ["mp4"])
    assert not is_whole(tmp_path, saved | {"files": {}}) and not is_whole(tmp_path, saved | {"ef_percent": "high"})
    (tmp_path / "input.txt").unlink()
    assert not is_whole(tmp_path, saved)
    (tmp_path / "labels.nii.gz").write_text("corrected")
    with pytest.raises(InputError, match=r"labels\.nii\.gz has changed"):
        known_result().save(tmp_path)


@pytest.mark.parametrize("name", ["cine.nii.gz", "summary.json", "dicom"])
def test_a_strangers_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"synthetic": true, "files": {}}')
    before = contents(tmp_path)
    resorted = known_result("measure", [(slice(None), {"origin": "resorted"})])
    for result in (known_result(), resorted):
        with pytest.raises(InputError, match="never replaced"):
            result.save(tmp_path, overwrite=True, exports=["dicom"])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", [".", "dicom", "cine.nii.gz", "../link.nii.gz"])
def test_a_result_never_replaces_its_own_input(tmp_path, name):
    known_result("complete").save(folder := tmp_path / "out", exports="dicom")
    (tmp_path / "link.nii.gz").symlink_to(folder / "cine.nii.gz")
    image, before = read_stack(folder / name), contents(tmp_path)
    inputs = list(map(Path, image.files))
    known = {"dicom_sources": {"input": image.dicom_source}} if image.dicom_source else {"input_files": image.files}
    for attempt in (
        lambda: check_destination(folder, "measure", "another", (), False, inputs),
        lambda: save(known_result("measure"), folder, overwrite=True, inputs=inputs),
        lambda: replace(known_result("measure"), **known).save(folder, overwrite=True),
    ):
        with pytest.raises(InputError, match=r"its (dicom|cine\.nii\.gz) is an input of this run"):
            attempt()
    assert contents(tmp_path) == before


def test_a_result_may_be_replaced_within_the_folder_of_its_input(tmp_path):
    known_result("complete").save(tmp_path / "first", exports="dicom")
    image = read_stack(study := (tmp_path / "first" / "dicom").rename(tmp_path / "study"))
    for result in (known_result(), other_result()):
        save(result, study, overwrite=True, exports=["dicom"], inputs=map(Path, image.files))
    assert saved_summary(study)["options"]["ef"] == 30 and len(list(study.glob("*.dcm"))) == 25


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["new", "."])
def test_runs_into_one_folder_leave_one_whole_result(tmp_path, name, overwrite):
    folder, results = tmp_path / name, [known_result(ef=ef) for ef in (20, 30, 40, 50)]
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(result.save, folder, overwrite=overwrite) for result in results]
    refusals = [future.exception() for future in saves if future.exception()]
    assert len(refusals) == (0 if overwrite else 3)
    assert all(isinstance(refusal, InputError) and "--overwrite" in str(refusal) for refusal in refusals)
    assert (
        is_whole(folder, saved := saved_summary(folder))
        and (folder / "preview.gif").read_text() == saved["fingerprint"]
    )
    assert names(folder) == RESULT_FILES and not list(tmp_path.rglob(".*"))


def test_a_result_that_could_not_be_moved_into_place_is_there_for_the_next_run(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Access is denied")

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="the finished files wait in"):
        patch.setattr(files.time, "sleep", lambda _: None)
        patch.setattr(Path, "rename", refuse)
        patch.setattr(Path, "replace", refuse)
        (result := known_result()).save(tmp_path / "out")
    saved = check_destination(tmp_path / "out", "synthesize", result.fingerprint, (), overwrite=False)
    assert is_whole(tmp_path / "out", saved) and names(tmp_path) == {"out"}
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == saved
