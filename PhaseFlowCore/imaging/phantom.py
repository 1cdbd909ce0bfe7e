"""A procedural short-axis MRI of the chest with known labels, for the demo and for tests. It shows no real person.

A shape here is an (x, y, z) array of signed distances in millimetres, which are negative inside it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# Balanced SSFP signal. Fat is out of phase with water, so a voxel that holds both goes dark: the India-ink line.
BLOOD, FAT, MUSCLE, LUNG = 1.0, -0.95, 0.27, 0.07

_LATTICE = 96
_Values = np.ndarray | float

CAVITY_LENGTH_MM = 88.0
_WIDEST_DEPTH_MM = 24.0

_BASE_TO_APEX_RAS = (-0.65, 0.6, -0.45)
_FULL_CONTRACTION_EF = 0.6
_ES_FRACTION_OF_CYCLE = 0.4


class Canvas:
    """A stack of slices on which tissues are painted. Its coordinates are millimetres that broadcast to (x, y, z).

    x runs from the sternum to the back, y from head to feet, and depth from base to apex. The LV's axis is x = y = 0.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, depth: np.ndarray, pixel_mm: float, seed: int) -> None:
        self.x = x.astype(np.float32)[:, None, None]
        self.y = y.astype(np.float32)[None, :, None]
        self.depth = depth.astype(np.float32)[None, None, :]
        self.pixel_mm = pixel_mm
        self.signal = np.zeros((len(x), len(y), len(depth)), np.float32)
        self._random = np.random.default_rng(seed)

    def paint(self, shape: np.ndarray, signal: _Values, blur_mm: _Values = 0.0) -> None:
        """Fill a shape with a signal. `blur_mm` widens the edge, as where a wall crosses a thick slice at a slant."""
        coverage = np.clip(0.5 - shape / (1.2 * self.pixel_mm + blur_mm), 0, 1)
        self.signal += coverage * (signal - self.signal)

    def ellipse(
        self, x: _Values, y: _Values, half_width: _Values, half_height: _Values, degrees: float = 0.0
    ) -> np.ndarray:
        """Return the shape of an ellipse that is centred on (x, y) and rotated by `degrees`."""
        cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))
        along = ((self.x - x) * cos + (self.y - y) * sin) / half_width
        across = ((self.y - y) * cos - (self.x - x) * sin) / half_height
        radius = np.sqrt(along**2 + across**2) + 1e-6
        slope = np.sqrt((along / half_width) ** 2 + (across / half_height) ** 2) + 1e-6
        return (radius - 1) * radius / slope - 1e3 * (radius < 1e-3)

    def texture(self, grain_mm: float, depth_grain_mm: float = 5.0, height_grain_mm: float | None = None) -> np.ndarray:
        """Return (x, y, z) smooth noise of unit variance, which is fixed to the body and not to the voxel grid."""
        field = self._random.standard_normal((_LATTICE, _LATTICE, 24), dtype=np.float32)
        grains = (grain_mm, height_grain_mm or grain_mm, depth_grain_mm)
        for position, grain in zip((self.x, self.y, self.depth), grains, strict=True):
            period = len(field)
            offset = (position.reshape(-1, 1) / grain - np.arange(period) + period / 2) % period - period / 2
            weights = np.exp(-np.minimum(offset**2, 30), dtype=np.float32)
            field = np.tensordot(field, weights / np.linalg.norm(weights, axis=1, keepdims=True), axes=(0, 1))
        return field


