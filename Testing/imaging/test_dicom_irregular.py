"""Acquisitions that went less than perfectly."""

import numpy as np
import pytest

from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, SHORT_AXIS, VOXELS, images_of, make_series, save, series_per_slice
from Testing.imaging.made_images import assert_image, assert_refused, numbered, warns

SPOILED = VOXELS[:, :, [2]] + 5000


def test_volumes_follow_positions_and_not_thickness_or_stated_spacing(tmp_path):
    image = read_stack(save(tmp_path, make_series(SliceThickness=6, SpacingBetweenSlices=4)))
    assert image.voxel_volume_ml == pytest.approx(1.25 * 1.5 * 10 / 1000)


def test_slices_acquired_from_the_other_end(tmp_path):
    assert_image(
        read_stack(save(tmp_path, make_series(VOXELS[:, :, ::-1], depths=[40, 30, 20, 10, 0]))), VOXELS, AFFINE
    )


@pytest.mark.parametrize("has_triggers", [True, False])
@pytest.mark.parametrize("same_series", [True, False])
@pytest.mark.parametrize("phases", [1, 8])
def test_of_a_slice_acquired_twice_the_later_is_used(tmp_path, phases, same_series, has_triggers):
    voxels = VOXELS[..., :phases].copy()
    voxels[:, :, [2]] = SPOILED[..., :phases]
    series = make_series(voxels)
    retake = make_series(VOXELS[:, :, [2], :phases], number=6, depths=[20.2], AcquisitionTime="102000")
    for image in retake[0] if same_series else []:
        image.update({"SeriesInstanceUID": series[0][0].SeriesInstanceUID, "SeriesNumber": 5})
    for image in [] if has_triggers else images_of(series + retake):
        del image.TriggerTime
    image = read_stack(save(tmp_path, series + retake))
    assert_image(image, VOXELS[..., :phases] if phases > 1 else VOXELS[..., 0], AFFINE)
    assert warns(image, "more than once")


def test_a_retake_with_the_same_time_and_image_numbers_is_not_mixed_in(tmp_path):
    series, again = make_series(SeriesInstanceUID="2.25.5"), make_series(SeriesInstanceUID="2.25.5")
    for image in again[2]:
        image.TriggerTime = round(image.TriggerTime * 1.02 + 1, 1)
    image = read_stack(save(tmp_path, [*series, again[2]]))
    assert_image(image, VOXELS, AFFINE)
    assert warns(image, "more than once")


def test_a_retake_that_was_broken_off_is_not_used(tmp_path):
    retake = make_series(SPOILED, number=20, depths=[20], AcquisitionTime="102000")
    assert_image(read_stack(save(tmp_path, [*series_per_slice(), retake[0][:3]])), VOXELS, AFFINE)


# VOXELS rise linearly from slice to slice, so the right value of an interpolated slice is known.
@pytest.mark.parametrize("make", [make_series, series_per_slice])
def test_a_missing_slice_is_filled_and_reported(tmp_path, make):
    series = make()
    del series[3]
    image = read_stack(save(tmp_path, series))
    assert_image(image, VOXELS, AFFINE)
    assert image.acquired.sum(axis=1).tolist() == [8, 8, 8, 0, 8]
    assert warns(image, "1 of 5 were interpolated from their neighbours (slice 3,")


def test_uneven_slices_are_put_on_even_levels(tmp_path):
    voxels = VOXELS.copy()
    voxels[:, :, 1] += 2
    image = read_stack(save(tmp_path, make_series(voxels, depths=[0, 12.5, 20, 30, 40])))
    assert_image(image, VOXELS, AFFINE)
    assert warns(image, "unevenly spaced")


def test_a_wide_gap_is_refused(tmp_path):
    assert_refused(save(tmp_path, make_series(depths=[0, 10, 20, 60, 70])), "gap of 40 mm")


