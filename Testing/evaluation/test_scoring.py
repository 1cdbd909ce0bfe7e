"""Each score, on images and cycles for which its value is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.metrics import PSNRMetric, SSIMMetric
from scipy import ndimage

from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.evaluation.plot_data import JACOBIAN_EDGES, STRIP_ES, determinants, predicted_plot_data
from PhaseFlowCore.evaluation.protocols import plain_baselines
from PhaseFlowCore.evaluation.scoring import curve_metrics, observed_sequences, psnr, score_frames, score_images, ssim
from PhaseFlowCore.evaluation.subjects import Prediction, Subject
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.priors import PooledPriors
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.cohorts import ES, FRAMES, write_phantom_cohort
from Testing.evaluation.phantoms import true_cycle, true_ef

REAL = np.array([100.0, 80, 50, 70, 100])


@pytest.fixture
def images():
    random = np.random.default_rng(0)
    real = ndimage.gaussian_filter(random.random((3, 96, 96)), (0, 2, 2))
    real = (real - real.min()) / np.ptp(real)
    return (real + random.normal(0, 0.08, real.shape)).clip(0, 1), real


def test_an_error_of_a_tenth_is_20_db():
    assert psnr(np.full((4, 4), 0.6), np.full((4, 4), 0.5)) == pytest.approx(20)


def test_identical_images_score_best_and_finite(images):
    assert psnr(images[1], images[1]) == pytest.approx(100)
    assert ssim(images[1], images[1]) == pytest.approx(1)


def test_psnr_and_ssim_agree_with_monai(images):
    tensors = [torch.from_numpy(array).float()[:, None] for array in images]
    assert [psnr(*pair) for pair in zip(*images, strict=True)] == pytest.approx(PSNRMetric(1)(*tensors)[:, 0].tolist())
    # MONAI leaves out the border, which torchmetrics mirrors.
    assert ssim(*images) == pytest.approx(float(SSIMMetric(2)(*tensors).mean()), abs=0.015)


def test_an_image_smaller_than_the_window_has_no_ssim():
    assert np.isnan(ssim(np.ones((2, 8, 40)), np.ones((2, 8, 40))))


def test_a_beat_of_half_the_strength():
    expected = {"curve_ef_error": 25, "curve_correlation": 1, "curve_r2": 1 - 950 / 1800, "volume_mae": 0.1}
    assert curve_metrics((REAL + 100) / 2, REAL) == pytest.approx(expected)


def test_a_flat_curve_has_no_correlation_and_misses_the_whole_ef():
    scores = curve_metrics(np.full(5, 100.0), REAL)
    assert np.isnan(scores["curve_correlation"])
    assert (scores["curve_ef_error"], scores["volume_mae"]) == pytest.approx((50, 0.2))


def test_an_empty_real_curve_gives_undefined_scores():
    scores = curve_metrics(REAL, np.zeros(5))
    assert np.isnan([scores["curve_correlation"], scores["curve_r2"], scores["volume_mae"]]).all()


def image_scores(cycle, cine, size=None):
    return score_images(observed_sequences(cycle, cine, size))


def test_the_real_cycle_scores_perfectly():
    cycle = true_cycle()
    scores = score_frames(cycle, cycle.images, cycle.labels) | image_scores(cycle, cycle.images)
    assert scores["true_ef"] == pytest.approx(true_ef(0))
    for name in ("ef_error", "rv_ef_error", "volume_mae", "curve_ef_error"):
        assert scores[name] == pytest.approx(0, abs=1e-9)
    for name in ("es_dice_lv", "es_dice_rv", "es_dice_myocardium", "curve_r2", "ssim", "frame_0_exact", "es_detail"):
        assert scores[name] == pytest.approx(1)


def test_a_late_beat_keeps_its_ef_and_dice_and_loses_its_curve():
    cycle = true_cycle()
    late = [0, 0, 1, ES, 3]
    scores = score_frames(cycle, cycle.images[:, late], cycle.labels[:, late])
    assert (scores["ef_error"], scores["es_dice_lv"]) == pytest.approx((0, 1))
    assert scores["curve_correlation"] < 0.7


def test_frame_0_and_what_was_not_observed_enter_no_image_score():
    cycle = true_cycle()
    cine = cycle.images + np.random.default_rng(0).normal(0, 20, cycle.images.shape)
    cycle.observed[:, [1, 3, 4], :20] = cycle.observed[0, [1, 3, 4]] = False
    spoiled = cine.copy()
    spoiled[:, 0] = spoiled[~cycle.observed] = 0
    before, after = (image_scores(cycle, frames) for frames in (cine, spoiled))
    assert (after["psnr_db"], after["ssim"]) == (before["psnr_db"], before["ssim"])
    spoiled[3, 1, 30:] = 0
    assert image_scores(cycle, spoiled)["psnr_db"] < before["psnr_db"]


def test_the_papers_grid_resizes_the_whole_field_and_still_leaves_out_what_was_not_observed():
    cycle = true_cycle()
    cycle.observed[:, 1:, :36] = False
    cine = np.where(cycle.observed, cycle.images + np.random.default_rng(0).normal(0, 20, cycle.images.shape), 1e6)
    size = 128
    assert observed_sequences(cycle, cine, size)[0][0].shape == (FRAMES - 1, 63, 128)
    # Bilinear interpolation keeps 4/9 of white noise's variance, which is 3.5 dB.
    assert image_scores(cycle, cine, size)["psnr_db"] - image_scores(cycle, cine)["psnr_db"] == pytest.approx(
        3.5, abs=1
    )


def test_curves_count_only_the_slices_observed_whole_and_the_ef_counts_all():
    cycle = true_cycle()
    cut = np.flatnonzero(cycle.whole)[2]
    cycle.whole[cut] = cycle.areas[cut] = 0
    labels = cycle.labels.copy()
    labels[cut] = labels[cut, :1]
    scores = score_frames(cycle, cycle.images, labels)
    assert scores["volume_mae"] == 0
    assert scores["ef_bias"] < -3


def test_a_patient_without_a_cine_has_an_ef_and_no_curve():
    full = true_cycle()
    pair = {name: getattr(full, name)[:, [0, ES]] for name in ("images", "observed", "labels")}
    cycle = replace(full, es=1, areas=0 * full.areas[:, :2], **pair)
    scores = score_frames(cycle, full.images, full.labels)
    assert scores["ef_error"] == pytest.approx(0)
    assert "volume_mae" not in scores
    assert predicted_plot_data(cycle, Prediction(scores, full.images, np.zeros(FRAMES))) == ({}, {})


def test_the_plain_baselines_predict_what_their_names_say(tmp_path):
    cohort = read_cohort(write_phantom_cohort(tmp_path, 7, test=1), 0)
    (patient,) = cohort.patients("test")
    subject = Subject(patient, true_cycle(6))
    priors = PooledPriors.load(ModelFolder.whole(None))
    scores = {one.name: one.predict(subject).scores for one in plain_baselines(cohort.patients("train"), priors)}
    assert scores["mean_ef"]["ef"] == pytest.approx(np.mean([true_ef(index) for index in range(6)]))
    assert scores["true_group_mean_ef"]["ef"] == pytest.approx(true_ef(1))
    assert scores["ef_from_ed_volumes"]["ef_error"] < scores["mean_ef"]["ef_error"] / 3
    assert scores["ed_repeated"]["ef_error"] == pytest.approx(true_ef(6))
    assert scores["ed_repeated"]["es_gain_db"] == 0
    assert [one.name for one in plain_baselines([], priors)] == ["ed_repeated"]


def stretch(cycle, fraction):
    """In frame ES, u = fraction * (x - centre), on a turned grid in the phantom's oblique planes."""
    grid = Grid.square(cycle.anatomy.pose.centre, 4.0, 61, angle=0.6)
    affine = cycle.layout.affine_of(grid)
    vectors = np.zeros((61, 61, len(cycle.images), FRAMES, 3), np.float32)
    vectors[:, :, :, ES] = fraction * ((np.moveaxis(np.indices((61, 61)), 0, -1) - 30) @ affine[:3, :2].T)[:, :, None]
    return DisplacementSequence(vectors, affine)


