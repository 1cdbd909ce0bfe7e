import numpy as np
import pytest
import torch

from PhaseFlowCore.geometry.grids import Grid, resample, resample_vectors

SOURCE = Grid(np.array([3.0, -2.0]), np.diag([1.5, 1.2]), (120, 100))


def positions(grid):
    return torch.tensor(grid.to_mm(np.indices(grid.shape)[::-1].transpose(1, 2, 0)), dtype=torch.float32).permute(
        2, 0, 1
    )[None]


@pytest.mark.parametrize(("angle", "spacing"), [(0, 1.0), (0.7, 2.0), (-2.5, 5.0)])
def test_resampling_keeps_every_value_at_its_place(angle, spacing):
    target = Grid.square(np.array([10.0, 5.0]), spacing, 12, angle)
    torch.testing.assert_close(resample(positions(SOURCE), SOURCE, target), positions(target), atol=0.1, rtol=0)


def test_a_much_coarser_grid_averages_the_noise():
    noise = torch.randn(1, 1, *SOURCE.shape, generator=torch.Generator().manual_seed(0))
    assert resample(noise, SOURCE, Grid.square(SOURCE.centre, 6, 16)).std() < 0.3


def test_vectors_keep_their_length_and_direction_in_millimetres():
    target = Grid.square(SOURCE.centre, 2.0, 8, np.pi / 2)
    vectors = torch.tensor([4.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, *SOURCE.shape)
    assert resample_vectors(vectors, SOURCE, target)[0, :, 3, 3].numpy() == pytest.approx([0, -3], abs=1e-5)


def test_a_window_is_a_part_of_its_grid():
    rows, columns = SOURCE.covering(Grid.square(np.array([60.0, 0.0]), 2.0, 30, 0.3))
    assert columns.stop == 100
    torch.testing.assert_close(positions(SOURCE.window(rows, columns)), positions(SOURCE)[..., rows, columns])
