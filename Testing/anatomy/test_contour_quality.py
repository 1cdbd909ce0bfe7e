"""The calls for review on doubtful contours and on artefacts."""

from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.segmentation import Evidence
from PhaseFlowCore.quality import contours
from PhaseFlowCore.quality.contours import artefact_notices, contour_quality
from PhaseFlowCore.vocabulary import LV, RV
from Testing.anatomy.artefacts import ARTEFACTS, dark_band, device_void

NAMES = {
    "device_void": "signal void",
    "dark_band": "dark band",
    "wrap_around": None,  # it is labelled through, and seldom recognised
    "contrast_agent": "contrast agent",
    "heavy_noise": "heavy noise",
}


@pytest.fixture(scope="module")
def clean(analysed, real_pair):
    return analysed(*real_pair.stacks)


def judged(engine, study, shows_rv=True):
    return contour_quality(study, engine.model.calibration.quality, shows_rv)


def with_a_doubtful_slice(study, place, cavity):
    """The network is undecided about the whole of the largest slice at ES."""
    index, evidence = int(study.areas[cavity, :, 0].argmax()), study.evidence.copy()
    slice_ml = study.areas[cavity, index, 0] * study.layout.grid.spacing.prod() * study.layout.gap_mm / 1000
    evidence[index, -1, [Evidence.UNCERTAIN.start + place, Evidence.DISAGREEMENT.start + place]] += 2 * slice_ml
    return replace(study, evidence=evidence), int(study.layout.numbers[index])


def artefacts_in(study):
    return artefact_notices(study, LabelledStack.of(study, study.keys.ed))


def test_a_clean_heart_expects_small_errors_and_gets_no_review(clean):
    assert [notice.code for notice in clean.notices if notice.severity == "review"] == []
    assert 1 < clean.expected_ef_errors["lv"] < clean.expected_ef_errors["rv"] < 8


@pytest.mark.parametrize(
    ("place", "cavity", "code"), [(0, LV, "lv_contours_doubtful"), (1, RV, "rv_contours_doubtful")]
)
def test_doubt_names_its_ventricle_slice_and_frame(engine, clean, place, cavity, code):
    study, number = with_a_doubtful_slice(clean.study, place, cavity)
    (notice,) = judged(engine, study)[1]
    assert (notice.code, notice.slices, notice.frames) == (code, (number,), (1,))
    assert f"slice {number}, frame 1" in notice.message


def test_what_the_user_drew_is_not_judged(engine, clean):
    study, _ = with_a_doubtful_slice(clean.study, 1, RV)
    assert judged(engine, replace(study, record=study.record.updated(labels="user"))) == ({}, [])
    errors, notices = judged(engine, study, shows_rv=False)
    assert (list(errors), notices) == (["lv"], [])


def test_one_stack_is_judged_but_has_no_ef_error(engine, analysed, real_pair):
    study = analysed(real_pair.stacks[0]).study
    assert judged(engine, study) == ({}, [])
    errors, (notice,) = judged(engine, with_a_doubtful_slice(study, 0, LV)[0])
    assert errors == {}
    assert "volume may be wrong" in notice.message


@pytest.mark.parametrize("form", ARTEFACTS)
def test_an_artefact_is_named_and_the_ed_volume_holds(analysed, real_pair, clean, form):
    analysis = analysed(*form(real_pair).stacks)
    if name := NAMES[form.__name__]:
        assert name in " ".join(notice.message for notice in analysis.notices)
    assert analysis.study.sizes[LV, 0] == pytest.approx(clean.study.sizes[LV, 0], rel=0.1)


def test_the_greys_alone_show_a_band_and_the_network_alone_a_void(analysed, real_pair, monkeypatch):
    banded, voided = (analysed(form(real_pair).stacks[0]).study for form in (dark_band, device_void))
    assert "artefact" in [notice.code for notice in artefacts_in(replace(banded, evidence=0 * banded.evidence))]
    monkeypatch.setattr(contours, "_measured_artefacts", lambda *_: [])
    assert "artefact" in [notice.code for notice in artefacts_in(voided)]
    assert artefacts_in(replace(voided, evidence=0 * voided.evidence)) == []


def test_stroke_volumes_that_disagree_raise_the_rv_s_expected_error(engine, clean):
    labels = clean.study.labels.copy()
    labels[:, 1] = np.where(labels[:, 0] == LV, LV, labels[:, 1])  # the LV now ejects nothing
    assert judged(engine, replace(clean.study, labels=labels))[0]["rv"] > clean.expected_ef_errors["rv"] + 1
