"""One cine in many pieces: series, study UIDs, NIfTI files, or the members of a zip."""

import json
import pickle
import shutil
import zipfile

import pydicom
import pytest
from pydicom.uid import generate_uid

from PhaseFlowCore.imaging.dicom import planes
from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, VOXELS, export_cine, images_of, make_series, save
from Testing.imaging.made_images import assert_image, assert_refused, codes_of, make_affine, save_nifti, shifted


@pytest.mark.parametrize("attributes", [{}, {"TriggerTime": None}, {"InstanceNumber": 1}])
def test_a_series_for_each_phase(tmp_path, attributes):
    series = make_series(**attributes)
    for phase, images in enumerate(zip(*series, strict=True)):
        for image in images:
            image.update({"SeriesInstanceUID": f"2.25.{phase}", "SeriesNumber": 301 + phase})
            image.SeriesDescription = f"SA {12.5 * phase}%"
    image = read_stack(save(tmp_path, series))
    assert_image(image, VOXELS, AFFINE)
    assert "series 301-308 (5 slices, 8 phases)" in image.warnings[0]


def test_a_still_scan_that_was_repeated_is_no_cine(tmp_path):
    scans = [make_series(VOXELS[..., [n]], number=n, AcquisitionTime=f"101{n}00", TriggerTime=10) for n in range(4)]
    assert_image(read_stack(save(tmp_path, images_of(scans))), VOXELS[..., 3], AFFINE)


def scattered(series, per_file=True, **attributes):
    for phases in series:
        uid = generate_uid()
        for image in phases:
            image.update({"StudyInstanceUID": generate_uid() if per_file else uid, **attributes})
            image.SeriesInstanceUID = image.StudyInstanceUID
    return series


@pytest.mark.parametrize("options", [{}, {"per_file": False}, {"FrameOfReferenceUID": None}])
def test_a_study_uid_for_each_file_or_slice(tmp_path, options):
    assert_image(read_stack(save(tmp_path, scattered(make_series(), **options))), VOXELS, AFFINE)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"FrameOfReferenceUID": "2.25.3"}),
        ({"StudyDate": "20240101"}, {"StudyDate": "20240301"}),
        ({"FrameOfReferenceUID": None}, {"FrameOfReferenceUID": None, "SeriesNumber": 6}),
    ],
)
def test_two_studies_with_scattered_uids_are_still_two(tmp_path, first, second):
    studies = scattered(make_series(), **first) + scattered(make_series(VOXELS + 5000), **second)
    assert_refused(save(tmp_path, studies), "2 studies")


def save_converted(folder, name, voxels, index=0, affine=AFFINE, **sidecar):
    save_nifti(folder / f"{name}.nii.gz", voxels, shifted(affine, (0, 0, index)))
    if sidecar:
        (folder / f"{name}.json").write_text(json.dumps(sidecar))


@pytest.mark.parametrize("has_sidecars", [True, False])
def test_a_nifti_file_for_each_slice(tmp_path, has_sidecars):
    for index in range(5):
        sidecar = (
            {"SeriesNumber": 8 + index, "SeriesDescription": f"sax_b{index}", "TriggerDelayTime": 700}
            if has_sidecars
            else {}
        )
        save_converted(tmp_path, f"sax_{8 + index}", VOXELS[:, :, [index]], index, **sidecar)
    (tmp_path / "._sax_8.nii.gz").write_bytes(b"\0\5\26\7")
    image = read_stack(tmp_path)
    assert_image(image, VOXELS, AFFINE)
    assert (codes_of(image), image.heart_rate, image.acquired) == (["files_joined"], None, None)


@pytest.mark.parametrize("evidence", ["suffix", "sidecar"])
def test_a_nifti_file_for_each_phase(tmp_path, evidence):
    for phase in range(8):
        if evidence == "suffix":
            save_converted(tmp_path, "sBTFE_301" + f"_t{150 * phase}" * (phase > 0), VOXELS[..., phase])
        else:
            save_converted(
                tmp_path, f"cine_{9 - phase}", VOXELS[..., phase], SeriesNumber=3, TriggerDelayTime=150 * phase
            )
    image = read_stack(tmp_path)
    assert_image(image, VOXELS, AFFINE)
    assert (image.heart_rate, image.frame_interval_s) == (50, 0.15)


