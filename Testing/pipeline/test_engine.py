import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from PhaseFlowCore import InputError, Stack, synthesize
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline import preparation
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.session import Session
from PhaseFlowCore.study.labels import dice
from Testing.pipeline.motions import least_jacobian, synthesized, unexplained


def test_frame_0_is_the_input_in_its_own_grid_and_type(beating, heart):
    assert beating.cine.shape == beating.labels.shape == (*heart.stack.voxels.shape, 30)
    assert beating.cine.dtype == heart.stack.voxels.dtype
    assert np.array_equal(beating.cine[..., 0], heart.stack.voxels)


def test_the_heart_is_found_and_labelled(beating, heart):
    assert min(dice(beating.labels[..., 0] == label, heart.labels == label) for label in (1, 2, 3)) > 0.86
    assert beating.summary["warnings"] == []


def test_each_frame_is_ed_pulled_back_through_the_saved_field(beat_with):
    """Not to the last bit: the product interpolates more sharply than a spline, and morphs between slices."""
    beating = beat_with(appearance="warp")
    assert max(unexplained(beating, frame) for frame in (4, beating.summary["es_frame"], 17)) < 0.1
    assert min(unexplained(beating, 4, field_of=other) for other in (3, 5)) > 2 * unexplained(beating, 4)


def test_the_field_is_zero_at_ed_and_at_its_border_and_never_folds(beating):
    vectors = beating.displacement.vectors
    assert not vectors[..., 0, :].any()
    assert max(np.abs(vectors[[0, -1]]).max(), np.abs(vectors[:, [0, -1]]).max()) < 1e-6
    assert least_jacobian(beating) > 0 == beating.summary["folded_fraction"]


def test_the_wall_thickens_and_the_chest_stays_still(beat_with, heart):
    beating = beat_with(appearance="warp")
    middle = beating.labels[:, :, 4]
    ed, es = (ndimage.distance_transform_edt(middle[..., t] == 2).max() for t in (0, beating.summary["es_frame"]))
    assert es > 1.2 * ed
    far = ndimage.distance_transform_edt(heart.labels == 0, heart.stack.spacing) > 45
    assert far.mean() > 0.4
    assert (beating.cine[far] == heart.stack.voxels[far][:, None]).all()


def test_the_loop_closes_with_an_ordinary_step(beating):
    steps = np.abs(np.diff(beating.curves.lv, append=beating.curves.lv[0]))
    assert steps[-1] < steps[:-1].max()


def test_the_measurements_are_voxel_counts_of_the_labels(beating, heart):
    lv = (beating.labels == 3).sum((0, 1, 2)) * heart.stack.voxel_volume_ml
    summary = json.loads(json.dumps(beating.summary, allow_nan=False))
    assert beating.curves.lv == pytest.approx(lv)
    assert (summary["edv_ml"], summary["esv_ml"], summary["es_frame"]) == pytest.approx(
        (lv[0], lv.min(), lv.argmin()), abs=1e-3
    )
    assert summary["ef_percent"] == pytest.approx(100 * (1 - lv.min() / lv[0]), abs=1e-3)
    assert summary["ef_interval"][0] < summary["ef_percent"] < summary["ef_interval"][1]
    assert 100 * (1 - beating.curves.lv_band.min(1) / lv[0]) == pytest.approx(summary["ef_interval"][::-1], abs=0.1)
    assert (summary["heart_rate_bpm"], summary["heart_rate_source"]) == (60, "assumed")


@pytest.mark.parametrize("frames", [2, 7, 45])
def test_frames_and_heart_rate_sample_the_same_beat(beat_with, beating, frames):
    result = beat_with(frames=frames, heart_rate=80)
    assert result.curves.time_s == pytest.approx(np.arange(frames) * 0.75 / frames)
    assert result.summary["ef_percent"] == pytest.approx(beating.summary["ef_percent"], abs=0.3)


def test_only_an_option_changed_reuses_the_analysis_and_equals_a_cold_run(engine, heart, monkeypatch):
    cold, session = synthesized(engine, heart.stack, options := Options(ef=35, frames=5)), Session()
    session.run("synthesize", Inputs(heart.stack), Options(frames=2), device="cpu")
    monkeypatch.setattr(preparation, "analyse", None)
    warm = session.run(
        "synthesize", Inputs(replace(heart.stack, voxels=heart.stack.voxels.copy())), options, device="cpu"
    )
    assert np.array_equal(warm.cine, cold.cine) and warm.summary == cold.summary


def test_the_callers_torch_settings_change_nothing_and_are_left_as_they_were(heart, beating):
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            result = Session().run("synthesize", Inputs(heart.stack), Options(), device="cpu")
            assert torch.is_autocast_enabled("cpu") and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(result.cine, beating.cine) and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("order", "flipped"), [((0, 1, 2), (2,)), ((1, 0, 2), (0,)), ((2, 1, 0), (0, 1, 2))])
