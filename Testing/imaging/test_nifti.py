import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from Testing.imaging.made_images import assert_image, assert_refused, make_affine, numbered, save_nifti, warns

VOXELS, AFFINE = numbered((6, 5, 4)), make_affine()
PIXDIM = [1, 1.25, 1.5, 10, 1, 1, 1, 1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.nii"


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
def test_every_type_is_read_and_written_unchanged(path, dtype):
    image = read_stack(save_nifti(path, VOXELS.astype(dtype), AFFINE))
    assert_image(image, VOXELS.astype(dtype), AFFINE)
    assert image.warnings == ()
    write_nifti(path, image.voxels, image.affine)
    np.testing.assert_array_equal(np.asarray(nib.load(path).dataobj), VOXELS.astype(dtype), strict=True)


def test_scaled_values_come_back_bit_for_bit(path, tmp_path):
    image = read_stack(save_nifti(path, VOXELS, AFFINE, scl_slope=0.137, scl_inter=-3.3))
    write_nifti(tmp_path / "out.nii.gz", image.voxels[..., None], image.affine)
    np.testing.assert_allclose(image.voxels, VOXELS * 0.137 - 3.3, atol=1e-5)
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii.gz").get_fdata()[..., 0], nib.load(path).get_fdata())


def test_nans_stay(path):
    voxels = np.where(VOXELS == 7, np.nan, VOXELS)
    assert_image(read_stack(save_nifti(path, voxels, AFFINE)), voxels, AFFINE)


def test_big_endian_and_nifti_2_are_read(path):
    nib.Nifti1Image(VOXELS, AFFINE, nib.Nifti1Header(endianness=">"), dtype="i2").to_filename(path)
    assert_image(read_stack(path), VOXELS, AFFINE)
    nib.Nifti2Image(VOXELS, AFFINE).to_filename(path)
    assert_image(read_stack(path), VOXELS, AFFINE)


def test_a_unit_sform_yields_to_pixdim_and_itk_sees_one_grid_in_input_and_output(path, tmp_path):
    image = read_stack(save_nifti(path, VOXELS, np.diag([-1.0, -1, 1, 1]), pixdim=PIXDIM))
    assert_image(image, VOXELS, np.diag([-1.25, -1.5, 10, 1]))
    assert image.warnings == ()
    write_nifti(tmp_path / "out.nii", image.voxels, image.affine)
    before, after = (SimpleITK.ReadImage(str(file)) for file in (path, tmp_path / "out.nii"))
    for index in ((0, 0, 0), (5, 4, 3)):
        assert after.TransformIndexToPhysicalPoint(index) == pytest.approx(before.TransformIndexToPhysicalPoint(index))


def test_a_unit_pixdim_yields_to_the_sform(path):
    assert_image(read_stack(save_nifti(path, VOXELS, AFFINE, pixdim=[1] * 8)), VOXELS, AFFINE)


def test_two_real_spacings_that_disagree_are_reported(path):
    image = read_stack(save_nifti(path, VOXELS, make_affine(spacing=(2, 2, 5)), pixdim=PIXDIM))
    assert_image(image, VOXELS, AFFINE)
    assert warns(image, "1.25 x 1.5 x 10 (pixdim) and 2 x 2 x 5 (sform)")


def test_the_qform_serves_without_an_sform_and_pixdim_without_either(path):
    assert_image(read_stack(save_nifti(path, VOXELS, AFFINE, sform_code=0, qform_code=1, srow_x=0)), VOXELS, AFFINE)
    assert_image(read_stack(save_nifti(path, VOXELS, AFFINE, sform_code=0)), VOXELS, np.diag([-1.25, -1.5, 10, 1]))


@pytest.mark.parametrize("shear", [0.4, 2.4])
def test_a_sheared_sform_is_kept_and_itk_still_opens_the_output(path, shear):
    sheared = AFFINE.copy()
    sheared[:3, 2] += shear * AFFINE[:3, 0]
    image = read_stack(save_nifti(path, VOXELS, sheared, pixdim=PIXDIM))
    assert_image(image, VOXELS, sheared)
    assert image.voxel_volume_ml == pytest.approx(1.25 * 1.5 * 10 / 1000)
    write_nifti(path, image.voxels, image.affine)
    assert_image(read_stack(path), VOXELS, sheared)
    assert SimpleITK.ReadImage(str(path)).GetSpacing() == pytest.approx(image.spacing, rel=0.01)


@pytest.mark.parametrize(("code", "scale", "guessed"), [(1, 1e-3, False), (3, 1e3, False), (0, 1e-3, True)])
def test_metres_and_microns_become_millimetres(path, code, scale, guessed):
    image = read_stack(save_nifti(path, VOXELS, np.diag([scale] * 3 + [1]) @ AFFINE, xyzt_units=code))
    assert_image(image, VOXELS, AFFINE)
    assert warns(image, "metres") == guessed


def test_millimetres_that_are_labelled_as_metres_stay_millimetres(path):
    image = read_stack(save_nifti(path, VOXELS, AFFINE, xyzt_units=1))
    assert_image(image, VOXELS, AFFINE)
    assert warns(image, "millimetres")


def test_a_lost_spacing_is_reported(path):
    assert warns(read_stack(save_nifti(path, VOXELS, np.eye(4))), "1 x 1 x 1 mm")
    assert_refused(save_nifti(path, VOXELS, AFFINE, sform_code=0, pixdim=0), "no voxel spacing")


@pytest.mark.parametrize(
    ("saved", "kind", "read"),
    [
        ((6, 5), Stack, (6, 5, 1)),
        ((6, 5, 4, 1), Stack, (6, 5, 4)),
        ((6, 5, 4, 1, 1), Stack, (6, 5, 4)),
        ((6, 5, 1, 3), Cine, (6, 5, 1, 3)),
        ((6, 5, 4, 3, 1), Cine, (6, 5, 4, 3)),
        ((6, 5, 4, 1, 3), Cine, (6, 5, 4, 3)),
    ],
)
def test_extra_axes_of_length_1_mean_nothing(path, saved, kind, read):
    image = read_stack(save_nifti(path, numbered(saved), AFFINE))
    assert type(image) is kind
    np.testing.assert_array_equal(image.voxels, numbered(read))


@pytest.mark.parametrize(
    ("step", "unit", "rate"),
    [(0.4, 8, 75), (400, 16, 75), (1, 0, None), (1, 8, None), (0.4, 0, None), (0.003, 8, None)],
)
def test_the_heart_rate_needs_a_real_time_step(path, step, unit, rate):
    save_nifti(path, numbered((6, 5, 4, 2)), AFFINE, pixdim=[*PIXDIM[:4], step, 1, 1, 1], xyzt_units=2 + unit)
    assert read_stack(path).heart_rate == rate


def test_output_is_marked_and_timed_and_known_again(path):
    write_nifti(path, numbered((6, 5, 4, 10)), AFFINE, frame_interval_s=0.08)
    header = nib.load(path).header
    assert header["descrip"] == b"SYNTHETIC - research only"
    assert header.get_xyzt_units() == ("mm", "sec")
    assert read_stack(path).heart_rate == 75
    assert warns(read_stack(path), "synthetic")


def test_a_path_with_spaces_umlauts_and_chinese(tmp_path):
    write_nifti(path := tmp_path / "Jürgen 心脏.NII.GZ", VOXELS, AFFINE)
    assert_image(read_stack(str(path)), VOXELS, AFFINE)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("length", [40, -100, -3])
def test_a_truncated_file_is_refused(tmp_path, name, length):
    path = save_nifti(tmp_path / name, VOXELS, AFFINE)
    path.write_bytes(path.read_bytes()[:length])
    assert_refused(path, "truncated")


def test_a_changed_byte_in_a_compressed_file_is_refused(path, tmp_path):
    content = bytearray(gzip.compress(save_nifti(path, VOXELS, AFFINE).read_bytes(), compresslevel=0))
    content[-20] ^= 1
    (damaged := tmp_path / "a.nii.gz").write_bytes(content)
    assert_refused(damaged, "damaged")


def test_what_is_no_image_is_refused(path, tmp_path):
    assert_refused(path, "no such file")
    path.touch()
    assert_refused(path, "empty")
    path.write_text("<html>Please log in</html>" * 50)
    assert_refused(path, "not NIfTI")
    assert_refused(path.rename(tmp_path / "scan.png"), "not NIfTI .* or DICOM")
    assert_refused(save_nifti(path, 0 * VOXELS + 7, AFFINE), "blank")
    assert_refused(save_nifti(path, VOXELS * np.nan, AFFINE), "blank")
    assert_refused(save_nifti(path, VOXELS.astype("c8"), AFFINE), "complex")
    assert_refused(save_nifti(path, numbered((6, 5, 4, 2, 3)), AFFINE), "neither a stack nor a cine")
    assert_refused(save_nifti(path, numbered((6, 5, 4, 1, 3)), AFFINE, intent_code=1006), "vector field")


@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        ((2049, 5, 4, 1), "2,048 voxels along an axis"),
        ((6, 5, 4, 501), "500 frames"),
        ((2000, 2000, 26, 1), "100,000,000 voxels a frame"),
        ((1000, 1000, 21, 50), "1,000,000,000 voxels in all"),
    ],
)
def test_a_size_past_a_limit_is_refused_from_the_header(path, shape, limit):
    # The file holds only a few voxels, so reading them first would say "truncated".
    assert_refused(save_nifti(path, VOXELS, AFFINE, dim=[4, *shape, 1, 1, 1]), limit)


