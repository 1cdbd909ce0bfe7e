import numpy as np
import pytest

from PhaseFlowCore.cohorts.acdc import read_patient
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.motion.slicewise import deformation
from PhaseFlowCore.options import Options


@pytest.fixture(scope="module", params=["dilated phantom", "patient007", "patient030"])
def stack(request):
    if request.param == "dilated phantom":
        return make_phantom(size=(112, 112, 10), spacing=(2, 2, 10), lv_radius_mm=36, wall_mm=6).stack
    patient = read_patient(request.getfixturevalue("real_data") / "acdc" / request.param)
    return patient.image(patient.ed)


@pytest.mark.parametrize("ef", [10, 35, 75])
def test_a_given_ef_is_met_within_a_point_with_no_folds(engine, stack, ef):
    result = engine.synthesize(stack, Options(ef=ef, frames=8))
    lv = (result.labels == 3).sum((0, 1, 2))
    assert 100 * (1 - lv.min() / lv[0]) == pytest.approx(ef, abs=1)
    assert (result.summary["folded_fraction"], result.summary["ef_source"]) == (0, "user")
    assert not any("cannot be reached" in warning for warning in result.summary["warnings"])


def test_an_ef_out_of_reach_is_said_so(engine, heart, monkeypatch):
    monkeypatch.setattr(deformation, "_MOST_GAIN", 1.0)
    summary = engine.synthesize(heart.stack, Options(ef=95, frames=2)).summary
    assert f"95% cannot be reached on this heart; the nearest, {summary['ef_percent']:.1f}%" in summary["warnings"][0]


def test_a_weak_lv_does_not_stall_the_rv(engine, heart, beating):
    weak = engine.synthesize(heart.stack, Options(ef=12, frames=2))
    assert np.ptp(weak.curves.rv) > 0.6 * np.ptp(beating.curves.rv)


def test_a_diagnosis_sets_strength_and_timing(engine, heart):
    normal, dilated = (engine.synthesize(heart.stack, Options(pathology=group)) for group in ("NOR", "dcm"))
    assert dilated.summary["ef_percent"] < normal.summary["ef_percent"] - 20
    assert dilated.summary["es_frame"] > normal.summary["es_frame"]
    assert (dilated.summary["pathology"], dilated.summary["pathology_source"]) == ("DCM", "user")


def test_a_guessed_group_has_its_probability_and_is_no_diagnosis(beating):
    summary = beating.summary
    assert summary["pathology_probability"] == max(summary["pathology_probabilities"].values())
    assert "not a diagnosis" in summary["pathology_note"]


def test_seeds_draw_different_beats_and_repeat(engine, heart):
    first, again, *others = (engine.synthesize(heart.stack, Options(seed=seed, frames=6)) for seed in (0, 0, 1, 2, 3))
    assert np.array_equal(first.cine, again.cine) and np.array_equal(first.labels, again.labels)
    assert np.ptp([result.summary["ef_percent"] for result in (first, *others)]) > 3
    for other in others:
        assert not np.allclose(other.curves.phase, first.curves.phase)
        assert (other.summary["ef_source"], other.summary["folded_fraction"]) == ("sampled", 0)
    assert engine.synthesize(heart.stack, Options(seed=1, ef=40, frames=6)).summary["ef_percent"] == pytest.approx(
        40, abs=1
    )
