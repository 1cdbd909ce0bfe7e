"""Finding and repairing suspect images, on the phantom with its true labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from PhaseFlowCore.evaluation.spoiling import ARRHYTHMIAS
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.quality.repairs import image_notices, inspect_cine, repaired
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, RV
from Testing.quality.spoiling import SPOILERS, spoil
from Testing.quality.studies import free_running_frames, labelled_study

FRAMES, ES = 20, 8
EVERY = tuple(range(FRAMES))
SPACING = (2.0, 1.8, 10.0)


@cache
def phantom(frames=FRAMES, contraction=1.0):
    """Its slices run from base to apex."""
    study = labelled_study(
        make_phantom_cine(frames=frames, contraction=contraction, size=(96, 104, 10), spacing=SPACING)
    )
    study = showing(range(frames), study, np.argsort(study.layout.numbers))
    study.images.flags.writeable = False
    return study


def showing(frames, study=None, slices=slice(None)):
    """Frames are (t,) or (slices, t)."""
    study = study or phantom()
    cells = np.arange(len(study.images))[slices, None], np.array(frames)
    images, count = study.images[cells], np.shape(frames)[-1]
    record = Record.empty(np.arange(len(images)), count)
    record = record.updated(origin="acquired", input="input", input_frame=np.arange(count), labels="model")
    return Study(study.layout, images, study.labels[cells], record, np.arange(count) / count)


def spoiled(kind, slices, seed=0, fraction=1.0, study=None):
    study = study or phantom()
    how = kind, slices, study.layout.grid.spacing[::-1]
    damage = spoil(study.images, *how, seed=seed, fraction=fraction)
    moves_labels = kind in ("shuffled", "wrong_phases", "other_length", "out_of_step", "frozen", "shifted")
    labels = spoil(study.labels, *how, seed=seed, fraction=fraction).images if moves_labels else study.labels
    return replace(study, images=damage.images, labels=labels), damage.changed


def sources(result, study):
    """The images of `study` that the record of `result` names."""
    return study.images[np.arange(len(study.images))[:, None], result.record["input_frame"]]


def inspected(study, is_gated=False):
    """It also checks that nothing but a notice explains a frame in another place, and that no image changes."""
    inspection = inspect_cine(study, is_gated=is_gated)
    result, given = inspection.study, inspection.study.record.is_given
    np.testing.assert_array_equal(result.images[given], sources(result, study)[given])
    assert not result.record["suspect"][~given].astype(bool).any()
    if not inspection.notices:
        assert result.images is study.images and result.labels is study.labels
        np.testing.assert_array_equal(result.record["origin"], study.record["origin"])
    return inspection


def with_repairs(study, accepted=True):
    """It also checks that only suspect images change, and that the record says so."""
    inspection = inspected(study)
    before = inspection.study.record
    result = repaired(inspection.study, inspection, (before["suspect"] != "") & accepted)
    record, is_sound = result.record, before.is_given & (before["suspect"] == "")
    np.testing.assert_array_equal(result.images[record.is_given], sources(result, study)[record.is_given])
    np.testing.assert_array_equal(
        record.cells[is_sound][["origin", "input_frame"]], before.cells[is_sound][["origin", "input_frame"]]
    )
    np.testing.assert_array_equal(record["input_frame"][record.is_given], before["input_frame"][record.is_given])
    np.testing.assert_array_equal(record["excluded"] == "", record.is_given)
    return result


def listed(study, name="excluded"):
    return [(group["slice"], tuple(group["frames"]), group["reason"]) for group in study.record.groups(name)]


def reasons(study, name="excluded"):
    return {(index, reason) for index, _, reason in listed(study, name)}


def codes(notices):
    return [notice.code for notice in notices]


def volumes(study):
    return np.count_nonzero(study.labels == LV, axis=(0, 2, 3))


def with_missing(missing, study=None):
    """The voxels of the missing images are as misleading as can be."""
    study = study or phantom()
    images, labels, is_absent = study.images.copy(), study.labels.copy(), np.zeros(study.record.shape, bool)
    is_absent[missing] = True
    images[is_absent], labels[is_absent] = np.random.default_rng(0).integers(0, 5000, images[is_absent].shape), 0
    record = study.record.updated(is_absent, origin="missing", excluded="absent", labels="")
    return replace(study, images=images, labels=labels, record=record)


SOUND = {
    "whole": phantom,
    "weak": lambda: phantom(8, 0.15),
    "akinetic": lambda: phantom(8, 0.0),
    "ED and ES": lambda: showing([0, ES]),
    "three frames": lambda: showing([0, 4, ES]),
    "four frames": lambda: showing(EVERY[::5]),
    "starts in systole": lambda: showing(np.roll(EVERY, -4)),
    "stops early": lambda: showing(EVERY[:15]),
    "systole alone": lambda: showing(EVERY[:ES]),
    "runs a frame over": lambda: showing([*EVERY, 0]),
    "one slice": lambda: showing(EVERY, slices=slice(4, 5)),
    "two slices": lambda: showing(EVERY, slices=slice(4, 6)),
    "no labels": lambda: replace(phantom(), labels=np.zeros_like(phantom().labels)),
    "every fourth frame": lambda: with_missing(np.s_[:, np.arange(FRAMES) % 4 > 0]),
    "two slices with ED only": lambda: with_missing(np.s_[[3, 6], 1:]),
    "half a slice missing": lambda: with_missing(np.s_[5, 3:14]),
    "a slice missing": lambda: with_missing(np.s_[5]),
    "one image left": lambda: with_missing(np.arange(10 * FRAMES).reshape(10, -1) != 5 * FRAMES),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_cine_has_no_suspect_image(name):
    inspection = inspected(SOUND[name]())
    assert (listed(inspection.study, "suspect"), inspection.notices, inspection.beat_length) == ([], (), None)


def test_each_slices_own_gain_a_bright_first_frame_and_a_few_nans_are_no_fault():
    images = phantom().images * np.linspace(0.3, 3, 10)[:, None, None, None]
    images[:, 0] *= 1.4
    images[4, 7, 40:43, 50:53], images[5, :, 30, 30] = np.nan, np.inf
    assert listed(inspected(replace(phantom(), images=images)).study, "suspect") == []


def test_a_cavity_that_swells_in_systole_as_an_aneurysm_does_is_not_out_of_step():
    labels = phantom().labels.copy()
    labels[6:8] = np.roll(labels[6:8], ES, axis=1)
    assert listed(inspected(replace(phantom(), labels=labels)).study, "suspect") == []


@pytest.mark.parametrize("is_gated", [False, True])
@pytest.mark.parametrize(
    "delays", [[0, 0, 0, 0, 1, 3, 5, 7, 8, 8], [6, 6, 4, 2, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 8, 8, 8, 8]]
)
def test_a_delay_that_grows_from_slice_to_slice_or_a_late_apex_is_no_fault(delays, is_gated):
    inspection = inspected(showing((np.array(EVERY) - np.array(delays)[:, None]) % FRAMES), is_gated)
    assert (listed(inspection.study, "suspect"), inspection.notices) == ([], ())


def test_a_late_lv_beside_an_rv_that_keeps_time_is_no_gating_fault():
    late, _ = spoiled("out_of_step", [3])
    labels = np.where(late.labels > RV, late.labels, phantom().labels * (phantom().labels == RV))
    assert reasons(inspected(late).study, "suspect") == {(3, "out_of_step")}
    assert listed(inspected(replace(late, labels=labels)).study, "suspect") == []


def test_an_apex_that_does_not_move_is_no_fault():
    assert listed(inspected(spoiled("frozen_with_noise", [6, 7, 8, 9])[0]).study, "suspect") == []


@pytest.mark.parametrize("fraction", [0.05, 0.25, 0.7])
@pytest.mark.parametrize("kind", ["ghosted", "blurred", "striped"])
def test_only_the_degraded_images_of_a_slice_are_excluded(kind, fraction):
    study, changed = spoiled(kind, [3, 6], fraction=fraction)
    result = with_repairs(study)
    np.testing.assert_array_equal(result.record.has_image, ~changed)
    assert reasons(result) == {(3, "ghosted"), (6, "ghosted")}


@pytest.mark.parametrize("kind", ["ghosted", "breathing", "blurred", "striped"])
def test_a_slice_that_is_degraded_throughout_keeps_no_image(kind):
    result = with_repairs(spoiled(kind, [4, 5])[0])
    assert listed(result) == [(4, EVERY, "ghosted"), (5, EVERY, "ghosted")]
    assert not result.record.has_image[4:6].any()


@pytest.mark.parametrize("kind", ARRHYTHMIAS)
def test_a_slice_of_irregular_beats_keeps_its_fullest_image_at_ed(kind):
    study, _ = spoiled(kind, [3, 4], study=showing(np.roll(EVERY, 3)))
    result = with_repairs(study)
    assert reasons(result) == {(3, "arrhythmia"), (4, "arrhythmia")}
    assert np.argwhere(result.record.has_image[3:5]).tolist() == [[0, 3], [1, 3]]
    assert (result.areas[LV, 3:5, 3] >= 0.96 * study.areas[LV, 3:5].max(1)).all()
    assert result.record.source([3]) != "measured"


@pytest.mark.parametrize(("frame", "kept"), [(0, [0]), (ES, [])])
def test_a_frozen_slice_stands_for_ed_only_if_it_froze_there(frame, kept):
    frames = np.tile(EVERY, (10, 1))
    frames[4] = frame
    result = with_repairs(showing(frames))
    assert listed(result) == [(4, EVERY, "no_beat")]
    assert np.flatnonzero(result.record.has_image[4]).tolist() == kept


@pytest.mark.parametrize("index", [4, 7])
def test_one_image_from_the_wrong_phase_is_excluded_alone(index):
    frames = np.tile(EVERY, (10, 1))
    frames[index, 17] = ES
    assert listed(with_repairs(showing(frames))) == [(index, (17,), "arrhythmia")]


def test_swapped_images_are_told_from_ghosts():
    images = phantom().images.copy()
    images[[3, 6], 9] = images[[6, 3], 9]
    assert listed(with_repairs(replace(phantom(), images=images))) == [(3, (9,), "misplaced"), (6, (9,), "misplaced")]


@pytest.mark.parametrize("seed", range(3))
def test_slices_out_of_step_are_rolled_into_step_with_their_labels(seed):
    result = with_repairs(spoiled("out_of_step", [2, 6], seed)[0])
    assert listed(result) == [(2, EVERY, "out_of_step"), (6, EVERY, "out_of_step")]
    np.testing.assert_array_equal(result.images, phantom().images)
    np.testing.assert_array_equal(result.labels, phantom().labels)
    assert set(result.record["origin"][[2, 6]].flat) == {"repaired"}


def test_a_slice_is_rolled_only_if_that_is_accepted_for_all_its_images():
    study, _ = spoiled("out_of_step", [4])
    result = with_repairs(study, accepted=np.arange(FRAMES) != 5)
    np.testing.assert_array_equal(result.images, study.images)
    assert (listed(result), listed(result, "suspect")) == ([], [(4, EVERY, "out_of_step")])


def test_a_degraded_image_of_a_rolled_slice_is_excluded_for_its_own_reason():
    study, changed = spoiled("blurred", [4], fraction=0.05, study=spoiled("out_of_step", [4])[0])
    result = with_repairs(study)
    assert (4, tuple(np.flatnonzero(changed[4])), "ghosted") in listed(result)
    np.testing.assert_array_equal(result.images[result.record.has_image], phantom().images[result.record.has_image])


@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.7, 1])
@pytest.mark.parametrize("slices", [[2, 6], [4, 5], [0]])
def test_shifted_images_are_moved_back_with_their_labels(slices, fraction):
    study, changed = spoiled("shifted", slices, seed=len(slices), fraction=fraction)
    result = with_repairs(study)
    assert reasons(result) == {(index, "shifted") for index in slices}
    np.testing.assert_array_equal(result.record["origin"] == "repaired", changed)
    assert np.linalg.norm(result.record["shift_mm"][changed], axis=1) == pytest.approx(15, abs=3)
    for index in slices:
        now, then = (np.argwhere(each.labels[index] == LV).mean(0) for each in (result, phantom()))
        assert np.abs(now - then).max() < (1.01 if fraction == 1 else 0.01)
    if fraction < 1:
        np.testing.assert_array_equal(result.images[..., 12:-12, 12:-12], phantom().images[..., 12:-12, 12:-12])


def test_a_cine_with_many_suspect_images_is_doubted_as_a_whole():
    record = inspected(spoiled("frozen", [1, 2, 4, 5])[0]).study.record
    assert codes(notices := image_notices(record)) == ["images_no_beat", "much_discarded"]
    assert (notices[0].slices, notices[0].frames) == ((1, 2, 4, 5), EVERY)


@pytest.mark.parametrize(("beats", "spread"), [(1, 0), (1.15, 0), (1.5, 0), (2.75, 0.12), (6, 0.12)])
def test_a_free_running_cine_becomes_one_beat_from_ed(beats, spread):
    inspection = inspected(showing(free_running_frames(10, FRAMES, beats=beats, rate_spread=spread, seed=1)))
    assert codes(inspection.notices) == ["free_running"] and listed(inspection.study, "suspect") == []
    assert set(inspection.study.record["origin"].flat) == {"resorted"}
    got, wanted = volumes(inspection.study), volumes(phantom())
    assert (got[0], got.min()) == pytest.approx((wanted[0], wanted.min()), rel=0.02)
    assert inspection.beat_length == (None if beats == 1 else pytest.approx(FRAMES, rel=0.06))


def test_one_beat_with_trigger_times_is_never_resorted():
    inspection = inspected(showing(free_running_frames(10, FRAMES, beats=1, seed=1)), is_gated=True)
    assert set(inspection.study.record["origin"].flat) == {"acquired"}
    assert codes([*inspection.notices, *image_notices(inspection.study.record)]).count("images_out_of_step") == 1


def test_slices_without_labels_are_brought_into_step_by_their_images():
    frames = free_running_frames(10, FRAMES, beats=1.5, seed=2)
    study = showing(frames)
    study.labels[[5, 6]] = 0
    phases = np.take_along_axis(frames, inspected(study).study.record["input_frame"], axis=1)
    np.testing.assert_array_equal(phases[4:8], np.tile(EVERY, (4, 1)))


def test_a_free_running_cine_of_less_than_a_beat_is_warned_of():
    inspection = inspected(showing(free_running_frames(10, FRAMES, beats=0.85, seed=1)))
    assert codes(inspection.notices) == ["free_running", "beat_not_whole"]


def test_a_gated_cine_of_several_beats_is_cut_to_its_first_and_lends_what_that_lacks():
    inspection = inspected(with_missing(np.s_[4, 6], showing((np.arange(55) + 2) % FRAMES)))
    wanted = np.tile(EVERY, (10, 1))
    wanted[4, 6] += FRAMES
    np.testing.assert_array_equal(inspection.study.record["input_frame"], wanted)
    assert (codes(inspection.notices), inspection.beat_length) == (["several_beats"], FRAMES)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_any_jumble_of_images_keeps_the_promises(seed):
    random = np.random.default_rng(seed)
    slices, count = random.integers(1, 9), random.choice([2, 3, 5, 7, 12, 31])
    starts = random.integers(random.choice([1, 20]), size=(slices, 1))
    frames = (random.integers(3) * np.arange(count) + starts) % FRAMES
    study = showing(frames, slices=random.integers(10, size=slices) if seed % 2 else slice(2, 2 + slices))
    for kind in random.choice(list(SPOILERS), 2):
        study, _ = spoiled(kind, [random.integers(slices)], seed, random.choice([0.2, 1]), study)
    study = with_missing(random.random((slices, count)) < random.choice([0, 0.3, 0.8]), study)
    assert with_repairs(study, random.random() < 0.7 or random.random((slices, 1)) < 0.5).record.has_image.any()
