"""Slices whose every image is ghosted, striped or blurred, told from their neighbours."""

import numpy as np
from scipy import fft, ndimage

from PhaseFlowCore.heart.mending.comparing import middle, of_neighbours
from PhaseFlowCore.heart.mending.views import Views, cropped
from PhaseFlowCore.heart.study import Study

_SAMPLED_FRAMES = 3
_NEAREST_ECHO_MM = 12
# Each limit lies well past the worst of ACDC's training slices, whose value is in the comment.
_LEAST_SHARPNESS = 0.55  # 0.68 of the neighbours'
_MOST_ECHO = 0.1  # 0.04 above the neighbours'
_MOST_STRIPES, _MOST_STRIPES_RATIO = 0.18, 3.0  # 2.5 times the neighbours'
_MOST_FLICKER, _MOST_FLICKER_RATIO = 0.2, 3.0  # 2.6 times the neighbours'


def ghosted_slices(study: Study, views: Views, flicker: np.ndarray) -> np.ndarray:
    """(slices,) bool. `flicker` is that of Strays. What all slices share, as a scanner's own faults, is let be."""
    pixel_mm = study.layout.grid.spacing[::-1]
    echo, stripes = np.full((2, len(flicker)), np.nan)
    for index in np.flatnonzero(views.usable.any(1)):
        frames = np.flatnonzero(views.usable[index])
        sampled = study.images[index, frames[:: -(-len(frames) // _SAMPLED_FRAMES)]]
        image = cropped(sampled, (slice(None), slice(None))).mean(0)
        echo[index], stripes[index] = _echo(image, pixel_mm), _stripes(image[views.box])
    sharpness = middle(np.where(views.usable, views.detail, np.nan), axis=1)
    return views.heart.any((1, 2)) * (sharpness < _LEAST_SHARPNESS * of_neighbours(sharpness)) | (
        (echo > _MOST_ECHO + of_neighbours(echo))
        | (stripes > np.maximum(_MOST_STRIPES, _MOST_STRIPES_RATIO * of_neighbours(stripes)))
        | (flicker > np.maximum(_MOST_FLICKER, _MOST_FLICKER_RATIO * of_neighbours(flicker)))
    )


def _echo(image: np.ndarray, pixel_mm: np.ndarray) -> float:
    """A ghost repeats the fine detail further along one axis: the highest such correlation."""
    fine = image - ndimage.uniform_filter(image, 5)
    power = ndimage.uniform_filter(fine**2, 13).clip(0)
    fine /= np.sqrt(power + 0.1 * power.mean() + 1e-30)
    echoes = [0.0]
    for axis, spacing in enumerate(pixel_mm):
        steps = np.diff(fine, axis=axis, append=fine.take([0], axis))
        alike = fft.irfft((np.abs(fft.rfft(steps, axis=axis)) ** 2).sum(1 - axis), image.shape[axis])
        far = alike[max(8, round(_NEAREST_ECHO_MM / spacing)) : len(alike) // 2 + 1]
        echoes.append(np.abs(far).max(initial=0) / (alike[0] + 1e-30))
    return max(echoes)


def _stripes(image: np.ndarray) -> float:
    """The share of the edges' energy that one wave holds."""
    down, across = (fft.fftfreq(length) for length in image.shape)
    window = np.outer(*(np.hanning(length) for length in image.shape))
    power = np.abs(fft.fft2(window * (image - image.mean()))) ** 2 * (down[:, None] ** 2 + across**2)
    return 2 * 9 * ndimage.uniform_filter(power, 3, mode="wrap").max() / (power.sum() + 1e-30)
