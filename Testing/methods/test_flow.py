"""The path and the solver, on flows whose answers are known."""

import numpy as np
import pytest
import torch

from PhaseFlowCore.methods.spatial.config import SpatialFlowConfig
from PhaseFlowCore.methods.spatial.network import Expectation, SpatialFlow
from PhaseFlowCore.networks.rectified_flow import follow, point_on_path, velocity_towards

NOISE = torch.randn(4000, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
ENDS, FRACTIONS = torch.tensor([-1.0, 3.0]), torch.tensor([0.75, 0.25])


def towards_two_ends(point, tau):
    """The exact rectified flow from NOISE to ENDS, which are met in these FRACTIONS."""
    odds = FRACTIONS.log() - ((point[:, None] - tau * ENDS) / (1 - tau)) ** 2 / 2
    return velocity_towards((odds.softmax(1) * ENDS).sum(1), point, tau)


@pytest.mark.parametrize("tau", [0, 0.3, 0.9])
def test_the_path_is_straight_and_its_velocity_the_same_all_along(tau):
    real = 2 + NOISE.flip(0)
    point = point_on_path(NOISE, real, torch.tensor(tau, dtype=torch.float64))
    torch.testing.assert_close(point, (1 - tau) * NOISE + tau * real)
    torch.testing.assert_close(velocity_towards(real, point, tau), real - NOISE)


def test_the_solver_takes_eulers_steps():
    assert float(follow(lambda point, tau: point, torch.ones(()), (0, 0.25, 0.5, 0.75))) == 1.25**4
    assert float(follow(lambda point, tau: tau, torch.zeros(()), (0, 0.5, 0.75))) == 0.3125


def test_one_step_lands_on_the_mean_from_any_start():
    assert follow(towards_two_ends, NOISE, [0]).numpy() == pytest.approx(float(ENDS @ FRACTIONS), abs=1e-6)


def test_many_steps_land_on_draws_in_their_true_fractions():
    drawn = follow(towards_two_ends, NOISE, [step / 100 for step in range(100)]).numpy()
    assert [np.mean(np.abs(drawn - end) < 0.01) for end in ENDS.tolist()] == pytest.approx(FRACTIONS.tolist(), abs=0.03)


def test_the_spread_widens_the_broad_part_of_a_draw_and_leaves_its_fine_part():
    flow = SpatialFlow(SpatialFlowConfig(96, (8, 8), (8, 8), through_plane=True, long_axis_prior=True))
    flow.spread.fill_(4)
    still = torch.zeros(3, 3, 48, 48)
    expected = Expectation(still, still, still + 1, torch.tensor([[0, 2]] * 3))
    ripples = still + torch.arange(48) % 2 - 0.5
    torch.testing.assert_close(flow.departure(expected, still + 1), still + 4)
    torch.testing.assert_close(flow.departure(expected, ripples), ripples, atol=0.1, rtol=0)
