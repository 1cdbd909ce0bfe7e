"""Images that show nothing, found before any is labelled."""

import numpy as np

from PhaseFlowCore.heart.mending.comparing import middle

_SAMPLES_ACROSS = 48
_LEAST_FINITE_SHARE = 0.1
# Of the variance, the share that pixels two samples apart have in common. Noise has none.
_LEAST_STRUCTURE = 0.15
_LEAST_CONTRAST = 0.08


def blank_images(images: np.ndarray) -> np.ndarray:
    """(slices, t) bool, of a (slices, t, rows, columns) table of any type: constant, NaN, noise or nearly black."""
    down, across = (max(1, length // _SAMPLES_ACROSS) for length in images.shape[2:])
    contrast, structure = np.stack([_measures(frames[:, ::down, ::across]) for frames in images], axis=1)
    blank = ~(contrast > 0) | (structure < _LEAST_STRUCTURE)
    usual = middle(np.where(blank, np.nan, contrast), axis=1)
    # The brightest of the slices nearby, so that two black slices do not vouch for each other.
    nearby = [np.fmax.reduce(usual[max(0, index - 2) : index + 3]) for index in range(len(usual))]
    return blank | (contrast < _LEAST_CONTRAST * np.fmin(nearby, _brighter(contrast, blank))[:, None])


def _brighter(contrast: np.ndarray, blank: np.ndarray) -> float:
    """The contrast of the brighter images, which one slice that was scaled up does not set."""
    return np.nan if blank.all() else float(np.quantile(contrast[~blank], 0.75, method="lower"))


def _measures(frames: np.ndarray) -> np.ndarray:
    """(2, t): each image's standard deviation and its structure, both without its most extreme pixels."""
    values = frames.astype(np.float64, order="C")
    real = np.isfinite(values)
    counts = real.sum((1, 2))
    ranked = np.sort(np.where(real, values, np.inf).reshape(len(values), -1))
    ends = np.take_along_axis(ranked, np.stack([counts // 100, counts - 1 - counts // 100], axis=1), axis=1)
    ends[counts < _LEAST_FINITE_SHARE * values[0].size] = 0
    low, high = ends.T[..., None, None]
    values = np.where(real, values.clip(low, high) - low, 0)
    values = real * (values - (values.sum((1, 2)) / counts.clip(1))[:, None, None])
    energy = np.einsum("tij,tij->t", values, values)
    shared = np.einsum("tij,tij->t", values[:, 2:], values[:, :-2])
    shared += np.einsum("tij,tij->t", values[:, :, 2:], values[:, :, :-2])
    return np.stack([np.sqrt(energy / counts.clip(1)), shared / (2 * energy).clip(1e-300)])
