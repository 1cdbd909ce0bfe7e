"""Files that are missing, gating that stops short, and frames taken in real time."""

from itertools import cycle

import numpy as np
import pytest

from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, VOXELS, images_of, make_series, save, series_per_slice
from Testing.imaging.made_images import assert_image, codes_of, numbered

LONG = numbered((3, 2, 4, 20))


def retimed(series, step, start=0.0):
    """`step` is in milliseconds: one for all slices, or one for each."""
    for phases, own in zip(series, np.broadcast_to(step, len(series)), strict=True):
        for phase, image in enumerate(phases):
            image.TriggerTime = round(float((start + phase) * own))
    return series


def thinned(series, kept):
    return [
        [image for image, keep in zip(phases, row, strict=True) if keep]
        for phases, row in zip(series, kept, strict=True)
    ]


def assert_placed(image, voxels, kept):
    np.testing.assert_array_equal(image.acquired, kept)
    np.testing.assert_array_equal(image.voxels[:, :, kept], voxels[:, :, kept])
    for index, frame in np.argwhere(~kept):
        placeholder = image.voxels[0, 0, index, frame] - voxels[0, 0, index, 0]
        distances = np.abs((np.arange(kept.shape[1]) - frame + 10) % 20 - 10)
        assert kept[index, placeholder] and distances[placeholder] == distances[kept[index]].min()


def kept_but(*lost):
    kept = np.ones((4, 20), bool)
    for cells in lost:
        kept[cells] = False
    return kept


LOSSES = {
    "first phases": kept_but(np.s_[1, :6]),
    "last phases": kept_but(np.s_[2, 13:]),
    "a run": kept_but(np.s_[0, 3:12]),
    "the first of all slices": kept_but(np.s_[:, :2]),
    "the last of most slices": kept_but(np.s_[1:, 17:]),
    "another end of each": kept_but(np.s_[::2, 0], np.s_[1::2, 19]),
    "all but one image": kept_but(np.s_[0, 1:], np.s_[2, :7], np.s_[2, 8:]),
    "all but ED in most slices": kept_but(np.s_[1:, 1:]),
    "three in four, in most slices": kept_but(np.s_[1:, np.arange(20) % 4 > 0]),
    "all but ED and ES in two": kept_but(np.s_[1:3, 1:7], np.s_[1:3, 8:]),
}


@pytest.mark.parametrize(("loss", "make"), list(zip(LOSSES, cycle([make_series, series_per_slice]))))
def test_missing_files_are_placed_by_trigger_time(tmp_path, loss, make):
    image = read_stack(save(tmp_path, thinned(make(LONG), LOSSES[loss])))
    assert_placed(image, LONG, LOSSES[loss])
    assert (image.heart_rate, image.covers, image.frame_interval_s) == (75, None, pytest.approx(0.04))
    [notice] = [notice for notice in image.notices if notice.code != "series_chosen"]
    slices, frames = (tuple(np.unique(indices)) for indices in np.nonzero(~LOSSES[loss]))
    assert (notice.code, notice.slices, notice.frames) == ("images_missing", slices, frames)
    np.testing.assert_array_equal(image.triggers_ms, np.where(LOSSES[loss], 40 * np.arange(20), np.nan))


@pytest.mark.parametrize("seed", range(6))
def test_any_loss_from_slices_with_heart_rates_of_their_own(tmp_path, seed):
    random = np.random.default_rng(seed)
    cycles = random.uniform(700, 900, 4)
    series = retimed((series_per_slice if seed % 2 else make_series)(LONG), cycles / 20, start=random.choice([0, 0.5]))
    for phases, length in zip(series, cycles, strict=True):
        for image in phases:
            image.update({"HeartRate": round(60_000 / length), "CardiacNumberOfImages": 20 * (seed % 3 > 0)})
    kept = random.random((4, 20)) < random.permutation([0.9, *random.random(3) ** 2])[:, None]
    kept[range(4), [19, *random.integers(0, 20, 3)]] = True
    assert_placed(read_stack(save(tmp_path, thinned(series, kept))), LONG, kept)


