"""`complete` and `measure`, on a phantom whose hidden images and true labels are known."""

from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore import Cine, InputError
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.preparation import Cache
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import WALLS
from Testing.pipeline.motions import ef_of, least_jacobian, unexplained

FRAMES, ES = 10, 4


@pytest.fixture(scope="module")
def truth():
    phantom = make_phantom_cine(frames=FRAMES, size=(80, 80, 6), spacing=(2, 2, 13))
    return replace(phantom, cine=replace(phantom.cine, heart_rate=60))


@pytest.fixture(scope="module")
def whole(engine, truth):
    """Any job on the whole cine."""
    inputs = Inputs(truth.cine)
    cache = Cache()
    return lambda job, **options: engine.run(job, inputs, Options(**options), cache=cache)


@pytest.fixture(scope="module")
def measured(whole):
    return whole("measure", height=180, weight=80)


def completed(engine, cine, voxels, **options):
    return engine.run("complete", Inputs(replace(cine, voxels=voxels)), Options(**options))


def error(images, truth, cells):
    """The mean square, over the heart in these cells of (slices, t)."""
    return np.square(images - truth.cine.voxels.astype(float))[truth.labels.any(3, keepdims=True) & cells].mean()


def test_measure_finds_the_true_volumes_and_mass_and_calls_them_measured(measured, truth):
    summary, millilitres = measured.summary, truth.cine.voxel_volume_ml
    assert (summary["ed_frame"], summary["es_frame"], summary["warnings"]) == (0, ES, [])
    assert summary["ef_percent"] == pytest.approx(ef_of(measured.labels), abs=0.01)
    # The segmenter draws the phantom's wall half a pixel thin on both sides, which weighs on the mass and at ES.
    assert summary["ef_percent"] == pytest.approx(ef_of(truth.labels), abs=8)
    assert summary["rv_ef_percent"] == pytest.approx(ef_of(truth.labels, 1), abs=10)
    assert summary["edv_ml_m2"] == pytest.approx((truth.labels[..., 0] == 3).sum() * millilitres / 2, rel=0.1)
    assert summary["lv_mass_g"] == pytest.approx(1.05 * (truth.labels[..., 0] == 2).sum() * millilitres, rel=0.22)
    assert set(summary["sources"].values()) == {"measured"} and not summary["synthetic"]
    assert np.array_equal(measured.cine, truth.cine.voxels) and measured.is_real.all()
    assert min(dice(measured.labels[..., at] == 3, truth.labels[..., at] == 3) for at in range(FRAMES)) > 0.88


def test_measure_tracks_the_motion_without_folds(measured):
    assert max(unexplained(measured, frame) for frame in (2, ES, 7)) < 0.4
    assert least_jacobian(measured) > 0 and not measured.displacement.vectors[..., 0, :].any()
    # The phantom's middle slices have a cavity of radius 25 mm, which loses 60% of its area, in a wall of 8 mm.
    true_strain = 100 * (np.sqrt(1 - 0.6 * (25 / 29) ** 2) - 1)
    assert measured.segments.circumferential_strain_percent[6:12].mean() == pytest.approx(true_strain, abs=5)
    assert np.median(measured.segments.time_to_peak_ms) == pytest.approx(100 * ES)


def test_measure_finds_a_weakened_wall_from_the_pictures_alone(engine, beat_with):
    made = beat_with(frames=2, weaken="lateral", noise="fresh")
    ed, es = (replace(made.ed, voxels=made.cine[..., frame]) for frame in (0, 1))
    segments = engine.run("measure", Inputs(ed, es=es), Options()).segments
    strain, true_strain = (one.es_circumferential_strain_percent for one in (segments, made.segments))
    assert np.abs(strain - true_strain).mean() < 5
    too_weak = set(1 + np.flatnonzero(strain > segments.expected_high_percent))
    assert len(too_weak & set(WALLS["LATERAL"])) >= 4 and len(too_weak & set(WALLS["SEPTAL"])) <= 1
    assert np.isnan(segments.time_to_peak_ms).all(), "two stacks tell nothing of time"


def test_a_clean_cine_comes_back_as_it_was(whole, truth):
    result = whole("complete")
    assert np.array_equal(result.cine, truth.cine.voxels)
    assert (result.summary["filled"], result.summary["discarded"], result.summary["synthetic"]) == ([], [], False)


