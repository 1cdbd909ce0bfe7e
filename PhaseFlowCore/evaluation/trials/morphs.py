"""The plain ways to fill a gap between two images: a cross-fade, and a morph along a demons registration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage
from torch.nn import functional

Between = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From two (rows, columns) images and (n,) fractions of the way, to (n, rows, columns)."""
MORPH_TITLES = {"cross_fade": "Cross-fade", "demons": "Demons morph"}


class Demons(NamedTuple):
    """The settings of a demons registration."""

    iterations: dict[int, int]
    """By how much each level is shrunk: half as much as the one before."""
    smoothing_pixels: float


# On ACDC's val split, a stiff field makes the better pictures, and a supple one propagates the labels better.
STIFF, SUPPLE = Demons({2: 15, 1: 4}, 2.5), Demons({4: 30, 2: 30, 1: 20}, 1.0)


def cross_fade(first: np.ndarray, second: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Blend two (rows, columns) images linearly, at (n,) `fractions` of the way."""
    return first + fractions[:, None, None] * (second - first)


def demons_morph(first: np.ndarray, second: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Move every point straight from its place in one image to its place in the other, and blend the two there."""
    field, fractions = register(first, second), fractions[:, None, None, None]
    back = (fractions - 1) * field
    for _ in range(2):
        back = (fractions - 1) * warped(field, back)
    before, after = warped(first[None], back + warped(field, back)), warped(second[None], back)
    return (before + fractions * (after - before))[:, 0]


MORPHS: dict[str, Between] = {"cross_fade": cross_fade, "demons": demons_morph}


def register(source: np.ndarray, target: np.ndarray, settings: Demons = STIFF) -> np.ndarray:
    """Return the (2, rows, columns) field in pixels, x first, with target(x) = source(x + u(x))."""
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetStandardDeviations(settings.smoothing_pixels)
    demons.SetNumberOfThreads(1)  # on images this small, more only wait for one another
    field = torch.zeros(1, 2, 1, 1, dtype=torch.float64)
    for shrink, iterations in settings.iterations.items():
        images = (ndimage.gaussian_filter(one.astype(np.float32), shrink / 2) for one in (target, source))
        fixed, moving = (sitk.GetImageFromArray(image[::shrink, ::shrink]) for image in images)
        start = 2 * functional.interpolate(field, fixed.GetSize()[::-1], mode="bilinear")[0].permute(1, 2, 0)
        demons.SetNumberOfIterations(iterations)
        found = demons.Execute(fixed, moving, sitk.GetImageFromArray(start.numpy(), isVector=True))
        field = torch.from_numpy(sitk.GetArrayFromImage(found)).permute(2, 0, 1)[None]
    return field[0].numpy()


def warped(planes: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Warp (channels, rows, columns) by (n, 2, rows, columns) `fields`, giving (n, channels, rows, columns)."""
    points = (fields + np.indices(planes.shape[1:])[::-1] + 0.5).transpose(0, 2, 3, 1) * 2 / planes.shape[:0:-1] - 1
    sources = torch.from_numpy(planes.astype(np.float32)).expand(len(fields), -1, -1, -1)
    return functional.grid_sample(sources, torch.from_numpy(points).float(), "bicubic", "border", False).numpy()


def filled(images: np.ndarray, known: np.ndarray, between: Between, *, cyclic: bool) -> np.ndarray:
    """Fill the evenly spaced (n, rows, columns) `images` that are not `known` from the known ones on either side.

    Unless they are `cyclic`, the first and the last known image repeat to the ends.
    """
    places, count = np.flatnonzero(known), len(images)
    result = images[places[np.abs(np.arange(count)[:, None] - places).argmin(1)]].astype(np.float32)
    for start, end in zip(places, [*places[1:], *(places[:1] + count if cyclic else ())], strict=False):
        if (gap := np.arange(start + 1, end)).size:
            result[gap % count] = between(result[start], result[end % count], (gap - start) / (end - start))
    return result