def test_the_jacobians_of_a_known_stretch():
    values = determinants(stretch(cycle := true_cycle(), 0.2)).reshape(FRAMES - 1, -1, 61, 61)
    assert values[ES - 1, :, 1:-1, 1:-1] == pytest.approx(1.44, abs=1e-4)
    assert (np.delete(values, ES - 1, 0) == 1).all()
    arrays, scores = predicted_plot_data(cycle, Prediction({}, displacement=stretch(cycle, 0.2)))
    assert scores["jacobian_mean"] == pytest.approx(1.11, abs=0.01)
    assert arrays["jacobians"][np.searchsorted(JACOBIAN_EDGES, 1.44) - 1] == np.count_nonzero(values > 1.4)


def test_a_fold_through_the_plane_is_counted():
    cycle = true_cycle()
    field = stretch(cycle, 0)
    field.vectors[:, :, :, ES] = -1.5 * np.arange(len(cycle.images))[:, None] * field.affine[:3, 2]
    scores = predicted_plot_data(cycle, Prediction({}, displacement=field))[1]
    assert scores["jacobian_least"] == pytest.approx(-0.5, abs=1e-4)
    assert scores["folded_fraction"] == pytest.approx((59 / 61) ** 2 / (FRAMES - 1))


def test_blur_costs_fine_detail_and_only_that_around_the_heart_counts():
    cycle = true_cycle()
    blurred = ndimage.gaussian_filter(cycle.images, (0, 0, 1, 1))
    assert score_frames(cycle, blurred, cycle.labels)["es_detail"] < 0.6
    near = ndimage.maximum_filter(cycle.labels[:, 0].any(0), 45)
    elsewhere = np.where(cycle.labels[:, :1].any((2, 3), keepdims=True) & near, cycle.images, 0)
    assert score_frames(cycle, elsewhere, cycle.labels)["es_detail"] == 1


