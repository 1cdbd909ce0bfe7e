"""The LV's wall along rays from the middle of each slice. Everything is in RAS millimetres."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, SEGMENT_NAMES, segment_at

# No ray lies on a border between segments.
RAY_ANGLES = 2 * np.pi * (np.arange(48) + 0.5) / 48
_STEP_MM = 0.5
_RADII_MM = np.arange(_STEP_MM / 2, 70, _STEP_MM)
_THINNEST_MM = 1.0


class Rays(NamedTuple):
    centres: np.ndarray
    """(slices, 3)."""
    inner: np.ndarray
    """(slices, rays): from the centre to the wall."""
    thickness: np.ndarray
    """(slices, rays); NaN where the ray meets no wall, as in the outflow tract."""


def cast_rays(labels: np.ndarray, affine: np.ndarray, wall: Wall) -> Rays:
    """Through (x, y, z) `labels` of any frame, in the slices of `wall`."""
    to_voxels, offsets = np.linalg.inv(affine), wall.directions(RAY_ANGLES)[:, None] * _RADII_MM[:, None]

    def along_rays(centres: np.ndarray) -> list[np.ndarray]:
        points = np.moveaxis(transformed(to_voxels, centres[:, None, None] + offsets), -1, 0)
        # Rounding puts an oblique stack's first and last slice a hair outside it, where "constant" would read nothing.
        return [
            ndimage.map_coordinates(labels == label, points, np.float32, order=1, mode="grid-constant")
            for label in (LV, MYOCARDIUM)
        ]

    cavity, muscle = along_rays(wall.centres)
    # The cavity may have moved since ED, and a ray that meets the wall at a slant finds it too thick.
    weights = (cavity + 0.02 * muscle) * _RADII_MM
    centres = wall.centres + np.einsum("nar,arc->nc", weights, offsets) / (weights.sum((1, 2))[:, None] + 1e-9)
    inner, thickness = (shares.sum(2) * _STEP_MM for shares in along_rays(centres))
    return Rays(centres, inner, np.where(thickness >= _THINNEST_MM, thickness, np.nan))


def by_segment(values: np.ndarray, wall: Wall) -> np.ndarray:
    """(..., slices, rays) to the (..., 16) means over each segment's finite values; NaN where it has none."""
    members = segment_at(wall.levels[:, None], RAY_ANGLES).reshape(-1, 1) == 1 + np.arange(len(SEGMENT_NAMES))
    flat = values.reshape(*values.shape[:-2], -1)
    counts = np.isfinite(flat) @ members.astype(float)
    return np.nan_to_num(flat) @ members / np.where(counts > 0, counts, np.nan)


def thickening_percent(at_ed: Rays, at_es: Rays, wall: Wall) -> np.ndarray:
    """(16,), slice by slice as a reader would, over the rays that meet the wall in both frames."""
    both = 0 * (at_ed.thickness + at_es.thickness)
    return 100 * (by_segment(at_es.thickness + both, wall) / by_segment(at_ed.thickness + both, wall) - 1)
