from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from PhaseFlowCore import Stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.preview.movies import write_gif
from PhaseFlowCore.results.preview.page import Page
from PhaseFlowCore.results.preview.slices import SliceViews
from PhaseFlowCore.results.preview.style import LV_COLOUR, MARK_COLOUR, RV_COLOUR
from Testing.cli.stand_in import known_result, small_beat


def where(picture, colour):
    """(n, 2) rows and columns."""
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
    assert Page(saved_differently(result, order, flipped)).picture(2) == Page(result).picture(2)


def test_the_ventricle_is_round_with_the_rv_on_its_left_although_pixels_are_not_square():
    views = SliceViews(known_result(small_beat(2, (110, 50, 5), (1.3, 2.6, 18.0))), 264)
    assert views.slices == {"Base": 0, "Middle": 2, "Apex": 3}
    lv, rv = (where(views.picture(2, 0), colour) for colour in (LV_COLOUR, RV_COLOUR))
    height, width = np.ptp(lv, axis=0)
    assert height / width == pytest.approx(1.06, abs=0.1)
    assert rv[:, 1].mean() < lv[:, 1].min()


@pytest.mark.parametrize(("heart_rate", "frames", "pictures"), [(70, 5, 5), (300, 12, 10)])
def test_the_gif_loops_at_the_heart_rate_and_every_picture_is_marked(tmp_path, heart_rate, frames, pictures):
    write_gif(tmp_path / "beat.gif", known_result(small_beat(frames), Options(heart_rate=heart_rate)))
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
        np.asarray(SliceViews(each, 64).picture(2, 0), int) for each in (result, replace(result, cine=cine))
    )
    assert np.abs(plain - scaled).max() <= 3


def test_a_single_slice_is_shown_once():
    assert SliceViews(known_result(small_beat(2, (48, 40, 1))), 64).slices == {"Slice 0": 0}
