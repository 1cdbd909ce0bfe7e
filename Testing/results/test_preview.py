from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.results.drawing import round_ticks
from PhaseFlowCore.results.film import SIDE, Film, picture_of, write_label
from PhaseFlowCore.results.plots import volumes_drawing
from PhaseFlowCore.results.preview import pages, shown_frames, write_gif, write_thumbnail
from PhaseFlowCore.results.style import DAY, LV_COLOUR, MARK_COLOUR, RV_COLOUR
from Testing.results.known_results import gap, known_result, small_beat


def where(picture, colour):
    """Return the (n, 2) rows and columns of the pixels of a colour."""
    return np.argwhere(np.abs(np.asarray(picture.convert("RGB"), int) - colour).max(axis=2) < 12)


def saved_differently(result, order, flipped):
    affine = result.ed.affine.copy()
    affine[:, flipped] *= -1
    cine, labels = (np.flip(array, flipped).transpose(*order, 3) for array in (result.cine, result.labels))
    return replace(result, cine=cine, labels=labels, ed=Stack(cine[..., 0], affine[:, [*order, 3]]))


@pytest.mark.parametrize(
    ("order", "flipped"), [((0, 1, 2), [2]), ((1, 0, 2), [0]), ((2, 0, 1), [1]), ((1, 2, 0), [0, 2])]
)
def test_the_same_heart_saved_differently_looks_the_same(order, flipped):
    result = known_result()
    for wall in (result.wall, None):
        films = [Film(replace(each, wall=wall)) for each in (result, saved_differently(result, order, flipped))]
        plain, other = ([film.pictures(index, [*range(5)]) for index in film.slices.values()] for film in films)
        assert np.array_equal(plain, other)


def test_the_ventricle_is_round_with_the_rv_on_its_left_although_pixels_are_not_square():
    film = Film(known_result(beat=small_beat(2, (110, 50, 5), (1.3, 2.6, 18.0))))
    assert film.slices == {"Base, slice 0": 0, "Middle, slice 2": 2, "Apex, slice 4": 4}
    lv, rv = (where(picture_of(film.pictures(2, [0])[0]), colour) for colour in (LV_COLOUR, RV_COLOUR))
    height, width = np.ptp(lv, axis=0)
    assert height / width == pytest.approx(1.06, abs=0.1)
    assert rv[:, 1].mean() < lv[:, 1].min()


@pytest.mark.parametrize(("heart_rate", "frames", "pictures"), [(70, 5, 5), (300, 12, 10)])
def test_the_gif_loops_at_the_heart_rate_and_every_picture_is_marked(tmp_path, heart_rate, frames, pictures):
    write_gif(tmp_path / "beat.gif", Film(known_result(beat=small_beat(frames), heart_rate=heart_rate)))
    with Image.open(tmp_path / "beat.gif") as gif:
        assert gif.info["loop"] == 0 and gif.n_frames == pictures
        shown = [(picture.info["duration"], where(picture, MARK_COLOUR)) for picture in ImageSequence.Iterator(gif)]
    assert sum(duration for duration, _ in shown) == pytest.approx(60_000 / heart_rate, abs=5)
    assert all(duration >= 20 and len(mark) > 150 for duration, mark in shown)


def test_neither_a_spike_nor_a_nan_nor_the_intensity_scale_changes_the_window():
    result = known_result()
    cine = result.cine * np.float32(1e-4)
    cine[20, 20, 1], cine[21, 20, 1] = 1e6, np.nan
    plain, scaled = (
        np.asarray(picture_of(Film(each).pictures(2, [0])[0]).convert("L"), int)
        for each in (result, replace(result, cine=cine))
    )
    assert np.percentile(np.abs(plain - scaled), 99) <= 4


def test_a_single_slice_is_shown_once():
    assert Film(known_result(beat=small_beat(2, (48, 40, 1)))).slices == {"Slice 0": 0}


def test_the_gif_holds_each_page_exactly(tmp_path):
    write_gif(tmp_path / "beat.gif", film := Film(known_result()))
    with Image.open(tmp_path / "beat.gif") as gif:
        for picture, page in zip(ImageSequence.Iterator(gif), pages(film), strict=True):
            assert np.array_equal(picture.convert("RGB"), picture_of(page).convert("RGB"))


def test_a_contour_lies_on_its_labels_edge():
    result = known_result(beat=small_beat(2, (110, 110, 5), (1.3, 1.3, 18.0)))
    marked = replace(result, cine=100 * (result.labels == 3))
    picture = picture_of(Film(marked).pictures(2, [0])[0])
    picture = picture.crop((0, 0, SIDE, SIDE - 20))  # the tag's letters are white too
    contour, cavity = where(picture, LV_COLOUR), where(picture, (252, 252, 252))
    assert contour.min(0) == pytest.approx(cavity.min(0) - 1, abs=2)
    assert contour.max(0) == pytest.approx(cavity.max(0) + 1, abs=2)


