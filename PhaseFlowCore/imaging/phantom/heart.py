"""The two ventricles at end-diastole."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.imaging.phantom.canvas import BLOOD, FAT, MUSCLE, Canvas, intersection, union

CAVITY_LENGTH_MM = 88.0
_WIDEST_DEPTH_MM = 24.0


@dataclass(frozen=True)
class Heart:
    """Shapes on the canvas's grid, (x, y, z), and the LV's radius in each slice, (1, 1, z)."""

    lv: np.ndarray
    epicardium: np.ndarray
    rv: np.ndarray
    pericardium: np.ndarray
    lv_radius_mm: np.ndarray


def shape_heart(canvas: Canvas, lv_radius_mm: float, wall_mm: float, rv_scale: float) -> Heart:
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