def test_a_rearranged_copy_gives_the_same_beat_rearranged(engine, heart, beat_with, order, flipped):
    voxels = np.flip(heart.stack.voxels, flipped).transpose(order)
    result = synthesized(engine, Stack(voxels, np.diag([*heart.stack.spacing[list(order)], 1])), Options(frames=2))
    expected = np.flip(beat_with(frames=2).labels, flipped).transpose(*order, 3)
    assert np.mean(result.labels != expected) < 1e-4
    assert unexplained(result, 1) < 0.1


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "float64", ">i2"])
def test_any_voxel_type_comes_back_within_its_range(heart, dtype):
    top = np.iinfo(dtype).max if dtype != "float64" else 1e-6
    voxels = ((heart.stack.voxels / np.percentile(heart.stack.voxels, 98)).clip(0, 1) * top).astype(dtype)
    cine = synthesize(voxels, spacing=heart.stack.spacing, frames=2).cine
    assert cine.dtype == voxels.dtype and np.array_equal(cine[..., 0], voxels)
    assert np.mean(cine[..., 1] != voxels) > 0.05
    assert ndimage.minimum_filter(cine[..., 1], (3, 3, 1)).max() > 0.999 * top


def test_nans_stay_in_frame_0_and_do_not_spread(engine, heart, beating):
    voxels = heart.stack.voxels.astype(np.float32)
    voxels[tuple(np.argwhere(heart.labels == 2)[::500].T)] = np.nan
    voxels[5, 5, 5] = 1e9
    result = synthesized(engine, replace(heart.stack, voxels=voxels), Options(frames=2))
    assert np.array_equal(result.cine[..., 0], voxels, equal_nan=True)
    assert np.isfinite(result.cine[..., 1]).all()
    assert result.summary["ef_percent"] == pytest.approx(beating.summary["ef_percent"], abs=2)
    assert "NaN" in result.summary["warnings"][0]


def test_a_cine_is_read_at_its_largest_frame_and_nothing_else_reaches_the_model(engine):
    phantom = make_phantom_cine(frames=5, size=(96, 96, 10), spacing=(2, 2, 10))
    cine = replace(phantom.cine, voxels=np.roll(phantom.cine.voxels, 3, 3), heart_rate=75)
    result, true_lv = synthesized(engine, cine, Options()), (phantom.labels == 3).sum((0, 1, 2))
    assert (result.summary["ed_frame"], result.summary["frames"], result.summary["heart_rate_bpm"]) == (3, 5, 75)
    assert result.summary["measured_ef_percent"] == pytest.approx(100 * (1 - true_lv.min() / true_lv[0]), abs=6)
    assert result.curves.measured_lv.argmin() == 2
    assert np.array_equal(result.cine, synthesized(engine, cine.frame(3), Options(frames=5)).cine)

    at_es = synthesized(engine, cine, Options(ed_frame=0))
    assert np.array_equal(at_es.cine[..., 0], cine.voxels[..., 0])
    assert "far from end-diastole" in at_es.summary["warnings"][0]
    with pytest.raises(InputError, match="no frame 5"):
        synthesized(engine, cine, Options(ed_frame=5))


def test_a_single_slice_has_areas_and_no_volumes(heart):
    summary = synthesize(heart.stack.voxels[:, :, 4], spacing=heart.stack.spacing, frames=4).summary
    assert summary["edv_ml"] is None and "no volumes" in summary["warnings"][0]
    assert summary["ed_area_cm2"] == pytest.approx((heart.labels[:, :, 4] == 3).sum() * 1.7 * 1.9 / 100, rel=0.08)
    assert 0 < summary["es_area_cm2"] < 0.7 * summary["ed_area_cm2"]


def test_a_given_mask_is_the_first_frames_labels(heart):
    assert np.array_equal(synthesize(heart.stack, mask=heart.labels, frames=2).labels[..., 0], heart.labels)


def test_a_mask_without_an_rv_is_enough(heart, tmp_path):
    result = synthesize(heart.stack, mask=heart.labels * (heart.labels > 1), ef=40, frames=3)
    result.save(tmp_path / "result")
    assert result.summary["ef_percent"] == pytest.approx(40, abs=1) and not result.curves.rv.any()


def test_an_array_changed_in_place_is_not_mistaken_for_the_last_one(heart):
    voxels = heart.stack.voxels.copy()
    first = synthesize(voxels, spacing=heart.stack.spacing, frames=2)
    voxels[:, :, :2] = 0
    assert synthesize(voxels, spacing=heart.stack.spacing, frames=2).summary["edv_ml"] < 0.9 * first.summary["edv_ml"]


def test_the_last_array_changed_in_place_does_not_spoil_a_copy_of_it(heart):
    voxels = heart.stack.voxels[::-1].copy()
    kept, first = voxels.copy(), synthesize(voxels, spacing=heart.stack.spacing, frames=2)
    voxels[...] = 0
    assert np.array_equal(synthesize(kept, spacing=heart.stack.spacing, frames=2).cine, first.cine)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs either spacing"),
        ({"spacing": (1, 0, 1)}, "three positive"),
        ({"spacing": (0.0015, 0.0015, 0.01)}, "check the voxel spacing"),
        ({"spacing": (2, 2, 10), "ef": 0.35}, "EF in percent must be"),
        ({"spacing": (2, 2, 10), "ef": float("nan")}, "EF in percent must be"),
        ({"spacing": (2, 2, 10), "frames": 2.5}, "whole number"),
        ({"spacing": (2, 2, 10), "pathology": "flu"}, "one of auto, NOR"),
        ({"spacing": (2, 2, 10), "device": "tpu"}, "one of auto"),
    ],
)
def test_bad_arguments_are_named(heart, arguments, cause):
    with pytest.raises(InputError, match=cause):
        synthesize(heart.stack.voxels, **arguments)
