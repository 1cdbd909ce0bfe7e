import numpy as np
import pytest
import torch
from scipy import linalg, ndimage

from PhaseFlowCore.geometry.fields import Field, Kind, StackGrid, Unit, ends_of, integrate, joined
from PhaseFlowCore.geometry.grids import Grid, blurred

GRID = StackGrid(Grid(np.zeros(2), np.diag([2.0, 1.5]), (28, 24)), 11, 8.0)
INSIDE = np.s_[..., 3:-3, :, 8:-8, 8:-8]
MATRIX = np.array([[0.1, -0.2, 0.1], [0.15, 0.05, 0], [0.04, -0.03, -0.15]])


def linear(matrix, kind=Kind.PULL, shift=(0, 0, 0)):
    """matrix @ x + shift, in voxels from the grid's middle."""
    places = np.indices((11, 28, 24))[::-1].T - (np.array([24, 28, 11]) - 1) / 2
    vectors = (places @ np.transpose(matrix) + shift).transpose(2, 3, 1, 0)
    return Field(torch.tensor(vectors, dtype=torch.float32)[None].contiguous(), GRID, Unit.VOXELS, kind)


def smooth(seed, voxels, kind):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(1, 11, 3, 28, 24)), (0, 2, 0, 4, 4))
    return Field(torch.tensor(voxels * noise / np.abs(noise).max(), dtype=torch.float32), GRID, Unit.VOXELS, kind)


def test_voxels_become_millimetres_axis_by_axis_and_back():
    field = linear(np.zeros((3, 3)), shift=(1, 2, -0.5))
    in_mm = field.in_unit(Unit.MILLIMETRES)
    assert in_mm.vectors[0, 4, :, 9, 9].tolist() == [2, 3, -4]
    torch.testing.assert_close(in_mm.in_unit(Unit.VOXELS).vectors, field.vectors)
    torch.testing.assert_close((field + in_mm).vectors, 2 * field.vectors)


def test_on_a_turned_grid_with_its_slices_reversed_it_is_the_same_motion():
    other = StackGrid(Grid.square(np.zeros(2), 1.0, 9, np.pi / 2), 5, -4.0, first_mm=56.0)
    moved = linear(np.diag([0, 0, 0.1]), shift=(1, 0, 0)).on(other)
    depths_mm = 56 - 4 * np.arange(5) - 40
    assert moved.vectors[0, :, :, 4, 4].numpy() == pytest.approx(
        np.column_stack([np.zeros(5), np.full(5, -2), 0.1 * depths_mm / -4]), abs=1e-5
    )


def test_it_is_zero_beyond_its_own_grid():
    wider = StackGrid(Grid(np.zeros(2), GRID.plane.axes, (36, 32)), 15, 8.0, first_mm=-16.0)
    vectors = linear(np.zeros((3, 3)), shift=(1, 1, 1)).on(wider).vectors[0]
    assert vectors[2:-2, :, 4:-4, 4:-4].numpy() == pytest.approx(1, abs=1e-4)
    assert float(vectors.sum()) == pytest.approx(11 * 3 * 28 * 24, rel=1e-4)


def test_a_linear_velocity_integrates_to_its_matrix_exponential_in_either_unit():
    velocity, expected = linear(MATRIX, Kind.VELOCITY), linear(linalg.expm(MATRIX) - np.eye(3))
    for given in (velocity, velocity.in_unit(Unit.MILLIMETRES)):
        assert given.integrated().kind is Kind.PULL
        torch.testing.assert_close(given.integrated().vectors[INSIDE], expected.vectors[INSIDE], atol=0.01, rtol=0)


def test_the_opposite_velocity_undoes_the_motion():
    velocity = smooth(0, 3, Kind.VELOCITY)
    there, back = velocity.integrated(), velocity.scaled(-1).integrated()
    assert there.then(back).vectors[INSIDE].abs().max() < 0.05 * there.vectors[INSIDE].abs().max()


def test_then_follows_this_field_first():
    shift = np.array([2, -1, 1])
    both = linear(np.zeros((3, 3)), shift=shift).then(linear(MATRIX))
    torch.testing.assert_close(both.vectors[INSIDE], linear(MATRIX, shift=shift + MATRIX @ shift).vectors[INSIDE])


def test_no_frame_reaches_into_the_next():
    frames = [linear(MATRIX, Kind.VELOCITY, (0, 0, through)) for through in (2, -2)]
    together, apart = joined(frames).integrated(), [frame.integrated() for frame in frames]
    torch.testing.assert_close(together.vectors, joined(apart).vectors, atol=1e-4, rtol=0)
    torch.testing.assert_close(together.determinant(), torch.cat([one.determinant() for one in apart]))


def test_the_jacobian_of_a_linear_map_is_its_determinant_in_three_dimensions():
    assert linear(MATRIX).determinant().numpy() == pytest.approx(np.linalg.det(np.eye(3) + MATRIX), abs=1e-5)


@pytest.mark.parametrize("axis", [0, 2], ids=["in the plane", "through it"])
def test_unfolding_removes_every_fold_and_leaves_the_rest(axis):
    clean = smooth(1, 1, Kind.PULL)
    clean.vectors[..., :3] = 0
    (folded := clean.vectors.clone())[0, 5, axis, 13:16, 11:14] += 4
    field = joined([clean, clean.holding(folded)])
    unfolded = field.unfolded()
    assert unfolded.determinant().min() > 0 > field.determinant().min() and unfolded.folded_fraction == 0
    assert torch.equal(unfolded.vectors[0], clean.vectors[0]) and not unfolded.vectors[..., :3].any()
    assert torch.equal(unfolded.vectors[1, :, :, :4], folded[0, :, :, :4])
    assert unfolded.scaled(9).folded_fraction is None, "a changed field must be looked at again"


def test_a_velocity_is_never_taken_for_a_displacement_nor_the_reverse():
    with pytest.raises(ValueError, match="PULL, not VELOCITY"):
        linear(MATRIX, Kind.VELOCITY).determinant()
    with pytest.raises(ValueError, match="VELOCITY, not PULL"):
        linear(MATRIX).integrated()


@pytest.mark.parametrize("slices", [1, 4])
def test_following_only_the_points_that_move_equals_the_plain_integration(slices):
    vectors = 12 * blurred(torch.randn(3, slices, 3, 20, 23, generator=torch.Generator().manual_seed(0)), 2.0)
    vectors[..., :6], vectors[:, :, 2, :9] = 0, 0
    grid = StackGrid(Grid(np.zeros(2), np.eye(2), (20, 23)), slices, 8.0)
    plain = integrate(vectors.flatten(0, 1), 5, ends_of(slices, 3, vectors.device))
    found = Field(vectors, grid, Unit.VOXELS, Kind.VELOCITY).integrated().vectors
    torch.testing.assert_close(found.flatten(0, 1), plain, atol=1e-3, rtol=0)
