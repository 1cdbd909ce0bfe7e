"""Simulated MR artefacts, from which the segmenter learns to label a heart despite them and to recognise them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from PhaseFlowCore.training.augmentation import smooth_noise, with_rician_noise
from PhaseFlowCore.vocabulary import ARTEFACTS


class Slab(NamedTuple):
    """A slice and its neighbours in one view. The first is the one whose labels are learned."""

    images: Tensor
    """(n, 1, size, size), windowed."""
    masks: Tensor
    """(n, 3, size, size): the RV, the myocardium and the LV."""
    points: Tensor
    """(2, size, size) millimetres from the middle of the heart, as if it had an adult's size."""
    chest: Callable[[], Tensor]
    """Return another part of the same slices, shaped like the images."""

    def near_heart(self, loss: Tensor) -> float:
        """Return the mean of an (n, 1, size, size) map over the first slice's heart."""
        heart = self.masks[0].sum(0)
        return float((loss[0, 0] * heart).sum() / (heart.sum() + 1))

    def along(self, angle: float) -> Tensor:
        """Return each pixel's (size, size) millimetres from the heart's middle in a direction, in radians."""
        return self.points[0] * np.cos(angle) + self.points[1] * np.sin(angle)


def with_artefacts(slab: Slab, random: Generator) -> tuple[Tensor, Tensor]:
    """Return the images with some artefacts, and how plainly the heart shows each of ARTEFACTS, from 0 to 1."""
    present = dict.fromkeys(ARTEFACTS, 0.0)
    for name, (simulate, probability) in _SIMULATIONS.items():
        if random.random() < probability:
            images, strength = simulate(slab, random)
            slab, present[name] = slab._replace(images=images), float(np.clip(strength, 0, 1))
    return slab.images, torch.tensor(list(present.values()))


def _bright_wall(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    """A contrast agent brings the myocardium, or an infarcted part of it, towards the grey of blood."""
    wall, cavity, fraction = slab.masks[:, 1:2], slab.masks[:, 2:], random.uniform(0.1, 0.68)
    if wall[0].sum() < 1 or cavity.sum() < 1:
        return slab.images, 0.0
    blood = (slab.images * cavity).sum() / cavity.sum()
    region = wall + cavity * max(random.uniform(-0.7, 1), 0)  # the papillary muscles enhance too, or stay dark
    if random.random() < 0.3:
        region = region * torch.sigmoid((slab.along(random.uniform(0, 7)) - random.uniform(0, 25)) / 4)
    change = fraction * region
    return slab.images + change * (blood - slab.images).clamp_min(0), (float((change * wall)[0].max()) - 0.25) / 0.25


def _other_contrast(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    """Late enhancement nulls the myocardium. In first-pass perfusion one ventricle fills before the other."""
    images, (rv, wall, lv) = slab.images.clamp_min(0), slab.masks.split(1, 1)
    if wall[0].sum() < 1:
        return images, 0.0
    if random.random() < 0.25:
        first = (rv, lv)[random.integers(2)]
        return images * torch.lerp(images.new_tensor(random.uniform(0.1, 0.3)), images.new_ones(()), first), 1.0
    floor = random.choice([0, random.uniform(0.15, 0.4)])  # a phase-sensitive image shows air as grey
    others = floor + (1 - floor) * images ** random.uniform(0.4, 0.8)
    blood = random.uniform(0.45, 0.95) * images ** random.uniform(0.5, 1)
    edge = slab.along(random.uniform(0, 7)) + 6 * smooth_noise(random, 1, 8, images.shape[-2:])
    scar = torch.sigmoid((edge - random.uniform(15, 70)) / 2)
    muscle = random.uniform(0, 0.15) * images + random.uniform(0.7, 1.1) * scar
    mixed = others * (1 - rv - wall - lv) + blood * (rv + lv) + muscle * wall
    return with_rician_noise(mixed, random, random.uniform(0.01, 0.07)), 1.0


def _signal_void(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    """Metal adds a dipole field. It dephases the signal nearby, and leaves bSSFP's dark rings further out."""
    angle, distance = random.uniform(0, 7), random.uniform(35, 135)
    across, aside = slab.along(angle) - distance, slab.along(angle + np.pi / 2)
    depths = random.normal(0, 20) + slab.images.new_tensor([0, -9, 9][: len(slab.images)]).view(-1, 1, 1, 1)
    radii = (across**2 + (aside * random.uniform(0.8, 1.25)) ** 2 + depths**2).sqrt() + 1
    cycles = (distance * random.uniform(0.3, 0.85) / radii) ** 3
    rings = (torch.cos(np.pi * cycles).abs() / random.uniform(0.25, 0.7)).clamp_max(1)
    kept = torch.lerp(torch.ones_like(rings), rings, random.uniform(0.7, 1)) * torch.exp(-((cycles / 4) ** 2))
    return slab.images * kept, slab.near_heart(1 - kept) / 0.03


def _dark_band(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    """Off-resonance draws a gently curved dark line across the image."""
    angle = random.uniform(0, 7)
    offsets = random.uniform(-45, 45) + random.normal(0, 2, (len(slab.images), 1, 1, 1))
    distance = slab.along(angle) + random.normal(0, 0.004) * slab.along(angle + np.pi / 2) ** 2
    profile = torch.exp(-(((distance - slab.images.new_tensor(offsets)) / random.uniform(2, 8)) ** 2))
    loss = random.uniform(0.3, 0.92) * profile
    return slab.images * (1 - loss), slab.near_heart(loss) / 0.03


def _wrap_around(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    """A field of view that is too small folds the far side of the chest onto the image."""
    covered = torch.sigmoid((slab.along(random.uniform(0, 7)) - random.uniform(-40, 60)) / 2)
    ghost = random.uniform(0.25, 0.9) * covered * slab.chest()
    folded = slab.images + ghost if random.random() < 0.5 else torch.hypot(slab.images, ghost)
    return folded, slab.near_heart(folded - slab.images) / 0.06


def _noise(slab: Slab, random: Generator) -> tuple[Tensor, float]:
    sigma = random.uniform(0.05, 0.2)
    return with_rician_noise(slab.images, random, sigma), (sigma - 0.07) / 0.05


# In the order in which they arise in a scan, each with the fraction of samples that get it.
_SIMULATIONS: dict[str, tuple[Callable[[Slab, Generator], tuple[Tensor, float]], float]] = {
    "bright_wall": (_bright_wall, 0.13),
    "other_contrast": (_other_contrast, 0.04),
    "signal_void": (_signal_void, 0.11),
    "dark_band": (_dark_band, 0.11),
    "wrap_around": (_wrap_around, 0.09),
    "noise": (_noise, 0.07),
}
