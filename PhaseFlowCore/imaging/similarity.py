"""Compare 2D images by their thumbnails, and detect repeated beats and tag lines.

The chest is still throughout the beat, so a slice's frames have a similarity of 0.5 to 0.9 even half a cycle apart.
Slices that are 10 mm apart reach 0.5 at most, and slices that are half a heart apart reach 0.1.
"""

from functools import cached_property

import numpy as np

from PhaseFlowCore.notices import Notice

_THUMBNAIL_PIXELS = 40
_STRONGEST_EDGE = 1.5
# Noise puts 14% of its energy in its largest 2% of pixels; a moving wall puts most of it there.
_MOVING_PIXELS, _MOVING_ENERGY = 0.02, 0.25

_TAG_SPACINGS_MM = (3, 16)
_FEWEST_PIXELS = 64
_STRIPE_DEPTH = 0.12


class Thumbnails:
    """Small copies of the 2D images in (x, y, ...) `voxels`, numbered in C order over the further axes."""

    def __init__(self, voxels: np.ndarray) -> None:
        across, down = (max(1, round(length / _THUMBNAIL_PIXELS)) for length in voxels.shape[:2])
        small = voxels[::across, ::down].astype(np.float32, order="C")
        small = np.ascontiguousarray(np.moveaxis(small.reshape(*small.shape[:2], -1), 2, 0))
        small[~np.isfinite(small)] = 0
        self.images = small / max(float(np.abs(small).max()), 1e-30)
        """(n, x, y) float32, scaled to at most 1."""

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def edges(self) -> np.ndarray:
        """Return the images' gradients as (n, pixels) unit vectors, which are NaN for a blank image.

        They are clipped, so that bright fat does not dominate.
        """
        steps = np.hstack([np.diff(self.images, axis=axis).reshape(len(self), -1) for axis in (1, 2)])
        # The rim of a padded or masked field is the same in every image, so it is ignored.
        is_padding = (self.images == self.images[0, 0, 0]).all(axis=0)
        steps[:, np.hstack([np.diff(is_padding, axis=axis).ravel() for axis in (0, 1)])] = 0
        with np.errstate(invalid="ignore"):
            steps /= np.abs(steps).sum(axis=1, keepdims=True) / max(steps.shape[1], 1)
            np.clip(steps, -_STRONGEST_EDGE, _STRONGEST_EDGE, out=steps)
            return steps / np.sqrt(np.einsum("ij,ij->i", steps, steps))[:, None]

    def similarity(self, first: np.ndarray, second: np.ndarray, quantile: float = 0.5, most: int = 96) -> float:
        """Return a quantile of the similarity over at most `most` pairs of images with these numbers.

        It is 1 for identical images, 0 for unrelated ones, and NaN if every pair has a blank image.
        """
        first, second = np.ravel(first), np.ravel(second)
        # The pairs are sampled at random, because every n-th pair could coincide with the slices or frames.
        some = np.random.default_rng(0).permutation(len(first))[:most] if len(first) > most else slice(None)
        values = np.einsum("ij,ij->i", self.edges[first[some]], self.edges[second[some]])
        values = np.sort(values[np.isfinite(values)])
        return float(values[round(quantile * (len(values) - 1))]) if len(values) else np.nan

    def moves(self, first: int, second: int) -> bool:
        """Return whether two images differ by local motion, and not only by noise, brightness or contrast."""
        order = np.argsort(self.images[first], axis=None)
        values = self.images[second].ravel()[order]
        # Without motion, pixels that are equally bright in one image are so in the other.
        energy = np.sort(np.diff(values, 2) ** 2)
        is_local = energy[round(len(energy) * (1 - _MOVING_PIXELS)) :].sum() > _MOVING_ENERGY * energy.sum()
        return bool(is_local and (np.diff(values) < -0.25 * values.std()).sum() >= 3)


SEVERAL_BEATS = Notice("several_beats", "The frames hold more than one beat, so their span is not the cycle's length.")

_FEWEST_FRAMES_A_BEAT = 4
_MOST_SLICES = 4
_RETURN, _SECOND_RISE = 0.5, 0.25
# The squared step from the last frame to the first, over the larger step beside it. Of ACDC's 76 training and
# validation cines, any limit from 1.3 to 1.5 passes 75% as they are, and 1% once their last 15% is cut off.
_SMOOTH_LOOP = 1.4


def holds_several_beats(voxels: np.ndarray) -> bool:
    """Return whether (x, y, slices, t) `voxels` hold more than one beat.

    The difference between frames rises and falls with their lag within one beat, and rises again after it.
    """
    count = voxels.shape[3]
    if count < 2 * _FEWEST_FRAMES_A_BEAT:
        return False
    some = voxels[:, :, :: -(-voxels.shape[2] // _MOST_SLICES)]
    edges = Thumbnails(some).edges.reshape(some.shape[2], count, -1)
    # The median over slices and pairs keeps a degraded image or slice from deciding.
    difference = 1 - edges @ edges.swapaxes(1, 2)
    pairs = (np.diagonal(difference, lag, axis1=1, axis2=2) for lag in range(1, count - 1))
    change = np.array([np.median(values[np.isfinite(values)]) if np.isfinite(values).any() else 0 for values in pairs])
    for lag in range(_FEWEST_FRAMES_A_BEAT - 1, len(change) - 1):
        peak = change[:lag].max()
        rise, after = peak - change[0], change[lag + 1 : 2 * lag].max() - change[lag]
        if rise > max(0.25 * change[0], 0.005) and change[lag] < peak - _RETURN * rise and after > _SECOND_RISE * rise:
            return True
    return False


def loops_smoothly(voxels: np.ndarray) -> bool:
    """Return whether the last frame of (x, y, slices, t) `voxels` leads into the first, as in a whole cycle."""
    ratios = []
    for index in range(voxels.shape[2] if voxels.shape[3] >= 2 * _FEWEST_FRAMES_A_BEAT else 0):
        curves = np.nan_to_num(voxels[::2, ::2, index].astype(float), posinf=0, neginf=0).reshape(-1, voxels.shape[3])
        moving = curves[np.argsort(curves.std(axis=1))[-len(curves) // 20 :]]
        steps = ((moving - np.roll(moving, -1, axis=1)) ** 2).mean(axis=0)
        if min(steps[0], steps[-2], steps[-1]) > 0:  # A placeholder repeats its neighbour.
            ratios.append(steps[-1] / max(steps[0], steps[-2]))
    return bool(ratios and np.median(ratios) < _SMOOTH_LOOP)


def is_striped(image: np.ndarray, spacing: np.ndarray) -> bool:
    """Return whether a 2D image with (2,) `spacing` in millimetres shows the stripes of myocardial tagging.

    Tags multiply the image by a wave, which copies the peak at the centre of the spectrum to their own frequency.
    """
    if min(image.shape) < _FEWEST_PIXELS:
        return False
    image = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    image = image.clip(*np.percentile(image[::3, ::3], (0.5, 99.5)))  # An outlier would add every frequency.
    spectrum = np.abs(np.fft.rfft2(image - image.min()))
    frequency = np.hypot(
        np.fft.fftfreq(image.shape[0], spacing[0])[:, None], np.fft.rfftfreq(image.shape[1], spacing[1])
    )
    band = spectrum[(frequency > 1 / _TAG_SPACINGS_MM[1]) & (frequency < 1 / _TAG_SPACINGS_MM[0])]
    return bool(band.max(initial=0) > _STRIPE_DEPTH * spectrum[0, 0])
