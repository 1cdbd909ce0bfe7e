import numpy as np
import pytest
import torch
from monai.losses import BendingEnergyLoss, DiceLoss, LocalNormalizedCrossCorrelationLoss

from PhaseFlowCore.training.losses import (
    bending_energy,
    dice_loss,
    local_correlation,
    overstretch,
    segmentation_losses,
    weighted_mean,
)
from PhaseFlowCore.training.muon import orthogonalised


def noise(seed, *shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def test_local_correlation_agrees_with_monai():
    first = noise(0, 2, 1, 30, 34)
    second = 0.5 * first + 0.5 * noise(1, 2, 1, 30, 34)
    squared = -LocalNormalizedCrossCorrelationLoss(2, kernel_size=9, reduction="none")(first, second)
    inner = (..., slice(4, -4), slice(4, -4))  # MONAI pads with zeros, where our window is cut
    torch.testing.assert_close(local_correlation(first, second)[inner] ** 2, squared[inner], atol=1e-3, rtol=0)


def test_local_correlation_ignores_gain_and_keeps_the_sign():
    image = noise(0, 1, 1, 20, 20)
    assert local_correlation(image, 0.5 * image + 0.2).numpy() == pytest.approx(1, abs=1e-3)
    assert local_correlation(image, 1 - image).numpy() == pytest.approx(-1, abs=1e-3)


@pytest.mark.parametrize("level", [0.0, 0.5, 1.25])
def test_flat_images_have_no_correlation_and_a_finite_gradient(level):
    flat = torch.full((1, 1, 20, 20), level, requires_grad=True)
    correlation = local_correlation(flat, torch.full_like(flat, level))
    correlation.mean().backward()
    assert correlation.abs().max() < 0.02
    assert flat.grad.abs().max() < 1e-3


def test_bending_energy_of_a_quadratic_field_is_known_and_agrees_with_monai():
    y, x = torch.tensor(np.indices((20, 24)), dtype=torch.float64)
    field = torch.stack([0.1 * x * x + 0.3 * x * y, 0.2 * y * y + 5 * x])[None]
    assert bending_energy(field).item() == pytest.approx((0.2**2 + 2 * 0.3**2 + 0.4**2) / 2)
    assert bending_energy(field).item() == pytest.approx(BendingEnergyLoss()(field).item())


@pytest.mark.parametrize(("factors", "expected"), [((1, 1), 0), ((4, 0.6), 0), ((1.5, 0.2), 1 / 1.8 - 0.2)])
def test_overstretch_counts_magnification_in_any_direction_and_spares_compression(factors, expected):
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    field = np.einsum("ij,jyx->iyx", turn @ np.diag(factors) @ turn.T - np.eye(2), np.indices((8, 9))[::-1])
    assert overstretch(torch.tensor(field)[None]).item() == pytest.approx(expected, abs=1e-4)


def test_dice_agrees_with_monai():
    predicted, target = noise(0, 3, 3, 16, 16), noise(1, 3, 3, 16, 16).round()
    theirs = DiceLoss(squared_pred=True, batch=True, smooth_nr=1, smooth_dr=1)(predicted, target)
    torch.testing.assert_close(dice_loss(predicted, target), theirs)


def test_what_was_not_observed_does_not_count():
    assert weighted_mean(torch.tensor([1.0, 3.0, 99.0]), torch.tensor([1.0, 1.0, 0.0])) == 2
    assert weighted_mean(torch.ones(3), torch.zeros(3)) == 0


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_evens_out_the_singular_values(shape):
    values = torch.linalg.svdvals(orthogonalised(noise(0, *shape)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_structure_that_was_not_drawn_may_be_found_or_not():
    labels = torch.arange(4).repeat_interleave(16).view(1, 8, 8)
    truth = torch.nn.functional.one_hot(labels).movedim(-1, 1).float()
    without_rv = torch.nn.functional.one_hot(labels * (labels != 1)).movedim(-1, 1).float()

    def loss(predicted, drawn):
        return sum(segmentation_losses(20 * predicted, without_rv[:, 1:], torch.tensor([drawn])).values()).item()

    assert max(loss(truth, [0.0, 1, 1]), loss(without_rv, [0.0, 1, 1])) < 1e-3 and loss(truth, [1.0, 1, 1]) > 1
