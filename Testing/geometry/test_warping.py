import numpy as np
import pytest
import torch
from monai.losses.deform import spatial_gradient
from monai.networks.blocks import DVF2DDF, Warp
from scipy.linalg import expm

from PhaseFlowCore.geometry.fields import determinant, integrate, warp
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.methods.control import _solve_increasing as solve_increasing

INNER = (..., slice(10, -10), slice(10, -10))


def linear_field(matrix, rows=40, columns=48):
    y, x = np.indices((rows, columns))
    points = np.stack([x - (columns - 1) / 2, y - (rows - 1) / 2])
    return torch.tensor(np.einsum("ij,jyx->iyx", matrix, points), dtype=torch.float32)[None]


def smooth_field(seed, strength):
    coarse = torch.randn(2, 2, 5, 5, generator=torch.Generator().manual_seed(seed))
    return strength * torch.nn.functional.interpolate(coarse, (40, 48), mode="bicubic")


def planar_determinant(field):
    return determinant(torch.nn.functional.pad(field, (0, 0, 0, 0, 0, 1)))


def test_warping_pulls_back_with_x_first():
    image = torch.zeros(1, 1, 8, 10)
    image[0, 0, 4, 6] = 1
    displacement = torch.tensor([2.0, -1.0]).view(1, 2, 1, 1).expand(1, 2, 8, 10)
    assert warp(image, displacement)[0, 0, 5, 4] == pytest.approx(1, abs=1e-5)


def test_warping_agrees_with_monai():
    image, field = smooth_field(0, 1), smooth_field(1, 3)
    torch.testing.assert_close(warp(image, field), Warp()(image, field.flip(1)), atol=1e-4, rtol=0)


def test_integration_agrees_with_monai():
    velocity = smooth_field(2, 3)
    theirs = DVF2DDF(num_steps=7, padding_mode="border")(velocity.flip(1)).flip(1)
    torch.testing.assert_close(integrate(velocity, 7), theirs, atol=1e-3, rtol=0)


def test_a_linear_velocity_integrates_to_its_matrix_exponential():
    matrix = np.array([[-0.2, 0.3], [-0.3, -0.1]])
    expected = linear_field(expm(matrix) - np.eye(2))
    torch.testing.assert_close(integrate(linear_field(matrix), 7)[INNER], expected[INNER], atol=0.02, rtol=0)


def test_the_opposite_velocity_undoes_the_motion():
    forward, backward = (integrate(sign * smooth_field(3, 1.5), 7) for sign in (1, -1))
    assert forward[INNER].abs().max() > 1.5
    assert (forward + warp(backward, forward))[INNER].abs().max() < 0.1


def test_the_jacobian_of_a_linear_map_is_its_determinant():
    matrix = np.array([[0.3, 0.2], [-0.4, -0.5]])
    assert planar_determinant(linear_field(matrix))[INNER].numpy() == pytest.approx(1.3 * 0.5 + 0.08, abs=1e-5)


def test_the_jacobian_agrees_with_monai():
    field = smooth_field(4, 3)
    position = field + torch.stack(torch.meshgrid(torch.arange(48), torch.arange(40), indexing="xy"))
    along_y, along_x = (spatial_gradient(position, axis) for axis in (2, 3))
    theirs = along_x[:, 0] * along_y[:, 1] - along_x[:, 1] * along_y[:, 0]
    torch.testing.assert_close(planar_determinant(field)[:, 1:-1, 1:-1], theirs, atol=1e-4, rtol=0)


def test_labels_survive_being_masks():
    labels = np.random.default_rng(0).integers(0, 4, (3, 9, 7)).astype(np.uint8)
    assert np.array_equal(to_labels(to_masks(labels)), labels)
    assert np.array_equal(to_labels(smoothed_masks(to_masks(labels))), labels)


def test_soft_masks_take_the_likeliest_label():
    probabilities = torch.randn(3, 4, 9, 7, generator=torch.Generator().manual_seed(0)).softmax(1)
    assert torch.equal(to_labels(probabilities[:, 1:]).long(), probabilities.argmax(1))


def test_smooth_masks_follow_a_contraction_of_less_than_half_a_pixel():
    disc = 3 * (np.hypot(*linear_field(np.eye(2))[0].numpy()) < 15)[None]
    shrunk = to_labels(warp(smoothed_masks(to_masks(disc)), linear_field(0.025 * np.eye(2))))
    assert 1 - shrunk.sum().item() / disc.sum() == pytest.approx(1 - 1 / 1.025**2, abs=0.02)


@pytest.mark.parametrize("target", [2, 40, 90])
def test_the_search_meets_a_target_on_a_saturating_staircase(target):
    def function(x):
        return round(100 * (1 - np.exp(-0.4 * x)), 1)

    assert function(solve_increasing(function, target, limit=12, tolerance=0.05)) == target


def test_the_search_gives_the_nearest_to_a_target_out_of_reach():
    assert solve_increasing(lambda x: 5 * x, 90, limit=12, tolerance=0.05) == 12
