import numpy as np
import pytest

from PhaseFlowCore.evaluation.spoiling import SHIFT_MM
from Testing.quality.spoiling import SPOILERS, spoil

TABLE = np.random.default_rng(0).integers(0, 256, (4, 10, 40, 48), np.uint8)


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_spoiler_is_repeatable_and_spoils_only_what_it_is_asked_to(kind):
    before = TABLE.copy()
    spoiled, again = (spoil(TABLE, kind, [1, 3], (1.5, 2), seed=5) for _ in range(2))
    np.testing.assert_array_equal(spoiled.images, again.images)
    np.testing.assert_array_equal(TABLE, before)
    assert spoiled.images.dtype == TABLE.dtype
    assert spoiled.changed.any(1).tolist() == [False, True, False, True]


def test_a_fraction_spoils_one_run_of_frames():
    frames = np.flatnonzero(spoil(TABLE, "blurred", [2], (1.5, 2), seed=0, fraction=0.3).changed[2])
    assert np.diff(frames).tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_shift_is_in_millimetres_along_rows_and_columns(seed):
    dot = np.zeros((1, 1, 41, 41))
    dot[..., 20, 20] = 1
    moved = np.argwhere(spoil(dot, "shifted", [0], (1, 2), seed=seed).images[0, 0])[0] - 20
    assert np.linalg.norm(moved * (1, 2)) == pytest.approx(SHIFT_MM, abs=1.2)
