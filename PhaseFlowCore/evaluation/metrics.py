"""Agreement between a prediction and the truth."""

import numpy as np
import torch
from scipy import ndimage
from torchmetrics.functional.image import structural_similarity_index_measure

from PhaseFlowCore.heart.volumes import ejection_fraction

# Identical images would otherwise have an infinite PSNR, and rule every mean that they enter.
_LEAST_SQUARED_ERROR = 1e-10
_SSIM_WINDOW = 11


def psnr(predicted: np.ndarray, real: np.ndarray) -> float:
    """Decibels, of images in [0, 1]."""
    return float(-10 * np.log10(max(np.mean((predicted - real) ** 2), _LEAST_SQUARED_ERROR)))


def ssim(predicted: np.ndarray, real: np.ndarray) -> float:
    """The mean over (t, rows, columns) images in [0, 1], with an 11-pixel Gaussian window."""
    if min(real.shape[1:]) < _SSIM_WINDOW:
        return float("nan")
    first, second = (torch.from_numpy(array[None].astype(np.float32)) for array in (predicted, real))
    return float(structural_similarity_index_measure(first, second, data_range=1.0))  # type: ignore[arg-type]


def fine_detail(images: np.ndarray) -> float:
    """Of (n, rows, columns) images: their mean absolute difference from a Gaussian blur of one pixel."""
    images = images.astype(np.float32)
    return float(np.abs(images - ndimage.gaussian_filter(images, (0, 1, 1))).mean())


def curve_metrics(predicted: np.ndarray, real: np.ndarray) -> dict[str, float]:
    """The paper's four physiological metrics, of (t,) LV volumes from ED on. A flat curve has no correlation."""
    spread = np.sum((real - real.mean()) ** 2)
    predicted_ef, real_ef = (ejection_fraction(curve.max(), curve.min()) for curve in (predicted, real))
    return {
        "curve_ef_error": abs(predicted_ef - real_ef),
        "curve_correlation": np.corrcoef(predicted, real)[0, 1] if np.ptp(predicted) and spread else np.nan,
        "curve_r2": 1 - np.sum((predicted - real) ** 2) / spread if spread else np.nan,
        "volume_mae": np.abs(predicted - real).mean() / real[0] if real[0] else np.nan,
    }