def test_blank_and_named_images_are_filled_and_marked_and_all_others_kept(engine, truth, measured):
    voxels, missing = truth.cine.voxels.astype(np.float32), np.zeros((6, FRAMES), bool)
    voxels[:, :, 1, 1:], voxels[..., 6] = 0, np.nan
    voxels[:, :, 3, 2] = voxels[::-1, :, 3, 2]
    missing[1, 1:] = missing[:, 6] = missing[3, 2] = True
    result = completed(engine, truth.cine, voxels, discard="3:2")
    summary = result.summary
    assert np.array_equal(result.cine[:, :, ~missing], voxels[:, :, ~missing])
    assert summary["filled"] == np.argwhere(missing).tolist() and np.array_equal(result.is_real, ~missing)
    assert [one for one in summary["discarded"] if one["reason"] != "blank"] == [
        {"slice": 3, "frames": [2], "reason": "named"}
    ]
    assert sum(len(one["frames"]) for one in summary["discarded"]) == missing.sum()

    assert summary["synthetic"] and "figures_rest_on_filled_images" in summary["warning_codes"]
    assert (summary["sources"]["edv_ml"], summary["sources"]["ef_percent"]) == ("measured", "partly predicted")
    assert summary["ef_percent"] == pytest.approx(measured.summary["ef_percent"], abs=3)
    left_still = error(voxels[..., :1], truth, lost := missing & (np.arange(6) == 1)[:, None])
    assert error(result.cine, truth, lost) < 0.6 * left_still and least_jacobian(result) > 0


def test_more_frames_keep_the_real_ones_in_their_places_and_beat_a_cross_fade(engine, truth):
    kept = truth.cine.voxels[..., ::2]
    result = completed(engine, truth.cine, kept, frames=FRAMES)
    assert np.array_equal(result.cine[..., ::2], kept) and (result.is_real == (np.arange(FRAMES) % 2 == 0)).all()
    assert result.curves.time_s == pytest.approx(np.arange(FRAMES) / FRAMES)
    faded = np.repeat(kept + np.roll(kept, -1, 3), 2, 3) / 2
    assert error(result.cine, truth, ~result.is_real) < 0.8 * error(faded, truth, ~result.is_real)


def test_strain_runs_on_smoothly_through_an_image_that_one_slice_lacks(engine, truth, measured):
    result = engine.run("measure", Inputs(truth.cine), Options(discard="4:2"))
    assert result.strain.circumferential[2] == pytest.approx(measured.strain.circumferential[2], abs=3, nan_ok=True)


def test_the_late_diastole_that_a_cine_does_not_cover_is_added(engine, truth):
    kept = truth.cine.voxels[..., :7]
    result = completed(engine, truth.cine, kept, covers=0.7)
    assert np.array_equal(result.cine[..., :7], kept) and (result.is_real == (np.arange(FRAMES) < 7)).all()
    assert (np.diff(result.curves.lv[6:]) > 0).all() and result.curves.lv[-1] <= result.curves.lv[0]
    assert error(result.cine, truth, ~result.is_real) < 0.5 * error(kept[..., -1:], truth, ~result.is_real)


def test_slices_count_as_in_the_file_in_either_order(engine, truth):
    voxels = truth.cine.voxels[..., ::3]
    forwards = completed(engine, truth.cine, voxels, discard="1:1")
    backwards = completed(engine, truth.cine, voxels[:, :, ::-1], discard="4:1")
    assert (forwards.summary["filled"], backwards.summary["filled"]) == ([[1, 1]], [[4, 1]])
    assert np.array_equal(backwards.cine[:, :, ::-1], forwards.cine)


def test_one_slice_is_completed_within_its_plane(engine, truth):
    voxels = truth.cine.voxels[:, :, 2:3]
    result = engine.run("complete", Inputs(Cine(voxels, np.diag([2, 2, 15, 1]))), Options(discard="0:2"))
    assert result.summary["filled"] == [[0, 2]] and result.summary["edv_ml"] is None
    assert dice(result.labels[:, :, 0, 2] == 3, truth.labels[:, :, 2, 2] == 3) > 0.9
    assert not result.displacement.vectors[..., 2].any()


def test_what_a_job_cannot_do_is_refused_with_the_way_out(engine, truth, whole, heart, cache):
    with pytest.raises(InputError, match="needs 10 frames or more"):
        whole("complete", frames=8)
    for discard, cause in (("6", "6 slices and 10 frames"), ("0:10", "lie beyond"), ("0-5", "No image of the cine")):
        with pytest.raises(InputError, match=cause):
            completed(engine, truth.cine, truth.cine.voxels, discard=discard)
    for job, cause in (("complete", "use synthesize"), ("measure", "no motion to measure")):
        with pytest.raises(InputError, match=cause):
            engine.run(job, Inputs(heart.stack), Options(), cache=cache)
