"""The root search behind EF control."""

from collections.abc import Callable

_MOST_EVALUATIONS = 24


def solve_increasing(function: Callable[[float], float], target: float, *, limit: float, tolerance: float) -> float:
    """The x in (0, limit] at which `function`, 0 at 0 and mostly rising, is nearest to `target`, starting from 1.

    A count of voxels rises in steps and may stop short of the target, so this keeps the best x that it has seen.
    """
    below, above = (0.0, 0.0), None
    x, errors = 1.0, {}
    for evaluation in range(_MOST_EVALUATIONS):
        value = function(x)
        errors[x] = abs(value - target)
        if errors[x] <= tolerance or (value < target and x >= limit):
            break
        below, above = ((x, value), above) if value < target else (below, (x, value))
        if above is None:
            x = min(limit, x * min(2.0, 1.05 * (target / max(value, 1e-6)) ** 2))
        else:  # false position, with a bisection now and then lest one end stand still
            share = 0.5 if evaluation % 4 == 3 else (target - below[1]) / (above[1] - below[1])
            x = below[0] + share * (above[0] - below[0])
    return min(errors, key=errors.__getitem__)
