import numpy as np
import pytest
import torch

from PhaseFlowCore.geometry.fields import Field, Kind, StackGrid, Unit, joined
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.geometry.morphing import morph
from PhaseFlowCore.geometry.warper import BEYOND_THE_STACK, Warper

GRID = Grid(np.zeros(2), np.diag([1.5, 2.0]), (40, 48))
FIELD_GRID = StackGrid(Grid(np.zeros(2), np.diag([4.0, 4.0]), (23, 21)), 4, 10.0)
Z, Y, X = np.indices((4, *GRID.shape))
INSIDE = np.s_[..., 8:-8, 8:-8]
RADIUS = np.hypot(X - 24, Y - 20)
LABELS = np.select([RADIUS < 9 - Z, RADIUS < 13 - Z], [3, 2]).astype(np.uint8)
NOISE = np.random.default_rng(0).random(X.shape, np.float32)


def warper_of(image):
    return Warper(
        torch.tensor(image, dtype=torch.float32)[:, None], LABELS, GRID, FIELD_GRID.plane, torch.device("cpu")
    )


def shift(*millimetres):
    vectors = torch.tensor(millimetres, dtype=torch.float32).view(3, 1, 1).repeat(1, 4, 1, *FIELD_GRID.plane.shape)
    return Field(vectors, FIELD_GRID, Unit.MILLIMETRES, Kind.PULL)


def warped(image, field):
    images, labels = warper_of(image).warp(field)
    return images[0].numpy(), labels[0].numpy()


def test_what_does_not_move_keeps_its_value_and_its_label_exactly():
    field = shift(1, 1, 2)
    field.vectors[..., :12] = 0
    image, labels = warped(NOISE, field)
    assert np.array_equal(image[..., :24], NOISE[..., :24]) and np.array_equal(labels[..., :24], LABELS[..., :24])
    assert (image[..., 32:] != NOISE[..., 32:]).all()


def test_it_pulls_back_with_x_first_in_millimetres():
    image, labels = warped(NOISE, shift(3, -2, 0))
    assert image[INSIDE] == pytest.approx(np.roll(NOISE, (1, -2), (1, 2))[INSIDE], abs=1e-3)
    assert np.array_equal(labels, np.roll(LABELS, (1, -2), (1, 2)))


@pytest.mark.parametrize("step", [-1, 1])
def test_a_slice_shows_its_neighbour_and_from_beyond_the_stack_comes_an_image_that_loses_its_labels(step):
    image, labels = warped(NOISE, shift(0, 0, 10 * step))
    sources = np.arange(4) + step
    assert image == pytest.approx(NOISE[sources.clip(0, 3)], abs=1e-3)
    is_within = (sources >= 0) & (sources < 4)
    assert np.array_equal(labels[is_within], LABELS[sources[is_within]])
    # The heart widens towards slice 0, so it goes on beyond that one, and it narrows towards the last.
    assert labels[~is_within].any() if step < 0 else labels[~is_within].sum() < LABELS[-1].sum() / 1.5
    assert not warped(NOISE, shift(0, 0, 10 * step * BEYOND_THE_STACK))[1][~is_within].any()


def test_half_a_pixel_keeps_the_fine_detail_that_a_linear_warp_loses():
    def stripes(x):
        return np.sin(2 * np.pi * x / 4.3)

    image, _ = warped(stripes(X), shift(0.75, 0, 0))
    linear = (stripes(X) + stripes(X + 1)) / 2
    assert np.abs(image - stripes(X + 0.5))[INSIDE].max() < 0.05 < 0.2 < np.abs(linear - stripes(X + 0.5)).max()


def test_a_sharp_edge_does_not_ring_past_the_images_range():
    image, _ = warped(100.0 * (LABELS == 3), shift(0.75, 1, 3))
    assert (image.min(), image.max()) == (0, 100)


def disc(radius):
    return 1 / (1 + np.exp(2 * (RADIUS - radius)))


def test_between_two_slices_lies_one_outline_and_not_both():
    stack, between = disc(11 - 3 * Z), disc(9.5)[0]
    image, _ = warped(stack, shift(0, 0, 5))
    assert np.abs(image[0] - between).max() < 0.5 * np.abs(stack[:2].mean(0) - between).max()


def test_a_morph_moves_an_outline_where_a_blend_would_double_it():
    first, second, between = (torch.tensor(disc(radius)[:3], dtype=torch.float32) for radius in (11, 8, 10))
    made = morph(first, second, torch.tensor([0, 1 / 3, 1]), np.s_[:, :])
    torch.testing.assert_close(made[[0, 2]], torch.stack([first[0], second[0]]), atol=1e-4, rtol=0)
    assert (made - between)[1].abs().max() < 0.5 * (first.lerp(second, 1 / 3) - between).abs().max()


def test_only_tissue_that_is_squeezed_hard_is_softened():
    def contrast(squeeze):
        field = shift(0, 0, 0)
        field.vectors[:, :, 0] = (squeeze - 1) * 4 * (torch.arange(21) - 10)
        return warped(NOISE, field)[0][..., 19:29].std() / NOISE.std()

    assert contrast(1.3) > 0.8 > 0.5 > contrast(3)


def test_frames_warped_together_are_those_warped_alone_with_or_without_the_image():
    warper, frames = warper_of(NOISE), [shift(0.4, 1, 0), shift(-2, 0.3, 4), shift(0, 0, -7)]
    images, labels = warper.warp(joined(frames))
    torch.testing.assert_close(images, torch.cat([warper.warp(frame)[0] for frame in frames]), atol=1e-3, rtol=0)
    assert torch.equal(labels, torch.cat([warper.labels(frame) for frame in frames]))


def test_an_rv_whose_middle_descends_the_most_leaves_its_slice_from_the_rim_and_not_as_a_ring():
    warper = Warper(torch.zeros(4, 1, *GRID.shape), np.uint8(RADIUS < 13), GRID, FIELD_GRID.plane, torch.device("cpu"))
    rows, columns = np.indices(FIELD_GRID.plane.shape)
    descent = shift(0, 0, -5.5 * BEYOND_THE_STACK).scaled(
        torch.tensor(1 - np.hypot(rows - 11, columns - 10) / 20).float()
    )
    top = warper.labels(descent)[0, 0].numpy()
    assert top[20, 24] == 1 and 0.3 < top.sum() / (RADIUS[0] < 13).sum() < 0.95


def test_a_slice_that_lacks_the_rv_between_two_that_have_it_gains_none_by_a_motion_within_the_plane():
    labels = np.zeros((4, *GRID.shape), np.uint8)
    labels[[1, 3], 20:30, 20:30] = 1
    warper = Warper(torch.zeros(4, 1, *GRID.shape), labels, GRID, FIELD_GRID.plane, torch.device("cpu"))
    vectors = torch.zeros(1, 4, 3, *FIELD_GRID.plane.shape)
    vectors[:, :, 0] = 0.5
    moved = warper.labels(Field(vectors, FIELD_GRID, Unit.VOXELS, Kind.PULL))
    assert moved[0].flatten(1).any(1).tolist() == [False, True, False, True]
