"""No job changes an acquired image on its own judgement, and no repair takes disease for a fault."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from PhaseFlowCore import Cine, InputError, read_stack
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.pipeline.engine import Cache
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM
from Testing.quality.jobs import analysis_of, result_of
from Testing.quality.spoiling import spoil
from Testing.quality.studies import free_running_frames

FRAMES = 12
EVERY = list(range(FRAMES))
FAULTS = {1: "out_of_step", 3: "shifted", 5: "ghosted"}


def spoiled(voxels, spacing, faults):
    """`faults` are the kinds of damage by slice."""
    table = voxels.transpose(2, 3, 0, 1)
    for index, kind in faults.items():
        table = spoil(table, kind, [index], spacing[:2], seed=1).images
    return table.transpose(2, 3, 0, 1)


def reasons(groups):
    return {group["slice"]: group["reason"] for group in groups}


def doubts(analysis):
    """The slices that are suspect or no longer as acquired, with the reasons."""
    record = analysis.study.record
    assert "resorted" not in record["origin"]
    return reasons([*record.groups("suspect"), *record.groups("excluded")])


@pytest.fixture(scope="module")
def truth():
    return make_phantom_cine(frames=FRAMES, size=(96, 104, 10), spacing=(2, 1.8, 10))


@pytest.fixture(scope="module")
def damaged(truth):
    return replace(truth.cine, voxels=spoiled(truth.cine.voxels, truth.cine.spacing, FAULTS))


@pytest.fixture(scope="module")
def cache():
    """It holds the labels of `damaged`."""
    return Cache()


@pytest.mark.parametrize("job", ["complete", "measure", "synthesize"])
def test_suspect_images_are_kept_listed_and_call_for_review(engine, damaged, cache, job):
    result = result_of(engine, damaged, job, cache=cache)
    summary, given = result.summary, result.record.is_given
    assert summary["suspect"] == [{"slice": index, "frames": EVERY, "reason": kind} for index, kind in FAULTS.items()]
    assert summary["discarded"] == [] and summary["needs_review"]
    details = {one["code"]: (one["severity"], one["slices"]) for one in summary["warning_details"]}
    assert [details[f"images_{kind}"] for kind in FAULTS.values()] == [("review", [index]) for index in FAULTS]
    if job == "synthesize":
        assert given[:, 0].all()
        np.testing.assert_array_equal(result.cine[..., 0], damaged.voxels[..., summary["ed_frame"]])
    else:
        assert given.all()
        np.testing.assert_array_equal(result.cine, damaged.voxels)


def test_measure_labels_a_shifted_slice_where_it_lies(engine, truth, damaged, cache):
    labels = result_of(engine, damaged, "measure", cache=cache).labels
    wanted = spoiled(truth.labels, truth.cine.spacing, {1: "out_of_step", 3: "shifted"})
    for index in (1, 3):
        assert dice(labels[:, :, index] == MYOCARDIUM, wanted[:, :, index] == MYOCARDIUM) > 0.75


def test_repair_applies_every_suggestion_and_touches_nothing_else(engine, truth, damaged, cache):
    result = result_of(engine, damaged, "complete", repair=True, cache=cache)
    assert result.summary["suspect"] == [] and reasons(result.summary["discarded"]) == FAULTS
    origins = {index: set(row) for index, row in enumerate(result.record["origin"]) if set(row) != {"acquired"}}
    assert origins == {1: {"repaired"}, 3: {"repaired"}, 5: {"filled"}}
    np.testing.assert_array_equal(*(np.delete(cine, [3, 5], 2) for cine in (result.cine, truth.cine.voxels)))
    for index in (3, 5):
        assert dice(result.labels[:, :, index] == LV, truth.labels[:, :, index] == LV) > 0.85
    assert result.summary["sources"]["ef_percent"] != "measured"


def test_a_slice_that_is_ghosted_throughout_is_filled_as_if_it_were_absent(engine, truth, damaged, cache):
    result = result_of(engine, damaged, "complete", repair="5", cache=cache)
    assert result.summary["filled"] == [[5, frame] for frame in EVERY]
    absent = result_of(engine, damaged, "complete", discard="5").cine
    ghosts = np.abs(1.0 * damaged.voxels - truth.cine.voxels)[:, :, 5].mean()
    assert np.abs(1.0 * result.cine - absent)[:, :, 5].mean() < 0.05 * ghosts


@pytest.mark.parametrize(
    ("options", "repaired", "suspect"),
    [
        ({"repair": "1,4"}, [1], [3, 5]),
        ({"repair": True, "keep": "1,5"}, [3], []),
        ({"repair": "1,3", "keep": "3"}, [1], [5]),
        ({"repair": True, "keep": "1:4"}, [3, 5], [1]),
        ({"keep": "1,3,5"}, [], []),
    ],
)
def test_the_user_accepts_or_rejects_each_suggestion(engine, damaged, cache, options, repaired, suspect):
    analysis = analysis_of(engine, damaged, "complete", cache=cache, **options)
    study = analysis.study
    assert reasons(study.record.groups("excluded")) == {index: FAULTS[index] for index in repaired}
    assert reasons(study.record.groups("suspect")) == {index: FAULTS[index] for index in suspect}
    voxels = study.layout.to_voxels(study.images)
    np.testing.assert_array_equal(np.delete(voxels, repaired, 2), np.delete(damaged.voxels, repaired, 2))
    named = {index for one in analysis.notices if one.code.startswith("images_") for index in one.slices}
    assert named == {*repaired, *suspect}


@pytest.mark.parametrize("option", ["repair", "keep"])
def test_a_decision_on_a_slice_that_does_not_exist_is_refused(engine, damaged, cache, option):
    with pytest.raises(InputError, match="10 slices"):
        analysis_of(engine, damaged, "complete", cache=cache, **{option: "10"})


@pytest.mark.parametrize("job", ["measure", "complete"])
def test_a_free_running_cine_is_resorted_and_its_labels_lie_on_the_results_cine(engine, truth, job):
    frames = free_running_frames(10, FRAMES, beats=1.5, seed=1)
    voxels, labels = (np.take_along_axis(array, frames[None, None], 3) for array in (truth.cine.voxels, truth.labels))
    result = result_of(engine, Cine(voxels, truth.cine.affine), job)
    assert "free_running" in result.summary["warning_codes"] and result.summary["needs_review"]
    assert set(result.record["origin"].flat) == {"resorted"} and result.cine.shape[3] == FRAMES
    taken = result.record["input_frame"][None, None]
    np.testing.assert_array_equal(result.cine, np.take_along_axis(voxels, taken, 3))
    assert dice(result.labels == LV, np.take_along_axis(labels, taken, 3) == LV) > 0.9
    sizes = (truth.labels == LV).sum((0, 1, 2))
    assert result.summary["ef_percent"] == pytest.approx(100 * (1 - sizes.min() / sizes[0]), abs=8)


@pytest.fixture(scope="module")
def real_cine(real_data):
    """Its apical slices swell in systole."""
    return read_stack(real_data / "dyskinesia" / "SCD0000501" / "dicom")


def test_a_real_dyskinetic_apex_is_not_repaired(engine, real_cine):
    result = result_of(engine, real_cine, "complete", repair=True)
    assert result.summary["suspect"] == result.summary["discarded"] == []
    np.testing.assert_array_equal(result.cine, real_cine.voxels)


def test_true_faults_beside_a_real_dyskinetic_apex_are_repaired(engine, real_cine):
    faults = {5: "out_of_step", 8: "frozen"}
    damaged = replace(real_cine, voxels=spoiled(real_cine.voxels, real_cine.spacing, faults))
    assert doubts(analysis_of(engine, damaged, "complete", repair=True)) == {5: "out_of_step", 8: "no_beat"}


@pytest.mark.parametrize(
    ("heart", "disease"),
    [
        *product(["phantom", "real"], [{"delay": "13-16:200"}, {"weaken": "13-16"}]),
        ("real", {"delay": "7-12:200"}),
    ],
    ids=str,
)
def test_a_late_or_weak_wall_is_not_repaired(engine, truth, request, heart, disease):
    stack = truth.cine.frame(0)
    if heart == "real":
        stack = read_stack(request.getfixturevalue("real_data") / "acdc/patient030/patient030_frame01.nii.gz")
    cine = Cine(result_of(engine, stack, frames=16, **disease).cine, stack.affine)
    assert doubts(analysis_of(engine, cine, "complete", repair=True)) == {}
