"""Image the phantom as a scanner would: geometry, coil shading, magnitude and noise."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.phantom.canvas import Canvas
from PhaseFlowCore.imaging.phantom.chest import paint_chest
from PhaseFlowCore.imaging.phantom.heart import CAVITY_LENGTH_MM, Heart, paint_heart, shape_heart
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_BASE_TO_APEX_RAS = (-0.65, 0.6, -0.45)
_FULL_CONTRACTION_EF = 0.6
_ES_SHARE_OF_CYCLE = 0.4


@dataclass(frozen=True, eq=False)
class Phantom:
    stack: Stack
    labels: np.ndarray
    """(x, y, z) uint8. Papillary muscles and trabeculae count as cavity, as in ACDC."""


@dataclass(frozen=True, eq=False)
class PhantomCine:
    cine: Cine
    labels: np.ndarray
    """(x, y, z, t) uint8."""


def make_phantom(*, seed: int = 0, contraction: float = 0.0, **anatomy: Any) -> Phantom:
    """One int16 stack, base first, in an oblique short-axis orientation. `anatomy` is as for `_scan`.

    `contraction` runs from 0 (ED) to 1 (ES, an EF near 60%). It is an analytic squeeze that gives tests a known
    answer; the product's motion never comes from it.
    """
    cine, labels = _scan([contraction], seed=seed, **anatomy)
    return Phantom(cine.frame(0), labels[..., 0])


def make_phantom_cine(*, frames: int, seed: int = 0, contraction: float = 1.0, **anatomy: Any) -> PhantomCine:
    """One cycle from ED in frame 0, reaching `contraction` two fifths of the way through."""
    phase = np.interp(np.arange(frames) / frames, [0, _ES_SHARE_OF_CYCLE, 1], [0, np.pi, 2 * np.pi])
    return PhantomCine(*_scan(contraction * (1 - np.cos(phase)) / 2, seed=seed, **anatomy))


def _scan(
    contractions: Iterable[float],
    *,
    seed: int,
    size: tuple[int, int, int] = (208, 224, 10),
    spacing: tuple[float, float, float] = (1.4, 1.4, 10.0),
    lv_radius_mm: float = 26.0,
    wall_mm: float = 8.0,
    rv_scale: float = 1.0,
) -> tuple[Cine, np.ndarray]:
    """The field is centred on the heart, so a smaller `size` crops the chest, or leaves out base and apex."""
    x, y, depth = ((np.arange(count) - (count - 1) / 2) * step for count, step in zip(size, spacing, strict=True))
    # A wide field shows more of the back; a tight one must hold the RV.
    x += np.interp(x[-1], [70, 145], [-16, 20])
    canvas = Canvas(x, y, depth + CAVITY_LENGTH_MM / 2 + 4, max(spacing[:2]), seed)
    heart = shape_heart(canvas, lv_radius_mm, wall_mm, rv_scale)
    skin = paint_chest(canvas, heart)
    paint_heart(canvas, heart)
    coil = (0.85 + 0.22 * np.exp(-np.abs(skin) / 35)) * (1 - 0.14 * np.tanh(canvas.x / 110))

    random = np.random.default_rng([seed, 1])
    images, labels = [], []
    for contraction in contractions:
        fields = [canvas.signal, heart.rv, heart.epicardium, heart.lv]
        signal, rv, epicardium, lv = _squeeze(fields, canvas, heart, contraction, spacing) if contraction else fields
        real, imaginary = 0.016 * random.standard_normal((2, *size), dtype=np.float32)
        # The blur comes after the magnitude, or the India-ink line would be thinner than a scanner shows it.
        magnitude = np.hypot(ndimage.gaussian_filter(np.abs(signal), (0.5, 0.5, 0)) * coil + real, imaginary)
        images.append(np.rint(260 * magnitude).astype(np.int16))
        labels.append(np.select([lv < 0, epicardium < 0, rv < 0], [LV, MYOCARDIUM, RV]).astype(np.uint8))
    return Cine(np.stack(images, axis=3), _affine(np.array([x[0], y[0], depth[0]]), spacing)), np.stack(labels, axis=3)


def _squeeze(
    fields: list[np.ndarray], canvas: Canvas, heart: Heart, contraction: float, spacing: tuple[float, float, float]
) -> list[np.ndarray]:
    """Pull each field towards the LV's axis: the cavity shrinks, its wall keeps its area, the chest stays still."""
    radius_squared = canvas.x**2 + canvas.y**2 + 1e-6
    lost = _FULL_CONTRACTION_EF * contraction
    near_heart = np.exp(-((np.maximum(heart.pericardium, 0) / 16) ** 2))
    # The RV's free wall moves further than the septum, which empties the RV too.
    rv_pull = np.clip(heart.epicardium / 28, 0, 1) * np.clip(-canvas.x / np.sqrt(radius_squared), 0, 1) ** 2
    area = lost * heart.lv_radius_mm**2 * (1 + 4.5 * rv_pull) * near_heart
    stretch = np.sqrt(np.minimum(1 / (1 - lost), 1 + area / radius_squared))
    source = np.indices(canvas.signal.shape, dtype=np.float32)
    source[0] += canvas.x * (stretch - 1) / spacing[0]
    source[1] += canvas.y * (stretch - 1) / spacing[1]
    return [ndimage.map_coordinates(field, source, order=1, mode="nearest") for field in fields]


def _affine(first_voxel_mm: np.ndarray, spacing: tuple[float, float, float]) -> np.ndarray:
    apexward = np.array(_BASE_TO_APEX_RAS) / np.linalg.norm(_BASE_TO_APEX_RAS)
    backward = np.cross([0, 0, 1], apexward)
    backward /= np.linalg.norm(backward)
    axes = np.column_stack([backward, np.cross(backward, apexward), apexward])
    affine = np.eye(4)
    affine[:3, :3] = axes * spacing
    affine[:3, 3] = axes @ first_voxel_mm + (-35, 25, 0)
    return affine
