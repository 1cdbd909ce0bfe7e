"""A short way to synthesize, and plain readings of a result's saved field that share no code with the product."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.pipeline.inputs import Inputs


def synthesized(engine, image, options, **others):
    return engine.run("synthesize", Inputs(image, **others), options)


def _at(vectors, places):
    return np.array(
        [ndimage.map_coordinates(part, places, order=1, mode="nearest") for part in np.moveaxis(vectors, 3, 0)]
    )


def pulled_back(result, frame):
    """ED through one frame's field, by a cubic spline."""
    ed, field = result.ed, result.displacement
    index = np.indices(ed.voxels.shape).reshape(3, -1)
    points = ed.affine[:3, :3] @ index + ed.affine[:3, 3:]
    vectors = _at(field.vectors[..., frame, :], np.linalg.solve(field.affine[:3, :3], points - field.affine[:3, 3:]))
    source = index + np.linalg.solve(ed.affine[:3, :3], vectors)
    return ndimage.map_coordinates(ed.voxels.astype(float), source, mode="nearest").reshape(ed.voxels.shape)


def unexplained(result, frame, field_of=None):
    """The share of a frame's change from ED that its field, or that of the frame `field_of`, does not account for."""
    image = result.cine[..., frame].astype(float)
    explained = pulled_back(result, frame if field_of is None else field_of)
    return np.square(explained - image).sum() / np.square(result.ed.voxels - image).sum()


def in_voxels(result):
    """(i, j, k, t, 3): the field in steps of its own grid, whose last axis runs over the slices."""
    return result.displacement.vectors @ np.linalg.inv(result.displacement.affine[:3, :3]).T


def least_jacobian(result):
    return np.linalg.det(np.stack(np.gradient(in_voxels(result), axis=(0, 1, 2)), -1) + np.eye(3)).min()


def ef_of(labels, label=3):
    """Of (x, y, z, t) labels, between the frames of largest and smallest LV."""
    lv, sizes = ((labels == which).sum((0, 1, 2)) for which in (3, label))
    return 100 * (1 - sizes[lv.argmin()] / sizes[lv.argmax()])
