"""The generated picture beside the pure warp, and the long-axis motion that a prior adds to both."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.perceptual import Crops, score_crops
from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results.headlines import remarks
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

NORMAL = {"ef": 62, "frames": 12}


def at_es(beat, array=None):
    return (beat.cine if array is None else array)[..., beat.summary["es_frame"]]


def test_both_appearances_share_the_given_stack_the_labels_and_the_field_and_say_which_they_are(beat_with, heart):
    generated, warp = beat_with(**NORMAL), beat_with(**NORMAL, appearance="warp")
    assert [beat.summary["appearance"] for beat in (generated, warp)] == ["generated", "warp"]
    assert "generated" in remarks(generated.summary)[0] and "pure warp" in remarks(warp.summary)[0]
    assert np.array_equal(generated.cine[..., 0], heart.stack.voxels)
    assert np.array_equal(generated.labels, warp.labels)
    assert np.array_equal(generated.displacement.vectors, warp.displacement.vectors)
    assert generated.cine.min() >= heart.stack.voxels.min() and generated.cine.max() <= heart.stack.voxels.max()
    assert not np.array_equal(at_es(generated), at_es(warp))


def test_the_same_input_gives_the_same_picture_whatever_the_callers_random_state(engine, heart, beat_with):
    torch.manual_seed(7)
    assert np.array_equal(
        engine.run("synthesize", Inputs(heart.stack), Options(**NORMAL)).cine, beat_with(**NORMAL).cine
    )


def test_noise_implies_the_warp_and_contradicts_a_generated_picture(beat_with):
    frozen = beat_with(**NORMAL, noise="frozen")
    assert frozen.summary["appearance"] == "warp"
    assert np.array_equal(frozen.cine, beat_with(**NORMAL, appearance="warp").cine)
    with pytest.raises(InputError, match="leave out --noise"):
        Options(noise="fresh", appearance="generated")


def test_a_model_without_the_appearance_network_warps(engine, heart, beat_with):
    beat = Engine(replace(engine.model, appearance=None)).run("synthesize", Inputs(heart.stack), Options(**NORMAL))
    assert beat.summary["appearance"] == "warp"
    assert np.array_equal(beat.cine, beat_with(**NORMAL, appearance="warp").cine)


def test_the_noise_of_the_chest_is_new_in_each_frame_and_nothing_jumps_at_the_given_one(beat_with):
    generated, warp = (beat_with(**NORMAL, **asked).cine.astype(float) for asked in ({}, {"appearance": "warp"}))
    is_still = ndimage.binary_erosion(np.ptp(warp, axis=3) == 0, np.ones((9, 9, 1))) & (warp[..., 0] > warp.mean())
    changes = np.abs(generated - np.roll(generated, 1, 3))[is_still].mean(0)
    assert changes.min() > 0 and changes.max() < 1.4 * changes.min()
    assert np.abs(generated[is_still].mean(0) / warp[is_still].mean() - 1).max() < 0.005


def test_a_mass_and_a_bright_patch_of_wall_are_still_there_at_es(engine, heart, beat_with):
    voxels, labels = heart.stack.voxels.copy(), heart.labels
    blood, muscle = (np.median(voxels[labels == label]) for label in (LV, MYOCARDIUM))
    x, y, _ = (np.indices(labels.shape).T - np.argwhere(labels == LV).mean(0)).T
    lesions = {muscle: (labels == LV) & (np.hypot(x, y) < 4), blood: (labels == MYOCARDIUM) & (np.abs(y) < 0.5 * x)}
    for grey, shape in lesions.items():
        voxels[shape] = grey
    inputs = [
        Inputs(replace(heart.stack, voxels=one), replace(heart.stack, voxels=labels))
        for one in (heart.stack.voxels, voxels)
    ]
    contrasts = {}
    for appearance in ("generated", "warp"):
        plain, marked = (
            engine.run("synthesize", one, Options(ef=55, frames=2, appearance=appearance)) for one in inputs
        )
        contrasts[appearance] = (at_es(marked) - at_es(plain).astype(float)) / (blood - muscle)
    for sign in (1, -1):
        core = sign * contrasts["warp"] > 0.8
        assert core.sum() > 10 and (sign * contrasts["generated"])[core].mean() > 0.7


def test_complete_repaints_a_long_gap_and_a_lost_slice_and_leaves_the_rest(engine, small_cine):
    cine = small_cine.cine
    generated, warp = (
        engine.run("complete", Inputs(cine), Options(discard="3:1-5;5", appearance=kind))
        for kind in ("generated", "warp")
    )
    differs = (generated.cine != warp.cine).any((0, 1))
    assert np.argwhere(differs).tolist() == generated.summary["filled"] and len(generated.summary["filled"]) == 11
    assert np.array_equal(generated.cine[:, :, ~differs], cine.voxels[:, :, ~differs])
    assert engine.run("complete", Inputs(cine), Options()).summary["appearance"] is None


def test_the_network_takes_the_spokes_out_of_a_real_wall(engine, real_data):
    stack = read_stack(real_data / "acdc/patient080/patient080_frame01.nii.gz")
    with torch.inference_mode():
        (untrained := deepcopy(engine.model.appearance)).head.weight.zero_()

    def streaks(model, appearance):
        beat = Engine(model).run("synthesize", Inputs(stack), Options(ef=65, frames=2, appearance=appearance))
        labels = at_es(beat, beat.labels).T[1:5]
        made = at_es(beat).T[1:5] / np.percentile(stack.voxels, 99)
        # White noise stands for the real image, as it has no direction.
        return score_crops([Crops(made, np.random.default_rng(0).random(made.shape), labels)], None)["streaks"]

    warp, generated = streaks(engine.model, "warp"), streaks(engine.model, "generated")
    assert generated < 0.87 * warp
    assert generated < 0.95 * streaks(replace(engine.model, appearance=untrained), "generated")


def long_axis_motion(result):
    """Return each closed ring's descent in millimetres and its rotation in degrees at ES, from base to apex."""
    wall, muscle = result.wall, result.labels[..., 0] == MYOCARDIUM
    points, moves = (
        transformed(result.ed.affine, np.argwhere(muscle)),
        result.fields()[muscle][:, result.summary["es_frame"]],
    )
    axis = np.cross(wall.septum, wall.inferior)
    axis *= np.sign((wall.centres[-1] - wall.centres[0]) @ axis)
    rows = []
    for centre in wall.centres[wall.levels >= 0]:
        ring = np.abs((points - centre) @ axis) < 1
        before, after = (one[ring] @ (wall.septum + 1j * wall.inferior) for one in (points, points + moves))
        rows.append(
            [(moves[ring] @ axis).mean(), np.angle(np.vdot(before - before.mean(), after - after.mean()), deg=True)]
        )
    return np.array(rows).T