@pytest.mark.parametrize(
    ("job", "is_synthetic", "real", "missing"),
    [
        ("complete", False, "ACQUIRED", "FILLED"),
        ("measure", False, "ACQUIRED", "NO IMAGE"),
        ("measure", True, "SYNTHETIC", "NO IMAGE"),
    ],
)
def test_each_image_says_whether_it_was_acquired(job, is_synthetic, real, missing):
    film = Film(known_result(job, [(np.s_[2:4, 3], gap(job))], synthetic_input=is_synthetic))
    shown = np.array([film.pictures(index, [*range(5)]) for index in film.slices.values()])
    for pictures, tags in zip(shown, [[real] * 5, [real] * 3 + [missing, real], [real] * 5], strict=True):
        for picture, tag in zip(pictures, tags, strict=True):
            write_label(expected := picture[-20:].copy(), tag, is_marked=tag != "ACQUIRED")
            assert np.array_equal(picture[-20:], expected)
    assert shown[1, 3, :-20].any() == (job == "complete")
    amber = [len(where(picture_of(page[42:306]), MARK_COLOUR)) > 300 for page in pages(film)]
    assert amber == [is_synthetic] * 3 + [True, is_synthetic]


@pytest.mark.parametrize(("code", "is_marked"), [("series_chosen", False), ("images_ghosted", True)])
def test_a_measured_cine_is_marked_only_if_it_needs_review(code, is_marked):
    page = pages(Film(known_result("measure", notices=[Notice(code, "Look.")])))[0]
    assert (len(where(picture_of(page), MARK_COLOUR)) > 0) == is_marked


@pytest.mark.parametrize("fields", [gap("complete"), {"suspect": "ghosted"}])
def test_the_slices_with_filled_or_suspect_images_are_shown(fields):
    assert list(Film(known_result("complete", [(np.s_[[1, 3], 2], fields)])).slices.values()) == [1, 3, 4]


def test_a_blank_ed_frame_does_not_darken_the_others():
    result = known_result("measure", [(np.s_[:, 0], gap("measure", "blank"))])
    film = Film(replace(result, cine=result.cine * (np.arange(5) > 0)))
    assert np.asarray(picture_of(film.pictures(2, [1])[0]).convert("L")).mean() > 50


def test_ed_and_es_are_shown_although_other_frames_are_not():
    result = known_result("measure", beat=small_beat(12), heart_rate=300, summary={"ed_frame": 11, "es_frame": 5})
    assert len(frames := shown_frames(result)) == 10 and {5, 11} <= set(frames)


def drawn(result):
    """Return whether each line of the LV's curve is dashed, and whether each of its points is filled."""
    of_lv = [own for _, own in volumes_drawing(result).elements if own.get("stroke") == DAY.lv]
    lines = [own for own in of_lv if "points" in own and own["points"][0][1] > 20]  # the legend lies above
    dots = [own for own in of_lv if own.get("cy", 0) > 20]
    return [bool(line["stroke_dasharray"]) for line in lines], [dot["fill"] == DAY.lv for dot in dots]


def test_the_chart_has_measured_points_and_predicted_lines():
    assert drawn(known_result()) == ([True], [True])
    assert drawn(known_result("measure")) == ([False], [True] * 5)
    assert drawn(known_result("complete", [((2, 3), gap("complete"))])) == (
        [False, True, False],
        [True, True, True, False, True],
    )


def test_no_measured_curve_goes_through_two_points():
    assert drawn(known_result("measure", beat=small_beat(2))) == ([], [True, True])
    assert drawn(known_result(beat=small_beat(2))) == ([True], [True])


def test_the_thumbnail_marks_its_synthetic_half(tmp_path):
    write_thumbnail(tmp_path / "thumbnail.jpg", Film(known_result()))
    halves = np.split(np.asarray(Image.open(tmp_path / "thumbnail.jpg"), int), 2, axis=1)
    assert [np.abs(half[-3:, :40] - MARK_COLOUR).mean() < 20 for half in halves] == [False, True]


def test_a_scale_has_a_few_round_ticks_that_enclose_zero_and_every_value():
    random = np.random.default_rng(0)
    for values in [[0], [np.nan, np.inf], *(random.normal(size=(200, 2)) * 10 ** random.uniform(-2, 3, (200, 1)))]:
        ticks, known = round_ticks(values), np.nan_to_num(values, posinf=0)
        assert 2 <= len(ticks) <= 6 and 0 in ticks and ticks[0] <= known.min() and known.max() <= ticks[-1]
    assert round_ticks([212, 260]).tolist() == [0, 100, 200, 300]
    assert round_ticks([-21, 3]).tolist() == [-30, -20, -10, 0, 10]
