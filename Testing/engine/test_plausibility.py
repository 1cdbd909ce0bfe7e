from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import InputError, NoHeartError, Stack
from PhaseFlowCore.cohorts.acdc import read_patient
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.heart.checks.presence import require_short_axis
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import MYOCARDIUM, RV

QUICK = Options(frames=2)
AFFINE = np.diag([1.5, 1.5, 10, 1])


def warnings_for(engine, stack):
    return " ".join(engine.synthesize(stack, QUICK).summary["warnings"])


@pytest.mark.parametrize("blur", [0, 2, 6])
def test_noise_is_refused(engine, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(blur).random((160, 160, 8)), (blur, blur, 0))
    with pytest.raises(NoHeartError):
        engine.synthesize(Stack(noise, AFFINE), QUICK)


def test_a_pelvis_with_a_full_bladder_is_refused(engine):
    y, x, z = np.mgrid[-150:150:200j, -150:150:200j, -0.7:0.7:10j]
    body, muscle = ((x / wide) ** 2 + (y / deep) ** 2 < 1 + z / 4 for wide, deep in ((140, 100), (125, 85)))
    wall, urine = ((x / wide) ** 2 + ((y + 25) / deep) ** 2 + z**2 < 1 for wide, deep in ((44, 36), (38, 30)))
    voxels = ndimage.gaussian_filter(0.9 * body - 0.6 * muscle - 0.15 * wall + 0.85 * urine, (0.7, 0.7, 0))
    with pytest.raises(NoHeartError):
        engine.synthesize(Stack(np.abs(voxels + np.random.default_rng(0).normal(0, 0.02, x.shape)), AFFINE), QUICK)


@pytest.mark.parametrize("dark_share", [0.6, 1])
def test_an_rv_in_shade_is_blood_and_one_that_is_all_dark_is_not(dark_share):
    phantom = make_phantom()
    layout = Layout.of(phantom.stack)
    labels, image = layout.to_slices(phantom.labels), layout.to_slices(phantom.stack.voxels).astype(np.float32)
    rv = np.argwhere(labels == RV)
    image[*rv[: round(dark_share * len(rv))].T] = np.median(image[labels == MYOCARDIUM])
    with pytest.raises(NoHeartError) if dark_share == 1 else nullcontext():
        require_short_axis(Closeup.of(Anatomy(labels, layout.grid, layout.gap_mm), image), confidence=1)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_array_is_refused(engine, value):
    with pytest.raises(NoHeartError):
        engine.synthesize(Stack(np.full((64, 64, 4), value, float), AFFINE), QUICK)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_axis_view_is_refused(engine, axis):
    phantom = make_phantom(size=(110, 110, 50), spacing=(2, 2, 2))
    middle = int(np.argwhere(phantom.labels == 3).mean(0)[axis])
    voxels = np.moveaxis(phantom.stack.voxels, axis, 2)[:, :, middle - 4 : middle + 5 : 4]
    with pytest.raises(NoHeartError, match="short-axis"):
        engine.synthesize(Stack(voxels, np.diag([2, 2, 8, 1])), QUICK)


@pytest.mark.parametrize("name", ["patient007", "patient030", "patient077"])
def test_the_body_beside_the_heart_is_refused(engine, real_data, name):
    patient = read_patient(real_data / "acdc" / name)
    image, heart = patient.image(patient.ed), np.argwhere(patient.labels(patient.ed).voxels)
    with pytest.raises(NoHeartError):
        engine.synthesize(replace(image, voxels=image.voxels[:, heart[:, 1].max() :]), QUICK)


@pytest.mark.parametrize("kept", [slice(0, 5), slice(3, 6), slice(6, 10)])
def test_a_stack_that_does_not_cover_the_lv_gets_a_warning(engine, heart, kept):
    assert "base to apex" in warnings_for(engine, replace(heart.stack, voxels=heart.stack.voxels[:, :, kept]))


def test_end_systole_gets_a_warning_and_a_frame_beside_ed_does_not(engine, real_data):
    patient = read_patient(real_data / "acdc" / "patient077")
    assert "far from end-diastole" in warnings_for(engine, patient.image(patient.es))
    voxels, _ = patient.recording()
    for frame in (-1, 0, 2):
        assert warnings_for(engine, replace(patient.image(patient.ed), voxels=voxels[..., frame])) == ""


def test_a_heart_far_outside_the_training_range_gets_a_warning(engine):
    phantom = make_phantom(size=(110, 110, 10), spacing=(2, 2, 10), lv_radius_mm=38, wall_mm=18, rv_scale=0.6)
    assert "outside the training range" in warnings_for(engine, phantom.stack)


def test_a_mask_on_the_right_grid_but_off_the_heart_is_refused_or_doubted(engine, heart):
    with pytest.raises(InputError, match="does not fit"):
        engine.synthesize(heart.stack, QUICK, mask=replace(heart.stack, voxels=np.roll(heart.labels, 25, 1)))
    shifted = engine.synthesize(heart.stack, QUICK, mask=replace(heart.stack, voxels=np.roll(heart.labels, 7, 1)))
    assert "matches the image's poorly" in shifted.summary["warnings"][0]