def test_a_converted_study_is_chosen_from_as_dicom_is(tmp_path):
    save_converted(tmp_path, "a_5", VOXELS, SeriesNumber=5)
    save_converted(tmp_path, "a_5_ph", VOXELS + 5000, SeriesNumber=5)
    save_converted(tmp_path, "a_9", VOXELS[..., 0] + 5000, SeriesNumber=9, ScanningSequence="GR_IR")
    assert_image(read_stack(tmp_path), VOXELS, AFFINE)
    assert codes_of(read_stack(tmp_path / "a_9.nii.gz")) == ["other_contrast"]
    save_converted(tmp_path, "b_7", VOXELS + 5000, affine=make_affine(), SeriesNumber=7)
    assert_refused(tmp_path, "several stacks")
    assert_image(read_stack(tmp_path, series=5), VOXELS, AFFINE)


@pytest.mark.parametrize("voxels", [VOXELS, VOXELS[..., 0], VOXELS[:, :, :1], VOXELS[:, :, :1, 0]])
@pytest.mark.parametrize(("count", "sidecar"), [(2, {}), (5, {}), (5, {"age": 60}), (2, {"SeriesNumber": 5})])
def test_unrelated_nifti_files_are_refused(tmp_path, voxels, count, sidecar):
    for patient in range(count):
        save_converted(tmp_path, f"patient{patient}", voxels + patient, **sidecar)
    assert_refused(tmp_path, "name them one by one|several stacks")


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        *(('{"SeriesNumber": 5}'.encode(encoding), []) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        *((content, ["sidecar_unused"]) for content in (b"", b'{"SeriesNumber": 5,', b"[5]")),
    ],
)
def test_a_sidecar_that_cannot_be_read_is_named_and_the_image_is_still_read(tmp_path, content, codes):
    save_converted(tmp_path, "sax", VOXELS)
    (tmp_path / "sax.json").write_bytes(content)
    assert_image(image := read_stack(tmp_path / "sax.nii.gz"), VOXELS, AFFINE)
    assert codes_of(image) == codes


def test_slices_that_dcm2niix_could_not_space_evenly_are_refused(tmp_path):
    for name in ("a_5", "a_5_t400", "a_5_t400_Eq_1"):
        save_converted(tmp_path, name, VOXELS[..., 0])
    assert_refused(tmp_path, "could not space")


def zipped(folder, method=zipfile.ZIP_DEFLATED):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / "Export.ZIP", "w", method) as archive:
        for file in save(folder / "study", make_series()).iterdir():
            archive.writestr(f"../DICOM/{file.name}", file.read_bytes())
            archive.writestr(f"__MACOSX/DICOM/._{file.name}", file.read_bytes()[:300])
    shutil.rmtree(folder / "study")
    return path


def test_a_zip_is_read_in_memory_and_its_export_needs_it_no_more(tmp_path):
    cine = read_stack(path := zipped(tmp_path / "in"))
    assert_image(cine, VOXELS, AFFINE)
    assert cine.warnings == ()
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]
    path.unlink()
    export_cine(tmp_path / "out", cine.voxels, pickle.loads(pickle.dumps(cine)).frame(0), 75)
    image = pydicom.dcmread(tmp_path / "out/slice000_frame000.dcm")
    assert (image.PatientID, len(image.SourceImageSequence)) == ("ID4711", 1)


def test_a_zip_that_is_damaged_unusual_or_past_a_limit_is_refused(tmp_path, monkeypatch):
    assert_refused(zipped(tmp_path, zipfile.ZIP_BZIP2), "unusual way")
    path = zipped(tmp_path)
    monkeypatch.setattr(planes, "MAX_DICOM_FILES", 39)
    assert_refused(path, "limit of 39 files")
    monkeypatch.setattr(planes, "MAX_ZIP_BYTES", 10_000)
    assert_refused(path, "unpacks to more than")
    path.write_bytes(path.read_bytes()[:-200])
    assert_refused(path, "truncated, damaged or not a zip")


def test_macos_metadata_is_no_damaged_file(tmp_path):
    (save(tmp_path, make_series()) / "._IM0").write_bytes((tmp_path / "IM0").read_bytes()[:300])
    assert read_stack(tmp_path).warnings == ()


@pytest.mark.parametrize("name", ["cases.xlsx", "CASES.XLS"])
def test_a_spreadsheet_gets_a_hint(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\3\4")
    assert_refused(tmp_path / name, "save it as CSV")
