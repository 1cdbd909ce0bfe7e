from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.labels import label_named
from PhaseFlowCore.imaging.masks import fitted_masks, read_mask
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from Testing.imaging.made_images import (
    assert_refused,
    codes_of,
    make_affine,
    numbered,
    reoriented,
    save_nifti,
    save_segmentation,
    shifted,
)

X, Y, Z = np.indices((32, 24, 5))
LV = (np.hypot(X - 20, Y - 12) < 5) & (Z > 0)
EPICARDIUM = (np.hypot(X - 20, Y - 12) < 8) & (Z > 0)
WALL = EPICARDIUM & ~LV
RV = (np.hypot(X - 12, Y - 12) < 7) & (Z > 0) & ~EPICARDIUM
ATRIUM = (X > 28) & (Z == 1)
LABELS = (RV + 2 * WALL + 3 * LV).astype(np.uint8)
AFFINE = make_affine()
IMAGE = Stack(numbered(LABELS.shape), AFFINE)


def fit_mask(mask, image):
    return fitted_masks(mask, image).labels[0]


@pytest.mark.parametrize("values", [*permutations([1, 2, 3]), (600, 200, 500), (0.9999, 2.0001, 3)])
def test_the_anatomy_decides_which_label_is_which(tmp_path, values):
    mask = read_mask(save_nifti(tmp_path / "a.nii.gz", np.array([0, *values])[LABELS], AFFINE))
    np.testing.assert_array_equal(fit_mask(mask, IMAGE), LABELS, strict=True)


def test_the_rv_may_be_absent():
    np.testing.assert_array_equal(fit_mask(Stack(LV + 2 * WALL, AFFINE), IMAGE), 2 * WALL + 3 * LV)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_mask_and_image_may_store_their_axes_differently(order):
    labels, affine = reoriented(LABELS, AFFINE, order, flips=(0, 2))
    np.testing.assert_array_equal(fit_mask(Stack(labels, affine), IMAGE), LABELS)
    np.testing.assert_array_equal(fit_mask(Stack(LABELS, AFFINE), Stack(labels, affine)), labels)


def test_a_mask_saved_without_geometry_is_placed_by_its_shape():
    np.testing.assert_array_equal(fit_mask(Stack(LABELS, np.eye(4)), IMAGE), LABELS)


def test_a_single_slice_fits_whatever_its_thickness():
    mask = Stack(LABELS[:, :, [2]], make_affine(spacing=(1.25, 1.5, 1)))
    np.testing.assert_array_equal(fit_mask(mask, Stack(IMAGE.voxels[:, :, [2]], AFFINE)), mask.voxels)