def intersection(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    """Return the intersection of two shapes, with rounded corners."""
    overlap = np.maximum(rounding_mm - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap**2 / (4 * rounding_mm)


def union(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    """Return the union of two shapes, with rounded corners."""
    return -intersection(-first, -second, rounding_mm)


@dataclass(frozen=True)
class Heart:
    """The heart's shapes at end-diastole, and the LV's (1, 1, z) radius in each slice."""

    lv: np.ndarray
    epicardium: np.ndarray
    rv: np.ndarray
    pericardium: np.ndarray
    lv_radius_mm: np.ndarray


def shape_heart(canvas: Canvas, lv_radius_mm: float, wall_mm: float, rv_scale: float) -> Heart:
    """Return the shapes of a heart with this greatest LV radius and wall thickness, and this relative RV size."""

    def taper(length_mm: float) -> np.ndarray:
        past_widest = canvas.depth - _WIDEST_DEPTH_MM
        along = np.where(past_widest > 0, past_widest / (length_mm - _WIDEST_DEPTH_MM), past_widest / 70)
        return np.sqrt(np.maximum(1 - along**2, 0))

    def outline(radius: np.ndarray) -> np.ndarray:
        return np.where(radius > 0, distance - radius * (1 + 0.03 * unevenness), distance + 20)

    distance = np.sqrt((1.03 * canvas.x) ** 2 + (canvas.y / 1.03) ** 2)
    unevenness = canvas.texture(16, 30)
    cavity_radius = lv_radius_mm * taper(CAVITY_LENGTH_MM)
    outer_radius = (lv_radius_mm + wall_mm) * taper(CAVITY_LENGTH_MM + 0.8 * wall_mm)
    # The septum is a little thicker than the free wall.
    lv = outline(cavity_radius) - 0.5 * canvas.x / lv_radius_mm
    epicardium = outline(outer_radius) + 0.3 * canvas.texture(9, 15)

    apexward = np.clip(canvas.depth / (CAVITY_LENGTH_MM - 6), 0, 1)
    size = rv_scale * np.maximum(1 - apexward**1.9, 1e-3) ** 0.7
    rv_x, rv_y = -0.8 * outer_radius - 2, 7 + 9 * apexward
    free_wall = canvas.ellipse(rv_x, rv_y, 38 * size + 1, 47 * size**0.8 + 1, 8) + 1.1 * canvas.texture(13, 25)
    # The RV meets the LV at two insertion points and lies flat on the diaphragm.
    rv = intersection(free_wall, canvas.x + 0.12 * canvas.y + 0.42 * outer_radius, 8)
    rv = intersection(rv, canvas.y + 0.42 * canvas.x - 0.8 * outer_radius - 4, 8)
    rv = intersection(rv, -epicardium, 5) + 40 * (apexward == 1)
    whole = union(distance - np.maximum(outer_radius, 9) + unevenness * apexward**2, rv - 2.5, 18)
    return Heart(lv, epicardium, rv, whole, cavity_radius)


def paint_heart(canvas: Canvas, heart: Heart) -> None:
    """Paint the epicardial fat, the myocardium, the blood, the trabeculae and the papillary muscles."""
    apexward = np.clip(canvas.depth / CAVITY_LENGTH_MM, 0, 1)
    radius, slant_mm = heart.lv_radius_mm, 3.5 * apexward**3
    muscle = MUSCLE * (1 + 0.07 * canvas.texture(2.5))

    # Fat fills the grooves and caps the apex; the LV's free wall is nearly bare.
    fat_mm = 0.8 + 1.2 * canvas.texture(14, 25) - np.clip(canvas.x / 7, -1.5, 4) + 4 * apexward**4
    canvas.paint(heart.pericardium - fat_mm - 1.2, 0.6 * MUSCLE)
    canvas.paint(heart.pericardium - fat_mm, FAT * (0.85 + 0.1 * canvas.texture(3)), 0.8)
    canvas.paint(heart.rv - 2.2, muscle)
    canvas.paint(heart.epicardium, muscle, slant_mm / 2)

    def trabeculated(cavity: np.ndarray, blood: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
        strands = canvas.texture(1.7, 6) + 1.3 * np.exp(np.minimum(cavity, 0) / reach_mm) * np.minimum(reach_mm / 4, 1)
        near_wall = np.exp(-((cavity / (1.8 * reach_mm)) ** 2))
        return blood + (muscle - blood) * 0.75 * np.clip(0.8 * (strands - 0.7), 0, 1) * near_wall

    flow = 1 + 0.035 * canvas.texture(1.6) + 0.035 * canvas.texture(9)
    rv_blood = trabeculated(heart.rv - 6 * np.exp(-np.abs(heart.epicardium) / 4), 0.8 * flow, 1.5 + 12 * apexward**1.5)
    canvas.paint(heart.rv, BLOOD * rv_blood, 0.5 + slant_mm / 2)
    smooth_septum = np.clip(0.75 + 0.6 * canvas.x / (radius + 1), 0.15, 1)
    lv_blood = trabeculated(heart.lv, (1.03 - 0.2 * apexward**3) * flow, (0.8 + 8 * apexward) * smooth_septum)
    canvas.paint(heart.lv, BLOOD * lv_blood, 0.6 + slant_mm)

    papillary_mm = 0.2 * radius * (1 - ((canvas.depth - 46) / 24) ** 2)
    ragged = 0.9 * canvas.texture(2.2, 8)
    for degrees in (-52, 48):
        x, y = (radius * float(f(np.radians(degrees))) * (0.52 + 0.36 * apexward) for f in (np.cos, np.sin))
        papillary = np.sqrt((canvas.x - x) ** 2 + (canvas.y - y) ** 2) - papillary_mm + ragged
        canvas.paint(np.maximum(papillary, heart.lv) + 9 * (papillary_mm < 1), 1.15 * muscle, 1.2)


def paint_chest(canvas: Canvas, heart: Heart) -> np.ndarray:
    """Paint the chest wall, the lung and the abdominal organs, and return the shape of the skin."""
    # Slices near the apex cut a smaller part of the rib cage, which always leaves room for the heart.
    apexward = np.clip(canvas.depth / 90, 0, 1.2)
    cage = canvas.ellipse(32 + 14 * apexward**1.5, 44, 120 - 40 * apexward**1.5, 160 - 46 * apexward**1.5, 6)
    cage = union(cage + 1.2 * canvas.texture(30, 60), heart.pericardium - 5, 25)
    shoulder = canvas.ellipse(62, -120, 84 - 10 * apexward, 95, 20)
    skin = union(cage - 25, shoulder, 50) + 1.5 * canvas.texture(28, 60)
    _paint_wall(canvas, cage, skin)

    diaphragm = 33 - 17 * apexward**3 - 0.36 * canvas.x + 0.0036 * np.maximum(canvas.x, 0) ** 2 - canvas.y
    belly = intersection(cage + 1, 0.93 * diaphragm + canvas.texture(25, 50), 10)
    belly = intersection(belly, 1.5 - heart.pericardium, 12)
    _paint_lung(canvas, cage, apexward)
    # A pad of fat fills the corner between heart, breastbone and diaphragm.
    pad = heart.pericardium - 1 - 14 * apexward**4 + (0.05 + 0.4 * apexward**4) * (canvas.x - 1.3 * canvas.y)
    pad = intersection(pad + 1.5 * canvas.texture(10, 20), np.maximum(cage + 1, canvas.x - 20 * apexward + 5), 6)
    canvas.paint(pad, FAT * (0.8 + 0.05 * canvas.texture(4)), 1.0)
    _paint_belly(canvas, belly, apexward)
    return skin


def _paint_wall(canvas: Canvas, cage: np.ndarray, skin: np.ndarray) -> None:
    fat = FAT * (1 + 0.05 * canvas.texture(4))
    muscle = MUSCLE * (0.85 + 0.08 * canvas.texture(3, 8, 12))
    canvas.paint(skin, MUSCLE)
    canvas.paint(skin + 1.2, fat)
    under_fat = skin + 9 + 1.5 * canvas.texture(18, 40)
    canvas.paint(under_fat, muscle)
    # Sheets of fat part the muscles, more or less parallel to the ribs.
    sheets = np.abs((cage + 4 * canvas.texture(22, 40)) % 26 - 15) - 0.4 - 1.3 * canvas.texture(14, 30)
    canvas.paint(np.maximum(sheets, np.maximum(under_fat + 2, 10 - cage)), 0.8 * fat, 1.5)

    along_cage_mm = 135 * np.arctan2(canvas.x - 35, 44 - canvas.y) + 0.25 * canvas.depth + 3 * canvas.texture(25, 50)
    rib = 4.2 * (np.sqrt(((along_cage_mm % 38 - 19) / 8.5) ** 2 + ((cage - 5.5) / 4.2) ** 2) - 1)
    canvas.paint(np.abs(cage - 5) - 0.3 - 1.6 * canvas.texture(7, 15), 0.6 * fat, 2.5)
    canvas.paint(rib, 0.07, 1.0)
    canvas.paint(rib + 1.8, 0.22, 1.0)


def _paint_lung(canvas: Canvas, cage: np.ndarray, apexward: np.ndarray) -> None:
    towards_hilum = np.exp(-((canvas.x - 50) ** 2 + (canvas.y + 35) ** 2) / 70**2) * (1 - 0.6 * apexward)
    vessels = np.clip(canvas.texture(1.8, 9) - 2.7 + 1.0 * towards_hilum, 0, 1)
    canvas.paint(cage, LUNG * (0.8 + towards_hilum + 0.15 * canvas.texture(4)) + 0.8 * BLOOD * vessels, 3.0)


def _paint_belly(canvas: Canvas, belly: np.ndarray, apexward: np.ndarray) -> None:
    def organ(shape: np.ndarray) -> np.ndarray:
        return intersection(shape + 1.5 * canvas.texture(15, 30), belly + 3, 8)

    canvas.paint(belly, 0.8 * MUSCLE)
    canvas.paint(belly + 3, FAT * (0.7 + 0.07 * canvas.texture(3)), 0.8)
    loops = canvas.texture(9, 14)
    bowel = np.maximum(6 * (0.15 - loops), belly + 22)
    canvas.paint(bowel, 0.34 + 0.08 * canvas.texture(2.5) + 0.3 * np.clip(loops - 1.3, 0, 1), 1.0)

    liver = canvas.ellipse(-42 - 14 * apexward, 92, 82 - 30 * apexward, 62 - 14 * apexward, -38)
    liver = intersection(liver + 1.5 * canvas.texture(18, 40), belly + 1.5, 6)
    veins = np.clip(canvas.texture(2.6, 10, 4) - 1.7, 0, 1) * np.clip(-liver / 12, 0, 1)
    canvas.paint(liver - 2.5, np.where(belly < -4, 0.7 * FAT, canvas.signal))
    canvas.paint(liver, 0.25 + 0.015 * canvas.texture(2.5) + 0.7 * veins)

    spleen = organ(canvas.ellipse(112 - 12 * apexward, 62, 26, 44, -25))
    canvas.paint(spleen - 3, np.where(belly < -3, 0.7 * FAT, canvas.signal))
    canvas.paint(spleen, 0.4 + 0.02 * canvas.texture(3))
    stomach = organ(canvas.ellipse(50 - 10 * apexward, 56, 24 + 8 * apexward, 23, -30))
    canvas.paint(stomach - 3, np.where(belly < -3, 0.7 * FAT, canvas.signal))
    canvas.paint(stomach, 0.3)
    canvas.paint(stomach + 5 + 1.2 * canvas.texture(2.5), 0.5 + 0.11 * canvas.texture(3), 2.0)


@dataclass(frozen=True, eq=False)
class Phantom:
    """One stack of the phantom, with its true labels."""

    stack: Stack
    labels: np.ndarray
    """(x, y, z) uint8. Papillary muscles and trabeculae count as cavity, as in ACDC."""


@dataclass(frozen=True, eq=False)
class PhantomCine:
    """One cycle of the phantom, with its true labels."""

    cine: Cine
    labels: np.ndarray
    """(x, y, z, t) uint8."""


def make_phantom(*, seed: int = 0, contraction: float = 0.0, **anatomy: Any) -> Phantom:
    """Return one int16 stack, base first, in an oblique short-axis orientation. `anatomy` is as for `_scan`.

    `contraction` runs from 0 (ED) to 1 (ES, an EF near 60%). It is an analytic deformation that gives tests a known
    answer; the product's motion never comes from it.
    """
    cine, labels = _scan([contraction], seed=seed, **anatomy)
    return Phantom(cine.frame(0), labels[..., 0])


def make_phantom_cine(*, frames: int, seed: int = 0, contraction: float = 1.0, **anatomy: Any) -> PhantomCine:
    """Return one cycle that starts at ED and reaches `contraction` two fifths of the way through."""
    phase = np.interp(np.arange(frames) / frames, [0, _ES_FRACTION_OF_CYCLE, 1], [0, np.pi, 2 * np.pi])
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
    """Image the phantom with coil shading and noise, and return the cine and its (x, y, z, t) labels.

    The field of view is centred on the heart, so a smaller `size` crops the chest, or leaves out base and apex.
    """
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
