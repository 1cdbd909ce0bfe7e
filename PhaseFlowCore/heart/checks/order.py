"""Slices that are there twice, or out of order. All is judged from (slices, slices) `likeness`."""

from functools import cache
from itertools import combinations

import numpy as np

# Real neighbours are 0.2 to 0.8 alike, and never under 0.31 times as unlike as the stack's usual ones.
_TWIN, _TWIN_UNLIKENESS = 0.8, 0.3
_COPY = 0.97
# By slice gap in millimetres. None of 159 clean stacks gains as much.
_LEAST_GAINS = ((5, 8), (0.36, 0.19))
# Fewer slices than this fit another order by chance.
_FEWEST_ORDERED = 5


def twins(alike: np.ndarray, order: np.ndarray | None) -> list[tuple[int, int]]:
    """Pairs that show the same place. Beside slices that are out of `order`, true neighbours would seem to."""
    neighbours = alike.diagonal(1) if order is None else alike[order[:-1], order[1:]]
    usual = np.median(neighbours[neighbours < _COPY]) if (neighbours < _COPY).any() else 0.0
    least = max(_TWIN, 1 - _TWIN_UNLIKENESS * (1 - usual)) if usual < _TWIN else 0.999
    return [(first, second) for first, second in np.argwhere(np.triu(alike, 1) > least).tolist()]


def better_order(alike: np.ndarray, gap_mm: float) -> np.ndarray | None:
    """An order in which the slices are clearly more like their neighbours, if there is one."""

    def scores(orders: np.ndarray) -> np.ndarray:
        return alike[orders[..., :-1], orders[..., 1:]].sum(-1)

    given = order = np.arange(len(alike))
    while True:
        others = order[_rearrangements(len(alike))]
        if (found := scores(others)).max() <= scores(order) + 1e-4:
            break
        order = others[found.argmax()]
    if len(alike) < _FEWEST_ORDERED or scores(order) - scores(given) < np.interp(gap_mm, *_LEAST_GAINS):
        return None
    return order if order @ given >= order[::-1] @ given else order[::-1]


@cache
def _rearrangements(count: int) -> np.ndarray:
    """(n, count): no change, and each run of slices reversed, or with its first moved to its end, or the converse."""
    given = list(range(count))
    orders = [given]
    for start, stop in combinations(range(count + 1), 2):
        run = given[start:stop]
        orders += [given[:start] + new + given[stop:] for new in (run[::-1], run[1:] + run[:1], run[-1:] + run[:-1])]
    return np.array(orders)
