"""How alike 2D images are, from thumbnails.

A slice keeps its chest all through the beat, so its frames stay alike however far apart they are: 0.5 to 0.9 half a
cycle apart. Slices 10 mm apart reach 0.5 at most, and slices half a heart apart 0.1.
"""

from functools import cached_property

import numpy as np

_THUMBNAIL_PIXELS = 40
_STRONGEST_EDGE = 1.5
# Noise puts 14% of its energy in its largest 2% of pixels; a moving wall puts most of it there.
_MOVING_PIXELS, _MOVING_ENERGY = 0.02, 0.25


class Thumbnails:
    """Of `voxels`, (x, y, ...), numbered in C order over the further axes."""

    def __init__(self, voxels: np.ndarray) -> None:
        across, down = (max(1, round(length / _THUMBNAIL_PIXELS)) for length in voxels.shape[:2])
        small = voxels[::across, ::down].astype(np.float32, order="C")
        small = np.ascontiguousarray(np.moveaxis(small.reshape(*small.shape[:2], -1), 2, 0))
        small[~np.isfinite(small)] = 0
        self.images = small / max(float(np.abs(small).max()), 1e-30)
        """(n, x, y), at most 1."""

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def edges(self) -> np.ndarray:
        """(n, pixels) of unit length; NaN for a blank image. Clipped, so that bright fat does not outvote the rest."""
        steps = np.hstack([np.diff(self.images, axis=axis).reshape(len(self), -1) for axis in (1, 2)])
        # The rim of a padded or masked field is the same in every image, and says nothing.
        is_padding = (self.images == self.images[0, 0, 0]).all(axis=0)
        steps[:, np.hstack([np.diff(is_padding, axis=axis).ravel() for axis in (0, 1)])] = 0
        with np.errstate(invalid="ignore"):
            steps /= np.abs(steps).sum(axis=1, keepdims=True) / max(steps.shape[1], 1)
            np.clip(steps, -_STRONGEST_EDGE, _STRONGEST_EDGE, out=steps)
            return steps / np.sqrt(np.einsum("ij,ij->i", steps, steps))[:, None]

    def likeness(self, first: np.ndarray, second: np.ndarray, quantile: float = 0.5, most: int = 96) -> float:
        """Over at most `most` of the pairs with these numbers: 1 if the same, 0 if unrelated, NaN if all are blank."""
        first, second = np.ravel(first), np.ravel(second)
        # Drawn, since every n-th pair could fall in step with the slices or the frames.
        some = np.random.default_rng(0).permutation(len(first))[:most] if len(first) > most else slice(None)
        values = np.einsum("ij,ij->i", self.edges[first[some]], self.edges[second[some]])
        values = np.sort(values[np.isfinite(values)])
        return float(values[round(quantile * (len(values) - 1))]) if len(values) else np.nan

    def moves(self, first: int, second: int) -> bool:
        """Whether a part has moved between two images, as opposed to a change of noise, brightness or contrast."""
        order = np.argsort(self.images[first], axis=None)
        values = self.images[second].ravel()[order]
        # Without motion, pixels that are equally bright in one image are so in the other.
        energy = np.sort(np.diff(values, 2) ** 2)
        is_local = energy[round(len(energy) * (1 - _MOVING_PIXELS)) :].sum() > _MOVING_ENERGY * energy.sum()
        return bool(is_local and (np.diff(values) < -0.25 * values.std()).sum() >= 3)
