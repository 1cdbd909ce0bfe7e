"""The gaps of a study are filled from the images on either side of them, and from neighbouring slices."""

from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore.rendering.filling import Bridges
from PhaseFlowCore.study.labels import dice
from Testing.rendering.ring import BOX, ES, FRAMES, HOST, RADII, SIZE, SQUEEZE, filled, motion_of, ring


def error(images, true_images):
    return np.sqrt(np.square(images - true_images.astype(float))[..., RADII < 18].mean())


def test_a_short_gap_is_bridged_by_matching_its_ends_and_needs_no_motion():
    truth = ring()
    study, faded = filled(truth, np.s_[:, 4], motion=0 * SQUEEZE), truth.images[:, [3, 5]].mean(1)
    assert error(study.images[:, 4], truth.images[:, 4]) < 0.6 * error(faded, truth.images[:, 4])


def test_a_long_gap_follows_the_beat_through_an_es_that_neither_end_shows():
    truth, gap = ring(), np.s_[:, 3:14]
    ours, still = (filled(truth, gap, motion=motion) for motion in (SQUEEZE, 0 * SQUEEZE))
    assert error(ours.images[gap], truth.images[gap]) < 0.3 * error(still.images[gap], truth.images[gap])
    assert min(dice(ours.labels[:, ES] == label, truth.labels[:, ES] == label) for label in (2, 3)) > 0.85


def test_a_gap_runs_over_the_end_of_the_cycle():
    squeeze = np.roll(SQUEEZE, -4)
    over = filled(ring(squeeze), np.s_[:, 14:], np.s_[:, :2], motion=squeeze)
    within = filled(ring(), np.s_[:, 2:6])
    assert np.allclose(np.roll(over.images, 4, 1), within.images, atol=0.1)
    assert np.array_equal(np.roll(over.labels, 4, 1), within.labels)


@pytest.mark.parametrize("kept", [0, ES])
def test_a_slice_with_one_image_and_no_neighbour_beats_from_it(kept):
    truth = ring(sizes=[1])
    study = filled(truth, np.s_[:, np.arange(FRAMES) != kept])
    assert error(study.images, truth.images) < 0.15 * error(truth.images[:, [kept]], truth.images)


def test_neighbouring_slices_lend_the_motion_that_the_beat_misses():
    truth, gap = ring(), np.s_[1, 1:]
    lent, alone = (filled(truth, cells, motion=0.5 * SQUEEZE) for cells in (gap, np.s_[:, 1:]))
    assert error(lent.images[gap], truth.images[gap]) < 0.6 * error(alone.images[gap], truth.images[gap])


def test_neighbouring_slices_lend_their_change_of_brightness_and_not_their_anatomy():
    truth = ring(0 * SQUEEZE, sizes=(1.2, 1, 0.8))
    truth.images[:, ES] += 40
    study = filled(truth, np.s_[1, 1:], motion=0 * SQUEEZE)
    gained = (study.images[1] - truth.images[1, 0])[:, truth.labels[1, 0] == 2].mean(1)
    assert 15 < gained[ES] < 45 and np.abs(np.delete(gained, ES)).max() < 1
    assert dice(study.labels[1] == 3, truth.labels[1] == 3) > 0.95


def test_a_long_gap_is_paced_by_the_hearts_size_and_a_short_one_by_time():
    late = 0.3 * (np.arange(FRAMES) / FRAMES) ** 4
    bridges = Bridges(ring(late), motion_of(late), HOST)
    fractions = bridges.across(1, 4, 14).fractions.flatten().numpy()
    assert (np.diff(fractions, prepend=0, append=1) > 0).all() and fractions[4] < 0.4
    assert bridges.across(1, 12, 14).fractions.item() == 0.5


def test_filled_images_are_as_noisy_as_real_ones_and_a_cross_fade_is_not():
    def fine_detail(images):
        return np.diff(images, 2)[:, RADII[:, 1:-1] > 19].std()

    truth = ring()
    truth.images[:] += np.random.default_rng(0).normal(0, 10, truth.images.shape)
    real = fine_detail(truth.images[:, 4])
    assert fine_detail(filled(truth, np.s_[:, 4]).images[:, 4]) == pytest.approx(real, rel=0.15)
    assert fine_detail(truth.images[:, [3, 5]].mean(1)) < 0.75 * real


def test_nothing_moves_beyond_the_motions_grid_and_its_edge_leaves_no_seam():
    truth = ring()
    truth.images[:] += 5 * np.arange(SIZE)
    study, margin = filled(truth, np.s_[:, 4]), (SIZE - BOX) // 2
    wrong = np.abs(study.images - truth.images)
    assert wrong[..., : margin - 1].max() < 0.01 and wrong[..., : margin + 2].max() < 1


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 0.3), (np.int16, -30), (np.float32, 1e-9), (np.float64, 1e6)])
def test_any_voxel_type_and_scale_is_filled_alike_and_acquired_cells_are_kept(dtype, gain):
    gaps, plain = (np.s_[1, 2:9], np.s_[:, 12]), ring()
    truth = replace(plain, images=(plain.images * gain).astype(dtype))
    study = filled(truth, *gaps)
    for ours, true in ((study.images, truth.images), (study.labels, truth.labels)):
        assert np.array_equal(ours[study.record.has_image], true[study.record.has_image])
    assert error(study.images / gain, filled(plain, *gaps).images) < 4


def test_a_slice_of_one_value_stays_so():
    truth = ring()
    truth.images[1], truth.labels[1] = 0, 0
    study = filled(truth, np.s_[1, 2:9], np.s_[0, 1:])
    assert np.isfinite(study.images).all() and np.abs(study.images[1]).max() < 1e-6 and not study.labels[1].any()


def test_a_lost_slice_lies_between_its_neighbours_and_one_at_the_end_has_no_labels():
    truth = ring(sizes=(1.1, 1, 0.9, 0.8))
    study, faded = filled(truth, np.s_[1], np.s_[3]), truth.images[[0, 2]].mean(0)
    assert error(study.images[1], truth.images[1]) < 0.6 * error(faded, truth.images[1])
    assert dice(study.labels[1] == 3, truth.labels[1] == 3) > 0.9
    assert np.array_equal(study.images[3], truth.images[2]) and not study.labels[3].any()
