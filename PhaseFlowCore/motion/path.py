"""The rectified flow's straight path, from noise x0 at tau = 0 to a real motion x1 at tau = 1.

All tensors broadcast to one shape.
"""

from torch import Tensor


def point_on_path(noise: Tensor, real: Tensor, tau: Tensor) -> Tensor:
    """x_tau = (1 - tau) x0 + tau x1. Its velocity is x1 - x0 all along."""
    return noise + tau * (real - noise)


def velocity_towards(expected: Tensor, point: Tensor, tau: float) -> Tensor:
    """The flow's velocity at `point`, from the x1 that is `expected` there: (E[x1 | x_tau] - x_tau) / (1 - tau)."""
    return (expected - point) / (1 - tau)
