"""Follow points through saved pull-back fields, which are linear between grid points. No torch.

Fields are (i, j, k, 3) and points (n, 3), both in steps of the field's grid. Past an edge, the edge's vectors hold.
"""

import numpy as np

from PhaseFlowCore.imaging.stack import DisplacementSequence

_TOLERANCE, _MOST_ROUNDS = 1e-3, 30
# Newton's step is cut to about a cell, beyond which the gradient that it came from no longer holds.
_LONGEST_STEP, _LEAST_DETERMINANT = 0.7, 0.02
_CORNERS = np.moveaxis(np.indices((2, 2, 2)), 0, -1)


def vectors_at(field: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the field's (n, 3) vectors at `points`, and their (n, 3, 3) derivatives along the last axis.

    It is quickest for arrays in Fortran's order, in which all the work runs along the points.
    """
    values, fractions = _corners(field, points)
    slopes: list[np.ndarray] = []
    for fraction in fractions:
        slopes = [*(slope[0] + fraction * (slope[1] - slope[0]) for slope in slopes), values[1] - values[0]]
        values = values[0] + fraction * slopes[-1]
    is_inside = (points >= 0) & (points <= np.array(field.shape[:3]) - 1)
    return values.T, (np.stack(slopes) * is_inside.T[:, None]).T


def values_at(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (n, channels) values of an (i, j, k, channels) field at `points`."""
    values, fractions = _corners(field, points)
    for fraction in fractions:
        values = values[0] + fraction * (values[1] - values[0])
    return values.T


def _corners(field: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, 2, 2, channels, n) values around each point, and its (3, n) place between them."""
    last = np.array(field.shape[:3])[:, None] - 1
    held = points.T.clip(0, last)
    low = np.minimum(held.astype(np.intp), np.maximum(last - 1, 0))
    i, j, k = steps = np.cumprod([1, *field.shape[:2]])
    corners = _CORNERS @ (steps * (last[:, 0] > 0))
    values = field.T.reshape(field.shape[3], -1).take(corners[..., None] + (i * low[0] + j * low[1] + k * low[2]), 1)
    return np.moveaxis(values, 0, 3), (held - low).astype(field.dtype)


def destinations(field: np.ndarray, points: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Return where the tissue at `points` has gone. Newton's method solves x + field(x) = point from `guess`."""
    found, active = np.array(guess.T, float, order="C"), np.arange(len(points))
    field, places, wanted = np.asfortranarray(field), found, np.ascontiguousarray(points.T)
    for rounds in range(_MOST_ROUNDS):
        vectors, derivatives = vectors_at(field, places.T)
        errors = places + vectors.T - wanted
        if not (off := np.flatnonzero(np.abs(errors).max(0) > _TOLERANCE)).size:
            break
        steps = _newton_steps(derivatives.T, errors).clip(-_LONGEST_STEP, _LONGEST_STEP) * (1 if rounds < 5 else 0.5)
        active, places, wanted = active[off], (places - steps).take(off, 1), wanted.take(off, 1)
        found[:, active] = places
    return found.T


def _newton_steps(slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Solve (I + grad u) step = error by Cramer's rule, for (3 axes, 3, n) `slopes`. At a fold it is the error."""
    columns, following, last = slopes + np.eye(3, dtype=slopes.dtype)[..., None], [1, 2, 0], [2, 0, 1]
    first, second = columns[following], columns[last]
    cofactors = first[:, following] * second[:, last] - first[:, last] * second[:, following]
    determinants = (cofactors[0] * columns[0]).sum(0)
    solved = (cofactors * errors).sum(1) / np.maximum(determinants, _LEAST_DETERMINANT)
    return np.where(determinants < _LEAST_DETERMINANT, errors, solved)


def transformed(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) matrix to (..., 3) `points`."""
    return points @ affine[:3, :3].T + affine[:3, 3]


def tracks(displacement: DisplacementSequence, points: np.ndarray) -> np.ndarray:
    """Return where the tissue at the (n, 3) `points` of ED lies in every frame, (t, n, 3). All are RAS millimetres."""
    to_grid = np.linalg.inv(displacement.affine)
    found = starts = transformed(to_grid, points)
    frames = []
    for vectors in np.moveaxis(displacement.vectors, 3, 0):
        found = destinations(np.tensordot(to_grid[:3, :3].astype(vectors.dtype), vectors.T, 1).T, starts, found)
        frames.append(found)
    return transformed(displacement.affine, np.array(frames))


def resampled_fields(
    displacement: DisplacementSequence, shape: tuple[int, ...], affine: np.ndarray, *, forward: bool
) -> np.ndarray:
    """Return (*shape, t, 3) float32 RAS millimetres on another grid: the pull-backs, or the `forward` motion of ED."""
    points = transformed(affine, np.indices(shape).reshape(3, -1).T)
    on_grid = transformed(np.linalg.inv(displacement.affine), points)
    reach = np.abs(displacement.vectors).max((3, 4))[..., None]
    inside = np.flatnonzero(((on_grid[:, :2] > 0) & (on_grid[:, :2] < np.array(reach.shape[:2]) - 1)).all(1))
    moving = inside[values_at(reach, on_grid[inside])[:, 0] > 0]
    fields = np.zeros((len(points), displacement.vectors.shape[3], 3), np.float32)
    if forward:
        fields[moving] = (tracks(displacement, points[moving]) - points[moving]).swapaxes(0, 1)
    else:
        for frame, vectors in enumerate(np.moveaxis(displacement.vectors, 3, 0)):
            fields[moving, frame] = values_at(vectors, on_grid[moving])
    return fields.reshape(*shape, -1, 3)