def test_the_base_descends_and_the_apex_turns_as_tagging_shows_and_less_in_a_weak_heart(beat_with):
    normal, weak = (beat_with(ef=ef, frames=12, appearance="warp") for ef in (62, 20))
    descents, turns = long_axis_motion(normal)
    assert normal.summary["long_axis_prior"]
    assert 9 < descents[0] < 14 and abs(descents[-1]) < 2.5
    assert np.corrcoef(descents, np.arange(len(descents)))[0, 1] < -0.98
    assert -6 < turns[0] < -1 and 10 < turns[-1] - turns[0] < 17
    weak_descents, weak_turns = long_axis_motion(weak)
    assert 0.2 < weak_descents[0] / descents[0] < 0.5 and 0.2 < np.ptp(weak_turns) / np.ptp(turns) < 0.5


def test_a_tracked_field_has_the_same_prior(engine, small_cine):
    descents, turns = long_axis_motion(engine.run("measure", Inputs(small_cine.cine), Options()))
    assert 7 < descents[0] < 14 and 8 < turns[-1] - turns[0] < 17


@pytest.mark.parametrize("direction", [1, -1], ids=["base first", "apex first"])
def test_a_tracked_field_brings_the_heart_to_a_basal_slice_that_still_shows_it(engine, small_cine, direction):
    cine = replace(small_cine.cine, voxels=small_cine.cine.voxels[:, :, ::direction])
    result, base = engine.run("measure", Inputs(cine), Options()), min(direction, 0)
    at_ed, later = result.labels[..., 0] == LV, at_es(result, result.labels) == LV
    pulls = at_es(result, np.moveaxis(result.fields("backward"), 3, -1)) @ np.linalg.inv(cine.affine[:3, :3]).T
    places = np.indices(at_ed.shape) + np.moveaxis(pulls, -1, 0)
    warped = ndimage.map_coordinates(at_ed.astype(float), places, order=1, mode="grid-constant") > 0.5
    assert later[..., base].any() and dice(warped[..., base], later[..., base]) > 0.8


@pytest.mark.parametrize("ef", [20, 62])
def test_the_wall_keeps_its_volume_and_leaves_its_slice_in_one_piece(engine, heart, ef):
    image, labels = (
        np.pad(one, [(0, 0), (0, 0), (2, 0)], mode)
        for one, mode in ((heart.stack.voxels, "edge"), (heart.labels, "constant"))
    )
    inputs = Inputs(*(replace(heart.stack, voxels=voxels) for voxels in (image, labels)))
    beat = engine.run("synthesize", inputs, Options(ef=ef, frames=12, appearance="warp"))
    assert at_es(beat, beat.curves.myocardium) == pytest.approx(beat.curves.myocardium[0], rel=0.05)
    assert (at_es(beat, beat.labels)[..., 2] == LV).any() == (ef == 20)
    for plane in beat.labels[:, :, :8].reshape(*beat.labels.shape[:2], -1).T:
        assert ndimage.label((plane >= MYOCARDIUM).reshape(beat.labels.shape[1::-1]), np.ones((3, 3)))[1] <= 1


@pytest.mark.parametrize("direction", [1, -1], ids=["base first", "apex first"])
def test_the_rv_leaves_its_basal_slice_gradually_and_in_one_piece(engine, heart, direction):
    inputs = Inputs(*(replace(heart.stack, voxels=one[..., ::direction]) for one in (heart.stack.voxels, heart.labels)))
    beat = engine.run("synthesize", inputs, Options(ef=60, rv_ef=55, frames=24, appearance="warp"))
    base = beat.labels[:, :, ::direction][:, :, :3] == RV
    left = base[:, :, 0].sum((0, 1)) / base[:, :, 0, 0].sum()
    assert left.min() < 0.2 and np.abs(np.diff(left)).max() < 0.35
    for plane in base.reshape(*base.shape[:2], -1).transpose(2, 0, 1):
        assert ndimage.label(plane, np.ones((3, 3)))[1] <= 1


def test_wall_descends_into_a_stack_that_ends_below_the_base(beat_with):
    beat = beat_with(**NORMAL, appearance="warp")
    assert (at_es(beat, beat.labels)[..., 0] == LV).any()
    assert 1.08 < at_es(beat, beat.curves.myocardium) / beat.curves.myocardium[0] < 1.25
