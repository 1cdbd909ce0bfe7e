import numpy as np
import pytest

from PhaseFlowCore import InputError
from PhaseFlowCore.options import Options, delayed, selected_images, weakened
from PhaseFlowCore.vocabulary import SEGMENT_NAMES, TERRITORIES, WALLS, segment_at


@pytest.mark.parametrize(
    ("read", "text", "meaning"),
    [
        (weakened, "LAD", [((1, 2, 7, 8, 13, 14), 1)]),
        (weakened, "13, 7 8:0.5", [((7, 8, 13), 0.5)]),
        (weakened, "inferior + 1\u20132 : 70 %", [((1, 2, 4, 10, 15), 0.7)]),
        (weakened, "5.0:0,25; rca;", [((5,), 0.25), ((3, 4, 9, 10, 15), 1)]),
        (delayed, "LCX:120", [((5, 6, 11, 12, 16), 120)]),
        (delayed, "septum: 80 ms", [((2, 3, 8, 9, 14), 80)]),
        (selected_images, "3,4", [((3, 4), None)]),
        (selected_images, "0 - 1:10-12,20; 5", [((0, 1), (10, 11, 12, 20)), ((5,), None)]),
    ],
)
def test_selections_are_read_as_people_type_them(read, text, meaning):
    assert read(text) == meaning


@pytest.mark.parametrize(
    ("option", "texts", "cause"),
    [
        ("weaken", ["17", "0", "LADD", "", "8-7", "1-999999999"], "AHA numbers from 1 to 16"),
        ("weaken", ["LAD:70", "LAD:-0.5", "LAD:", "LAD:nan"], "from 0 to 1"),
        ("delay", ["LCX", "LCX:0.12", "LCX:401", "LCX:-50"], "1 to 400 milliseconds"),
        ("discard", ["-1", "a", "3:", "3.5", "1:2:3"], "SLICES:FRAMES"),
    ],
)
def test_a_faulty_selection_is_refused_with_the_way_to_write_it(option, texts, cause):
    for text in texts:
        with pytest.raises(InputError, match=cause):
            Options(**{option: text})


def test_a_list_of_numbers_is_one_selection_and_a_list_of_texts_is_several():
    assert weakened(Options(weaken=np.array([7, 8])).weaken) == [((7, 8), 1)]
    assert selected_images(Options(discard=["1:2", 4]).discard) == [((1,), (2,)), ((4,), None)]
    assert selected_images(Options(discard=0).discard) == [((0,), None)]


def test_segments_run_from_the_septum_through_the_inferior_wall_as_the_aha_numbers_them():
    sixths, quarters = np.radians([30, 90, 150, 210, 270, 330]), np.radians([0, 90, 180, 270])
    assert segment_at(np.array([[0], [1]]), sixths).tolist() == [[3, 4, 5, 6, 1, 2], [9, 10, 11, 12, 7, 8]]
    assert segment_at(np.array(2), quarters).tolist() == [14, 15, 16, 13]
    assert sorted(sum(TERRITORIES.values(), ())) == list(range(1, 17))
    for wall in ("anterior", "septal", "inferior", "lateral"):
        assert list(WALLS[wall.upper()]) == [1 + at for at, name in enumerate(SEGMENT_NAMES) if name.endswith(wall)]