def test_a_strip_shows_the_displacement_in_millimetres_where_it_lies():
    cycle = true_cycle()
    curve = np.count_nonzero(cycle.labels[cycle.whole] == LV, axis=(0, 2, 3))
    arrays, _ = predicted_plot_data(cycle, Prediction({}, cycle.images, curve, stretch(cycle, 0.2)))
    size = arrays["magnitude"].shape[-1]
    radius_mm = 1.5 * np.hypot(*(np.indices((size, size)) - (size - 1) / 2))
    assert arrays["magnitude"][STRIP_ES] == pytest.approx(0.2 * radius_mm, abs=0.4)
    assert not arrays["magnitude"][0].any()
    assert arrays["strip"].shape == arrays["magnitude"].shape
    assert arrays["curve"].min() == pytest.approx(1 - true_ef(0) / 100, abs=0.01)


def test_a_partly_labelled_patient_keeps_only_the_scores_of_what_was_drawn_at_both_moments(tmp_path):
    patient = read_patient(write_phantom_cohort(tmp_path, 1) / "patient001")
    of_lv, of_rv = ["ef_error", "es_dice_lv", "curve_r2"], ["rv_ef_error", "ed_dice_rv", "asked_rv_ef_miss"]
    of_wall = ["mass_error_percent", "ed_dice_myocardium", "true_thickening_3"]
    for drawn, kept in (
        (patient.drawn, of_lv + of_rv + of_wall),
        (((RV, LV), (RV, LV)), of_lv + of_rv),
        (((MYOCARDIUM, LV), (LV,)), of_lv),
    ):
        subject = Subject(replace(patient, drawn=drawn), true_cycle())
        assert list(subject.drawn_only(dict.fromkeys(of_lv + of_rv + of_wall, 1.0))) == kept
