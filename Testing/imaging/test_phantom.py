import numpy as np
import pytest

from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

COARSE = {"size": (96, 96, 10), "spacing": (2.0, 2.0, 10.0)}


def volumes(phantom):
    return {label: (phantom.labels == label).sum() * phantom.stack.voxel_volume_ml for label in (RV, MYOCARDIUM, LV)}


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(**COARSE)


def test_it_has_the_sizes_and_contrast_of_a_normal_heart(phantom):
    assert volumes(phantom) == pytest.approx({RV: 155, MYOCARDIUM: 118, LV: 146}, rel=0.08)
    blood, muscle = (np.median(phantom.stack.voxels[phantom.labels == label]) for label in (LV, MYOCARDIUM))
    assert 2.5 < blood / muscle < 4.5


def test_the_seed_alone_decides_the_image(phantom):
    assert np.array_equal(make_phantom(**COARSE).stack.voxels, phantom.stack.voxels)
    assert not np.array_equal(make_phantom(seed=1, **COARSE).stack.voxels, phantom.stack.voxels)


def test_another_grid_shows_the_same_heart(phantom):
    other = make_phantom(size=(110, 90, 16), spacing=(1.5, 1.7, 6.0))
    assert volumes(other) == pytest.approx(volumes(phantom), rel=0.06)


@pytest.mark.parametrize(
    ("change", "label"), [({"lv_radius_mm": 34}, LV), ({"wall_mm": 15}, MYOCARDIUM), ({"rv_scale": 1.35}, RV)]
)
def test_each_parameter_grows_its_part(phantom, change, label):
    assert volumes(make_phantom(**COARSE, **change))[label] > 1.4 * volumes(phantom)[label]


def test_the_apex_points_left_forwards_and_down_and_the_rv_lies_in_front(phantom):
    affine = phantom.stack.affine
    assert np.sign(affine[:3, 2]).tolist() == [-1, 1, -1]
    rv, lv = (affine[:3, :3] @ np.argwhere(phantom.labels[..., 3:4] == label).mean(axis=0) for label in (RV, LV))
    assert rv[0] > lv[0] and rv[1] > lv[1]


def test_the_cine_contracts_and_its_wall_keeps_its_volume(phantom):
    beat = make_phantom_cine(frames=5, **COARSE)
    lv, wall = ((beat.labels == label).sum(axis=(0, 1, 2)) for label in (LV, MYOCARDIUM))
    assert np.array_equal(beat.cine.voxels[..., 0], phantom.stack.voxels)
    assert lv.argmax() == 0 and lv.argmin() == 2
    assert 1 - lv[2] / lv[0] == pytest.approx(0.6, abs=0.04)
    assert wall == pytest.approx(wall[0], rel=0.06)
