"""Find the septum, and tell the inferior wall from the anterior one."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, Anatomy, LabelledStack
from PhaseFlowCore.anatomy.wall import CLOSED_RING, THINNEST_WALL_MM, Wall
from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_ANGLES = 2 * np.pi * np.arange(60) / 60
_RADII_MM = np.arange(0, 100, 2.0)
_SURROUNDINGS_MM = (6, 30)
# In RAS: from base to apex, and from the LV's axis to its septum and to its inferior wall.
_APEX, _SEPTUM, _INFERIOR = np.array([[-0.66, 0.62, -0.42], [0.7, 0.7, 0], [0, -0.3, -0.95]])
# Of the anatomy's score, which is about 1.4 in a usual heart.
_UNSURE_BELOW, _SURE_ABOVE = 0.25, 0.8
# Slices that span less than this fraction of the LV's width cannot hold both its base and its apex.
_LEAST_LENGTH = 0.5


class Orientation(NamedTuple):
    """The LV's frame, and how it was found."""

    wall: Wall
    source: str
    """"patient" where the header told anterior from inferior, else "anatomy"."""
    notices: list[Notice]


def orient(stack: LabelledStack) -> Orientation:
    """Return the LV's own frame, from the header where the image agrees with it and else from the anatomy."""
    anatomy, affine = stack.anatomy, stack.layout.affine
    slices, scale = anatomy.lv_slices, anatomy.pose.radius_mm / USUAL_RADIUS_MM
    centres = np.array([np.argwhere(anatomy.labels[index] == LV).mean(0)[::-1] for index in slices])
    rays = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], -1)[:, None] * (scale * _RADII_MM[:, None])
    points = np.rint(centres[:, None, None] + rays / anatomy.grid.spacing).astype(int)
    inside = ((points >= 0) & (points < anatomy.grid.extent)).all(-1)
    at = slices[:, None, None], *np.moveaxis(points * inside[..., None], -1, 0)[::-1]
    labels, image = anatomy.labels[at] * inside, stack.planes[:, 0].numpy()[at].astype(float)

    middle = slice(len(slices) // 5, max(len(slices) * 3 // 4, 1))
    beside_rv = (labels[middle] == RV).any(2).sum(0)
    septum = np.angle(beside_rv @ np.exp(1j * _ANGLES)) if beside_rv.any() else anatomy.pose.angle + np.pi
    axes = affine[:3, :2] / anatomy.grid.spacing
    towards, across = (axes @ [np.cos(angle), np.sin(angle)] for angle in (septum, septum + np.pi / 2))

    score = _inferior_side(labels, np.where(inside, image, np.nan), np.angle(np.exp(1j * (_ANGLES - septum))))
    normal = np.cross(towards, across)
    is_oblique, has_rv = np.abs(normal).max() < 0.995, bool(beside_rv.any())
    stated = across @ _INFERIOR if is_oblique and abs(normal @ _APEX) > 0.5 and towards @ _SEPTUM > 0.2 else 0.0
    notices = []
    if abs(stated) > 0.3 and stated * score > -abs(stated) * _SURE_ABOVE:
        side, source = stated, "patient"
    else:
        side, source = score or 1.0, "anatomy"
        if abs(stated) > 0.3:
            sentence = (
                "The header puts the diaphragm where the image shows lung, as in a mirrored file; "
                "the segments follow the image."
            )
            notices.append(Notice("orientation_contradicted", sentence))
        elif abs(score) < _UNSURE_BELOW or not has_rv:
            sentence = (
                "The file has no usable orientation and the anatomy is unclear, "
                "so anterior and inferior segments may be swapped."
            )
            notices.append(Notice("orientation_unsure", sentence))
    wall = Wall(
        transformed(affine, np.column_stack([centres, slices])), towards, across * np.sign(side), _levels(anatomy)
    )
    return Orientation(wall, source, notices)


def _inferior_side(labels: np.ndarray, image: np.ndarray, angles: np.ndarray) -> float:
    """Return a score above 0 if the inferior wall lies at positive `angles` from the septum.

    Dark lung lies on the anterior side, and the RV turns towards the diaphragm as it nears the apex. The arrays are
    (slices, rays, radii).
    """
    beyond = _RADII_MM - ((labels > 0) * _RADII_MM).max(2, keepdims=True)
    around = (beyond > _SURROUNDINGS_MM[0]) & (beyond < _SURROUNDINGS_MM[1]) & np.isfinite(image)
    muscle = image[(labels == MYOCARDIUM) & np.isfinite(image)]
    lung = 0.0
    if around.any() and muscle.size:
        black = np.percentile(image[around], 1)
        dark = around & (image - black < 0.6 * (np.median(muscle) - black))
        lung = -np.mean(dark.sum((0, 2)) / (around.sum((0, 2)) + 1) * np.sin(angles))
    areas = ((labels == RV) * _RADII_MM).sum(2)
    held = np.flatnonzero(areas.sum(1) > 0.08 * areas.sum(1).max())
    turn = np.polyfit(held / len(areas), areas[held] @ angles / areas[held].sum(1), 1)[0] if len(held) > 2 else 0.0
    return float(lung / 0.14 + np.clip(0.6 * turn, -0.6, 0.6))


def _levels(anatomy: Anatomy) -> np.ndarray:
    """Divide the slices whose wall is a closed ring into thirds. Too short a run of them is all mid-ventricular."""
    is_ring = (anatomy.walls >= THINNEST_WALL_MM).mean(1) >= CLOSED_RING
    count, levels = int(is_ring.sum()), np.full(len(is_ring), -1)
    width_mm = 2 * np.sqrt(anatomy.areas[MYOCARDIUM:].sum(0).max() / np.pi)
    spans_lv = count > 2 and np.ptp(anatomy.lv_slices) * anatomy.gap_mm >= _LEAST_LENGTH * width_mm
    levels[is_ring] = (3 * np.arange(count) + 1) // count if spans_lv else 1
    return levels
