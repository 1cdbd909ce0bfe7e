"""The fits of the calibration stage, on made-up patients whose truth is known, and the shipped ranges."""

import json
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.methods.folder import SHIPPED_MODEL
from PhaseFlowCore.quality.contours import FEATURES
from PhaseFlowCore.training.calibration import (
    Outcome,
    WallMotion,
    fit_normal_ranges,
    fit_quality,
    observe,
    train_calibration,
)
from PhaseFlowCore.training.run import Run

LARGE = np.array([10, 15])


def outcomes(count, seed, other_reviews=0.0):
    """Only the second feature tells of the error."""
    random = np.random.default_rng(seed)
    features = random.lognormal(0, 0.9, (count, 2, len(FEATURES)))
    features[..., 0] = 1
    errors = random.laplace(0, 1 + features[..., 1] * [1, 2])
    return [Outcome(*own, random.random() < other_reviews, True, False) for own in zip(features, errors, strict=True)]


def walls(count, seed):
    """Every other heart is normal. The rest have four akinetic segments."""
    random, made = np.random.default_rng(seed), []
    for is_normal in np.arange(count) % 2 == 0:
        true = random.normal(60, 15, 16) * ((np.arange(16) > 3) | is_normal)
        made.append(WallMotion(-true / 3 + random.normal(0, 5, 16), true + random.normal(0, 10, 16), true, is_normal))
    return made


@pytest.mark.parametrize("other_reviews", [0, 0.08])
def test_the_quality_fit_finds_the_telling_feature_and_keeps_needless_reviews_rare(other_reviews):
    model = fit_quality(outcomes(3000, 0, other_reviews))
    assert model.weights[:, 1] == pytest.approx([1, 2], rel=0.15)
    assert 0 <= model.weights[:, 2:].min() <= model.weights[:, 2:].max() < 0.15
    features, errors, has_other, *_ = map(np.array, zip(*outcomes(3000, 1, other_reviews), strict=True))
    is_flagged = (model.expected_errors(features) > model.limits).any(1) | has_other
    is_large = (np.abs(errors) > LARGE).any(1)
    assert 0.1 < is_flagged[~is_large].mean() < 1 / 6
    assert is_flagged[is_large].mean() > 0.4


def test_patients_that_the_segmenter_is_too_sure_of_do_not_lower_the_limits():
    new = outcomes(1500, 0)
    seen = [one._replace(features=0.6 * one.features, errors=0.6 * one.errors, is_seen=True) for one in new]
    assert fit_quality(seen + new[:300]).limits == pytest.approx(fit_quality(new).limits, rel=0.1)


def test_the_ranges_mark_akinetic_segments_and_few_normal_ones(engine):
    ranges = fit_normal_ranges(walls(80, 0), engine.model.calibration.normal)
    strain, thickening, true, is_normal = map(np.array, zip(*walls(200, 1), strict=True))
    is_marked = (strain > ranges.strain[1]) | (thickening < ranges.thickening)
    assert is_marked[true < 10].mean() > 0.95
    assert is_marked[is_normal].mean() < 0.1


def test_no_range_includes_lengthening_or_akinesia(engine):
    weak = [wall._replace(strain=wall.strain / 3 + 5, thickening=wall.thickening - 45) for wall in walls(80, 0)]
    shipped = engine.model.calibration.normal
    for ranges in (shipped, fit_normal_ranges(weak, shipped)):
        assert (ranges.strain[0] <= ranges.strain[1]).all()
        assert (ranges.strain[1] < 0).all()
        assert (ranges.thickening >= 10).all()


def test_too_few_patients_keep_the_shipped_calibration(engine):
    shipped = engine.model.calibration.normal
    assert fit_normal_ranges(walls(20, 0), shipped) is shipped
    patients = [SimpleNamespace(disease="NOR", model_labelled=False)] * 5
    content = train_calibration(Mock(reference_patients=patients, fallback=partial(Run.fallback, Mock(source=None))))
    assert json.loads(content) == json.loads((SHIPPED_MODEL / "calibration.json").read_bytes())


def test_a_real_patient_gives_a_clean_and_a_more_doubtful_outcome(engine, real_data):
    (clean, spoiled), wall = observe(
        engine, read_patient(real_data / "acdc" / "patient080"), np.random.default_rng(0), is_seen=False
    )
    assert (np.abs(clean.errors) < LARGE).all()
    assert spoiled.features[:, 1].sum() > clean.features[:, 1].sum()
    assert wall.is_normal
    assert np.nanmedian(wall.thickening) == pytest.approx(np.nanmedian(wall.expert_thickening), rel=0.5)
