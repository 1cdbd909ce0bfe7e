import numpy as np
import pytest

from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.methods import control
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache
from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.pipeline.motions import ef_of, least_jacobian, synthesized


@pytest.fixture(scope="module", params=["dilated phantom", "patient007", "patient030"])
def another_beat_with(request, engine):
    if request.param == "dilated phantom":
        stack = make_phantom(size=(112, 112, 10), spacing=(2, 2, 10), lv_radius_mm=36, wall_mm=6).stack
    else:
        patient = read_patient(request.getfixturevalue("real_data") / "acdc" / request.param)
        stack = patient.image(patient.ed)
    cache = Cache()
    return lambda **options: engine.run("synthesize", Inputs(stack), Options(**options), cache=cache)


@pytest.mark.parametrize("ef", [10, 35, 75])
def test_a_given_ef_is_met_within_a_point_with_no_folds(another_beat_with, ef):
    result = another_beat_with(ef=ef, frames=8)
    assert ef_of(result.labels) == pytest.approx(ef, abs=1) and least_jacobian(result) > 0
    assert (result.summary["folded_fraction"], result.summary["ef_source"]) == (0, "user")
    assert "ef_out_of_reach" not in result.summary["warning_codes"]


def test_an_ef_out_of_reach_is_said_so(beat_with, monkeypatch):
    monkeypatch.setattr(control, "_MOST_GAIN", 1.0)
    summary = beat_with(ef=95, frames=2).summary
    assert f"95% cannot be reached on this heart; the nearest, {summary['ef_percent']:.1f}%" in summary["warnings"][0]


@pytest.mark.parametrize("given", [{"ef": 12}, {"ef": 72}, {"rv_ef": 15}, {"rv_ef": 65}, {"ef": 20, "rv_ef": 60}])
def test_either_ventricles_ef_is_met_and_does_not_drag_the_others(beat_with, beating, given):
    labels = beat_with(**given, frames=2).labels
    assert ef_of(labels) == pytest.approx(given.get("ef", beating.summary["ef_percent"]), abs=1)
    assert ef_of(labels, 1) == pytest.approx(given.get("rv_ef", beating.summary["rv_ef_percent"]), abs=1)


def test_a_normal_heart_gets_normal_efs_and_a_dilated_one_a_low_one(engine, beating):
    dilated = make_phantom(size=(112, 112, 10), spacing=(2, 2, 10), lv_radius_mm=38, wall_mm=6)
    assert 50 < beating.summary["ef_percent"] < 70 and 40 < beating.summary["rv_ef_percent"] < 70
    assert synthesized(engine, dilated.stack, Options(frames=2)).summary["ef_percent"] < 40


def test_a_diagnosis_sets_strength_and_timing(beat_with):
    normal, dilated = (beat_with(pathology=group, frames=8) for group in ("NOR", "dcm"))
    assert dilated.summary["ef_percent"] < normal.summary["ef_percent"] - 20
    assert dilated.curves.phase[2] < normal.curves.phase[2] - 0.1
    assert (dilated.summary["pathology"], dilated.summary["pathology_source"]) == ("DCM", "user")


def test_a_guessed_group_has_its_probability_and_is_no_diagnosis(beating):
    summary = beating.summary
    assert summary["pathology_probability"] == max(summary["pathology_probabilities"].values())
    assert "not a diagnosis" in summary["pathology_note"]


def test_seeds_draw_different_beats_and_repeat(engine, heart, beat_with):
    first, *others = (beat_with(seed=seed, frames=6) for seed in range(4))
    again = synthesized(engine, heart.stack, Options(seed=0, frames=6))
    assert np.array_equal(first.cine, again.cine) and np.array_equal(first.labels, again.labels)
    assert np.ptp([result.summary["ef_percent"] for result in (first, *others)]) > 3
    for other in others:
        assert not np.allclose(other.curves.phase, first.curves.phase)
        assert other.summary["ef_source"] == "sampled" and least_jacobian(other) > 0
    assert ef_of(beat_with(seed=1, ef=40, frames=6).labels) == pytest.approx(40, abs=1)