@pytest.mark.parametrize("stride", [2, 3])
def test_a_thinned_slice_keeps_the_step_of_prospective_gating(tmp_path, stride):
    series, kept = make_series(LONG, CardiacNumberOfImages=20), kept_but(np.s_[1, np.arange(20) % stride > 0])
    assert_placed(read_stack(save(tmp_path, thinned(retimed(series, 33), kept))), LONG, kept)


def test_a_slice_that_lost_images_is_not_stretched_to_a_rate_that_was_typed_in(tmp_path):
    series, kept = retimed(make_series(LONG), [40, 41, 34, 39]), kept_but(np.s_[2, 5:9])
    assert_placed(read_stack(save(tmp_path, thinned(series, kept))), LONG, kept)


@pytest.mark.parametrize("kept", [np.arange(20) < 16, np.isin(np.arange(20), [0, 7]), np.arange(20) % 4 == 0])
def test_the_stated_number_of_phases_shows_what_all_slices_have_lost(tmp_path, kept):
    kept = np.tile(kept, (4, 1))
    assert_placed(read_stack(save(tmp_path, thinned(make_series(LONG, CardiacNumberOfImages=20), kept))), LONG, kept)


@pytest.mark.parametrize("numbering", ["slice by slice", "phase by phase", "afresh", "temporal position"])
def test_without_trigger_times_unambiguous_numbers_place_the_images(tmp_path, numbering):
    series, kept = make_series(LONG, TriggerTime=None), kept_but(np.s_[1, :3], np.s_[2, 5:], np.s_[2, 1:4])
    for index, phases in enumerate(series):
        for phase, image in enumerate(phases):
            numbers = {"slice by slice": 20 * index + phase, "phase by phase": 4 * phase + index, "afresh": phase}
            image.InstanceNumber = numbers.get(numbering, 0) + 1
            image.TemporalPositionIdentifier = phase + 1 if numbering == "temporal position" else None
    assert_placed(read_stack(save(tmp_path, thinned(series, kept))), LONG, kept)


def test_a_few_images_that_nothing_places_count_as_missing(tmp_path):
    series = series_per_slice(LONG, TriggerTime=None)
    del series[1][3:]
    image = read_stack(save(tmp_path, series))
    assert image.acquired.sum(axis=1).tolist() == [20, 0, 20, 20]
    assert "unplaced_slices" in codes_of(image)


@pytest.mark.parametrize("triggers", [{}, {"TriggerTime": None}])
@pytest.mark.parametrize("count", [15, 19, 25, 40])
def test_each_image_of_a_cycle_divided_otherwise_counts_once(tmp_path, count, triggers):
    other = make_series(numbered((3, 2, 1, count)), number=9, depths=[40], **triggers)
    image = read_stack(save(tmp_path, series_per_slice(LONG, **triggers) + other))
    assert np.abs((image.voxels[0, 0, 4] / count - np.arange(20) / 20 + 0.5) % 1 - 0.5).max() <= 0.501 / count
    own = image.voxels[0, 0, 4] if image.acquired is None else image.voxels[0, 0, 4, image.acquired[4]]
    assert len(set(own)) == len(own) == min(count, 20)
    assert "uneven_phases" in codes_of(image)


@pytest.mark.parametrize(
    ("step", "attributes", "covers"),
    [
        (32, {}, 0.8),
        (34, {"CardiacNumberOfImages": 20}, 0.85),
        (38, {"CardiacSynchronizationTechnique": "PROSPECTIVE"}, 0.95),
        (37, {}, None),
        (43, {"HeartRate": None, "NominalInterval": 800}, None),
        (32, {"HeartRate": 60, "NominalInterval": 800}, 0.8),
    ],
)
def test_only_gating_that_stops_clearly_short_covers_a_part(tmp_path, step, attributes, covers):
    image = read_stack(save(tmp_path, retimed(make_series(LONG, **attributes), step)))
    assert_image(image, LONG, AFFINE)
    assert (image.covers, image.acquired, image.heart_rate) == (covers, None, 75)
    assert codes_of(image) == ["cycle_cut_short"] * bool(covers)


