"""Each kind of damage to one stack gets its own warning or refusal."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import InputError, NoHeartError
from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM
from Testing.quality import spoilers
from Testing.quality.jobs import codes_for, result_of, summary_of


@pytest.fixture(scope="module")
def clean(engine, ed):
    return summary_of(engine, ed)


@pytest.fixture(scope="module")
def patients(real_data):
    return {one.name: one for one in read_data([real_data / "acdc", real_data / "mnms"], 42).patients("train", "val")}


def test_a_clean_stack_gets_no_warning(clean):
    assert clean["warnings"] == []


@pytest.mark.parametrize("spoil", [spoilers.blank_slice, spoilers.slice_of_noise])
def test_a_blank_slice_is_bridged_and_named(engine, ed, labels, clean, spoil):
    spoiled = spoil(ed, labels, np.random.default_rng(0))
    (index,) = np.flatnonzero((spoiled.voxels != ed.voxels).any((0, 1)))
    summary = summary_of(engine, spoiled)
    assert summary["edv_ml"] == pytest.approx(clean["edv_ml"], rel=0.03)
    assert {one["code"]: one["slices"] for one in summary["warning_details"]}["lv_gap_bridged"] == [index]


def test_a_blank_slice_beside_an_end_of_the_lv_does_not_cut_that_end_off(engine, ed, labels, clean):
    summary = summary_of(engine, spoilers.with_slice(ed, spoilers.lv_slices(labels)[1], 0))
    assert summary["edv_ml"] == pytest.approx(clean["edv_ml"], rel=0.03)
    assert "lv_gap_bridged" in summary["warning_codes"]


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (spoilers.blank_basal_slice, "lv_ends_at_blank"),
        (spoilers.slice_twice, "slice_twice"),
        (spoilers.slice_acquired_again, "slice_twice"),
        (spoilers.slices_interleaved, "slices_out_of_order"),
        (spoilers.basal_half_missing, "lv_not_covered"),
        (spoilers.apical_half_missing, "lv_not_covered"),
        (spoilers.pixel_size_lost, "spacing_lost"),
        (spoilers.slice_spacing_lost, "spacing_lost"),
        (spoilers.slice_spacing_doubled, "heart_too_large"),
    ],
)
def test_damage_gets_its_code(engine, ed, labels, spoil, code):
    assert code in codes_for(engine, spoil(ed, labels, np.random.default_rng(0)))


@pytest.mark.parametrize("spoil", [spoilers.greys_inverted, spoilers.tagged])
def test_another_contrast_is_named_or_refused(engine, ed, labels, spoil):
    try:
        codes = codes_for(engine, spoil(ed, labels, np.random.default_rng(0)))
    except NoHeartError:
        return
    assert "not_cine_contrast" in codes


def test_a_slice_from_another_breath_hold_is_not_out_of_order(engine, patients):
    stack = (patient := patients["patient090"]).image(patient.ed)
    shifted = spoilers.with_slice(stack, 3, np.roll(stack.voxels[:, :, 3], 10, 0))
    assert "slices_out_of_order" not in codes_for(engine, shifted)


def test_a_dilated_heart_that_lost_its_pixel_size_is_not_passed_as_normal(engine, patients):
    patient = next(one for one in patients.values() if one.group == "DCM")
    assert "spacing_lost" in codes_for(engine, spoilers.pixel_size_lost(patient.image(patient.ed), None, None))


def test_real_hearts_without_their_base_are_nearly_always_doubted(engine, patients):
    chosen = list(patients.values())[::32]
    cut = (spoilers.without_base(one.image(one.ed), one.labels(one.ed).voxels, 3) for one in chosen)
    assert sum("lv_not_covered" in codes_for(engine, stack) for stack in cut) >= len(chosen) - 1


def test_end_systole_points_to_phase_which_then_silences_it(engine, patients):
    patient = next(one for one in patients.values() if one.group == "NOR")
    summary = summary_of(engine, es := patient.image(patient.es))
    assert "--phase" in summary["warnings"][summary["warning_codes"].index("not_end_diastole")]
    assert not {"not_end_diastole", "not_end_systole"} & set(summary_of(engine, es, phase="es")["warning_codes"])


def test_end_diastole_given_as_end_systole_is_doubted(engine, ed):
    assert "not_end_systole" in summary_of(engine, ed, phase="es")["warning_codes"]


def test_an_isotropic_stack_is_sliced_along_its_short_axis_whichever_is_shortest(engine):
    phantom = make_phantom(size=(50, 44, 52), spacing=(3, 3, 3))
    stack = replace(
        phantom.stack, voxels=phantom.stack.voxels.swapaxes(0, 2), affine=phantom.stack.affine[:, [2, 1, 0, 3]]
    )
    summary = summary_of(engine, stack)
    assert "slice_axis_found" in summary["warning_codes"]
    assert summary["edv_ml"] == pytest.approx((phantom.labels == LV).sum() * stack.voxel_volume_ml, rel=0.15)


def test_an_ef_of_95_keeps_the_wall_of_a_dilated_heart_or_says_that_it_does_not(engine):
    dilated = make_phantom(size=(112, 120, 11), spacing=(1.9, 1.8, 10), lv_radius_mm=36, wall_mm=6).stack
    result = result_of(engine, dilated, ef=95)
    at_ed, at_es = (result.labels == MYOCARDIUM).sum((0, 1, 2))
    assert ("wall_not_kept" in result.summary["warning_codes"]) == (at_es < 0.7 * at_ed)


@pytest.mark.parametrize("job", ["synthesize", "complete", "measure"])
def test_a_cine_with_no_heart_is_refused(engine, beat, job):
    voxels = ndimage.gaussian_filter(np.random.default_rng(0).random((96, 96, 4, 1)), (4, 4, 0.3, 0))
    voxels = voxels + np.random.default_rng(1).normal(0, 0.001, (96, 96, 4, 3))
    with pytest.raises(NoHeartError):
        result_of(engine, replace(beat.cine, voxels=voxels), job)


def test_copies_of_one_slice_never_make_a_volume(engine, ed):
    try:
        summary = summary_of(engine, spoilers.taken(ed, [4] * 9))
    except InputError:
        return
    assert summary.get("edv_ml") is None


def test_a_bright_band_through_every_slice_does_not_make_them_one_place(engine):
    stack = make_phantom(size=(112, 100, 9), spacing=(1.9, 1.8, 10)).stack
    stack.voxels[:6] = 10 * stack.voxels.max()
    assert not {"slice_twice", "slices_out_of_order"} & set(codes_for(engine, stack))


def test_clean_hearts_stay_quiet(engine, patients):
    """Testing/benchmarks/checks.py counts them all."""
    chosen = list(patients.values())[1::30]
    assert sum(bool(codes_for(engine, one.image(one.ed))) for one in chosen) <= 1
