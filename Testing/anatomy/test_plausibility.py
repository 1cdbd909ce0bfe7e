"""What is refused as no heart, and what only gets a warning."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import InputError, NoHeartError, Stack
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import LV
from Testing.anatomy.artefacts import Pair, late_enhancement, resized

AFFINE = np.diag([1.5, 1.5, 10, 1])


def codes(analysis):
    return {notice.code for notice in analysis.notices}


@pytest.mark.parametrize("blur", [0, 2, 6])
def test_noise_is_refused_with_a_word_on_masks(analysed, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(blur).random((160, 160, 8)), (blur, blur, 0))
    with pytest.raises(NoHeartError, match="--mask"):
        analysed(Stack(noise, AFFINE))


def test_a_pelvis_with_a_full_bladder_is_refused(analysed):
    y, x, z = np.mgrid[-150:150:200j, -150:150:200j, -0.7:0.7:10j]
    body, muscle = ((x / wide) ** 2 + (y / deep) ** 2 < 1 + z / 4 for wide, deep in ((140, 100), (125, 85)))
    wall, urine = ((x / wide) ** 2 + ((y + 25) / deep) ** 2 + z**2 < 1 for wide, deep in ((44, 36), (38, 30)))
    voxels = ndimage.gaussian_filter(0.9 * body - 0.6 * muscle - 0.15 * wall + 0.85 * urine, (0.7, 0.7, 0))
    with pytest.raises(NoHeartError):
        analysed(Stack(np.abs(voxels + np.random.default_rng(0).normal(0, 0.02, x.shape)), AFFINE))


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_array_is_refused(analysed, value):
    with pytest.raises(NoHeartError):
        analysed(Stack(np.full((64, 64, 4), value, float), AFFINE))


def test_long_axis_views_are_refused(analysed):
    phantom = make_phantom(size=(110, 110, 50), spacing=(2, 2, 2))
    for axis in (0, 1):
        middle = int(np.argwhere(phantom.labels == LV).mean(0)[axis])
        voxels = np.moveaxis(phantom.stack.voxels, axis, 2)[:, :, middle - 4 : middle + 5 : 4]
        with pytest.raises(NoHeartError, match="short-axis"):
            analysed(Stack(voxels, np.diag([2, 2, 8, 1])))


@pytest.mark.parametrize("name", ["patient007", "patient030", "patient077"])
def test_the_body_beside_the_heart_is_refused(analysed, real_data, name):
    patient = read_patient(real_data / "acdc" / name)
    image, heart = patient.image(patient.ed), np.argwhere(patient.labels(patient.ed).voxels)
    with pytest.raises(NoHeartError):
        analysed(replace(image, voxels=image.voxels[:, heart[:, 1].max() :]))


@pytest.mark.parametrize("cohort", ["children", "sunnybrook_pairs"])
def test_children_and_ge_hearts_are_labelled_and_count_as_plain_cines(analysed, real_data, cohort):
    scores = []
    for patient in read_cohort(real_data / cohort, seed=0).patients("val"):
        pair = Pair.of(patient)
        analysis = analysed(pair.stacks[0])
        assert "not_cine_contrast" not in codes(analysis), patient.name
        scores.append(
            dice(analysis.study.layout.to_voxels(analysis.study.labels)[..., 0] == LV, pair.labels[..., 0] == LV)
        )
    assert np.mean(scores) > 0.89


def test_a_small_child_s_heart_is_found_even_at_end_systole(analysed, real_data):
    pair = Pair.of(read_patient(real_data / "children" / "child39"))
    study = analysed(pair.stacks[1]).study
    assert dice(study.layout.to_voxels(study.labels)[..., 0] == LV, pair.labels[..., 1] == LV) > 0.6


def test_a_heart_that_is_hardly_recognised_gets_a_result_and_a_call_for_review(analysed, phantom_pair, monkeypatch):
    assert "heart_doubtful" not in codes(analysed(phantom_pair.stacks[0]))
    locate = HeartSegmenter.locate
    monkeypatch.setattr(HeartSegmenter, "locate", lambda *given: locate(*given)._replace(confidence=0.7))
    assert "heart_doubtful" in codes(analysed(phantom_pair.stacks[0]))


def test_a_crop_that_cuts_off_the_rv_is_still_a_heart(analysed, real_data):
    cine = read_stack(real_data / "acdc" / "patient038" / "patient038_4d.nii.gz")
    assert analysed(cine.frame(0)).study.sizes[LV, 0] > 0


def test_late_enhancement_is_named(analysed, real_pair):
    assert "not_cine_contrast" in codes(analysed(late_enhancement(real_pair).stacks[0]))


def test_a_stretched_heart_is_noticed_by_its_shape_unless_the_header_follows(analysed, real_pair):
    stack = real_pair.stack
    stack = replace(stack, voxels=ndimage.zoom(stack.voxels.astype(float), (1.5, 1, 1), order=3))
    assert "oval" in " ".join(notice.message for notice in analysed(stack).notices)
    assert codes(analysed(replace(resized(real_pair, 1.5).stacks[0], affine=stack.affine / [1.5, 1, 1, 1]))) == set()


def test_resizing_is_noticed_even_where_it_makes_a_flattened_lv_round(analysed, real_data):
    pair = Pair.of(read_patient(real_data / "acdc" / "patient090"))
    assert "scale_doubtful" in codes(analysed(resized(pair).stacks[0]))


def test_an_lv_that_a_large_rv_flattens_is_not_taken_for_resized(analysed, real_data):
    assert "scale_doubtful" not in codes(analysed(Pair.of(read_patient(real_data / "acdc" / "patient093")).stacks[0]))


@pytest.mark.parametrize("kept", [slice(0, 5), slice(3, 6), slice(6, 10)])
def test_a_stack_that_does_not_cover_the_lv_gets_a_warning(analysed, phantom_pair, kept):
    stack = phantom_pair.stack
    assert "lv_not_covered" in codes(analysed(replace(stack, voxels=stack.voxels[:, :, kept])))


def warnings_of_synthesis(engine, stack):
    return " ".join(engine.run("synthesize", Inputs(stack), Options(frames=2)).summary["warnings"])


def test_end_systole_gets_a_warning_and_end_diastole_does_not(engine, real_pair):
    at_ed, at_es = (warnings_of_synthesis(engine, stack) for stack in real_pair.stacks)
    assert at_ed == ""
    assert "far from end-diastole" in at_es


def test_a_heart_far_outside_the_training_range_gets_a_warning(engine):
    phantom = make_phantom(size=(110, 110, 10), spacing=(2, 2, 10), lv_radius_mm=38, wall_mm=18, rv_scale=0.6)
    assert "outside the training range" in warnings_of_synthesis(engine, phantom.stack)


def test_a_mask_on_the_right_grid_but_off_the_heart_is_refused_or_doubted(analysed, phantom_pair):
    stack, labels = phantom_pair.stack, phantom_pair.labels[..., 0]
    with pytest.raises(InputError, match="does not fit"):
        analysed(stack, mask=replace(stack, voxels=np.roll(labels, 25, 1)))
    assert "mask_fits_poorly" in codes(analysed(stack, mask=replace(stack, voxels=np.roll(labels, 7, 1))))
