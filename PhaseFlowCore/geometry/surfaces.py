"""Closed triangle surfaces around the positive part of a sampled function, by surface nets. No torch."""

from itertools import product

import numpy as np
from scipy import ndimage

_CORNERS = np.array(list(product((0, 1), repeat=3)))


def zero_surface(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 3) points, in array indices, and the (m, 3) triangles around the positive (i, j, k) `values`.

    The surface is closed, each edge joins two triangles, and they run anticlockwise as seen from outside.
    """
    values = _without_pinches(np.pad(values.astype(float), 1, constant_values=-1e6))
    inside, steps, quads, crossings = values > 0, np.eye(3, dtype=int), [], []
    for axis in range(3):
        # Each grid edge that the surface crosses gives a quadrilateral, with a point in each cell around that edge.
        starts = np.argwhere(np.diff(inside, axis=axis))
        here, there = values[tuple(starts.T)], values[tuple((starts + steps[axis]).T)]
        u, v = steps[(axis + 1) % 3], steps[(axis + 2) % 3]
        cells = np.ravel_multi_index(tuple((starts[:, None] - [u + v, v, 0 * u, u]).T), values.shape).T
        quads.append(np.where(here[:, None] > 0, cells, cells[:, ::-1]))
        crossings.append(starts + np.outer(here / (here - there), steps[axis]))
    corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)[1]
    sums = [np.bincount(corners, along.repeat(4)) for along in np.concatenate(crossings).T]
    points = np.stack(sums, 1) / np.bincount(corners)[:, None] - 1
    return points, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _without_pinches(values: np.ndarray) -> np.ndarray:
    """Grow the inside, in place, until neither it nor the outside touches itself at only an edge or a corner."""
    patterns = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(256, 2, 2, 2)
    is_pinched = np.array([max(ndimage.label(side)[1] for side in (one, 1 - one)) > 1 for one in patterns])
    i, j, k = np.array(values.shape) - 1
    while True:
        inside = (values > 0).astype(np.uint8)
        codes = sum(inside[x : x + i, y : y + j, z : z + k] << bit for bit, (x, y, z) in enumerate(_CORNERS.tolist()))
        if not len(cells := np.argwhere(is_pinched[codes])):
            return values
        around = values[tuple((cells[:, None] + _CORNERS).T)]
        values[tuple((cells + _CORNERS[np.where(around > 0, -np.inf, around).argmax(0)]).T)] = 1e-3
