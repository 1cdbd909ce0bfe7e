"""Follow a flow from tau = 0 to 1."""

from collections.abc import Callable

from torch import Tensor


def follow(velocity: Callable[[Tensor, float], Tensor], start: Tensor, steps: int) -> Tensor:
    """Euler's method: x <- x + velocity(x, tau) / steps, at tau = 0, 1 / steps, ...

    On a rectified flow, one step lands on the mean of the distribution, whatever the `start`; many land on a draw.
    """
    point = start
    for step in range(steps):
        point = point + velocity(point, step / steps) / steps
    return point
