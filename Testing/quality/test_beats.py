"""Cines and pairs of stacks that are not what they seem."""

from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore import Cine, InputError
from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine
from PhaseFlowCore.quality.agreement import beat_notices
from PhaseFlowCore.study.study import KeyFrames
from PhaseFlowCore.vocabulary import LV
from Testing.quality import spoilers
from Testing.quality.jobs import analysis_of, codes_for, summary_of
from Testing.quality.studies import labelled_study


@pytest.fixture(scope="module")
def es(beat):
    return beat.cine.frame(2)


@pytest.fixture(scope="module")
def clean(engine, ed, es):
    return summary_of(engine, ed, "measure", es=es)


@pytest.fixture(scope="module")
def study(beat):
    return labelled_study(beat)


def test_a_clean_pair_gets_no_warning(clean):
    assert clean["warnings"] == [] and clean["ef_percent"] == pytest.approx(60, abs=12)


def test_stacks_in_the_wrong_order_are_swapped(engine, ed, es, clean):
    summary = summary_of(engine, es, es=ed)
    assert summary["warning_codes"] == ["stacks_swapped"]
    assert summary["ef_percent"] == pytest.approx(clean["ef_percent"], abs=2)


def test_stacks_of_two_hearts_are_refused(engine, ed):
    other = make_phantom(
        seed=3, contraction=1, size=ed.voxels.shape, spacing=(1.9, 1.8, 10), lv_radius_mm=32, rv_scale=0.7
    )
    with pytest.raises(InputError, match="two hearts"):
        summary_of(engine, ed, es=other.stack)
    with pytest.raises(InputError, match="two hearts"):
        summary_of(engine, Cine(np.stack([ed.voxels, other.stack.voxels], 3), ed.affine), "measure")


def test_a_mask_that_misses_es_is_doubted_in_a_pair_and_in_a_cine(engine, beat, ed, es):
    mask = np.stack([beat.labels[..., 0], beat.labels[:, :, ::-1, 2]], 3)
    assert "mask_fits_poorly" in codes_for(engine, ed, mask=mask, es=es)
    cine = replace(beat.cine, voxels=beat.cine.voxels[..., [0, 2, 3]])
    assert "mask_fits_poorly" in codes_for(engine, cine, mask=np.pad(mask, [(0, 0)] * 3 + [(0, 1)]))


@pytest.mark.parametrize("order", [np.arange(11)[::-1], np.arange(1, 12) % 11])
def test_es_slices_in_another_order_are_refused(engine, ed, es, order):
    with pytest.raises(InputError, match="another order"):
        summary_of(engine, ed, es=spoilers.taken(es, order))


def test_one_phase_given_twice_is_refused(engine, ed):
    with pytest.raises(InputError, match="twice"):
        summary_of(engine, ed, es=ed)


def test_a_blank_slice_at_es_is_named(engine, ed, es, labels):
    notices = analysis_of(engine, ed, es=spoilers.blank_basal_slice(es, labels, None)).notices
    assert {one.code: one.slices for one in notices}["images_blank"] == (spoilers.lv_slices(labels)[0],)


def test_a_prediction_far_from_the_cines_own_ef_is_doubted(engine):
    weak = make_phantom_cine(frames=3, contraction=0.3, size=(96, 96, 10), spacing=(2, 2, 10)).cine
    assert "ef_far_from_measured" in summary_of(engine, weak)["warning_codes"]


@pytest.mark.parametrize("job", ["synthesize", "measure"])
def test_a_blank_frame_is_no_ef_of_100(engine, beat, clean, job):
    voxels = beat.cine.voxels[..., [0, 2, 3, 4]] * [1, 1, 0, 1]
    summary = summary_of(engine, replace(beat.cine, voxels=voxels), job)
    assert "images_blank" in summary["warning_codes"]
    measured = summary["measured_ef_percent" if job == "synthesize" else "ef_percent"]
    assert measured == pytest.approx(clean["ef_percent"], abs=4)


@pytest.mark.parametrize(
    ("sizes", "codes"),
    [
        ([100, 80, 55, 42, 50, 70, 85, 90], []),
        ([100, 80, 55, 2, 50, 70, 85, 90], ["ef_near_100"]),
        ([100, 100, 99, 100, 99, 99, 100, 100], ["ef_near_zero"]),
        ([100, 42, 85, 55, 90, 50, 80, 70], ["volume_jumps"]),
    ],
)
def test_a_volume_curve_must_be_a_beats(study, sizes, codes):
    cine = study.rearranged(np.zeros((len(study.images), len(sizes)), int))
    for frame, size in enumerate(sizes):
        cavity = np.argwhere(cine.labels[:, frame] == LV)
        index, rows, columns = np.random.default_rng(0).permutation(cavity)[len(cavity) * size // 100 :].T
        cine.labels[index, frame, rows, columns] = 0
    assert [notice.code for notice in beat_notices(replace(cine, keys=KeyFrames.at(0, 3)))] == codes


def test_blood_that_brightens_from_frame_to_frame_is_no_cine(study):
    images = study.images * np.where(study.labels == LV, np.array([0.2, 0.3, 1, 1.6, 1.2])[:, None, None], 1)
    assert [notice.code for notice in beat_notices(replace(study, images=images))] == ["not_cine_contrast"]
