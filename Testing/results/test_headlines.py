import pytest

from PhaseFlowCore.figures.headlines import discards, main_figures, remarks
from Testing.cli.stand_in import known_cine, known_result


def notes(result):
    return {figure.name: figure.note for figure in main_figures(result.summary)}


def test_each_figure_says_what_it_rests_on():
    assert (
        notes(known_result(ef_interval=[40.2, 70])).items()
        >= {"LV EF": "predicted; 90% interval 40 to 70", "RV EF": "predicted", "LV EDV": "measured"}.items()
    )
    assert (
        notes(known_cine("complete", [(1, 2)])).items()
        >= {"LV EF": "rests on filled images", "LV EDV": "measured"}.items()
    )
    assert set(notes(known_cine("measure")).values()) == {"measured"}


def test_an_ef_that_was_only_met_is_never_called_measured():
    result = known_result(ef_source="measured", ef_interval=None, measured_ef_percent=50.0)
    assert (notes(result)["LV EF"], notes(result)["Cine's own"]) == ("set to the cine's own", "measured LV EF")
    assert not any(
        "measured" in note for note in notes(known_result(input_synthetic=True, measured_ef_percent=50.0)).values()
    )


@pytest.mark.parametrize("probability", [0.995, 1.0])
def test_a_guess_is_in_words_and_never_certain(probability):
    [remark] = remarks(known_result(pathology="DCM", pathology_probability=probability).summary)
    assert "dilated cardiomyopathy" in remark and "over 99%" in remark and "prior" not in remark


def test_discarded_images_are_listed_as_users_type_them():
    entries = [(3, [1, 2, 3, 7], "blank"), (4, [1, 2, 3, 7], "blank"), (6, [0], "new_reason")]
    summary = {"discarded": [dict(zip(("slice", "frames", "reason"), entry, strict=True)) for entry in entries]}
    assert discards(summary) == ["slices 3-4, frames 1-3, 7: blank", "slice 6, frame 0: new reason"]
