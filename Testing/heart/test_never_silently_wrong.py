"""Whatever is done to the phantom, in any combination: the clean figures, a warning or a refusal."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from PhaseFlowCore import Cine, InputError, Stack
from Testing.heart import spoilers
from Testing.heart.jobs import summary_of

FIGURES = {"edv_ml": {"rel": 0.06}, "lv_mass_g": {"rel": 0.08}, "ef_percent": {"abs": 5}}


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


def poured_in_the_wrong_order(cine, labels, random):
    return replace(cine, voxels=cine.voxels.swapaxes(2, 3).reshape(cine.voxels.shape))


def blank_frame(cine, labels, random):
    return replace(cine, voxels=cine.voxels * (np.arange(cine.frame_count) != random.integers(cine.frame_count)))


HARMLESS = (rescaled, noisier, apex_first)
OF_AXES = (flattened, time_before_slices, poured_in_the_wrong_order, blank_frame)
# In the order in which they can be applied: the first two need the labels to fit.
KINDS = (spoilers.OF_CONTRAST, spoilers.OF_SLICES, spoilers.OF_SCALE, HARMLESS, OF_AXES)


@pytest.fixture(scope="module")
def clean(engine, beat, ed):
    @cache
    def summary(job):
        found = summary_of(engine, ed if job == "synthesize" else beat.cine, job)
        assert found["warnings"] == []
        return found

    return summary


def check(engine, image, labels, job, clean, random):
    kinds = KINDS if isinstance(image, Cine) else KINDS[:-1]
    chosen = [random.choice(kinds[kind]) for kind in np.sort(random.choice(len(kinds), random.integers(1, 4), False))]
    for spoil in chosen:
        image = spoil(image, labels, random)
    try:
        summary = summary_of(engine, image, job)
    except InputError as refusal:
        assert ";" in str(refusal), "a refusal gives the mend"
        assert not set(chosen) <= set(HARMLESS)
        return
    assert "other" not in summary["warning_codes"]
    if not summary["warnings"]:
        for name, tolerance in FIGURES.items():
            assert summary[name] == pytest.approx(clean(job)[name], **tolerance), (name, chosen)


@pytest.mark.parametrize("seed", range(16))
def test_a_spoiled_stack(engine, ed, labels, clean, seed):
    check(engine, ed, labels, "synthesize", clean, np.random.default_rng([0, seed]))


@pytest.mark.parametrize("seed", range(6))
def test_a_spoiled_cine(engine, beat, labels, clean, seed):
    check(engine, beat.cine, labels, "complete", clean, np.random.default_rng([1, seed]))
