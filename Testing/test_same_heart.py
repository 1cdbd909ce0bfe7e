"""One real heart, saved in many ways, gives the same EDV within 3% and the same EF within 2 points."""

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest

from PhaseFlowCore import read_stack, synthesize
from PhaseFlowCore.imaging.dicom.planes import lenient
from PhaseFlowCore.vocabulary import LV
from Testing.imaging.made_dicom import make_series, save
from Testing.imaging.made_images import LPS, make_affine, reoriented, save_nifti, save_segmentation

FRAMES = 6


@pytest.fixture(scope="module")
def patient(real_data):
    """A validation patient's files, less their endings."""
    return real_data / "acdc/patient007/patient007_frame01"


@pytest.fixture(scope="module")
def ed(patient):
    return read_stack(f"{patient}.nii.gz")


@pytest.fixture(scope="module")
def as_published(ed):
    return synthesize(ed, frames=FRAMES)


def assert_same_heart(result, expected):
    assert result.summary["edv_ml"] == pytest.approx(expected.summary["edv_ml"], rel=0.03)
    assert result.summary["ef_percent"] == pytest.approx(expected.summary["ef_percent"], abs=2)


def with_values(voxels, places, value):
    voxels = voxels.astype(np.float32)
    voxels[places] = value
    return voxels


