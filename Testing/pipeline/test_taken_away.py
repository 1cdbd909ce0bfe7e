"""Each part that the manual credits is taken out of the shipped model, and what it is credited with goes too."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from PhaseFlowCore.anatomy.sectors import sector_fractions
from PhaseFlowCore.methods.pooled import Rhythm
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache, Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.pipeline.motions import ef_of, in_voxels

GIVEN = {"ef": 55, "rv_ef": 50, "frames": 2}


@pytest.fixture
def changed(engine, heart):
    """As `beat_with`, once a copy of the model's flow has had `change` made to it."""

    def with_change(change):
        with torch.inference_mode():
            change(flow := deepcopy(engine.model.method.flow))
        other, cache = Engine(replace(engine.model, method=replace(engine.model.method, flow=flow))), Cache()
        return lambda **options: other.run("synthesize", Inputs(heart.stack), Options(**options), cache=cache)

    return with_change


def test_without_the_flow_all_seeds_of_one_ef_give_one_shape(beat_with, changed, engine, heart, cache):
    stack = engine.analyse("synthesize", Inputs(heart.stack), Options(), cache=cache).stack

    def variety(beats):
        at_es = [stack.layout.to_slices(beats(seed=seed, **GIVEN).labels[..., 1]) for seed in range(3)]
        return np.nanmean(np.std([sector_fractions(stack.anatomy, labels) for labels in at_es], 0))

    without = changed(lambda flow: setattr(flow, "refiner", None))
    assert variety(beat_with) > 0.03 > 0.003 > variety(without)
    assert np.array_equal(without(**GIVEN).cine, beat_with(**GIVEN).cine), "one step needs no path"


def test_the_draws_owe_their_shape_to_what_the_flow_has_learned(beat_with, changed):
    def unlearn(flow):
        for weights in flow.refiner.parameters():
            weights.zero_()

    likeliest = beat_with(**GIVEN).displacement.vectors
    learned, noise = (
        beats(seed=0, **GIVEN).displacement.vectors - likeliest for beats in (beat_with, changed(unlearn))
    )
    assert np.linalg.norm(learned - noise) > 0.3 * np.linalg.norm(learned)


def test_without_motion_through_the_plane_the_base_stays_and_the_slices_must_squeeze_harder(beat_with, changed, heart):
    ours, flat = beat_with(**GIVEN), changed(lambda flow: setattr(flow, "through_plane", False))(**GIVEN)
    assert np.abs(in_voxels(flat)[..., 2]).max() < 1e-4
    basal = np.flatnonzero((heart.labels == 3).any((0, 1)))[:3]
    descent = ours.fields()[:, :, basal, 1][heart.labels[:, :, basal] == 2] @ heart.stack.affine[:3, 2] / 10
    assert 1 < descent.mean() < 20, "millimetres towards the apex"
    assert ef_of(ours.labels) == pytest.approx(ef_of(flat.labels), abs=1)
    left, flat_left = (np.isin(beat.labels[:, :, 3:6, 1], (1, 3)).sum() for beat in (ours, flat))
    assert left > 1.05 * flat_left, "of both cavities, in the middle slices"


def test_without_the_rhythm_systole_would_shrink_with_the_cycle(engine, heart, cache, monkeypatch):
    def systoles_s():
        slow, fast = (
            engine.run("synthesize", Inputs(heart.stack), Options(heart_rate=rate, frames=24), cache=cache)
            for rate in (40, 120)
        )
        return [beat.curves.time_s[beat.summary["es_frame"]] for beat in (slow, fast)]

    slow, fast = systoles_s()
    assert 0.45 > slow > fast > 0.22 and slow < 1.8 * fast
    usual = Rhythm._usual
    monkeypatch.setattr(Rhythm, "_usual", lambda self, rate, ef: usual(self, None, ef))
    slow, fast = systoles_s()
    assert slow == pytest.approx(3 * fast)
