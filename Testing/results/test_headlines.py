import numpy as np
import pytest

from PhaseFlowCore.results.headlines import headlines, image_lines, remarks
from PhaseFlowCore.results.origins import origin_of
from PhaseFlowCore.results.summary import measurements_by_source
from Testing.results.known_results import gap, known_result

ES = {"origin": "acquired", "input": "es", "labels": "model"}


def notes(result):
    return {line.name: line.note for line in headlines(result.summary)}


def test_each_value_says_what_it_rests_on():
    expected = {"LV EF": "predicted; 90% interval 40 to 70", "RV EF": "predicted", "LV EDV": "measured"}
    assert notes(known_result(summary={"ef_interval": [40.2, 70]})).items() >= expected.items()
    expected = {"LV EF": "partly predicted", "LV EDV": "measured"}
    assert notes(known_result("complete", [((1, 2), gap("complete"))])).items() >= expected.items()
    assert set(notes(known_result("measure")).values()) == {"measured"}


def test_an_ef_that_the_user_set_is_shown_as_such():
    lv, rv = headlines(known_result(ef=45, rv_ef=90, summary={"ef_percent": 45.2}).summary)[:2]
    assert (lv.note, lv.basis, rv.note) == ("set by you", "set by you", "set by you; 90 was not reached")


def test_an_ef_that_was_only_met_is_never_called_measured():
    of_cine = {"ef_source": "measured", "measured_figures": {"ef_percent": 50.0, "edv_ml": 99.0}}
    result = known_result(ef="measured", summary=of_cine)
    assert (notes(result)["LV EF"], notes(result)["Cine's own"]) == ("set to the cine's own", "measured LV EF")
    assert measurements_by_source(result.summary)[0].items() >= of_cine["measured_figures"].items()
    assert not any("measured" in note for note in notes(known_result(synthetic_input=True, summary=of_cine)).values())


@pytest.mark.parametrize(
    ("source", "role", "expected"),
    [
        ("predicted", "sets nothing, and is", []),
        ("predicted", "is a motion prior,", ["dilated cardiomyopathy. It is a guess (over 99%), not a diagnosis."]),
        ("user", "", ["dilated cardiomyopathy, as given."]),
    ],
)
def test_a_disease_group_is_shown_only_if_it_was_given_or_sets_the_motion(source, role, expected):
    group = {"pathology": "DCM", "pathology_source": source, "pathology_probability": 1.0}
    summary = known_result(summary=group | {"pathology_note": f"A guessed group {role} not a diagnosis."}).summary
    assert remarks(summary) == [f"Motion prior: {text}" for text in expected]


def test_a_mask_is_mentioned():
    assert remarks(known_result(cells=[((0, 0), {"labels": "user"})]).summary) == ["Your mask was used."]


def test_images_are_listed_as_users_type_them():
    cells = [(np.s_[3:, [0, 1, 2, 4]], gap("measure", "blank")), ((0, 0), {"suspect": "no_beat"})]
    summary = known_result("measure", cells).summary
    assert image_lines(summary, "discarded") == ["slices 3-4, frames 0-2, 4: blank"]
    assert image_lines(summary, "suspect") == ["slice 0, frame 0: no motion"]


@pytest.mark.parametrize(
    ("job", "cells", "mark", "basis", "notice"),
    [
        ("synthesize", [], "SYNTHETIC", "from one end-diastolic stack", "Regional wall motion is invented"),
        ("synthesize", [(np.s_[:, 2], ES)], "SYNTHETIC", "between ED and ES", "The frames between ED and ES are"),
        ("complete", [], "MEASURED", "every image acquired", "by a model"),
        ("complete", [((1, 2), gap("complete"))], "PARTLY SYNTHETIC", "24 of 25 images acquired, 1 filled", "filled"),
        ("complete", [(1, {"origin": "repaired"})], "PARTLY SYNTHETIC", "5 repaired", "not as acquired"),
        ("measure", [((1, 2), gap("measure", "named"))], "PARTLY MEASURED", "1 excluded", "contours are predicted"),
        ("measure", [(1, {"origin": "interpolated"})], "PARTLY SYNTHETIC", "5 interpolated", "not as acquired"),
        ("measure", [(np.s_[:], {"origin": "resorted"})], "MEASURED", "sorted into one beat", "by a model"),
        ("measure", [((1, 2), {"labels": "user"})], "MEASURED", "every image acquired", "your own contours"),
    ],
)
def test_the_header_follows_the_record(job, cells, mark, basis, notice):
    origin = origin_of(job, known_result(job, cells).record)
    assert origin.mark == f"{mark} - research only" and origin.basis.endswith(basis) and notice in origin.notice
    assert origin.is_synthetic == ("SYNTHETIC" in mark)
