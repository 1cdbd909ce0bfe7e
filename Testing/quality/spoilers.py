"""Everyday damage to a stack or a cine. Each takes the image, its (x, y, z) ED labels and a random generator."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


def lv_slices(labels):
    """From base to apex."""
    areas = np.count_nonzero(labels, axis=(0, 1))
    held = np.flatnonzero((labels == LV).any((0, 1)))
    return held[::-1] if areas[held] @ (held - held.mean()) > 0 else held


def inner_slice(labels, random):
    held = lv_slices(labels)
    return int(held[random.integers(1, max(2, len(held) * 2 // 3))])


def taken(image, order):
    return replace(image, voxels=image.voxels[:, :, order])


def with_slice(image, index, values):
    voxels = image.voxels.astype(np.float32)
    voxels[:, :, index] = values
    return replace(image, voxels=voxels)


def with_spacing(image, spacing):
    return replace(image, affine=image.affine * [*(spacing / image.spacing), 1])


def blank_slice(image, labels, random):
    return with_slice(image, inner_slice(labels, random), random.choice([0, np.nan]))


def slice_of_noise(image, labels, random):
    noise = random.rayleigh(np.nanstd(image.voxels) / 10, image.voxels[:, :, 0].shape)
    return with_slice(image, inner_slice(labels, random), noise)


def blank_basal_slice(image, labels, random):
    return with_slice(image, lv_slices(labels)[0], 0)


def slice_twice(image, labels, random):
    return taken(image, np.sort([*range(labels.shape[2]), inner_slice(labels, random)]))


def slice_acquired_again(image, labels, random):
    """In another breath, with its own noise."""
    index = inner_slice(labels, random)
    again = np.roll(image.voxels[:, :, index], (2, -1), (0, 1))
    again = np.abs(1.1 * again + random.normal(0, np.nanstd(again) / 15, again.shape))
    return with_slice(taken(image, np.sort([*range(labels.shape[2]), index])), index, again)


def slices_interleaved(image, labels, random):
    return taken(image, np.r_[0 : labels.shape[2] : 2, 1 : labels.shape[2] : 2])


def without_base(image, labels, count):
    held = lv_slices(labels)
    return taken(image, slice(held[count], None) if held[0] < held[-1] else slice(held[count] + 1))


def two_basal_slices_missing(image, labels, random):
    return without_base(image, labels, 2)


def three_basal_slices_missing(image, labels, random):
    return without_base(image, labels, 3)


def basal_half_missing(image, labels, random):
    return without_base(image, labels, len(lv_slices(labels)) // 2)


def apical_half_missing(image, labels, random):
    held = lv_slices(labels)
    last = held[(len(held) - 1) // 2]
    return taken(image, slice(last + 1) if held[0] < held[-1] else slice(last, None))


def pixel_size_lost(image, labels, random):
    return with_spacing(image, np.array([1, 1, image.spacing[2]]))


def slice_spacing_lost(image, labels, random):
    return with_spacing(image, np.array([*image.spacing[:2], 1]))


def slice_spacing_doubled(image, labels, random):
    return with_spacing(image, image.spacing * [1, 1, 2])


def _levels(image, labels):
    """The usual values of the wall and the blood."""
    first = image.voxels.reshape(*labels.shape, -1)[..., 0]
    return np.nanmedian(first[labels == MYOCARDIUM]), np.nanmedian(first[labels == LV])


def _soft(region, image):
    return ndimage.gaussian_filter(1.0 * region, (1, 1, 0)).reshape(region.shape + (1,) * (image.voxels.ndim - 3))


def wall_nulled(image, labels, random):
    """An imitation of late enhancement."""
    wall, blood = _levels(image, labels)
    noise = random.normal(0, blood / 30, image.voxels.shape)
    return replace(image, voxels=np.abs((image.voxels - wall).clip(0) + noise))


def only_the_rv_enhanced(image, labels, random):
    """An imitation of an early frame of first-pass perfusion."""
    return replace(image, voxels=image.voxels * (1 + 2 * _soft(labels == RV, image)))


def greys_inverted(image, labels, random):
    return replace(image, voxels=np.nanmax(image.voxels) - image.voxels)


def tagged(image, labels, random):
    x, y = (np.sin(np.pi * np.arange(labels.shape[axis]) * image.spacing[axis] / 8) ** 2 for axis in (0, 1))
    return replace(image, voxels=(image.voxels.T * np.outer(0.3 + 0.7 * y, 0.3 + 0.7 * x)).T)


OF_SLICES = (
    blank_slice,
    slice_of_noise,
    blank_basal_slice,
    slice_twice,
    slice_acquired_again,
    slices_interleaved,
    basal_half_missing,
    apical_half_missing,
)
# What is left of the phantom, which is long, is still shaped like a whole heart.
OF_REAL_HEARTS = (two_basal_slices_missing, three_basal_slices_missing)
OF_SCALE = (pixel_size_lost, slice_spacing_lost, slice_spacing_doubled)
OF_CONTRAST = (wall_nulled, only_the_rv_enhanced, greys_inverted, tagged)
