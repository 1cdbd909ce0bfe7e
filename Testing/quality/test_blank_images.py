import numpy as np
import pytest

from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.quality.images import blank_images

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def table():
    return make_phantom_cine(frames=4, size=(96, 104, 6), spacing=(2, 2, 14)).cine.voxels.transpose(2, 3, 1, 0)


def blanks(images):
    return blank_images(images, np.ones(images.shape[:2], bool))


def noise(image, level):
    return level * np.hypot(*np.random.default_rng(0).standard_normal((2, *image.shape)))


BLANKS = {
    "zero": lambda image: 0,
    "constant": lambda image: 0.1,
    "NaN": lambda image: np.nan,
    "infinite": lambda image: np.inf,
    "faint noise": lambda image: noise(image, 4),
    "loud noise": lambda image: noise(image, 4000),
    "nearly black": lambda image: 0.02 * image,
    "one hot pixel": lambda image: np.pad([[1e6]], [(0, length - 1) for length in image.shape[-2:]]),
}


@pytest.mark.parametrize("cells", [np.s_[2, 1], np.s_[2:4], np.s_[:, 0], np.s_[0, 1:]])
@pytest.mark.parametrize("kind", BLANKS)
def test_blank_images_are_found_alone_or_by_the_slice_or_frame(table, kind, cells):
    images, wanted = table.astype(np.float32), np.zeros(table.shape[:2], bool)
    images[cells], wanted[cells] = BLANKS[kind](images[cells]), True
    np.testing.assert_array_equal(blanks(images), wanted)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.float16, np.float64])
def test_no_sound_image_is_blank_in_any_type(table, dtype):
    assert not blanks((table // 2).astype(dtype)).any()


def test_nans_spikes_noise_and_uneven_gain_do_not_make_an_image_blank(table):
    images = table.astype(float) - 1000
    images[0, 0, :30], images[1, 1, 50, 50], images[2, 2, ::7, ::5] = np.nan, 1e9, np.nan
    images[3] = 0.25 * images[3] + noise(images[3], 8)
    images[5] *= 40
    assert not blanks(images).any()


def test_a_table_of_nothing_is_all_blank():
    assert blanks(np.full((1, 2, 8, 8), np.nan)).all()