@pytest.mark.parametrize(
    ("frames", "attributes", "rate"),
    [
        (30, {"HeartRate": 0, "NominalInterval": 0}, None),
        (12, {"HeartRate": None, "SeriesDescription": "SAX real-time"}, None),
        (30, {"SeriesDescription": "rt_cine"}, 75),
        (30, {"HeartRate": None, "CardiacSynchronizationTechnique": "NONE"}, None),
        (50, {}, 75),
        (90, {"HeartRate": None}, None),
    ],
)
def test_frames_on_one_running_clock_are_all_read_and_give_no_rate(tmp_path, frames, attributes, rate):
    voxels = numbered((3, 2, 2, frames))
    image = read_stack(save(tmp_path, retimed(make_series(voxels, **attributes), 40)))
    assert_image(image, voxels, AFFINE)
    assert (image.heart_rate, image.frame_interval_s, image.covers) == (rate, pytest.approx(0.04), None)
    assert codes_of(image) in (["free_running"], ["several_beats"])


def test_the_time_of_day_is_a_clock_too(tmp_path):
    series = make_series(LONG, TriggerTime=None, InstanceNumber=None, HeartRate=None, SeriesDescription="realtime")
    for index, image in enumerate(images_of(series)):
        image.AcquisitionTime = f"1015{0.05 * index:06.3f}"
    image = read_stack(save(tmp_path, thinned(series, kept := kept_but(np.s_[1, 4:6], np.s_[2, 15:]))))
    np.testing.assert_array_equal(image.acquired, kept)
    np.testing.assert_array_equal(image.voxels[:, :, kept], LONG[:, :, kept])
    assert image.frame_interval_s == pytest.approx(0.05)


@pytest.mark.parametrize("rate", [75, None])
def test_where_no_header_hints_at_several_beats_the_images_show_them(tmp_path, rate):
    beat = make_phantom_cine(frames=10, size=(48, 48, 2), spacing=(3, 3, 10)).cine.voxels
    image = read_stack(save(tmp_path, retimed(make_series(beat[..., np.arange(15) % 10], HeartRate=rate), 80)))
    assert (image.heart_rate, codes_of(image)) == (rate, ["several_beats"])


@pytest.mark.parametrize(
    "runs",
    [[(0, 8), (0, 7)], [(0, 8), (0, 1)], [(3, 8), (0, 8), (0, 6)], [(0, 8), (0, 5), (0, 8), (0, 6)], [(2, 8), (0, 5)]],
)
def test_of_trigger_times_that_restart_one_whole_beat_is_taken(tmp_path, runs):
    phases = np.concatenate([np.arange(*run) for run in runs])
    series = make_series(VOXELS[..., phases], SeriesDescription="rt")
    for images in series:
        for image, phase in zip(images, phases, strict=True):
            image.TriggerTime = 100 * int(phase)
    image = read_stack(save(tmp_path, series))
    assert_image(image, VOXELS, AFFINE)
    assert (image.acquired, codes_of(image)) == (None, ["one_beat"])


@pytest.mark.parametrize(
    ("times", "expected"), [([290, 300, 310, 700, 305], 305), ([None] * 5, None), ([9e6] * 5, None)]
)
def test_a_single_phase_states_its_trigger_time(tmp_path, times, expected):
    series = make_series(VOXELS[..., :1], CardiacNumberOfImages=20)
    for [image], time in zip(series, times, strict=True):
        image.TriggerTime = time
    stack = read_stack(save(tmp_path, series))
    assert (stack.trigger_ms, stack.heart_rate, stack.warnings) == (expected, 75, ())


