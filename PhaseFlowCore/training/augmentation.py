"""Random views and contrasts that stand for other patients, scanners and ways of saving."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.study.layout import BRIGHTEST


def jittered(view: Grid, random: Generator, *, turn: float, zoom: float, shift_mm: float) -> Grid:
    """Mirror `view` half the time, turn it by up to `turn` radians, zoom it by up to exp(`zoom`), and shift it."""
    rotation = Grid.square(view.centre, 1, 1, random.uniform(-turn, turn)).axes
    stretch = np.exp(random.uniform(-zoom, zoom) + random.uniform(-zoom, zoom, 2) / 3) * [1, random.choice([-1, 1])]
    return Grid(view.centre + random.uniform(-shift_mm, shift_mm, 2), view.axes * stretch @ rotation, view.shape)


def smooth_noise(random: Generator, channels: int, cells: int, shape: tuple[int, ...]) -> Tensor:
    """Return (1, channels, *shape) with about unit spread and `cells` independent values along each side."""
    coarse = torch.from_numpy(random.standard_normal((1, channels, cells, cells), dtype=np.float32))
    return functional.interpolate(coarse, shape, mode="bicubic", align_corners=True)


def recontrasted(images: Tensor, random: Generator, strength: float) -> Tensor:
    """Apply one coil shading, gain, gamma and saturation to all of (n, 1, rows, columns) windowed `images`."""
    shading = 0.2 * smooth_noise(random, 1, 3, images.shape[-2:]) + random.uniform(-0.4, 0.3)
    images = (images * (strength * shading).exp()).clamp_min(0) ** np.exp(strength * random.uniform(-0.45, 0.45))
    if random.random() < 0.25 * strength:  # an 8-bit export windowed into the blood pool
        return (images / random.uniform(0.5, 1)).clamp_max(1)
    return images.clamp_max(BRIGHTEST)


def blurred_or_sharpened(images: Tensor, random: Generator) -> Tensor:
    """Imitate coarser pixels, or a scanner's edge enhancement, in (n, 1, rows, columns) `images`."""
    coarse = functional.interpolate(images, scale_factor=random.uniform(0.38, 0.9), mode="bilinear", antialias=True)
    blurred = functional.interpolate(coarse, images.shape[-2:], mode="bilinear")
    return blurred if random.random() < 0.7 else 2 * images - blurred


def with_rician_noise(images: Tensor, random: Generator, sigma: float) -> Tensor:
    """Add complex noise of a random grain to (n, 1, rows, columns) `images`, and return the magnitude."""
    cells = int(images.shape[-1] * random.uniform(0.55, 1))
    noise = sigma * smooth_noise(random, 2 * len(images), cells, images.shape[-2:]).view(2, *images.shape)
    return torch.hypot(images + noise[0], noise[1])


def with_tone_curve(images: Tensor, random: Generator) -> Tensor:
    """Apply a random rising curve, since tissues have other relative greys on other sequences."""
    bends = random.uniform(-0.09, 0.09, 2)
    return images + sum(bend * torch.sin((2 + order) * np.pi * images) for order, bend in enumerate(bends))


def partial_field(view: Grid, centre: np.ndarray, random: Generator) -> Tensor:
    """Return the (rows, columns) mask of a box about `centre`, as of an image already cropped to the heart."""
    points = view.to_mm(np.indices(view.shape)[::-1].transpose(1, 2, 0)) - centre
    inside = (points > -random.uniform(45, 100, 2)) & (points < random.uniform(45, 100, 2))
    return torch.from_numpy(inside.all(-1))
