"""Score one predicted heartbeat against one real cycle. Cines and labels are (slices, t, rows, columns)."""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional
from torchmetrics.functional.image import structural_similarity_index_measure

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.study.labels import dice, ejection_fraction
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

Scores = dict[str, float]
SequencePair = tuple[np.ndarray, np.ndarray]
"""The predicted and the real (t, rows, columns) frames of one slice, in [0, 1]."""

_STRUCTURES = {"rv": RV, "myocardium": MYOCARDIUM, "lv": LV}
_BOX_MARGIN_MM = 10
# Identical images would otherwise have an infinite PSNR, which would dominate every mean.
_LEAST_SQUARED_ERROR = 1e-10
_SSIM_WINDOW = 11


def psnr(predicted: np.ndarray, real: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio of images in [0, 1], in decibels."""
    return float(-10 * np.log10(max(np.mean((predicted - real) ** 2), _LEAST_SQUARED_ERROR)))


def ssim(predicted: np.ndarray, real: np.ndarray) -> float:
    """Return the mean SSIM of (t, rows, columns) images in [0, 1], with an 11-pixel Gaussian window."""
    if min(real.shape[1:]) < _SSIM_WINDOW:
        return float("nan")
    first, second = (torch.from_numpy(array[None].astype(np.float32)) for array in (predicted, real))
    return float(structural_similarity_index_measure(first, second, data_range=1.0))  # type: ignore[arg-type]


def fine_detail(images: np.ndarray) -> float:
    """Return the mean absolute difference of (n, rows, columns) images from their Gaussian blur of one pixel."""
    images = images.astype(np.float32)
    return float(np.abs(images - ndimage.gaussian_filter(images, (0, 1, 1))).mean())


def curve_metrics(predicted: np.ndarray, real: np.ndarray) -> Scores:
    """Return the paper's four metrics of (t,) LV volumes from ED on. A flat curve has no correlation."""
    spread = np.sum((real - real.mean()) ** 2)
    predicted_ef, real_ef = (ejection_fraction(curve.max(), curve.min()) for curve in (predicted, real))
    return {
        "curve_ef_error": abs(predicted_ef - real_ef),
        "curve_correlation": np.corrcoef(predicted, real)[0, 1] if np.ptp(predicted) and spread else np.nan,
        "curve_r2": 1 - np.sum((predicted - real) ** 2) / spread if spread else np.nan,
        "volume_mae": np.abs(predicted - real).mean() / real[0] if real[0] else np.nan,
    }


def score_frames(cycle: Cycle, cine: np.ndarray, labels: np.ndarray) -> Scores:
    """Score the EFs, the contours, the curve and the ES image. The predicted ES is the frame of least LV volume."""
    sizes = {name: np.count_nonzero(labels == label, axis=(2, 3)) for name, label in _STRUCTURES.items()}
    lv, rv, myocardium = (sizes[name].sum(0) for name in ("lv", "rv", "myocardium"))
    es = int(lv.argmin())
    scores = score_ef(cycle, ejection_fraction(lv[0], lv[es])) | {
        "rv_ef_error": abs(ejection_fraction(rv[0], min(rv[0], rv[es])) - cycle.ejection_fraction(RV)),
        "myocardium_drift_percent": 100 * np.abs(myocardium / max(1, myocardium[0]) - 1).max(),
        **score_es_image(cycle, cine[:, es]),
        "frame_0_exact": float(np.array_equal(cine[:, 0].astype(np.float32), cycle.images[:, 0])),
    }
    for moment, ours, theirs in (("ed", 0, 0), ("es", es, cycle.es)):
        scores |= score_dice(moment, labels[:, ours], cycle.labels[:, theirs])
    if cycle.whole.any():
        scores |= score_curve(cycle, sizes["lv"][cycle.whole].sum(0))
    return scores


def score_dice(moment: str, labels: np.ndarray, truth: np.ndarray) -> Scores:
    """Return each structure's Dice in three dimensions, under names that begin with `moment`."""
    return {f"{moment}_dice_{name}": dice(labels == label, truth == label) for name, label in _STRUCTURES.items()}


def score_ef(cycle: Cycle, ef: float) -> Scores:
    """Compare an LV EF in percent with that of the experts' labels."""
    true_ef = cycle.ejection_fraction(LV)
    return {"true_ef": true_ef, "ef": ef, "ef_error": abs(ef - true_ef), "ef_bias": ef - true_ef}


def score_size(name: str, mask: np.ndarray, truth: np.ndarray) -> Scores:
    """Return the error and the bias of a boolean mask's size, in percent of the true one, if that is not empty."""
    if not truth.any():
        return {}
    error = 100 * (np.count_nonzero(mask) / np.count_nonzero(truth) - 1)
    return {f"{name}_error_percent": abs(error), f"{name}_bias_percent": error}


def score_curve(cycle: Cycle, lv_pixels: np.ndarray) -> Scores:
    """Score (t,) LV sizes, which are summed over the slices in which the real LV was observed whole."""
    return curve_metrics(lv_pixels, cycle.areas.sum(0)) | {"curve_slices": float(cycle.whole.sum())}


def observed_sequences(cycle: Cycle, cine: np.ndarray, size: int | None = None) -> list[SequencePair]:
    """Return each recorded slice's frames after ED, cropped to what was observed.

    Both are scaled so that the real sequence spans [0, 1]. With `size`, the whole field is first resized to that.
    """
    sequences = []
    for predicted, real, observed in zip(cine[:, 1:], cycle.images[:, 1:], cycle.observed[:, 1:], strict=True):
        if size:
            predicted, real, coverage = (resized(frames, size) for frames in (predicted, real, observed))
            observed = coverage > 0.999
        frames = np.flatnonzero(observed.any((1, 2)))
        if len(frames) > 1 and observed[frames].all(0).any():
            box = np.ix_(frames, *(np.flatnonzero(observed[frames].all(0).any(axis)) for axis in (1, 0)))
            low, span = real[box].min(), max(np.ptp(real[box]), 1e-9)
            sequences.append((((predicted[box] - low) / span).clip(0, 1), (real[box] - low) / span))
    return sequences


def resized(frames: np.ndarray, size: int) -> np.ndarray:
    """Return (t, rows, columns) frames as (t, size, size), by bilinear interpolation."""
    return functional.interpolate(torch.from_numpy(frames.astype(np.float32))[None], size, mode="bilinear")[0].numpy()


def score_images(sequences: list[SequencePair]) -> Scores:
    """Return the mean PSNR and SSIM of `observed_sequences`."""
    return {
        "psnr_db": float(np.mean([psnr(*frames) for pair in sequences for frames in zip(*pair, strict=True)])),
        "ssim": float(np.mean([ssim(*pair) for pair in sequences])),
    }


def heart_box(labels: np.ndarray, grid: Grid, margin_mm: float = _BOX_MARGIN_MM) -> tuple[slice, ...]:
    """Return the slices that hold (slices, rows, columns) `labels`, and the rows and columns near them."""
    heart, margin = np.argwhere(labels), np.rint([0, *(margin_mm / grid.spacing[::-1])]).astype(int)
    return tuple(map(slice, (heart.min(0) - margin).clip(0).tolist(), (heart.max(0) + margin + 1).tolist()))


def score_es_image(cycle: Cycle, predicted: np.ndarray) -> Scores:
    """Around the experts' ED labels, return how much closer than ED it is to the real ES, and its relative detail."""
    box = heart_box(cycle.labels[:, 0], cycle.layout.grid)
    ed, real = cycle.images[:, 0][box], cycle.images[:, cycle.es][box]
    span = np.ptp(real)
    return {
        "es_gain_db": psnr(predicted[box] / span, real / span) - psnr(ed / span, real / span),
        "es_detail": fine_detail(predicted[box]) / fine_detail(real),
    }


def score_ensemble(truth: np.ndarray, plain: np.ndarray, draws: np.ndarray) -> Scores:
    """Score (n, sectors) `draws` and the (sectors,) `plain` beat against the truth, in the sectors that all have.

    The plain estimator of the CRPS scores these n draws, and the fair one, without bias, their distribution.
    """
    if not (known := np.isfinite(truth + plain + draws.sum(0))).any():
        return {}
    truth, plain, draws, count = truth[known], plain[known], draws[:, known], len(draws)
    error, apart = np.abs(draws - truth).mean(), np.abs(draws[:, None] - draws).mean()
    scores = {
        "seeds_span": np.mean((draws.min(0) <= truth) & (truth <= draws.max(0))),
        "seeds_sd": draws.std(0, ddof=1).mean(),
        "sector_error": np.abs(plain - truth).mean(),
        "seeds_crps": error - apart / 2 * count / (count - 1),
        "seeds_plain_crps": error - apart / 2,
    }
    return {name: float(value) for name, value in scores.items()}
