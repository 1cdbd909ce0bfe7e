"""`synthesize` with an ES stack, or from one stack that is not ED."""

from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore import InputError
from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.study.labels import dice
from Testing.pipeline.motions import ef_of, least_jacobian, synthesized, unexplained

SMALL = {"size": (96, 96, 10), "spacing": (2, 2, 10)}


@pytest.fixture(scope="module")
def weak():
    """A heart of normal shape that ejects little, which ED alone cannot tell. Its ES is frame 2."""
    return make_phantom_cine(frames=5, contraction=0.5, **SMALL)


@pytest.fixture(scope="module")
def through_es(engine, weak):
    inputs = Inputs(weak.cine.frame(0), es=weak.cine.frame(2))
    cache = Cache()
    return lambda **options: engine.run("synthesize", inputs, Options(**options), cache=cache)


@pytest.fixture(scope="module")
def paired(through_es):
    return through_es(frames=12)


def test_both_stacks_are_frames_bit_for_bit_and_only_they_are_called_real(paired, weak):
    real = [0, paired.summary["es_frame"]]
    assert np.array_equal(paired.cine[..., real], weak.cine.voxels[..., [0, 2]])
    assert np.flatnonzero(paired.is_real.any(0)).tolist() == real and paired.is_real[:, real].all()


def test_the_ef_is_then_measured_and_the_hearts_own(paired, weak):
    summary = paired.summary
    assert summary["ef_percent"] == pytest.approx(ef_of(weak.labels), abs=5)
    assert summary["ef_percent"] == pytest.approx(ef_of(paired.labels), abs=1e-3)
    assert (summary["ef_source"], summary["ef_interval"], summary["warnings"]) == ("measured", None, [])
    assert (summary["sources"]["rv_ef_percent"], paired.timing_source) == ("measured", "predicted")


def test_the_field_is_the_hearts_own_and_never_folds(paired):
    assert unexplained(paired, paired.summary["es_frame"]) < 0.5 and least_jacobian(paired) > 0


def test_the_frames_between_move_and_do_not_fade(paired):
    es, lv = paired.summary["es_frame"], paired.curves.lv
    frame = int(np.abs(lv[:es] - (lv[0] + lv[es]) / 2).argmin())
    share = (lv[0] - lv[frame]) / (lv[0] - lv[es])
    truth, cine = make_phantom(contraction=0.5 * share, **SMALL), paired.cine.astype(float)
    faded = (1 - share) * cine[..., 0] + share * cine[..., es]
    ours, theirs = (
        np.square(image - truth.stack.voxels)[truth.labels > 0].mean() for image in (cine[..., frame], faded)
    )
    assert 0.2 < share < 0.8 and ours < 0.8 * theirs


def test_nothing_pops_on_the_way_into_or_out_of_a_real_frame(paired):
    steps = np.abs(paired.cine.astype(float) - np.roll(paired.cine, 1, 3)).mean((0, 1, 2))
    es = paired.summary["es_frame"]
    assert steps[[0, 1, es, es + 1]].max() < 1.2 * np.delete(steps, [0, 1, es, es + 1]).max()


def test_stacks_in_the_wrong_order_give_the_same_beat_and_a_warning(engine, weak, paired):
    swapped = synthesized(engine, weak.cine.frame(2), Options(frames=12), es=weak.cine.frame(0))
    assert np.array_equal(swapped.cine, paired.cine) and swapped.summary["warning_codes"] == ["stacks_swapped"]


def test_an_es_stack_of_another_heart_or_phase_is_refused(engine, weak):
    ed, es = weak.cine.frame(0), weak.cine.frame(2)
    for other, cause in (
        (replace(es, voxels=make_phantom(seed=5, contraction=1, **SMALL).stack.voxels[:, ::-1]), "two hearts"),
        (ed, "one phase were given twice"),
    ):
        with pytest.raises(InputError, match=cause):
            synthesized(engine, ed, Options(frames=2), es=other)


@pytest.mark.parametrize("option", [{"ef": 40}, {"rv_ef": 40}, {"phase": "es"}, {"weaken": "LAD"}])
def test_what_the_es_stack_settles_cannot_be_asked_for_too(through_es, option):
    with pytest.raises(InputError, match="The real ES stack settles"):
        through_es(**option)


def test_a_cines_own_ef_is_taken_on_request_and_a_prediction_far_from_it_is_warned_of(engine, weak, beat_with):
    inputs = Inputs(weak.cine)
    cache = Cache()
    plain, own = (engine.run("synthesize", inputs, Options(ef=ef), cache=cache) for ef in (None, "measured"))
    assert plain.summary["warning_codes"] == ["ef_far_from_measured"]
    assert ef_of(own.labels) == pytest.approx(own.summary["measured_ef_percent"], abs=1)
    assert ef_of(own.labels) == pytest.approx(ef_of(weak.labels), abs=5) and not own.is_real[:, 1:].any()
    with pytest.raises(InputError, match="One stack has no EF to measure"):
        beat_with(ef="measured")


@pytest.mark.parametrize(("phase", "contraction", "frames"), [("es", 1, [3, 4, 5]), (0.2, 0.55, [2])])
def test_a_stack_of_another_phase_is_opened_to_ed(engine, weak, phase, contraction, frames):
    stack = make_phantom(contraction=contraction, **SMALL).stack
    result = synthesized(engine, stack, Options(phase=phase, frames=10, ef=60))
    summary, own = result.summary, result.summary["input_frame"]
    assert own in frames and np.array_equal(result.cine[..., own], stack.voxels)
    assert np.flatnonzero(result.is_real.any(0)).tolist() == [own] and (own == summary["es_frame"]) == (phase == "es")
    assert dice(result.labels[..., 0] == 3, weak.labels[..., 0] == 3) > 0.8
    assert ef_of(result.labels) == pytest.approx(60, abs=1) and result.curves.lv.argmax() == 0
    assert summary["sources"]["edv_ml"] == "predicted"
    assert summary["sources"]["esv_ml"] == ("measured" if phase == "es" else "predicted")
    assert unexplained(result, own) < 0.25 and least_jacobian(result) > 0, "the field still starts from ED"


def test_one_stack_has_no_es_frame_to_choose(beat_with):
    with pytest.raises(InputError, match="give --phase es"):
        beat_with(es_frame=0)


def test_a_trigger_time_states_the_phase_unless_the_user_does(engine):
    inputs = Inputs(replace(make_phantom(contraction=0.55, **SMALL).stack, trigger_ms=160, heart_rate=75))
    cache = Cache()
    stated, overruled = (
        engine.run("synthesize", inputs, Options(frames=5, phase=phase), cache=cache).summary for phase in (None, 0)
    )
    assert (stated["input_frame"], stated["warning_codes"]) == (1, ["phase_from_trigger_time"])
    assert overruled["input_frame"] == 0 and "phase_from_trigger_time" not in overruled["warning_codes"]
