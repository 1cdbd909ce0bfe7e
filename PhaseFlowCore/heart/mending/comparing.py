"""Comparisons that the checks share. NaN stands for what is not known, and fails every test."""

import numpy as np

_NEIGHBOURS = 4


def middle(values: np.ndarray, axis: int = 0, share: float = 0.5) -> np.ndarray:
    """The median, or another quantile, of the values that are not NaN."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    ranked = np.sort(values, axis)
    place = share * (np.count_nonzero(~np.isnan(values), axis=axis, keepdims=True) - 1).clip(0)
    low, high = (np.take_along_axis(ranked, whole(place).astype(int), axis) for whole in (np.floor, np.ceil))
    return ((low + high) / 2).squeeze(axis)


def average(values: np.ndarray, axis: int = 0, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The mean of the values that are not NaN."""
    return ratio(np.nansum(weights * values, axis), (weights * ~np.isnan(values)).sum(axis))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def of_neighbours(values: np.ndarray) -> np.ndarray:
    """For each slice of (slices, ...) values, the median over the nearest other slices that have any."""
    known = np.flatnonzero(~np.isnan(values).reshape(len(values), -1).all(1))
    return np.stack([middle(values[nearest(index, known)[:_NEIGHBOURS]]) for index in range(len(values))])


def nearest(index: int, among: np.ndarray) -> np.ndarray:
    """The slices `among`, but for `index` itself, from the nearest on."""
    others = among[among != index]
    return others[np.argsort(np.abs(others - index), kind="stable")]


def distances(vectors: np.ndarray) -> np.ndarray:
    """(..., t, n) to (..., t, t) root mean square differences."""
    centred = vectors - vectors.mean(-2, keepdims=True)
    products = centred @ centred.swapaxes(-1, -2) / max(1, vectors.shape[-1])
    own = np.einsum("...tt->...t", products)
    return np.sqrt((own[..., None] + own[..., None, :] - 2 * products).clip(0))
