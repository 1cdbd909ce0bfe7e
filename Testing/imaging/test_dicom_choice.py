"""Whole studies: which stack is read, and which are refused."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, AXIAL, LONG_AXIS, VOXELS, images_of, make_series, save, series_per_slice
from Testing.imaging.made_images import assert_image, assert_refused, codes_of, numbered, warns

OTHER = numbered((6, 5, 7, 3)) + 5000


def other_series(with_names):
    def named(description):
        return {"SeriesDescription": description} if with_names else {}

    return [
        *make_series(OTHER[..., :1], number=1, directions=AXIAL, **named("trufi_loc_multi")),
        *make_series(OTHER[:, :, :1], number=2, directions=LONG_AXIS, **named("cine_4ch")),
        *make_series(OTHER[:, :, :3, :1], number=3, depths=[5, 20, 35], **named("SA scout")),
        *make_series(OTHER, number=20, directions=AXIAL, **named("cine_tra")),
        *make_series(OTHER[..., :1], number=21, **named("PSIR_SA")),
        *make_series(OTHER, number=22, ImageType=["ORIGINAL", "PRIMARY", "P"]),
        *make_series(OTHER[:, :, :1, :1], number=99, ImagePositionPatient=None, Modality="OT"),
    ]


@pytest.mark.parametrize("with_names", [True, False])
@pytest.mark.parametrize(("make", "numbers"), [(make_series, "5"), (series_per_slice, "5-9")])
def test_the_short_axis_cine_is_picked_from_a_whole_study(tmp_path, make, numbers, with_names):
    (tmp_path / "README.txt").write_text("Viewer included.")
    (tmp_path / ".DS_Store").write_bytes(bytes(300))
    (tmp_path / "empty").touch()
    image = read_stack(save(tmp_path, make() + other_series(with_names)))
    assert_image(image, VOXELS, AFFINE)
    [warning] = image.warnings
    assert warning.startswith(f"Used DICOM series {numbers} (5 slices, 8 phases)")
    assert "series 20 (7 slices, 3 phases)" in warning


@pytest.mark.parametrize("shift", [0, 5])
def test_a_stack_acquired_twice_is_not_mixed_and_series_chooses(tmp_path, shift):
    first = make_series(SeriesDescription="Cine SA Müller rest", SeriesInstanceUID="2.25.55")
    save(tmp_path, first + make_series(VOXELS + 5000, number=6, depths=np.arange(5) * 10 + shift))
    later = read_stack(tmp_path)
    np.testing.assert_array_equal(later.voxels, VOXELS + 5000)
    assert later.warnings == (
        "Used DICOM series 6 (5 slices, 8 phases) as the short-axis stack. "
        "--series chooses another: series 5 (5 slices, 8 phases).",
    )
    for series in (5, " 5", "2.25.55", "REST"):
        assert_image(read_stack(tmp_path, series=series), VOXELS, AFFINE)
    assert_refused(tmp_path, "no series '7'; choose from series 5-6", series=7)


def test_two_stacks_of_one_series_a_slice_are_not_interleaved(tmp_path):
    second = [make_series(OTHER[:, :, :1], number=20 + index, depths=[5 + 10 * index])[0] for index in range(4)]
    assert_image(read_stack(save(tmp_path, second + series_per_slice())), VOXELS, AFFINE)


@pytest.mark.parametrize(("number", "name"), [(3, ""), (30, "cine after contrast")])
def test_a_stray_slice_between_the_others_is_left_out(tmp_path, number, name):
    stray = make_series(VOXELS[:, :, :1], number=number, depths=[14], SeriesDescription=name)
    assert_image(read_stack(save(tmp_path, stray + series_per_slice())), VOXELS, AFFINE)


def test_the_original_is_preferred_to_a_derived_copy(tmp_path):
    derived = make_series(VOXELS + 5000, number=6, ImageType=["DERIVED", "SECONDARY"])
    assert_image(read_stack(save(tmp_path, derived + make_series())), VOXELS, AFFINE)


def test_series_takes_ranges_and_lists(tmp_path):
    assert_image(read_stack(save(tmp_path, series_per_slice()), series="5-6, 7"), VOXELS[:, :, :3], AFFINE)


def test_a_stack_in_two_series_is_joined(tmp_path):
    series = make_series(VOXELS[:, :, :3]) + make_series(VOXELS[:, :, 3:], number=6, depths=[30, 40])
    assert_image(read_stack(save(tmp_path, series)), VOXELS, AFFINE)


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"PatientID": "ID4712"}, "2 patients"),
        ({"PatientName": "Roe^Richard"}, "2 patients"),
        ({"StudyInstanceUID": "2.25.9"}, "2 studies"),
    ],
)
def test_two_patients_are_never_merged_even_where_their_slices_would_fit(tmp_path, difference, cause):
    save(tmp_path, make_series() + make_series(VOXELS + 5000, number=6, depths=range(50, 100, 10), **difference))
    message = assert_refused(tmp_path, cause)
    assert not any(identifier in message for identifier in ("ID471", "ller", "Roe", "2.25"))
    assert_image(read_stack(tmp_path, series=5), VOXELS, AFFINE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"voxels": VOXELS[:, :, :1], "directions": LONG_AXIS}, "long-axis"),
        ({"SeriesDescription": "CINE_4CH_stack", "directions": LONG_AXIS}, "long-axis"),
        ({"SeriesDescription": "B-TFE 2 chamber", "voxels": VOXELS[:, :, :1]}, "long-axis"),
        ({"SeriesDescription": "3-plane Localizer", "voxels": VOXELS[..., :1]}, "scout"),
        ({"BodyPartExamined": "KNEE"}, r"another body part \(knee\)"),
    ],
)
def test_what_the_headers_rule_out_is_refused_unless_series_insists(tmp_path, options, cause):
    assert_refused(save(tmp_path, make_series(**options)), cause)
    assert warns(read_stack(tmp_path, series=5), "not a short-axis stack")


@pytest.mark.parametrize(
    "options",
    [
        {"voxels": VOXELS[:, :, :1]},
        {"directions": AXIAL},
        {"directions": LONG_AXIS},
        {"BodyPartExamined": "ABDOMEN"},
        {"SeriesDescription": "cine 32ch coil"},
        {"SeriesDescription": "SAX planned on 4ch"},
    ],
)
def test_what_may_be_a_short_axis_stack_is_read(tmp_path, options):
    image = read_stack(save(tmp_path, make_series(**options)))
    np.testing.assert_array_equal(image.voxels, options.get("voxels", VOXELS))
    assert image.warnings == ()


def test_a_folder_without_mr_images_is_refused(tmp_path):
    assert_refused(tmp_path, "no DICOM images")
    assert_refused(save(tmp_path / "a", make_series(Modality="CT")), "CT images, not MRI")
    assert_refused(save(tmp_path / "b", make_series(PixelSpacing=None)), "position and pixel spacing")
    assert_refused(save(tmp_path / "c", make_series(0 * VOXELS)), "blank")


def test_no_identifier_shows_in_the_image_s_text(tmp_path):
    text = repr(read_stack(save(tmp_path, series_per_slice(SeriesDescription="SA Müller"))))
    assert "Used DICOM series 5-9" in text
    assert "Müller" not in text
    assert "ID4711" not in text


def tilted(slices, degrees):
    """Tilt these slices about their centres, as when they are planned again."""
    for image in images_of(slices):
        row, column = np.reshape(image.ImageOrientationPatient, (2, 3))
        leaning = Rotation.from_rotvec(np.radians(degrees) * row).apply(column)
        shift = (image.Rows - 1) / 2 * image.PixelSpacing[0] * (column - leaning)
        image.ImageOrientationPatient = np.round([*row, *leaning], 6).tolist()
        image.ImagePositionPatient = np.round(image.ImagePositionPatient + shift, 4).tolist()


@pytest.mark.parametrize("make", [make_series, series_per_slice])
@pytest.mark.parametrize(("slices", "degrees"), [((0, 1), 3), ((2,), -5), ((3, 4), 7)])
def test_slices_that_were_planned_again_by_a_few_degrees_belong_to_the_stack(tmp_path, make, slices, degrees):
    voxels = numbered((3, 256, 5, 4), "u2") // 20 % 256 + np.arange(5, dtype="u2")[:, None] * 1000
    series = make(voxels)
    tilted([series[index] for index in slices], degrees)
    image = read_stack(save(tmp_path, series))
    np.testing.assert_allclose(image.affine, AFFINE, atol=0.05)
    np.testing.assert_allclose(image.voxels[:, 2:-2], voxels[:, 2:-2], atol=1)
    np.testing.assert_array_equal(np.delete(image.voxels, slices, 2), np.delete(voxels, slices, 2))
    assert (image.resampled, image.acquired) == (slices, None)
    assert [(one.code, one.slices) for one in image.notices if one.code != "series_chosen"] == [
        ("slices_resampled", slices)
    ]


def test_slices_that_are_tilted_too_far_call_for_review_and_no_series_is_offered_in_place_of_itself(tmp_path):
    series = make_series(numbered((6, 5, 7, 4)))
    tilted(series[:2], 15)
    image = read_stack(save(tmp_path, series))
    assert codes_of(image) == ["series_chosen", "slices_left_out"]
    assert warns(image, "2 slices beside the stack, tilted by 15 degrees") and not warns(image, "chooses another")


def test_a_whole_stack_that_was_planned_again_stays_a_stack_of_its_own(tmp_path):
    again = make_series(VOXELS + 5000, number=6, depths=np.arange(5) * 10 + 4)
    tilted(again, 4)
    image = read_stack(save(tmp_path, make_series() + again))
    np.testing.assert_array_equal(image.voxels, VOXELS + 5000)
    assert codes_of(image) == ["series_chosen"]
