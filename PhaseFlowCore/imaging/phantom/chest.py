"""What lies around the heart: chest wall, lung, liver, stomach, spleen and bowel."""

import numpy as np

from PhaseFlowCore.imaging.phantom.canvas import BLOOD, FAT, LUNG, MUSCLE, Canvas, intersection, union
from PhaseFlowCore.imaging.phantom.heart import Heart


def paint_chest(canvas: Canvas, heart: Heart) -> np.ndarray:
    """Returns the skin as a shape."""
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