def sheared(affine):
    return affine @ [[1, 0.01, 0.2, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


IN_AND_BESIDE_THE_HEART = ([110, 100, 111, 3], [115, 120, 115, 3], [4, 5, 4, 0])
# From the published voxels and affine to those to save. Where the affine stays, only the anatomy tells of the change.
SAVED = {
    "apex first": lambda voxels, affine: (voxels[:, :, ::-1], affine),
    "turned": lambda voxels, affine: (np.rot90(voxels), affine),
    "mirrored": lambda voxels, affine: (voxels[::-1], affine),
    "slices along x": lambda voxels, affine: reoriented(voxels, affine, (2, 0, 1)),
    "slices along y, all reversed": lambda voxels, affine: reoriented(voxels, affine, (1, 2, 0), flips=(0, 1, 2)),
    "oblique": lambda voxels, affine: (voxels, make_affine(spacing=(1, 1, 1)) @ affine),
    "sheared": lambda voxels, affine: (voxels, sheared(affine)),
    "metres": lambda voxels, affine: (voxels, np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine),
    "trailing axis": lambda voxels, affine: (voxels[..., None], affine),
    "tiny values": lambda voxels, affine: (voxels * 1e-6, affine),
    "z-scores": lambda voxels, affine: (((voxels - voxels.mean()) / voxels.std()).astype("f4"), affine),
    "uint16": lambda voxels, affine: ((voxels / voxels.max() * 65535).astype("u2"), affine),
    "uint8": lambda voxels, affine: (np.rint(voxels / voxels.max() * 255).astype("u1"), affine),
    "a spike": lambda voxels, affine: (with_values(voxels, (110, 115, 4), 1e7), affine),
    "NaNs": lambda voxels, affine: (with_values(voxels, IN_AND_BESIDE_THE_HEART, np.nan), affine),
}


@pytest.mark.parametrize("way", SAVED)
def test_nifti(tmp_path, ed, as_published, way):
    voxels, affine = SAVED[way](ed.voxels, ed.affine)
    result = synthesize(read_stack(save_nifti(tmp_path / "Jürgen 心脏.nii", voxels, affine)), frames=FRAMES)
    assert_same_heart(result, as_published)
    np.testing.assert_array_equal(result.cine[..., 0], voxels.squeeze(), strict=True)
    assert np.isnan(result.cine).sum() <= 20 * FRAMES * np.isnan(voxels).sum()


def test_the_saved_first_frame_is_a_scaled_input_bit_for_bit(tmp_path, ed, as_published):
    path = save_nifti(tmp_path / "scaled.nii", ed.voxels, ed.affine, scl_slope=0.137, scl_inter=-3.3)
    result = synthesize(read_stack(path), frames=FRAMES)
    assert_same_heart(result, as_published)
    result.save(tmp_path / "out")
    before, after = nib.load(path), nib.load(tmp_path / "out/cine.nii.gz")
    np.testing.assert_array_equal(after.get_fdata()[..., 0], before.get_fdata())
    np.testing.assert_array_equal(after.affine, before.affine)


@pytest.fixture(scope="module")
def es_then_ed(patient, ed):
    return np.stack([read_stack(patient.with_name("patient007_frame07.nii.gz")).voxels, ed.voxels], axis=-1)


@pytest.mark.parametrize("time_axis", [0, 3])
def test_a_slicer_sequence_with_ed_last(tmp_path, ed, es_then_ed, as_published, time_axis):
    directions = np.insert((LPS @ ed.affine)[:3, :3].T, time_axis, np.nan, axis=0)
    header = {"space": "left-posterior-superior", "space directions": directions, "encoding": "raw"}
    nrrd.write(str(path := tmp_path / "a.seq.nrrd"), np.moveaxis(es_then_ed, 3, time_axis), header)
    result = synthesize(read_stack(path), frames=FRAMES)
    assert_same_heart(result, as_published)
    assert result.summary["ed_frame"] == 1


def test_dicom_with_ed_on_the_last_phase(tmp_path, ed, es_then_ed, as_published):
    series = make_series(es_then_ed.astype("i2"), PixelSpacing=ed.spacing[:2].tolist())
    result = synthesize(read_stack(save(tmp_path, series)), frames=FRAMES)
    assert_same_heart(result, as_published)
    assert (result.summary["ed_frame"], result.summary["heart_rate_bpm"]) == (1, 75)


def test_dicom_with_a_slice_missing(tmp_path, ed, as_published):
    series = make_series(ed.voxels[..., None].astype("i2"), PixelSpacing=ed.spacing[:2].tolist())
    del series[4]
    result = synthesize(read_stack(save(tmp_path, series)), frames=FRAMES)
    assert_same_heart(result, as_published)
    assert any("interpolated" in warning for warning in result.summary["warnings"])


def test_masks_in_every_convention(tmp_path, patient, ed):
    labels = read_stack(f"{patient}_gt.nii.gz").voxels
    expected = synthesize(ed, mask=f"{patient}_gt.nii.gz", frames=FRAMES)
    assert expected.summary["edv_ml"] == pytest.approx((labels == LV).sum() * ed.voxel_volume_ml, rel=0.001)
    layers = [{"LV": labels == 3, "RV": labels == 1}, {"LV epi": labels >= 2}]
    for mask in (
        save_nifti(tmp_path / "lv_as_1.nii", np.array([0, 3, 2, 1], "u1")[labels], ed.affine),
        save_segmentation(tmp_path, layers, crop=(20, 30, 0), affine=ed.affine),
    ):
        np.testing.assert_array_equal(synthesize(ed, mask=mask, frames=FRAMES).labels, expected.labels)


def test_a_single_slice_has_areas_and_no_volumes(tmp_path, ed, as_published):
    summary = synthesize(
        read_stack(save_nifti(tmp_path / "a.nii", ed.voxels[:, :, 4], ed.affine)), frames=FRAMES
    ).summary
    area_in_the_stack = (as_published.labels[:, :, 4, 0] == LV).sum() * ed.spacing[:2].prod() / 100
    assert summary["ed_area_cm2"] == pytest.approx(area_in_the_stack, rel=0.05)
    assert summary["es_area_cm2"] < summary["ed_area_cm2"]
    assert summary["edv_ml"] is None


@pytest.mark.parametrize(("study", "heart_rate"), [("SCD0000101", 79), ("SCD0000401", 59)])
def test_sunnybrook_matches_its_expert_contours(real_data, study, heart_rate):
    """Another site, another scanner, and DICOM as published."""
    folder = real_data / "sunnybrook" / study
    result = synthesize(read_stack(folder), frames=FRAMES)
    assert (result.summary["heart_rate_bpm"], result.summary["heart_rate_source"]) == (heart_rate, "input")
    assert result.summary["ed_frame"] in (17, 18, 19, 0, 1)

    expert_pixels = own_pixels = 0
    for contour in (folder / "endocardium").iterdir():
        number = int(contour.name.split("-")[2])
        if (number - 1) % 20 < 17:  # Drawn at ES.
            continue
        with lenient():
            position = pydicom.dcmread(folder / f"dicom/{number}.dcm").ImagePositionPatient
        index = round(np.linalg.solve(LPS @ result.ed.affine, [*position, 1])[2])
        x, y = np.loadtxt(contour).T
        expert_pixels += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
        own_pixels += (result.labels[:, :, index, 0] == LV).sum()
    assert own_pixels / expert_pixels == pytest.approx(1, abs=0.12)
