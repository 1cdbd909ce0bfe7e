"""Images whose slices and frames are not where their axes say, and odd images in which they are."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.axes import checked_axes
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack
from Testing.imaging.made_images import assert_image, codes_of, reoriented

SLICES, FRAMES = 6, 12


@pytest.fixture(scope="module")
def beat():
    return make_phantom_cine(frames=FRAMES, size=(96, 96, SLICES), spacing=(2.6, 2.6, 10))


def image_of(voxels, affine, gap=10):
    return (Cine if voxels.ndim == 4 else Stack)(voxels, affine @ np.diag([1, 1, gap / 10, 1]), heart_rate=50)


def flat(voxels, order):
    return voxels.reshape(*voxels.shape[:2], -1, order=order)


def noisy(voxels, sigma=4):
    return np.abs(voxels + np.random.default_rng(0).normal(0, sigma, voxels.shape))


def spoiled(voxels, where, value):
    voxels = voxels.astype("f4")
    voxels[:, :, *np.index_exp[where]] = value
    return voxels


SHARED_OUT = 10 * (SLICES - 1) / (SLICES * FRAMES - 1)
# How it was saved, the gap that it states, the code, and the part of the cine that is the right reading.
MENDED = {
    "slice by slice along z": (lambda v: flat(v, "C"), 10, "cine_flattened", ...),
    "frame by frame along z": (lambda v: flat(v, "F"), 10, "cine_flattened", ...),
    "along z, as ITK spaces it": (lambda v: flat(v, "C"), SHARED_OUT, "cine_flattened", ...),
    "along t": (lambda v: flat(v, "F")[:, :, None], 10, "cine_flattened", ...),
    "ED, then ES": (lambda v: flat(v[..., [0, 5]], "F"), 10, "cine_flattened", np.s_[..., [0, 5]]),
    "time as z": (lambda v: v[:, :, 2], 10, "time_as_slices", np.s_[:, :, 2:3]),
    "slices as t": (lambda v: v[:, :, None, :, 0], 10, "slices_as_time", np.s_[..., 0]),
    "x, y, t, z": (lambda v: v.swapaxes(2, 3), 10, "axes_swapped", ...),
    "poured slices first": (lambda v: flat(v, "C").reshape(v.shape, order="F"), 10, "axes_mixed", ...),
    "poured phases first": (lambda v: flat(v, "F").reshape(v.shape), 10, "axes_mixed", ...),
}


@pytest.mark.parametrize("way", MENDED)
def test_the_plain_reading_is_taken_and_stated(beat, way):
    save, gap, code, right = MENDED[way]
    corrected = checked_axes(replace(image_of(save(beat.cine.voxels), beat.cine.affine, gap), synthetic=True))
    assert_image(corrected, beat.cine.voxels[right], beat.cine.affine)
    assert codes_of(corrected) == [code]
    assert corrected.heart_rate == (50 if code == "axes_mixed" else None)
    assert corrected.synthetic and checked_axes(corrected) is corrected


def test_time_as_z_is_known_by_its_return_where_the_spacing_says_nothing(beat):
    assert checked_axes(image_of(beat.cine.voxels[:, :, 2], beat.cine.affine, 1)).voxels.shape == (96, 96, 1, FRAMES)


def test_the_slices_may_run_along_any_axis(beat):
    voxels, affine = reoriented(beat.cine.voxels, beat.cine.affine, (2, 0, 1))
    assert_image(checked_axes(Cine(voxels.swapaxes(0, 3), affine)), voxels, affine)


@pytest.mark.parametrize("order", [1, -1])
def test_a_mask_among_the_frames_is_left_out(beat, order):
    ed = beat.cine.frame(0)
    corrected = checked_axes(Cine(np.stack([ed.voxels, beat.labels[..., 0]][::order], axis=3), ed.affine))
    assert_image(corrected, ed.voxels, ed.affine)
    assert codes_of(corrected) == ["mask_as_frame"]


REFUSED = {
    "flattened, the gap lost": (lambda v: flat(v, "C"), 1, "share an axis, and the distance"),
    "swapped, with a time for a gap": (lambda v: v.swapaxes(2, 3), 38, "swapped, and the distance"),
    "slice by slice, an image lost": (lambda v: np.delete(flat(v, "C"), 7, 2), 10, "share an axis"),
    "frame by frame, an image lost": (lambda v: np.delete(flat(v, "F"), 7, 2), 10, "share an axis"),
    "in order of file name": (lambda v: flat(v, "F")[..., sorted(range(72), key=str)], 10, "share an axis"),
    "t, z, y, x": (lambda v: v.T, 10, "time is not its last axis"),
    "two echoes": (lambda v: noisy(v[..., :1] * [1, 0.7]), 10, "as echoes do"),
    "six echoes": (lambda v: noisy(v[..., :1] * np.exp(-np.arange(6) / (3 + v[..., :1] / 40))), 10, "as echoes do"),
    "labels after the slices": (lambda v: np.dstack([v[..., 0], v[..., 0] // 150]), 10, "slices are a label map"),
}


@pytest.mark.parametrize("way", REFUSED)
def test_what_has_no_plain_reading_is_refused_by_its_cause(beat, way):
    save, gap, cause = REFUSED[way]
    with pytest.raises(InputError, match=cause):
        checked_axes(image_of(save(beat.cine.voxels), beat.cine.affine, gap))


SOUND = {
    "the cine": (lambda v: v, 10),
    "ED": (lambda v: v[..., 0], 10),
    "one slice's cine": (lambda v: v[:, :, 2:3], 10),
    "one noisy slice's cine": (lambda v: noisy(v[:, :, 2:3], 60), 10),
    "ED and a dimmer ES": (lambda v: v[..., [0, 5]] * [1, 0.8], 10),
    "a slice twice": (lambda v: v[:, :, [0, 1, 2, 2, 3, 4], 0], 10),
    "slices repeated by resampling": (lambda v: noisy(np.repeat(v[..., 0], 4, axis=2)), 2.5),
    "slices interpolated and padded": (lambda v: np.pad(ndimage.zoom(v[..., 0], (1, 1, 5)), [(60,), (60,), (0,)]), 2),
    "a blank frame": (lambda v: spoiled(v, np.s_[:, 3], 0), 10),
    "ED and a blank frame": (lambda v: spoiled(v[..., :2], np.s_[:, 1], 0), 10),
    "NaNs after ED in most slices": (lambda v: spoiled(v, np.s_[1:, 1:], np.nan), 10),
    "frozen slices": (lambda v: spoiled(v, np.s_[:4], v[:, :, :4, :1]), 10),
    "ghosts": (lambda v: spoiled(v, np.s_[:, ::2], v[..., ::2] + np.roll(v[..., ::2], 30, axis=1) / 2), 10),
    "shifted images": (lambda v: spoiled(v, np.s_[2:4, 4:], np.roll(v[:, :, 2:4, 4:], 6, axis=0)), 10),
    "free-running": (lambda v: np.stack([v[:, :, z, (5 * z + np.arange(30)) % 12] for z in range(6)], axis=2), 10),
    "a chest that never changes": (lambda v: np.where(np.ptp(v, axis=3, keepdims=True) > 60, v, v[..., :1]), 10),
}


@pytest.mark.parametrize("way", SOUND)
def test_sound_axes_are_left_alone(beat, way):
    save, gap = SOUND[way]
    image = image_of(save(beat.cine.voxels), beat.cine.affine, gap)
    assert checked_axes(image) is image


@pytest.mark.parametrize(("slices", "gap"), [(3, 1), (12, 1), (40, 2.6), (6, 5)])
def test_thin_slices_are_not_taken_for_phases(slices, gap):
    cine = make_phantom_cine(frames=2, size=(64, 64, slices), spacing=(2.6, 2.6, gap)).cine
    assert all(checked_axes(image) is image for image in (cine, cine.frame(0)))


@pytest.mark.parametrize("cohort", ["acdc", "mnms"])
def test_real_hearts_are_left_alone(real_data, cohort):
    patients = json.loads((real_data / cohort / "split.json").read_text())["val"]
    files = [
        file for name in patients for file in (real_data / cohort / name).glob("*.nii.gz") if "_gt" not in file.name
    ]
    assert len(files) >= 20
    assert [file.name for file in files if checked_axes(image := read_stack(file)) is not image] == []


def test_a_real_cine_is_found_in_its_flattened_copy(real_data):
    cine = read_stack(real_data / "sunnybrook/SCD0000401")
    assert checked_axes(cine) is cine
    assert_image(checked_axes(Stack(flat(cine.voxels, "F"), cine.affine)), cine.voxels, cine.affine)
