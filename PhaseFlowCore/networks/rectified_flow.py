"""The rectified flow's straight path from a start x0 at tau = 0 to a real sample x1 at tau = 1, and its solver.

All tensors broadcast to one shape.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor


def point_on_path(noise: Tensor, real: Tensor, tau: Tensor) -> Tensor:
    """Return x_tau = (1 - tau) x0 + tau x1. Its velocity is x1 - x0 all along."""
    return noise + tau * (real - noise)


def velocity_towards(expected: Tensor, point: Tensor, tau: float) -> Tensor:
    """Return the velocity at `point`, from the x1 that is `expected` there: (E[x1 | x_tau] - x_tau) / (1 - tau)."""
    return (expected - point) / (1 - tau)


def follow(velocity: Callable[[Tensor, float], Tensor], start: Tensor, taus: Sequence[float]) -> Tensor:
    """Solve the flow by Euler's method: x <- x + velocity(x, tau) * (the next tau - tau), from each of `taus` on to 1.

    On a rectified flow, one step lands on the mean of the distribution, and many land on a sample of it.
    """
    point = start
    for tau, following in pairwise([*taus, 1.0]):
        point = point + velocity(point, tau) * (following - tau)
    return point
