"""The plain methods, and the carrying of labels, on motion that is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.evaluation.metrics import psnr
from PhaseFlowCore.evaluation.trials.carrying import es_field, score_carried
from PhaseFlowCore.evaluation.trials.morphs import SUPPLE, cross_fade, demons_morph, filled, register
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.imaging.stack import DisplacementSequence
from Testing.cohorts import ES
from Testing.evaluation.made_cycles import true_cycle

TEXTURE = 5 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((61, 75)), 3)
INSIDE = np.s_[..., 12:-12, 12:-12]


def moved(share):
    return ndimage.shift(TEXTURE, (2 * share, -4 * share), mode="nearest")


def test_demons_finds_a_shift_and_its_morph_moves_where_a_cross_fade_doubles():
    assert np.median(register(moved(0), moved(1), SUPPLE)[INSIDE], (1, 2)) == pytest.approx([4, -2], abs=0.2)
    shares = np.array([0.25, 0.5])
    truth = np.array([moved(share) for share in shares])[INSIDE]
    morphed, faded = (psnr(way(moved(0), moved(1), shares)[INSIDE], truth) for way in (demons_morph, cross_fade))
    assert morphed > faded + 10


def test_gaps_are_filled_from_the_known_images_alone():
    known = np.array([0, 1, 0, 1, 0, 0], bool)
    images = np.where(known, [0, 8, 0, 4, 0, 0], np.nan).reshape(-1, 1, 1)
    assert filled(images, known, cross_fade, cyclic=True).ravel().tolist() == [7, 8, 6, 4, 5, 6]
    assert filled(images, known, cross_fade, cyclic=False).ravel().tolist() == [8, 8, 6, 4, 4, 4]


def test_a_saved_field_carries_the_labels_along_all_three_axes_and_brings_none_from_beyond_the_stack():
    cycle = true_cycle()
    labels = cycle.labels.copy()
    labels[:, ES] = ndimage.shift(labels[:, 0], (1, -2, 3), order=0)
    cycle = replace(cycle, labels=labels)
    vectors = np.zeros((61, 61, len(labels), 2, 3), np.float32)
    vectors[:, :, :, 1] = cycle.layout.affine[:3, :3] @ [-3, 2, -1]
    saved = DisplacementSequence(vectors, cycle.layout.affine_of(Grid.square(np.zeros(2), 5.0, 61, angle=0.6)))
    field = es_field(SimpleNamespace(displacement=saved, summary={"es_frame": 1}), cycle)
    assert list(score_carried(cycle, field).values()) == pytest.approx([1, 1, 1, 0])
    assert score_carried(cycle, 0 * field)["es_dice_myocardium"] < 0.5
