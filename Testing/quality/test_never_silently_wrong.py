"""However the phantom is damaged, it gets the clean measurements, the warning that names the damage, or a refusal."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from PhaseFlowCore import InputError, Stack
from Testing.quality import spoilers
from Testing.quality.jobs import summary_of

TOLERANCES = {"edv_ml": {"rel": 0.06}, "lv_mass_g": {"rel": 0.08}, "ef_percent": {"abs": 5}}


def rescaled(image, labels, random):
    return replace(image, voxels=image.voxels * 10 ** random.uniform(-3, 3))


def noisier(image, labels, random):
    return replace(
        image, voxels=np.abs(image.voxels + random.normal(0, np.nanstd(image.voxels) / 20, image.voxels.shape))
    )


def apex_first(image, labels, random):
    return replace(image, voxels=image.voxels[:, :, ::-1], affine=image.affine * [1, 1, -1, 1])


def flattened(cine, labels, random):
    return Stack(cine.voxels.reshape(*cine.voxels.shape[:2], -1, order=random.choice(["C", "F"])), cine.affine)


def time_before_slices(cine, labels, random):
    return replace(cine, voxels=cine.voxels.swapaxes(2, 3))


def axes_mixed(cine, labels, random):
    return replace(cine, voxels=cine.voxels.swapaxes(2, 3).reshape(cine.voxels.shape))


def blank_frame(cine, labels, random):
    return replace(cine, voxels=cine.voxels * (np.arange(cine.frame_count) != random.integers(cine.frame_count)))


HARMLESS = (rescaled, noisier, apex_first)
OF_AXES = (flattened, time_before_slices, axes_mixed, blank_frame)
# In the order in which they can be applied: the first two need the labels to fit.
KINDS = (spoilers.OF_CONTRAST, spoilers.OF_SLICES, spoilers.OF_SCALE, HARMLESS, OF_AXES)

NAMED_BY = {
    "not_cine_contrast": spoilers.OF_CONTRAST,
    "lv_gap_bridged": (spoilers.blank_slice, spoilers.slice_of_noise),
    "lv_ends_at_blank": (spoilers.blank_basal_slice,),
    "slice_twice": (spoilers.slice_twice, spoilers.slice_acquired_again),
    "slices_out_of_order": (spoilers.slices_interleaved,),
    "lv_not_covered": (spoilers.basal_half_missing, spoilers.apical_half_missing),
    "spacing_lost": (spoilers.pixel_size_lost, spoilers.slice_spacing_lost),
    "heart_too_large": (spoilers.slice_spacing_doubled,),
    "slices_far_apart": (spoilers.slice_spacing_doubled,),
    "images_blank": (blank_frame,),
}
"""The damage that each code names. No other code excuses a wrong value, such as a note that axes were put right."""


@pytest.fixture(scope="module")
def clean(engine, beat, ed):
    @cache
    def summary(job):
        found = summary_of(engine, ed if job == "synthesize" else beat.cine, job)
        assert found["warnings"] == []
        return found

    return summary


def check(engine, image, labels, job, clean, chosen, random):
    for spoil in chosen:
        image = spoil(image, labels, random)
    try:
        summary = summary_of(engine, image, job)
    except InputError as refusal:
        assert ";" in str(refusal), "a refusal says what to do"
        assert not set(chosen) <= set(HARMLESS)
        return
    if any(spoil in NAMED_BY.get(code, ()) for code in summary["warning_codes"] for spoil in chosen):
        assert summary["needs_review"]
        return
    for name, tolerance in TOLERANCES.items():
        assert summary[name] == pytest.approx(clean(job)[name], **tolerance), (name, chosen, summary["warning_codes"])


def some_of(kinds, random):
    return [random.choice(kinds[kind]) for kind in np.sort(random.choice(len(kinds), random.integers(1, 4), False))]


@pytest.mark.parametrize("seed", range(16))
def test_a_spoiled_stack(engine, ed, labels, clean, seed):
    random = np.random.default_rng([0, seed])
    check(engine, ed, labels, "synthesize", clean, some_of(KINDS[:-1], random), random)


@pytest.mark.parametrize("seed", range(6))
def test_a_spoiled_cine(engine, beat, labels, clean, seed):
    random = np.random.default_rng([1, seed])
    check(engine, beat.cine, labels, "complete", clean, some_of(KINDS, random), random)


@pytest.mark.parametrize("spoil", OF_AXES[:3])
def test_a_cine_whose_axes_are_confused(engine, beat, labels, clean, spoil):
    check(engine, beat.cine, labels, "complete", clean, [spoil], np.random.default_rng(0))
