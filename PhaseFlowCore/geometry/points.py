"""Follow points through saved pull-back fields, which are linear between grid points. No torch.

Fields are (i, j, k, 3) and points (n, 3), both in steps of the field's grid. Past an edge, the edge's vectors hold.
"""

import numpy as np

from PhaseFlowCore.imaging.stack import DisplacementSequence

_TOLERANCE, _MOST_ROUNDS = 1e-3, 30
# Newton's step is cut to about a cell, beyond which the gradient that it came from no longer holds.
_LONGEST_STEP = 0.7


def vectors_at(field: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the field's (n, 3) vectors at `points`, and their (n, 3, 3) derivatives along the last axis."""
    last = np.array(field.shape[:3]) - 1
    held = points.clip(0, last)
    low = np.minimum(held.astype(np.intp), np.maximum(last - 1, 0))
    steps = np.array([field.shape[1] * field.shape[2], field.shape[2], 1])
    corners = np.indices((2, 2, 2)).reshape(3, -1).T @ (steps * (last > 0))
    values = field.reshape(-1, 3).take(corners[:, None] + low @ steps, axis=0).reshape(2, 2, 2, -1, 3)
    slopes: list[np.ndarray] = []
    for fraction in (held - low).T[..., None]:
        slopes = [*(slope[0] + fraction * (slope[1] - slope[0]) for slope in slopes), values[1] - values[0]]
        values = values[0] + fraction * slopes[-1]
    return values, np.stack(slopes, -1) * (held == points)[:, None]


def destinations(field: np.ndarray, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Return where the tissue at `points` has gone. Newton's method solves x + field(x) = point from `guess`."""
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
    """Apply a (4, 4) matrix to (..., 3) `points`."""
    return points @ affine[:3, :3].T + affine[:3, 3]


def tracks(displacement: DisplacementSequence, points: np.ndarray) -> np.ndarray:
    """Return where the tissue at the (n, 3) `points` of ED lies in every frame, (t, n, 3). All are RAS millimetres."""
    to_grid = np.linalg.inv(displacement.affine)
    found = starts = transformed(to_grid, points)
    frames = []
    for vectors in np.moveaxis(displacement.vectors, 3, 0):
        found = destinations(vectors @ to_grid[:3, :3].T, starts, found)
        frames.append(found)
    return transformed(displacement.affine, np.array(frames))


def resampled_fields(
    displacement: DisplacementSequence, shape: tuple[int, ...], affine: np.ndarray, *, forward: bool
) -> np.ndarray:
    """Return (*shape, t, 3) float32 RAS millimetres on another grid: the pull-backs, or the `forward` motion of ED."""
    points = transformed(affine, np.indices(shape).reshape(3, -1).T)
    on_grid = transformed(np.linalg.inv(displacement.affine), points)
    reach = np.abs(displacement.vectors).max((3, 4))[..., None].repeat(3, 3)
    inside = np.flatnonzero(((on_grid[:, :2] > 0) & (on_grid[:, :2] < np.array(reach.shape[:2]) - 1)).all(1))
    moving = inside[vectors_at(reach, on_grid[inside])[0][:, 0] > 0]
    fields = np.zeros((len(points), displacement.vectors.shape[3], 3), np.float32)
    if forward:
        fields[moving] = (tracks(displacement, points[moving]) - points[moving]).swapaxes(0, 1)
    else:
        for frame, vectors in enumerate(np.moveaxis(displacement.vectors, 3, 0)):
            fields[moving, frame] = vectors_at(np.ascontiguousarray(vectors), on_grid[moving])[0]
    return fields.reshape(*shape, -1, 3)
