"""The same images, stored as different scanners and archives store them."""

import ctypes
import shutil
import tempfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from PhaseFlowCore.imaging.dicom import planes
from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, VOXELS, enhanced, images_of, make_series, save, series_per_slice
from Testing.imaging.made_images import assert_image, assert_refused, warns


def test_one_series_in_files_with_no_extension_in_any_order(tmp_path):
    image = read_stack(save(tmp_path / "Jürgen 心脏", make_series()))
    assert_image(image, VOXELS, AFFINE)
    assert (image.heart_rate, image.warnings) == (75, ())


def test_a_series_and_a_folder_for_each_slice(tmp_path):
    for index, phases in enumerate(series_per_slice()):
        save(tmp_path / f"sax_{-index}", [phases])
    image = read_stack(tmp_path)
    assert_image(image, VOXELS, AFFINE)
    assert image.warnings == ("Used DICOM series 5-9 (5 slices, 8 phases) as the short-axis stack.",)


def test_linked_folders_are_read_once(tmp_path):
    study = tmp_path / "study"
    study.mkdir()
    (study / "cine").symlink_to(save(tmp_path / "archive", make_series()))
    (study / "again").symlink_to(study)
    assert_image(read_stack(study), VOXELS, AFFINE)


def test_a_series_uid_for_every_file(tmp_path):
    series = make_series()
    for image in images_of(series):
        image.SeriesInstanceUID = uid.generate_uid()
    assert_image(read_stack(save(tmp_path, series)), VOXELS, AFFINE)


def test_one_instance_uid_for_all_files(tmp_path):
    assert_image(read_stack(save(tmp_path, make_series(SOPInstanceUID="2.25.7"))), VOXELS, AFFINE)


def test_a_single_phase_is_a_stack(tmp_path):
    image = read_stack(save(tmp_path, make_series(VOXELS[..., :1])))
    assert_image(image, VOXELS[..., 0], AFFINE)
    assert (image.heart_rate, image.warnings) == (75, ())


def test_a_single_file_is_that_image_and_a_dicomdir_is_its_folder(tmp_path):
    series = make_series()
    series[0][3].save_as(save(tmp_path, series) / "one.dcm", enforce_file_format=True)
    image = read_stack(tmp_path / "one.dcm")
    assert_image(image, VOXELS[:, :, :1, 3], AFFINE * [1, 1, 0.8, 1])
    assert warns(image, "give its folder")
    shutil.copy(pydicom.examples.get_path("dicomdir"), tmp_path / "DICOMDIR")
    image = read_stack(tmp_path / "DICOMDIR")
    assert_image(image, VOXELS, AFFINE)
    assert image.warnings == ()


def test_enhanced_multi_frame_in_one_file_or_one_for_each_slice(tmp_path):
    image = read_stack(save(tmp_path / "one", enhanced(make_series())) / "IM0")
    assert_image(image, VOXELS, AFFINE)
    assert (image.heart_rate, image.warnings) == (75, ())
    for phases in make_series():
        save(tmp_path / "several", enhanced([phases]))
    assert_image(read_stack(tmp_path / "several"), VOXELS, AFFINE)


@pytest.mark.parametrize("store", [list, enhanced])
def test_each_image_has_its_own_rescale_slope(tmp_path, store):
    series = make_series()
    for image in series[2]:
        image.RescaleSlope = 2.5
    assert_image(read_stack(save(tmp_path, store(series))), VOXELS * np.array([1, 1, 2.5, 1, 1])[:, None], AFFINE)


def test_an_intercept_and_inverted_greys(tmp_path):
    assert_image(read_stack(save(tmp_path / "a", make_series(RescaleIntercept=-100))), VOXELS - 100.0, AFFINE)
    inverted = make_series(
        4095 - VOXELS.astype("u2"), PhotometricInterpretation="MONOCHROME1", BitsStored=12, HighBit=11
    )
    assert_image(read_stack(save(tmp_path / "b", inverted)), VOXELS.astype("u2"), AFFINE)


def test_files_with_no_preamble_or_file_meta(tmp_path):
    for index, image in enumerate(images_of(make_series())):
        del image.file_meta
        image.save_as(tmp_path / str(index), implicit_vr=True)
    assert_image(read_stack(tmp_path), VOXELS, AFFINE)


def compress(image, method, scratch):
    if method == "RLE":
        image.compress(uid.RLELossless)
    elif method == "deflate":
        image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    else:
        frames = []
        for frame in image.pixel_array.reshape(-1, image.Rows, image.Columns):
            SimpleITK.WriteImage(SimpleITK.GetImageFromArray(frame), str(scratch), True, compressor=method)
            compressed = pydicom.dcmread(scratch)
            frames.append(get_frame(compressed.PixelData, 0, number_of_frames=1))
        image.file_meta.TransferSyntaxUID = compressed.file_meta.TransferSyntaxUID
        assert image.file_meta.TransferSyntaxUID.is_compressed
        image.PixelData = encapsulate(frames)


@pytest.mark.parametrize("store", [list, enhanced])
@pytest.mark.parametrize("method", ["RLE", "deflate", "JPEG", "JPEG2000"])
def test_compressed_transfer_syntaxes(tmp_path, method, store):
    voxels = np.tile(VOXELS[:, :, :2, :3], (8, 8, 1, 1))
    series = store(make_series(voxels, RescaleSlope=2))
    for image in images_of(series):
        compress(image, method, tmp_path / "scratch.dcm")
    assert_image(read_stack(save(tmp_path / "心脏", series)), 2.0 * voxels, AFFINE)


