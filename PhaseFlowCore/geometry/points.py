"""Follow points through saved pull-back fields, which are linear between grid points. No torch.

Fields are (i, j, k, 3) and points (n, 3), both in steps of the field's grid. Past an edge, the edge's vectors hold.
"""

import numpy as np

_TOLERANCE, _MOST_ROUNDS = 1e-3, 30
# Newton's step is cut to about a cell, beyond which the gradient that it came from no longer holds.
_LONGEST_STEP = 0.7


def vectors_at(field: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) vectors, and their (n, 3, 3) derivatives along the last axis."""
    last = np.array(field.shape[:3]) - 1
    held = points.clip(0, last)
    low = np.minimum(held.astype(np.intp), np.maximum(last - 1, 0))
    steps = np.array([field.shape[1] * field.shape[2], field.shape[2], 1])
    corners = np.indices((2, 2, 2)).reshape(3, -1).T @ (steps * (last > 0))
    values = field.reshape(-1, 3).take(corners[:, None] + low @ steps, axis=0).reshape(2, 2, 2, -1, 3)
    slopes: list[np.ndarray] = []
    for share in (held - low).T[..., None]:
        slopes = [*(slope[0] + share * (slope[1] - slope[0]) for slope in slopes), values[1] - values[0]]
        values = values[0] + share * slopes[-1]
    return values, np.stack(slopes, -1) * (held == points)[:, None]


def destinations(field: np.ndarray, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Where the tissue at `points` has gone: the x with x + field(x) = point, by Newton's method from `guess`."""
    found, active = guess.astype(float), np.arange(len(points))
    field = np.ascontiguousarray(field)
    for rounds in range(_MOST_ROUNDS):
        vectors, derivatives = vectors_at(field, found[active])
        errors = found[active] + vectors - points[active]
        off = np.abs(errors).max(1) > _TOLERANCE
        if not off.any():
            break
        active, errors, jacobians = active[off], errors[off], derivatives[off] + np.eye(3)
        jacobians[np.linalg.det(jacobians) < 0.02] = np.eye(3)
        steps = np.linalg.solve(jacobians, errors[..., None])[..., 0]
        found[active] -= steps.clip(-_LONGEST_STEP, _LONGEST_STEP) * (1 if rounds < 5 else 0.5)
    return found


def transformed(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) `points` through a (4, 4) matrix."""
    return points @ affine[:3, :3].T + affine[:3, 3]
