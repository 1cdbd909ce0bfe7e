"""A user's own labels, as they come."""

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import NoHeartError
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.heart.jobs import codes_for, result_of, summary_of
from Testing.heart.spoilers import lv_slices


@pytest.fixture(scope="module")
def clean(engine, ed, labels):
    return summary_of(engine, ed, mask=labels)


@pytest.fixture(scope="module")
def volumes(beat):
    return (beat.labels == LV).sum((0, 1, 2)) * beat.cine.voxel_volume_ml


def test_a_whole_mask_gives_its_own_volume_and_no_warning(clean, volumes):
    assert clean["warnings"] == [] and clean["edv_ml"] == pytest.approx(volumes[0], abs=0.1)


def test_a_mask_with_no_rv_predicts_the_same_ef_and_reports_no_rv(engine, ed, labels, clean):
    result = result_of(engine, ed, mask=labels * (labels != RV))
    assert result.summary["ef_percent"] == pytest.approx(clean["ef_percent"], abs=3)
    assert result.summary["rv_ef_percent"] is None and not (result.labels == RV).any()


@pytest.mark.parametrize(("inside", "code"), [(MYOCARDIUM, "mask_scar"), (LV, "mask_papillary")])
def test_a_third_label_within_the_lv_is_no_rv(engine, ed, labels, clean, inside, code):
    region = labels == inside
    region = ndimage.binary_erosion(region, np.ones((5, 5, 1))) if inside == LV else region
    region[: np.flatnonzero(region.any((1, 2)))[-5]] = False
    summary = summary_of(engine, ed, mask=np.where(region, 1, labels * (labels != RV)))
    assert summary["warning_codes"] == [code] and summary["rv_ef_percent"] is None
    assert (summary["edv_ml"], summary["lv_mass_g"]) == (clean["edv_ml"], clean["lv_mass_g"])


def test_a_slice_that_the_mask_skips_is_bridged(engine, ed, labels, clean):
    summary = summary_of(engine, ed, mask=labels * (np.arange(labels.shape[2]) != lv_slices(labels)[2]))
    assert summary["warning_codes"] == ["lv_gap_bridged"]
    assert summary["edv_ml"] == pytest.approx(clean["edv_ml"], rel=0.02)


def test_a_mask_that_stops_short_of_the_base_is_doubted(engine, ed, labels):
    assert "mask_incomplete" in codes_for(
        engine, ed, mask=labels * (np.arange(labels.shape[2]) >= lv_slices(labels)[2])
    )


@pytest.mark.parametrize("frame", [1, 2])
def test_a_stacks_mask_from_another_frame_is_doubted(engine, beat, ed, frame):
    assert "mask_fits_poorly" in codes_for(engine, ed, mask=beat.labels[..., frame])


@pytest.mark.parametrize("job", ["synthesize", "complete"])
def test_a_4d_mask_with_only_ed_and_es_gives_their_volumes(engine, beat, volumes, job):
    summary = summary_of(engine, beat.cine, job, mask=beat.labels * np.array([1, 0, 1, 0, 0], np.uint8))
    figures = summary["measured_figures"] or summary
    assert (figures["edv_ml"], figures["esv_ml"]) == pytest.approx(volumes[[0, 2]], abs=0.1)
    assert summary["warnings"] == []


def test_a_3d_mask_goes_to_the_frame_that_it_was_drawn_on(engine, beat, volumes):
    result = result_of(engine, beat.cine, "complete", mask=beat.labels[..., 2])
    np.testing.assert_array_equal(result.labels[..., 2], beat.labels[..., 2])
    assert "mask_not_at_ed" in result.summary["warning_codes"]
    assert result.summary["edv_ml"] == pytest.approx(volumes[0], rel=0.08)


@pytest.mark.parametrize("job", ["synthesize", "complete"])
def test_a_mask_rescues_a_cine_whose_heart_is_missed(engine, beat, labels, volumes, monkeypatch, job):
    def blind(network, images, *, mirror):
        return images.new_zeros((len(images), 3, *images.shape[2:]))

    monkeypatch.setattr("PhaseFlowCore.heart.segmenting.HeartSegmenter._masks", staticmethod(blind))
    with pytest.raises(NoHeartError):
        result_of(engine, beat.cine, job)
    summary = summary_of(engine, beat.cine, job, mask=labels)
    figures = summary["measured_figures"] or summary
    assert figures["edv_ml"] == pytest.approx(volumes[0], abs=0.1)
    assert figures["ef_percent"] == pytest.approx(100 * (1 - volumes[2] / volumes[0]), abs=10)
