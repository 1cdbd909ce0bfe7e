import numpy as np
import pytest
import torch
from monai.metrics import PSNRMetric, SSIMMetric
from scipy import ndimage

from PhaseFlowCore.evaluation.metrics import curve_metrics, psnr, ssim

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