def test_a_slice_with_a_moved_or_turned_field_of_view_is_put_in_place(tmp_path):
    voxels = np.pad(VOXELS, [(1, 1), (0, 0), (0, 0), (0, 0)])
    series = make_series(voxels)
    for image in series[0]:
        image.ImagePositionPatient = (image.ImagePositionPatient + 1.25 * SHORT_AXIS[0]).round(5).tolist()
        image.PixelData = np.roll(image.pixel_array, -1, axis=1).tobytes()
    turned = voxels[:, :, [3]].swapaxes(0, 1)
    series[3] = make_series(turned, number=6, directions=SHORT_AXIS[::-1], depths=[-30], PixelSpacing=[1.25, 1.5])[0]
    image = read_stack(save(tmp_path, series))
    assert_image(image, voxels, AFFINE)
    assert image.resampled == (0, 3) and warns(image, "resampled to match the rest (slices 0, 3)")


@pytest.mark.parametrize("lost", [0, 7, 19])
def test_20_20_and_19_phases_with_an_image_lost(tmp_path, lost):
    voxels = numbered((6, 5, 3, 20))
    series = make_series(voxels)
    del series[1][lost]
    image = read_stack(save(tmp_path, series))
    np.testing.assert_array_equal(np.delete(image.voxels, lost, axis=3), np.delete(voxels, lost, axis=3))
    assert (image.voxels[0, 0, 1, lost] - voxels[0, 0, 1, lost]) % 20 in (1, 19)
    assert np.argwhere(~image.acquired).tolist() == [[1, lost]]


def test_20_20_and_19_phases_with_a_cycle_divided_in_19(tmp_path):
    series = series_per_slice(numbered((6, 5, 2, 20))) + make_series(numbered((6, 5, 1, 19)), number=7, depths=[20])
    assert read_stack(save(tmp_path, series)).voxels[0, 0, 2].tolist() in (
        [*range(10), *range(9, 19)],
        [*range(11), *range(10, 19)],
    )


@pytest.mark.parametrize(
    "times",
    [
        [None] * 8,
        [0] * 8,
        [0, 100, None, 300, 400, 500, 600, 700],
        [0, 100, 200, 4294967295, 400, 500, 600, 700],
        [7e7, 6e7, 5e7, 4e7, 3e7, 2e7, 1e7, 0],
        [-1] * 8,
        [13, 700, 12, 650, 90, 91, 5, 300],
    ],
)
def test_absent_or_absurd_trigger_times_yield_to_image_numbers(tmp_path, times):
    series = make_series()
    for phases in series:
        for image, time in zip(phases, times, strict=True):
            image.TriggerTime = time
    image = read_stack(save(tmp_path, series))
    assert_image(image, VOXELS, AFFINE)
    assert image.heart_rate == 75
    assert warns(image, "order of image number")


@pytest.mark.parametrize(
    "numbers", [[1] * 8, [5, 6, 7, 8, 1, 2, 3, 4], [1, 5, 2, 6, 3, 7, 4, 8], [1, 5, 6, 2, 7, 3, 8, 4]]
)
def test_trigger_times_overrule_image_numbers_and_may_differ_in_each_slice(tmp_path, numbers):
    series = make_series()
    for index, phases in enumerate(series):
        for image, number in zip(phases, numbers, strict=True):
            image.update({"InstanceNumber": number, "TriggerTime": round(image.TriggerTime * (0.8 + 0.1 * index), 1)})
            image.HeartRate = round(75 / (0.8 + 0.1 * index))
    image = read_stack(save(tmp_path, series))
    assert_image(image, VOXELS, AFFINE)
    assert (image.heart_rate, image.warnings) == (75, ())


def test_phases_that_nothing_orders_are_refused(tmp_path):
    assert_refused(save(tmp_path, make_series(TriggerTime=None, InstanceNumber=None)), "neither trigger times nor")


@pytest.mark.parametrize(
    ("attributes", "rate"),
    [
        ({"HeartRate": 70}, 70),
        ({"HeartRate": 0, "NominalInterval": 750}, 80),
        ({"HeartRate": None}, 75),
        ({"HeartRate": 200}, 75),
        ({"HeartRate": 9999, "TriggerTime": None}, None),
    ],
)
def test_the_heart_rate_comes_from_the_first_header_that_makes_sense(tmp_path, attributes, rate):
    assert read_stack(save(tmp_path, make_series(VOXELS[:, :, :2], **attributes))).heart_rate == rate