def test_a_cycle_divided_otherwise_that_has_lost_images_too(tmp_path):
    [other] = make_series(numbered((3, 2, 1, 25)), number=9, depths=[40])
    image = read_stack(save(tmp_path, [*series_per_slice(LONG), other[:8] + other[14:]]))
    assert np.flatnonzero(~image.acquired[4]).tolist() == [7, 8, 9, 10]
    assert np.abs(image.voxels[0, 0, 4] / 25 - np.arange(20) / 20)[image.acquired[4]].max() < 0.021


RETROSPECTIVE = {
    "Siemens": {"ImageType": ["ORIGINAL", "PRIMARY", "M", "RETRO"]},
    "enhanced": {"CardiacSynchronizationTechnique": "RETROSPECTIVE"},
    "an interval derived from the rate": {"CardiacSynchronizationTechnique": "RETROSPECTIVE"},
    "Philips": {},
    "Philips, through an archive": {"Manufacturer": "Philips Medical Systems"},
    "steps of each slice's own": {},
}


@pytest.mark.parametrize("stated", [60, 90])
@pytest.mark.parametrize("evidence", RETROSPECTIVE)
def test_the_trigger_times_of_a_retrospective_cine_overrule_the_stated_rate(tmp_path, evidence, stated):
    series = make_series(LONG, HeartRate=stated, **RETROSPECTIVE[evidence])
    retimed(series, [35, 40, 40, 46] if evidence.startswith("steps") else 40)
    for image in images_of(series):
        if evidence == "Philips":
            image.private_block(0x2001, "Philips Imaging DD 001", create=True).add_new(0x10, "CS", "RETROSPECTIVE")
        elif evidence.startswith("Philips"):
            image.add_new(0x20011010, "UN", b"RETROSPECTIVE ")
        elif "interval" in evidence:
            image.NominalInterval = 60_000 // stated
    image = read_stack(save(tmp_path, series))
    assert_image(image, LONG, AFFINE)
    assert (image.heart_rate, image.covers, codes_of(image)) == (75, None, ["heart_rate_from_triggers"])


@pytest.mark.parametrize("frames", [1, 20])
def test_a_recorded_interval_overrules_the_stated_rate(tmp_path, frames):
    image = read_stack(save(tmp_path, make_series(LONG[..., :frames], HeartRate=60, NominalInterval=800)))
    assert (image.heart_rate, image.notices) == (75, ())


@pytest.mark.parametrize(("frames", "step", "rate", "covers"), [(20, 40, 75, None), (16, 50, 60, 0.8)])
def test_where_no_header_names_the_gating_the_images_show_whether_the_cycle_is_whole(
    tmp_path, frames, step, rate, covers
):
    beat = make_phantom_cine(frames=20, size=(48, 48, 2), spacing=(3, 3, 10)).cine.voxels
    image = read_stack(save(tmp_path, retimed(make_series(beat[..., :frames], HeartRate=60), step)))
    assert (image.heart_rate, image.covers) == (rate, covers)


@pytest.mark.parametrize("time", [None, 0, -1])
def test_trigger_times_that_cannot_be_true_are_unknown(tmp_path, time):
    assert read_stack(save(tmp_path, make_series(TriggerTime=time))).triggers_ms is None


@pytest.mark.parametrize("frames", [1, 8])
def test_interpolated_slices_are_not_acquired_and_have_no_trigger_time(tmp_path, frames):
    series = make_series(VOXELS[..., :frames])
    image = read_stack(save(tmp_path, series[:1] + series[2:]))
    assert image.acquired.shape == image.triggers_ms.shape == image.voxels.shape[2:]
    assert image.acquired.reshape(5, -1).sum(axis=1).tolist() == [frames, 0, frames, frames, frames]
    np.testing.assert_array_equal(np.isfinite(image.triggers_ms), image.acquired)
    assert image.interpolated == (1,)
    assert [(notice.code, notice.slices) for notice in image.notices] == [("slices_interpolated", (1,))]
