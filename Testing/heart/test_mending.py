"""Mending, on the phantom with its true labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from PhaseFlowCore.evaluation.spoiling import ARRHYTHMIAS, SPOILERS, Spoiled, spoil
from PhaseFlowCore.heart.mending.mend import mend
from PhaseFlowCore.heart.mending.verdicts import SENTENCES
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.notices import codes_of
from PhaseFlowCore.vocabulary import LV

FRAMES, ES = 20, 8
EVERY = tuple(range(FRAMES))
SPACING = (2.0, 1.8, 10.0)


def swap(images, slices, *, seed):
    """Two slices trade their images of one frame."""
    spoiled, frame = images.copy(), np.random.default_rng(seed).integers(images.shape[1])
    spoiled[slices, frame] = images[slices[::-1], frame]
    return Spoiled(spoiled, (spoiled != images).any((2, 3)))


def free_running_frames(slices, period, *, beats, rate_spread=0.0, seed):
    """(slices, t): the frame of a gated cine of `period` frames that each image of a scan without an ECG shows.

    Each slice starts anywhere, at a rate that is up to `rate_spread`, a share, off the gated one.
    """
    random = np.random.default_rng(seed)
    starts, rates = random.integers(period, size=(slices, 1)), 1 + rate_spread * random.uniform(-1, 1, (slices, 1))
    return np.rint(starts + rates * np.arange(round(beats * period))).astype(int) % period


@cache
def phantom(frames=FRAMES, contraction=1.0):
    made = make_phantom_cine(frames=frames, contraction=contraction, size=(96, 104, 10), spacing=SPACING)
    study = Study.of(made.cine)
    study.images.flags.writeable = False
    return replace(study, labels=study.layout.to_table(made.labels))


def showing(frames, study=None, slices=slice(None)):
    """Frames are (t,) or (slices, t)."""
    study = study or phantom()
    cells = np.arange(len(study.images))[slices, None], np.array(frames)
    times = np.arange(np.shape(frames)[-1]) / np.shape(frames)[-1]
    return Study(study.layout, study.images[cells], study.acquired[cells], times, study.labels[cells])


def spoiled(kind, slices, seed=0, share=1.0, study=None):
    study = study or phantom()
    how = kind, slices, study.layout.grid.spacing[::-1]
    made = spoil(study.images, *how, seed=seed, share=share)
    moves_labels = kind in ("shuffled", "wrong_phases", "other_length", "out_of_step", "frozen", "shifted")
    labels = spoil(study.labels, *how, seed=seed, share=share).images if moves_labels else study.labels
    return replace(study, images=made.images, labels=labels), made.changed


def mended(study, interval=None):
    """With the promises that hold for every input."""
    result = mend(study, frame_interval_s=interval)
    sources = study.images[np.arange(len(study.images))[:, None], result.source_frames]
    as_given = result.study.acquired & ~result.altered
    np.testing.assert_array_equal(result.study.images[as_given], sources[as_given])
    assert not (result.altered & ~result.study.acquired).any()
    assert result.study.times.shape == result.source_frames.shape[1:]
    assert all(discard.reason in SENTENCES for discard in result.discarded)
    if result.study.frame_count == study.frame_count and not result.free_running:
        listed = np.zeros_like(study.acquired)
        for discard in result.discarded:
            listed[discard.slice, list(discard.frames)] = True
        np.testing.assert_array_equal(listed, study.acquired & (~result.study.acquired | result.altered))
    return result


def reasons(result):
    return {(discard.slice, discard.reason) for discard in result.discarded}


def volumes(study):
    return np.count_nonzero(study.labels == LV, axis=(0, 2, 3))


def with_missing(missing, study=None):
    """The stand-ins are as misleading as can be."""
    study = study or phantom()
    images, labels, acquired = study.images.copy(), study.labels.copy(), study.acquired.copy()
    acquired[missing] = False
    images[~acquired] = np.random.default_rng(0).integers(0, 5000, images[~acquired].shape)
    labels[~acquired] = LV
    return replace(study, images=images, labels=labels, acquired=acquired)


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
def test_a_sound_cine_comes_back_itself(name):
    result = mended(study := SOUND[name](), 0.04)
    assert result.study is study
    assert (result.discarded, result.warnings, result.free_running, result.heart_rate) == ([], [], False, None)


def test_each_slices_own_gain_a_bright_first_frame_and_a_few_nans_are_no_fault():
    images = phantom().images * np.linspace(0.3, 3, 10)[:, None, None, None]
    images[:, 0] *= 1.4
    images[4, 7, 40:43, 50:53], images[5, :, 30, 30] = np.nan, np.inf
    assert mended(replace(phantom(), images=images)).discarded == []


def test_a_cavity_that_swells_in_systole_as_an_aneurysm_does_is_not_out_of_step():
    study = phantom()
    apex = np.argsort(study.areas[:, 0])[2:4]
    labels = study.labels.copy()
    labels[apex] = np.roll(labels[apex], ES, axis=1)
    assert mended(replace(study, labels=labels)).discarded == []


@pytest.mark.parametrize("share", [0.05, 0.25, 0.7])
@pytest.mark.parametrize("kind", ["ghosted", "blurred", "striped"])
def test_only_the_spoiled_images_of_a_slice_are_discarded(kind, share):
    study, changed = spoiled(kind, [3, 6], share=share)
    result = mended(study)
    np.testing.assert_array_equal(result.study.acquired, ~changed)
    assert reasons(result) == {(3, "ghosted"), (6, "ghosted")}
    assert result.study.images is study.images


@pytest.mark.parametrize(
    ("kind", "reason"),
    [(kind, "arrhythmia") for kind in ARRHYTHMIAS]
    + [(kind, "ghosted") for kind in ("ghosted", "breathing", "blurred", "striped")]
    + [("frozen", "no_beat"), ("frozen_with_noise", "no_beat")],
)
def test_a_slice_that_is_bad_throughout_keeps_its_fullest_image_at_ed(kind, reason):
    study, _ = spoiled(kind, [4, 5], study=showing(np.roll(EVERY, 3)))
    result = mended(study)
    assert reasons(result) == {(4, reason), (5, reason)}
    assert result.study.ed == 3
    assert np.argwhere(result.study.acquired[4:6]).tolist() == [[0, 3], [1, 3]]
    assert (result.study.areas[4:6, 3] >= 0.96 * study.areas[4:6].max(1)).all()


def test_one_image_from_the_wrong_phase_is_discarded_alone():
    frames = np.tile(EVERY, (10, 1))
    frames[5, 17] = ES
    assert mended(showing(frames)).discarded == [(5, (17,), "arrhythmia")]


def test_swapped_images_are_told_from_ghosts():
    made = swap(phantom().images, (3, 6), seed=1)
    result = mended(replace(phantom(), images=made.images))
    np.testing.assert_array_equal(result.study.acquired, ~made.changed)
    assert reasons(result) == {(3, "misplaced"), (6, "misplaced")}


@pytest.mark.parametrize("seed", range(3))
def test_slices_out_of_step_are_rolled_into_step_with_their_labels(seed):
    result = mended(spoiled("out_of_step", [3, 7], seed)[0])
    assert result.discarded == [(3, EVERY, "out_of_step"), (7, EVERY, "out_of_step")]
    np.testing.assert_array_equal(result.study.images, phantom().images)
    np.testing.assert_array_equal(result.study.labels, phantom().labels)
    assert result.study.acquired.all() and not result.free_running


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5, 0.7, 1])
@pytest.mark.parametrize("slices", [[3, 7], [4, 5], [9]])
def test_shifted_images_are_moved_back_with_their_labels(slices, share):
    base_last = phantom() if phantom().anatomy.apex_direction < 0 else showing(EVERY, slices=slice(None, None, -1))
    study, changed = spoiled("shifted", slices, seed=len(slices), share=share, study=base_last)
    result = mended(study)
    assert reasons(result) == {(index, "shifted") for index in slices}
    np.testing.assert_array_equal(result.altered, changed)
    for index in slices:
        now, then = (np.argwhere(each.labels[index] == LV).mean(0) for each in (result.study, base_last))
        assert np.abs(now - then).max() < (1.01 if share == 1 else 0.01)
    if share < 1:
        np.testing.assert_array_equal(result.study.images[..., 12:-12, 12:-12], base_last.images[..., 12:-12, 12:-12])


def test_the_part_of_the_field_that_was_recorded_follows_the_verdicts():
    study, _ = spoiled("shifted", [6], study=spoiled("blurred", [3], share=0.05)[0])
    result = mended(replace(study, recorded=np.ones(study.images.shape, bool), lv_areas=study.areas))
    np.testing.assert_array_equal(result.study.observed.any((2, 3)), result.study.acquired)
    assert 0.8 < result.study.observed[6].mean() < 0.97


def test_the_loss_of_much_of_a_cine_is_warned_of():
    assert codes_of(mended(spoiled("frozen", [3, 4, 6, 7])[0]).warnings) == ["much_discarded"]


@pytest.mark.parametrize(("beats", "spread"), [(1, 0), (1.15, 0), (1.5, 0), (2.75, 0.12), (10, 0.12)])
def test_a_free_running_cine_becomes_one_beat_from_ed(beats, spread):
    frames = free_running_frames(10, FRAMES, beats=beats, rate_spread=spread, seed=1)
    result = mended(showing(frames), 0.04)
    assert result.free_running and codes_of(result.warnings) == ["free_running"]
    assert result.discarded == [] and result.study.acquired.all() and not result.altered.any()
    got, wanted = volumes(result.study), volumes(phantom())
    assert (got[0], got.min()) == pytest.approx((wanted[0], wanted.min()), rel=0.02)
    assert result.heart_rate == (None if beats == 1 else pytest.approx(75, rel=0.06))


def test_slices_without_labels_are_brought_into_step_by_their_images():
    frames = free_running_frames(10, FRAMES, beats=1.5, seed=2)
    study = showing(frames)
    study.labels[[5, 6]] = 0
    phases = np.take_along_axis(frames, mended(study).source_frames, axis=1)
    np.testing.assert_array_equal(phases[4:8], np.tile(EVERY, (4, 1)))


def test_a_free_running_cine_of_less_than_a_beat_is_warned_of():
    result = mended(showing(free_running_frames(10, FRAMES, beats=0.85, seed=1)))
    assert codes_of(result.warnings) == ["free_running", "beat_not_whole"]


def test_a_gated_cine_of_several_beats_is_cut_to_its_first_and_lends_what_that_lacks():
    result = mended(with_missing(np.s_[4, 6], showing((np.arange(55) + 2) % FRAMES)), 0.05)
    wanted = np.tile(EVERY, (10, 1))
    wanted[4, 6] += FRAMES
    np.testing.assert_array_equal(result.source_frames, wanted)
    assert (codes_of(result.warnings), result.free_running, result.heart_rate) == (["several_beats"], False, 60)
    assert result.study.acquired.all()


def test_a_frame_interval_that_no_heart_could_have_gives_no_rate():
    assert mended(showing(np.arange(30) % FRAMES), 0.003).heart_rate is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_any_jumble_of_images_keeps_the_promises(seed):
    random = np.random.default_rng(seed)
    slices, count = random.integers(1, 9), random.choice([2, 3, 5, 7, 12, 31])
    frames = (
        random.integers(3) * np.arange(count) + random.integers(random.choice([1, 20]), size=(slices, 1))
    ) % FRAMES
    study = showing(frames, slices=random.integers(10, size=slices) if seed % 2 else slice(2, 2 + slices))
    for kind in random.choice(list(SPOILERS), 2):
        study, _ = spoiled(kind, [random.integers(slices)], seed, random.choice([0.2, 1]), study)
    study = with_missing(random.random((slices, count)) < random.choice([0, 0.3, 0.8]), study)
    assert mended(study).study.acquired.any() == study.acquired.any()
