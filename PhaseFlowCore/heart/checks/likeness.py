"""How alike slices are around the heart, whatever their brightness, their noise and the depth of each breath."""

from itertools import product

import numpy as np
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.anatomy import Anatomy

_PIXELS = 48
_RADII_ACROSS = 3.0
_STRONGEST_DETAIL = 1.5
_MOST_SHIFT = 2


def details(planes: Tensor, anatomy: Anatomy) -> np.ndarray:
    """(slices, n, n): the outlines in and around the heart, in pixels of about 4 mm. Clipped, or fat would dominate."""
    pose = anatomy.pose
    rows, columns = anatomy.grid.covering(Grid.square(pose.centre, _RADII_ACROSS * pose.radius_mm / _PIXELS, _PIXELS))
    small = functional.interpolate(planes[..., rows, columns], (_PIXELS,) * 2, mode="area")[:, 0].numpy()
    small = small - small.min((1, 2), keepdims=True)
    detail = ndimage.gaussian_filter(small, (0, 0.6, 0.6)) - ndimage.uniform_filter(small, (1, 5, 5))
    usual = np.abs(detail).mean((1, 2), keepdims=True)
    return (detail / np.where(usual > 0, usual, 1)).clip(-_STRONGEST_DETAIL, _STRONGEST_DETAIL)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first's slices, second's), of `details`: the correlation at the best small shift. 0 for a constant slice."""

    def shifted(images: np.ndarray, down: int, across: int) -> np.ndarray:
        size = _PIXELS - 2 * _MOST_SHIFT
        vectors = images[:, down : down + size, across : across + size].reshape(len(images), -1)
        return vectors / (np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-6)

    still = shifted(first, _MOST_SHIFT, _MOST_SHIFT)
    return np.max([still @ shifted(second, *shift).T for shift in product(range(2 * _MOST_SHIFT + 1), repeat=2)], 0)
