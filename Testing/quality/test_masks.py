"""A user's own labels, as they come."""

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore import NoHeartError
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.pipeline.engine import Cache
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.quality.jobs import codes_for, result_of, summary_of
from Testing.quality.spoilers import lv_slices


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
    values = summary["measured_figures"] or summary
    assert (values["edv_ml"], values["esv_ml"]) == pytest.approx(volumes[[0, 2]], abs=0.1)
    assert summary["warnings"] == []


def test_a_3d_mask_goes_to_the_frame_that_it_was_drawn_on(engine, beat, volumes):
    result = result_of(engine, beat.cine, "complete", mask=beat.labels[..., 2])
    np.testing.assert_array_equal(result.labels[..., 2], beat.labels[..., 2])
    assert "mask_not_at_ed" in result.summary["warning_codes"]
    assert result.summary["edv_ml"] == pytest.approx(volumes[0], rel=0.08)


def ef_of(mask, ventricle, ed=0, es=2):
    return 100 * (1 - np.count_nonzero(mask[..., es] == ventricle) / np.count_nonzero(mask[..., ed] == ventricle))


def grown(labels, label, into):
    """The structure is a pixel wider in every slice, as another reader might draw it."""
    rim = ndimage.binary_dilation(labels == label, np.ones((3, 3, 1))) & (labels == into)
    return np.where(rim, label, labels).astype(np.uint8)


@pytest.mark.parametrize("is_pair", [False, True])
def test_a_mask_with_no_epicardium_at_es_keeps_its_es_outlines(engine, beat, ed, is_pair):
    mask, es = np.zeros_like(beat.labels), grown(beat.labels[..., 2], RV, 0)
    mask[..., 0], mask[..., 2] = beat.labels[..., 0], es * (es != MYOCARDIUM)
    if is_pair:
        result = result_of(engine, ed, "measure", mask=mask[..., [0, 2]], es=beat.cine.frame(2))
    else:
        result = result_of(engine, beat.cine, "measure", mask=mask)
    summary, at_es = result.summary, result.labels[..., result.summary["es_frame"]]
    assert summary["ef_percent"] == pytest.approx(ef_of(mask, LV), abs=0.06)
    assert summary["rv_ef_percent"] == pytest.approx(ef_of(mask, RV), abs=0.06)
    np.testing.assert_array_equal(at_es * (at_es != MYOCARDIUM), mask[..., 2])
    assert dice(at_es == MYOCARDIUM, es == MYOCARDIUM) > 0.8
    assert summary["warnings"] == [] and summary["labels_source"] == "user"


@pytest.mark.parametrize("job", ["synthesize", "complete", "measure"])
def test_what_was_drawn_is_kept_to_the_voxel(engine, beat, labels, job):
    """The model's own labels would have lost the island and the hole, and had a wall in every slice."""
    mask, (first, second) = grown(labels, LV, MYOCARDIUM), lv_slices(labels)[[2, 4]]
    x, y = np.argwhere(labels[..., first] == LV).mean(0).astype(int)
    mask[x, y, first], mask[3:5, 3:5, first] = MYOCARDIUM, RV
    mask[..., second][mask[..., second] == MYOCARDIUM] = 0
    result = result_of(engine, beat.cine, job, mask=mask)
    np.testing.assert_array_equal(result.labels[..., 0], mask)
    assert set(result.record["labels"][:, 0]) == {"user"}


def test_one_mask_moves_the_outlines_of_every_frame_so_that_the_ef_has_no_step(engine, beat):
    own = result_of(engine, beat.cine, "measure")
    result = result_of(engine, beat.cine, "measure", mask=grown(own.labels[..., 0], LV, MYOCARDIUM))
    wider = np.stack([grown(own.labels[..., frame], LV, MYOCARDIUM) for frame in range(5)], 3)
    assert result.curves.lv == pytest.approx((wider == LV).sum((0, 1, 2)) * beat.cine.voxel_volume_ml, rel=0.06)


def test_ed_and_es_that_were_edited_in_a_results_labels_stay_ed_and_es(engine):
    """Both edits make a neighbouring frame the more extreme one."""
    cine = make_phantom_cine(frames=10, size=(80, 84, 10), spacing=(2.2, 2.2, 10)).cine
    first = result_of(engine, cine, "measure", cache=(cache := Cache()))
    ed, es, mask = first.summary["ed_frame"], first.summary["es_frame"], first.labels.copy()
    mask[..., ed], mask[..., es] = grown(mask[..., ed], MYOCARDIUM, LV), grown(mask[..., es], LV, MYOCARDIUM)
    sizes = (mask == LV).sum((0, 1, 2))
    assert sizes.argmax() != ed and sizes.argmin() != es
    result = result_of(engine, cine, "measure", mask=mask, cache=cache)
    assert (result.summary["ed_frame"], result.summary["es_frame"]) == (ed, es)
    assert result.summary["ef_percent"] == pytest.approx(ef_of(mask, LV, ed, es), abs=0.06)
    np.testing.assert_array_equal(result.labels[..., [ed, es]], mask[..., [ed, es]])


def test_a_cine_whose_mask_has_no_rv_reports_none_in_any_frame(engine, beat, labels, volumes):
    result = result_of(engine, beat.cine, "measure", mask=labels * (labels != RV))
    assert result.summary["rv_ef_percent"] is None and not (result.labels == RV).any()
    assert result.summary["edv_ml"] == pytest.approx(volumes[0], abs=0.1) and result.summary["warnings"] == []


@pytest.mark.parametrize("job", ["synthesize", "complete", "measure"])
def test_a_mask_rescues_a_cine_whose_heart_is_missed(engine, beat, labels, volumes, monkeypatch, job):
    predict = HeartSegmenter._predict

    def blind(*given):
        return tuple(0 * output for output in predict(*given))

    monkeypatch.setattr(HeartSegmenter, "_predict", blind)
    with pytest.raises(NoHeartError, match="--mask"):
        result_of(engine, beat.cine, job)
    result = result_of(engine, beat.cine, job, mask=labels)
    values = result.summary["measured_figures"] or result.summary
    np.testing.assert_array_equal(result.labels[..., 0], labels)
    assert values["ef_percent"] == pytest.approx(ef_of(beat.labels, LV), abs=10)
