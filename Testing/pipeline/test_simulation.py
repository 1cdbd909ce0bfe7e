"""Weak and late walls, fresh noise, and the segments that they are given in."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import InputError
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import WALLS
from Testing.pipeline.motions import ef_of, least_jacobian, synthesized

SEPTAL, LATERAL = (np.array(WALLS[name]) - 1 for name in ("SEPTAL", "LATERAL"))


def strain_kept(result, plain):
    strains = [one.segments.circumferential_strain_percent for one in (result, plain)]
    return [strains[0][wall].mean() / strains[1][wall].mean() for wall in (LATERAL, SEPTAL)]


def test_a_weakened_wall_stands_still_the_other_goes_on_and_the_ef_falls(beat_with):
    plain, half, still = (beat_with(frames=2, weaken=text) for text in (None, "lateral:0.5", "lateral"))
    lateral, septal = strain_kept(still, plain)
    assert lateral < 0.3 and septal > 0.8
    assert strain_kept(half, plain) == pytest.approx([0.5, 1], abs=0.15)
    assert ef_of(still.labels) + 5 < ef_of(half.labels) < ef_of(plain.labels) - 5
    assert still.summary["ef_interval"] is None and least_jacobian(still) > 0


def test_a_given_ef_holds_and_the_other_walls_make_up_for_the_weak_one(beat_with):
    result = beat_with(frames=2, ef=45, weaken="lateral")
    lateral, septal = strain_kept(result, beat_with(frames=2, ef=45))
    assert ef_of(result.labels) == pytest.approx(45, abs=1) and lateral < 0.5 and septal > 1.15


def test_a_delayed_wall_peaks_that_much_later_and_as_strongly(beat_with, beating):
    result = beat_with(delay="lateral:150")
    later = result.segments.time_to_peak_ms - beating.segments.time_to_peak_ms
    assert np.median(later[LATERAL]) == pytest.approx(150, abs=35)
    assert np.median(later[SEPTAL]) == pytest.approx(0, abs=35)
    assert strain_kept(result, beating) == pytest.approx([1, 1], abs=0.2)
    assert least_jacobian(result) > 0 and not result.displacement.vectors[..., 0, :].any()


def test_fresh_noise_is_each_frames_own_and_as_strong_as_the_inputs(beat_with, heart):
    frozen, fresh = (beat_with(frames=4, noise=noise) for noise in ("frozen", "fresh"))
    assert np.array_equal(fresh.cine[..., 0], heart.stack.voxels) and np.array_equal(fresh.labels, frozen.labels)
    assert np.array_equal(fresh.displacement.vectors, frozen.displacement.vectors)
    still_tissue = (np.ptp(frozen.cine, axis=3) == 0) & (ndimage.minimum_filter(heart.stack.voxels, (3, 3, 1)) > 20)
    changes = np.diff(fresh.cine[still_tissue][:, 1:].astype(float))
    phantoms_noise = 0.016 * 260
    assert changes.std(0) / np.sqrt(2) == pytest.approx(phantoms_noise, rel=0.3)
    assert np.abs(fresh.cine[..., 1].astype(float) - frozen.cine[..., 1]).mean() < 1.5 * phantoms_noise


def test_fresh_noise_repeats_and_another_seed_has_its_own(engine, heart, beat_with):
    first, other = (beat_with(frames=2, noise="fresh", seed=seed).cine[:20, :, :, 1] for seed in (1, 2))
    again = synthesized(engine, heart.stack, Options(frames=2, noise="fresh", seed=1)).cine[:20, :, :, 1]
    assert np.array_equal(first, again) and np.mean(first != other) > 0.5


def test_only_ed_can_be_weakened(beat_with):
    with pytest.raises(InputError, match="only from an ED stack"):
        beat_with(phase="es", weaken="LAD")


def test_the_segments_lie_where_the_patients_walls_do(beat_with, heart):
    result = beat_with(frames=2, weaken="inferior")
    wall, in_wall = result.wall, heart.labels == 2
    rv, lv, muscle = (
        np.argwhere(mask) @ heart.stack.affine[:3, :3].T for mask in (heart.labels == 1, heart.labels == 3, in_wall)
    )
    assert result.summary["orientation_source"] == "patient" and wall.inferior[2] < -0.8
    assert wall.septum @ (rv.mean(0) - lv.mean(0)) > 30
    assert (wall.centres[-1] - wall.centres[0]) @ heart.stack.affine[:3, 2] > 0, "the phantom's base is first"
    moved = np.linalg.norm(result.fields()[in_wall][:, 1], axis=1)
    height = (muscle - lv.mean(0)) @ -wall.inferior
    assert moved[height < -24].mean() < 0.3 * moved[height > 24].mean()


@pytest.mark.parametrize(
    ("flipped", "has_header", "codes"),
    [((0, 2), False, []), ((1,), False, []), ((1,), True, ["orientation_contradicted"])],
)
def test_a_mirrored_file_has_the_same_segments(engine, heart, beat_with, flipped, has_header, codes):
    affine = heart.stack.affine if has_header else np.diag([*heart.stack.spacing, 1])
    mirrored = replace(heart.stack, voxels=np.flip(heart.stack.voxels, flipped), affine=affine)
    ours, plain = (
        synthesized(engine, mirrored, Options(frames=2, weaken="inferior")),
        beat_with(frames=2, weaken="inferior"),
    )
    assert (ours.summary["orientation_source"], ours.summary["warning_codes"]) == ("anatomy", codes)
    assert np.mean(np.flip(ours.labels, flipped) != plain.labels) < 1e-4
    for name in ("ed_thickness_mm", "circumferential_strain_percent"):
        assert getattr(ours.segments, name) == pytest.approx(getattr(plain.segments, name), abs=0.1)


def test_the_forward_field_leads_from_eds_labels_to_those_of_es_and_the_backward_one_returns(beat_with, heart):
    result = beat_with(frames=2, weaken=None)
    for direction, start, end in (("forward", 0, 1), ("backward", 1, 0)):
        voxels = np.argwhere(result.labels[..., start] == 2)
        steps = result.fields(direction)[*voxels.T, 1] @ np.linalg.inv(heart.stack.affine[:3, :3]).T
        moved, unmoved = (
            np.mean(ndimage.map_coordinates(result.labels[..., end], places.T, order=0, mode="nearest") == 2)
            for places in (voxels + steps, voxels)
        )
        assert moved > 0.85 > 0.65 > unmoved
    with pytest.raises(InputError, match="forward or backward"):
        result.fields("sideways")
