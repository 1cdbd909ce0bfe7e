"""Saved fields the other way round, and on other grids. Everything is in RAS millimetres. No torch."""

import numpy as np

from PhaseFlowCore.geometry.points import destinations, transformed, vectors_at
from PhaseFlowCore.imaging.stack import DisplacementSequence


def tracks(displacement: DisplacementSequence, points: np.ndarray) -> np.ndarray:
    """(t, n, 3): where the tissue that lies at (n, 3) `points` at ED is in every frame."""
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
    """(*shape, t, 3) float32 on another grid: pull-backs as they are saved, or the `forward` motion of ED's tissue."""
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
