import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from PhaseFlowCore.geometry.points import destinations, resampled_fields, tracks, transformed, vectors_at
from PhaseFlowCore.imaging.stack import DisplacementSequence

MOTION = np.array([[0.8, 0.1, 0], [-0.1, 0.85, 0.05], [0.02, 0, 0.9]])


def rough_field(slices=6):
    return 8 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(14, 12, slices, 3)), (2, 2, 2, 0)) / slices


def oblique(spacing, shape):
    """Centred on the origin."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.5, -0.3, 0.9]).as_matrix() * spacing
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return affine


def places(affine, shape):
    return transformed(affine, np.moveaxis(np.indices(shape), 0, -1))


@pytest.fixture(scope="module")
def saved():
    """In frame 1 the tissue at p lies at MOTION @ p."""
    affine = oblique([3, -3, 10], shape := (30, 32, 9))
    pull = places(affine, shape) @ (np.linalg.inv(MOTION) - np.eye(3)).T
    return DisplacementSequence(np.stack([0 * pull, pull], 3).astype(np.float32), affine)


@pytest.mark.parametrize("slices", [1, 6])
def test_vectors_are_linear_between_points_and_hold_past_the_edge(slices):
    field, points = rough_field(slices), np.random.default_rng(1).uniform(-2, 15, (200, 3))
    vectors, derivatives = vectors_at(field, points)
    for axis, step in enumerate(1e-6 * np.eye(3)):
        assert vectors[:, axis] == pytest.approx(
            ndimage.map_coordinates(field[..., axis], points.T, order=1, mode="nearest")
        )
        assert derivatives[..., axis] == pytest.approx((vectors_at(field, points + step)[0] - vectors) / 1e-6, abs=1e-5)


def test_a_destination_pulls_back_to_its_point():
    field, points = 8 * rough_field(), np.random.default_rng(2).uniform(1, 5, (200, 3))
    found = destinations(field, points, points)
    assert np.abs(found - points).max() > 0.5
    assert found + vectors_at(field, found)[0] == pytest.approx(points, abs=2e-3)


def test_tracks_follow_the_tissue_in_the_patients_millimetres(saved):
    points = np.random.default_rng(3).uniform(-18, 18, (50, 3))
    assert tracks(saved, points) == pytest.approx(np.stack([points, points @ MOTION.T]), abs=0.02)


@pytest.mark.parametrize(("forward", "matrix"), [(True, MOTION), (False, np.linalg.inv(MOTION))])
def test_fields_on_another_grid_go_either_way(saved, forward, matrix):
    affine = oblique([2, 2.5, 10], shape := (12, 10, 5))
    fields = resampled_fields(saved, shape, affine, forward=forward)
    assert fields[..., 0, :] == pytest.approx(0, abs=1e-6)
    assert fields[..., 1, :] == pytest.approx(places(affine, shape) @ (matrix - np.eye(3)).T, abs=0.02)