@pytest.mark.parametrize(
    ("labels", "affine", "cause"),
    [
        (LABELS[:, :, :4], AFFINE, "32 x 24 x 4 voxels"),
        (LABELS[:30], AFFINE, "30 x 24 x 5 voxels"),
        (LABELS[:30], np.eye(4), "30 x 24 x 5 voxels"),
        (LABELS, make_affine(spacing=(1.4, 1.5, 10)), "1.4 x 1.5 x 10 mm"),
        (LABELS, shifted(AFFINE, (0, 0, 1)), "elsewhere in the patient"),
        (LABELS, shifted(AFFINE, (0.5, 0, 0)), "elsewhere in the patient"),
        (LABELS, make_affine(degrees=(20, -35, 55)), "elsewhere in the patient"),
        (RV + 2 * EPICARDIUM, AFFINE, "no LV cavity inside"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(labels, affine, cause):
    with pytest.raises(InputError, match=cause):
        fit_mask(Stack(labels, affine), IMAGE)


@pytest.mark.parametrize(
    ("voxels", "count"), [(0 * LABELS, 0), (LV, 1), (LABELS + 4 * ATRIUM, 4), (IMAGE.voxels, 3839)]
)
def test_a_file_without_two_or_three_labels_is_refused(tmp_path, voxels, count):
    assert_refused(save_nifti(tmp_path / "a.nii", voxels.astype("i2"), AFFINE), f"it has {count};", read_mask)


def test_a_missing_mask_or_another_format_is_refused(tmp_path):
    assert_refused(tmp_path / "a.nii", "no such file", read_mask)
    assert_refused(tmp_path, "NIfTI or NRRD", read_mask)


@pytest.mark.parametrize(
    ("layers", "options"),
    [
        ([{"LV": LV, "RV": RV, "Myocardium": WALL}], {}),
        ([{"Segment_1": WALL, "Segment_2": LV, "Segment_3": RV, "Segment_4": LV & RV}], {"crop": (4, 3, 1)}),
        ([{"LV endo": LV, "right ventricle": RV}, {"LV epi": EPICARDIUM}], {"crop": (4, 3, 1)}),
        ([{"linker Ventrikel": LV}, {"Myokard": EPICARDIUM, "rechter Ventrikel": RV}], {}),
        ([{"left atrium": ATRIUM, "heart_myocardium": WALL, "heart_ventricle_left": LV, "RV": RV}], {}),
        ([{"a": LV}, {"b": WALL}, {"c": RV}], {"legacy": True}),
    ],
    ids=["named", "unnamed and cropped", "overlapping", "overlapping and unknown", "more structures", "Slicer 4.10"],
)
def test_slicer_segmentations(tmp_path, layers, options):
    np.testing.assert_array_equal(fit_mask(read_mask(save_segmentation(tmp_path, layers, **options)), IMAGE), LABELS)


def test_a_segment_named_as_an_atrium_is_never_taken_for_the_rv(tmp_path):
    mask = read_mask(save_segmentation(tmp_path, [{"LV": LV, "myocardium": WALL, "left atrium": ATRIUM}]))
    np.testing.assert_array_equal(fit_mask(mask, IMAGE), 2 * WALL + 3 * LV)


def test_a_segmentation_is_refused_if_it_is_ambiguous_or_outside_the_image(tmp_path):
    assert_refused(save_segmentation(tmp_path, [{"a": LV, "b": WALL, "c": RV, "d": ATRIUM}]), "4 segments", read_mask)
    outside = read_mask(save_segmentation(tmp_path, [{"LV": LV, "Myo": WALL}], affine=shifted(AFFINE, (0, 0, 2))))
    with pytest.raises(InputError, match="does not fit"):
        fit_mask(outside, IMAGE)


@pytest.mark.parametrize(
    ("name", "label"),
    [("LV cavity", 3), ("lv_myo", 2), ("Left ventricle myocardium", 2), ("RV endo", 1), ("RV wall", 0), ("LVOT", 0)],
)
def test_segment_names(name, label):
    assert label_named(name) == label


@pytest.mark.parametrize("frame", ["patient007_frame01", "patient007_frame07", "patient030_frame01"])
def test_expert_masks_with_the_lv_as_1(real_data, frame):
    stem = real_data / "acdc" / frame[:10] / frame
    mask = read_mask(f"{stem}_gt.nii.gz")
    swapped = Stack(np.array([0, 3, 2, 1])[mask.voxels], mask.affine)
    np.testing.assert_array_equal(fit_mask(swapped, read_stack(f"{stem}.nii.gz")), mask.voxels)


RADIUS, ANGLE = np.hypot(X - 20, Y - 12), np.degrees(np.arctan2(Y - 12, X - 20))
PAPILLARY = (np.hypot(X - 22, Y - 14) < 1.5) & LV
SCARS = {
    "transmural": WALL & (np.abs(ANGLE) < 60),
    "subendocardial": WALL & (RADIUS < 6.5) & (np.abs(ANGLE) < 90),
    "all around the cavity": WALL & (RADIUS < 6.2),
    "mid-wall": WALL & (np.abs(RADIUS - 6.5) < 0.5) & (np.abs(ANGLE) < 40),
    "subepicardial": WALL & (RADIUS > 6.5) & (np.abs(ANGLE) < 60),
    "septal": WALL & (np.abs(ANGLE) > 130),
}


@pytest.mark.parametrize("has_rv", [True, False])
@pytest.mark.parametrize("scar", SCARS)
def test_scar_joins_the_myocardium(scar, has_rv):
    labels = LABELS * (has_rv | ~RV)
    fitted = fitted_masks(Stack(np.where(SCARS[scar], 7, labels), AFFINE), IMAGE)
    np.testing.assert_array_equal(fitted.labels[0], labels)
    assert codes_of(fitted) == ["mask_scar"]


def test_papillary_muscle_joins_the_cavity_and_a_label_far_away_is_no_rv():
    for label, code in ((PAPILLARY, "mask_papillary"), ((X < 3) & (Y < 3), "mask_label_left_out")):
        fitted = fitted_masks(Stack(np.where(label, 1, LABELS * ~RV), AFFINE), IMAGE)
        np.testing.assert_array_equal(fitted.labels[0], LABELS * ~RV)
        assert codes_of(fitted) == [code]


def test_five_labels_and_segments_named_as_parts(tmp_path):
    scar = SCARS["transmural"]
    five = save_nifti(tmp_path / "a.nii", np.select([scar, PAPILLARY], [4, 5], LABELS.astype(int)).astype("u1"), AFFINE)
    named = [{"LV": LV & ~PAPILLARY, "myo": WALL & ~scar, "RV": RV, "LV scar": scar, "papillary": PAPILLARY}]
    for path in (five, save_segmentation(tmp_path, named)):
        fitted = fitted_masks(read_mask(path), IMAGE)
        np.testing.assert_array_equal(fitted.labels[0], LABELS)
        assert set(codes_of(fitted)) == {"mask_scar", "mask_papillary"}


@pytest.mark.parametrize("empty", [0, np.nan])
def test_a_4d_mask_may_label_only_some_frames(tmp_path, empty):
    voxels = np.full((*LABELS.shape, 6), empty, "f4")
    voxels[..., [1, 4]] = LABELS[..., None]
    mask = read_mask(save_nifti(tmp_path / "a.nii", voxels, AFFINE))
    fitted = fitted_masks(mask, IMAGE)
    assert (list(fitted.labels), fitted.frame_count) == ([1, 4], 6)
    np.testing.assert_array_equal(fitted.labels[4], LABELS)


@pytest.mark.parametrize("values", list(permutations([1, 2, 3])))
@pytest.mark.parametrize("drawn", [(1, 3), (3,), (1,)], ids=["both cavities", "LV", "RV"])
@pytest.mark.parametrize("partial", [0, 1])
def test_a_frame_without_the_epicardium_keeps_what_was_drawn(partial, drawn, values):
    frames = [LABELS * np.isin(LABELS, drawn) if index == partial else LABELS for index in range(2)]
    fitted = fitted_masks(Cine(np.array([0, *values])[np.stack(frames, axis=3)], AFFINE), IMAGE)
    np.testing.assert_array_equal([fitted.labels[0], fitted.labels[1]], frames)
    assert fitted.notices == ()


def resized_linearly(labels):
    factors = np.array([*(np.array([1.66, 1.14]) * labels.shape[:2]).round() / labels.shape[:2], 1])
    return np.rint(ndimage.zoom(ndimage.zoom(labels.astype("f4"), factors, order=1), 1 / factors, order=1)).astype("u1")


def assert_same_bulk(labels, values):
    mask = Stack(resized_linearly(np.array([0, *values])[labels]), AFFINE)
    fitted = fitted_masks(mask, mask)
    assert fitted.notices == ()
    assert (fitted.labels[0] == 1).any() == bool(values[0])
    for label in np.flatnonzero([0, *values]):
        found, true = fitted.labels[0] == label, labels == label
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.85


@pytest.mark.parametrize("values", [(1, 2, 3), (3, 2, 1), (3, 1, 2)])
def test_a_mask_that_was_resized_linearly_is_judged_by_its_bulk(values):
    assert_same_bulk(LABELS.repeat(2, axis=0).repeat(2, axis=1), values)


@pytest.mark.parametrize("values", [(1, 2, 3), (3, 2, 1), (0, 2, 3)])
@pytest.mark.parametrize("frame", ["patient090_frame04", "patient007_frame07"])
def test_an_expert_s_mask_that_was_resized_linearly(real_data, frame, values):
    assert_same_bulk(read_mask(real_data / "acdc" / frame[:10] / f"{frame}_gt.nii.gz").voxels, values)
