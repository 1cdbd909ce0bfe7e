import sys

import numpy as np
import pytest

from PhaseFlowCore.evaluation.perceptual import BACKBONE_FILES, PerceptualTally, load_backbones
from Testing.evaluation.stand_ins import plain_backbones


def flat_frames(levels):
    return np.array(levels)[:, None, None] / 255 * np.ones((20, 30))


def test_lpips_is_a_mean_over_slices_of_images_from_minus_1_to_1():
    near, far = (flat_frames([51, 51]), flat_frames([0, 0])), (flat_frames([255] * 5), flat_frames([102] * 5))
    assert PerceptualTally(plain_backbones()).add([near, far]) == pytest.approx((0.4 + 1.2) / 2)


def test_fid_is_the_frechet_distance_over_all_patients_frames():
    predicted, real = np.array([10, 20, 60, 90]), np.array([100, 110, 120, 130])
    tally = PerceptualTally(plain_backbones())
    assert tally.fid() is None
    for patient in (slice(2), slice(2, 4)):
        tally.add([(flat_frames(predicted[patient]), flat_frames(real[patient]))])
    expected = (predicted.mean() - real.mean()) ** 2 + (predicted.std(ddof=1) - real.std(ddof=1)) ** 2
    assert tally.fid() == pytest.approx(expected)


def test_missing_backbones_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    (tmp_path / "checkpoints").mkdir()
    for name in BACKBONE_FILES:
        assert name in load_backbones(tmp_path, "cpu")
        (tmp_path / "checkpoints" / name).touch()
    assert "[perceptual]" in load_backbones(tmp_path, "cpu")