def test_acdc_s_partial_cine_lies_in_the_grid_of_its_ed_frame(real_data):
    ed, cine = (read_stack(real_data / f"acdc/patient007/patient007_{name}.nii.gz") for name in ("frame01", "4d"))
    assert ed.spacing == pytest.approx([1.875, 1.875, 10])
    np.testing.assert_allclose(np.linalg.inv(ed.affine) @ cine.affine, nib.affines.from_matvec(np.eye(3), [50, 85, 1]))
    np.testing.assert_array_equal(cine.voxels[..., 0], ed.voxels[50:150, 85:180, 1:8])
    assert cine.heart_rate is None


@pytest.mark.parametrize("evidence", ["description", "sidecar"])
def test_dcm2niix_s_repetition_time_is_no_frame_time(path, evidence):
    fields = {"pixdim": [*PIXDIM[:4], 0.045, 1, 1, 1], "xyzt_units": 10}
    assert read_stack(save_nifti(path, numbered((6, 5, 4, 20)), AFFINE, **fields)).frame_interval_s == 0.045
    if evidence == "sidecar":
        path.with_suffix(".json").write_text('{"RepetitionTime": 0.045}')
    else:
        save_nifti(path, numbered((6, 5, 4, 20)), AFFINE, **fields, descrip=b"TE=1.5;Time=83920.638;phase=1")
    cine = read_stack(path)
    assert (cine.heart_rate, cine.frame_interval_s) == (None, None)