@pytest.mark.parametrize("syntax", ["jpeg_ls_lossless", "jp2klossless", "bigendian"])
def test_pydicom_s_samples_equal_their_uncompressed_original(syntax):
    samples = Path(pydicom.examples.get_path("mr")).parent
    original = pydicom.dcmread(samples / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(read_stack(samples / f"MR_small_{syntax}.dcm").voxels[..., 0], original.T)


@pytest.mark.parametrize("method", [None, "RLE", "JPEG", "JPEG2000"])
def test_truncated_pixels_are_refused_without_the_file_s_name(tmp_path, method):
    series = make_series(np.tile(VOXELS[:, :, :2, :3], (8, 8, 1, 1)))
    for image in images_of(series) if method else []:
        compress(image, method, tmp_path / "scratch.dcm")
    file = save(tmp_path / "study", series) / "IM3"
    file.write_bytes(file.read_bytes()[:-100])
    assert "IM3" not in assert_refused(tmp_path / "study", r"image \d of series 5 are truncated")


def test_a_file_cut_inside_its_header_is_reported(tmp_path):
    file = save(tmp_path, make_series()) / "IM3"
    file.write_bytes(file.read_bytes()[:500])
    assert warns(read_stack(tmp_path), "Damaged or unreadable files were skipped: 1.")
    assert_refused(file, "truncated")


def test_copies_of_files_count_once(tmp_path):
    series = make_series()
    save(tmp_path / "copy", series[1:3])
    broken = tmp_path / "copy" / "IM0"
    broken.write_bytes(broken.read_bytes()[:-20])
    save(tmp_path, series)
    for image in series[4]:
        image.SOPInstanceUID = uid.generate_uid()
    image = read_stack(save(tmp_path, series[4:]))
    assert_image(image, VOXELS, AFFINE)
    assert image.warnings == ()


def test_limits_are_applied_to_the_headers(tmp_path, monkeypatch):
    assert_refused(save(tmp_path / "a", make_series(Rows=3000)), "2,048 voxels along an axis")
    assert_refused(save(tmp_path / "b", make_series(VOXELS[:, :, :1, :1], NumberOfFrames=10**9)), "50,000 images")
    monkeypatch.setattr(planes, "MAX_DICOM_FILES", 39)
    assert_refused(tmp_path / "a", "limit of 39 files")


@pytest.mark.parametrize(
    ("study", "slices", "spacing", "rate", "first_file"),
    [("SCD0000101", 12, 10, 79, "221.dcm"), ("SCD0000401", 11, 8, 59, "201.dcm")],
)
def test_sunnybrook(real_data, recwarn, study, slices, spacing, rate, first_file):
    cine = read_stack(real_data / "sunnybrook" / study)
    assert not recwarn.list, "pydicom's complaints about invalid values would print them"
    assert (cine.voxels.shape, cine.heart_rate, cine.warnings) == ((256, 256, slices, 20), rate, ())
    assert (cine.acquired, cine.covers) == (None, None)
    assert cine.frame_interval_s == pytest.approx(60 / rate / 20, rel=0.01)
    assert cine.spacing == pytest.approx([1.3672, 1.3672, spacing], abs=1e-3)
    itk = SimpleITK.ReadImage(str(real_data / "sunnybrook" / study / "dicom" / first_file))
    np.testing.assert_array_equal(cine.voxels[:, :, 0, 0], SimpleITK.GetArrayFromImage(itk)[0].T)
    place = itk.TransformIndexToPhysicalPoint((200, 50, 0))
    assert (cine.affine @ [200, 50, 0, 1])[:3] * [-1, -1, 1] == pytest.approx(place, abs=0.01)


@pytest.mark.parametrize("platform", ["linux", "win32", "win32 without short names", "win32 without any folder"])
def test_compressed_images_are_decoded_under_a_non_ascii_user_name(tmp_path, monkeypatch, platform):
    """Windows is mocked: there, SimpleITK cannot open a path with characters outside ASCII."""
    series = make_series(VOXELS[:, :, :2, :1])
    for image in images_of(series):
        compress(image, "JPEG", tmp_path / "scratch.dcm")
    study, read, opened = save(tmp_path / "study", series), SimpleITK.ReadImage, []
    for name in ("Jürgen", "JRGEN~1", "ProgramData"):
        (tmp_path / name).mkdir()

    def short_name(path, buffer, size):
        buffer.value = str(tmp_path / "JRGEN~1") if platform == "win32" else path

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "Jürgen"))
    monkeypatch.setattr(planes, "sys", Mock(platform=platform.split()[0]))
    monkeypatch.setattr(ctypes, "windll", Mock(**{"kernel32.GetShortPathNameW": short_name}), raising=False)
    monkeypatch.setattr(SimpleITK, "ReadImage", lambda path, **options: opened.append(path) or read(path, **options))
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path / ("absent" if "any" in platform else "ProgramData")))
    monkeypatch.delenv("PUBLIC", raising=False)
    if "any" in platform:
        assert_refused(study, "only ASCII characters")
    else:
        assert_image(read_stack(study), VOXELS[:, :, :2, 0], AFFINE)
        assert opened and all(path.isascii() and not Path(path).parent.exists() for path in opened)
