"""Imitations of artefacts and of mishandled files. They share no code with the segmenter's augmentations."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV


@dataclass(frozen=True)
class Pair:
    """ED and ES on the grid of `stack`. The arrays are (x, y, slices, 2)."""

    stack: Stack
    images: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, patient):
        frames = patient.ed, patient.es
        images, labels = (np.stack([read(t).voxels for t in frames], 3) for read in (patient.image, patient.labels))
        return cls(patient.image(patient.ed), images.astype(np.float32), labels)

    @property
    def stacks(self):
        return tuple(replace(self.stack, voxels=self.images[..., frame].astype(np.float32)) for frame in (0, 1))

    @property
    def has_label(self):
        """Whether the LV and the RV were drawn."""
        return [(self.labels == label).any() for label in (LV, RV)]

    @property
    def blood(self):
        return np.median(self.images[..., 0][self.labels[..., 0] == LV])

    @property
    def around_lv(self):
        """Millimetres from the LV's centre: towards the RV, across that within the slice, and across slices."""
        lv, rv = (np.argwhere(self.labels[..., 0] == label).mean(0) for label in (LV, RV))
        u, v = (rv - lv)[:2] / np.linalg.norm((rv - lv)[:2])
        indices = np.indices(self.labels.shape, sparse=True)
        x, y, z = ((index - at) * mm for index, at, mm in zip(indices, lv, self.stack.spacing, strict=False))
        return u * x + v * y, u * y - v * x, z

    def soft(self, *labels):
        return ndimage.gaussian_filter(np.isin(self.labels, labels).astype(np.float32), (0.8, 0.8, 0, 0))


def device_void(pair):
    """An implanted device 105 mm from the LV's centre, whose outermost dark ring crosses the wall."""
    septal, across, along = pair.around_lv
    turns = (75 / (1 + np.sqrt(septal**2 + (across - 105) ** 2 + along**2))) ** 3
    signal = np.clip(np.abs(np.cos(np.pi * turns)) / 0.45, 0, 1) / (1 + (turns / 3) ** 4)
    return replace(pair, images=pair.images * signal)


def dark_band(pair):
    """One band through both ventricles, 8 mm wide, takes 60% of the signal."""
    return replace(pair, images=pair.images * (1 - 0.6 * np.exp(-(((pair.around_lv[1] - 10) / 5) ** 2))))


def wrap_around(pair):
    """The chest 150 mm away folds onto the half of the image that lies beyond the LV's centre."""
    beyond = np.arange(pair.images.shape[1]) > np.argwhere(pair.labels == LV)[:, 1].mean()
    folded = np.roll(pair.images, round(150 / pair.stack.spacing[1]), 1) * beyond[:, None, None]
    return replace(pair, images=np.hypot(pair.images, 0.7 * folded))


def contrast_agent(pair):
    """The myocardium goes 55% of the way to the blood's grey, and the papillary muscles stay dark."""
    return replace(pair, images=pair.images + 0.55 * pair.soft(MYOCARDIUM) * (pair.blood - pair.images).clip(0))


def heavy_noise(pair):
    """The blood is 5 times the noise, which is worse than a usual low-field cine."""
    real, imaginary = np.random.default_rng(0).normal(0, pair.blood / 5, (2, *pair.images.shape))
    return replace(pair, images=np.hypot(pair.images + real, imaginary))


ARTEFACTS = (device_void, dark_band, wrap_around, contrast_agent, heavy_noise)


def late_enhancement(pair):
    """An inversion nulls the myocardium, but for a scar in the lateral wall."""
    wall = np.median(pair.images[pair.labels == MYOCARDIUM])
    scar = 0.8 * pair.blood * pair.soft(MYOCARDIUM) * (pair.around_lv[0] < -20)
    others = 0.3 * pair.blood * (1 - pair.soft(RV, MYOCARDIUM, LV)) * np.tanh(pair.images / wall)
    noise = np.random.default_rng(0).normal(0, pair.blood / 30, pair.images.shape)
    return replace(pair, images=np.abs((pair.images - wall).clip(0) + others + scar + noise))


def resized(pair, factor=1.45):
    """One axis is stretched, as in resizing to a square, and the header keeps the old spacing."""
    return replace(pair, images=ndimage.zoom(pair.images, (factor, 1, 1, 1), order=1))


def cropped(image):
    """A stack or a cine without 7 pixels on two sides."""
    return replace(image, voxels=image.voxels[7:, :-7])


def padded(image):
    """A stack or a cine with a black margin on two sides."""
    return replace(image, voxels=np.pad(image.voxels, [(21, 0), (0, 12), *[(0, 0)] * (image.voxels.ndim - 2)]))
