import numpy as np
import pytest

from PhaseFlowCore.model.config import PhaseConfig, ViewConfig
from PhaseFlowCore.model.phase import closed_phase, contraction
from PhaseFlowCore.model.prior import MEASURES
from PhaseFlowCore.training.cycles import slice_phases
from PhaseFlowCore.training.motion_samples import key_frames
from PhaseFlowCore.training.phase_stage import example_phases, fit_templates
from PhaseFlowCore.training.prior_stage import fit_prior

CLOSED = PhaseConfig("closed", "mean_curve")
GROUP_EFS = np.array([60, 20, 68, 33, 54])


def population(seed, count):
    """Heavy-tailed EFs, so that normal quantiles alone would be wrong."""
    random, groups = np.random.default_rng(seed), np.arange(count) % 5
    at_ed = 0.35 * np.eye(5, len(MEASURES))[groups] + random.normal(0, 0.1, (count, len(MEASURES)))
    efs = GROUP_EFS[groups] + 4 * random.standard_t(3, count)
    return np.stack([at_ed, at_ed - 0.5], 1), np.stack([efs, efs], 1), groups


def test_the_prior_finds_the_groups_and_its_interval_covers_new_patients():
    prior = fit_prior(*population(0, 300))
    measures, efs, groups = population(1, 1000)
    assert np.mean([prior.group_probabilities(m[0]).argmax() for m in measures] == groups) > 0.93
    for tail, given in zip(prior.interval_tails, ([None] * len(groups), groups), strict=True):
        low, high = np.array([prior.forecast(m[0], g).interval(tail) for m, g in zip(measures, given, strict=True)]).T
        assert np.mean((low <= efs[:, 0]) & (efs[:, 0] <= high)) == pytest.approx(0.9, abs=0.04)
    assert np.mean([prior.resemblance(m[1], 1).argmax() for m in measures] == groups) > 0.93


def test_unknown_measures_are_left_out():
    prior, measures = fit_prior(*population(0, 100)), population(1, 5)[0][:, 0]
    measures[:, 5:] = np.nan
    assert [prior.group_probabilities(m).argmax() for m in measures] == [0, 1, 2, 3, 4]
    assert [prior.forecast(m, None).mean for m in measures] == pytest.approx(GROUP_EFS, abs=6)


def beat(es, frames=30):
    return 100 - 50 * np.interp(np.arange(frames), [0, es, frames], [0, 1, 0])


def test_each_group_gets_its_own_timing_and_an_unseen_group_everybodys():
    examples = np.array([example_phases(beat(es), CLOSED) for es in (9, 9, 15)])
    es_times = contraction(fit_templates(examples, np.array([0, 0, 1]), CLOSED).phases).argmax(1) / 60
    assert es_times[:2] == pytest.approx([0.3, 0.5], abs=0.02)
    assert 0.3 <= es_times[2] < 0.5


def test_a_slice_with_almost_no_lv_takes_the_hearts_phase():
    areas = np.stack([beat(10), np.zeros(30), np.arange(30) % 2])
    phases = slice_phases(areas, 10, CLOSED)
    assert phases[1] == pytest.approx(phases[2])
    assert phases[1] == pytest.approx(phases[0], abs=0.1)


def test_key_frames_hold_ed_and_es_and_invent_nothing_for_a_pair():
    config = ViewConfig(2.0, 96, 6, "phase")
    assert key_frames(closed_phase(beat(9), 9), 9, config)[0].tolist() == [0, 3, 6, 9, 16, 23]
    frames, phases = key_frames(np.array([0, np.pi]), 1, config)
    assert frames.tolist() == [0, -1, -1, 1, -1, -1]
    assert phases == pytest.approx(np.arange(6) * np.pi / 3)