@pytest.mark.parametrize(("frames", "rate"), [(10, 75), (15, None), (20, None), (30, None)])
def test_several_beats_are_not_one_slow_one(path, frames, rate):
    beat = make_phantom_cine(frames=10, size=(48, 48, 2), spacing=(3, 3, 10)).cine
    write_nifti(path, beat.voxels[..., np.arange(frames) % 10], AFFINE, frame_interval_s=0.08, synthetic=False)
    cine = read_stack(path)
    assert (cine.heart_rate, cine.frame_interval_s) == (rate, 0.08)
    assert warns(cine, "more than one beat") == (rate is None)


@pytest.mark.parametrize("sform_code", range(5))
@pytest.mark.parametrize("qform_code", range(3))
@pytest.mark.parametrize("other", [{"origin": (5, 6, 7)}, {"degrees": (0, 10, 80)}], ids=["moved", "turned"])
def test_of_two_different_forms_the_one_that_itk_takes_is_used(path, tmp_path, other, qform_code, sform_code):
    saved = nib.Nifti1Image(VOXELS, None)
    saved.set_sform(AFFINE, sform_code)
    saved.set_qform(make_affine(**other), qform_code)
    saved.to_filename(path)
    write_nifti(tmp_path / "out.nii", VOXELS, read_stack(path).affine)
    before, after = (SimpleITK.ReadImage(str(file)) for file in (path, tmp_path / "out.nii"))
    for index in ((0, 0, 0), (5, 4, 3)):
        expected = before.TransformIndexToPhysicalPoint(index)
        assert after.TransformIndexToPhysicalPoint(index) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_cine_that_is_written_without_timing_reads_back_without_a_heart_rate(tmp_path, name):
    write_nifti(tmp_path / name, numbered((6, 5, 4, 2)), AFFINE)
    cine = read_stack(tmp_path / name)
    assert (cine.heart_rate, cine.frame_interval_s) == (None, None)
    assert nib.load(tmp_path / name).header.get_xyzt_units() == ("mm", "unknown")
