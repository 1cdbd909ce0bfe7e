"""Lagrangian strain of the LV's wall in the short-axis plane, from points that are followed through the fields."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.figures.thickness import RAY_ANGLES, Rays, by_segment
from PhaseFlowCore.geometry.tracks import tracks
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.imaging.stack import DisplacementSequence


class Strains(NamedTuple):
    """Each (t, 16), in percent of the length at ED."""

    circumferential: np.ndarray
    """Along the middle of the wall; negative where it shortens."""
    radial: np.ndarray
    """From the inner surface to the outer."""


def segment_strains(displacement: DisplacementSequence, at_ed: Rays, wall: Wall) -> Strains:
    has_wall = np.isfinite(at_ed.thickness)
    # Smoothed, since a line that zigzags over the pixels' corners would shorten too little.
    inner, thickness = (
        ndimage.gaussian_filter1d(values, 1.0, mode="wrap") for values in (at_ed.inner, np.nan_to_num(at_ed.thickness))
    )
    radii = inner + np.array([0, 0.5, 1])[:, None, None] * thickness
    points = at_ed.centres[:, None] + radii[..., None] * wall.directions(RAY_ANGLES)
    moved = tracks(displacement, points.reshape(-1, 3)).reshape(-1, *points.shape)
    places = np.concatenate([points[None], moved]) @ np.column_stack([wall.septum, wall.inferior])
    inside, middle, outside = places.swapaxes(0, 1)

    def strain(steps: np.ndarray) -> np.ndarray:
        lengths = by_segment(np.where(has_wall, np.linalg.norm(steps, axis=-1), np.nan), wall)
        return 100 * (lengths[1:] / lengths[0] - 1)

    return Strains(strain(np.roll(middle, -1, 2) - np.roll(middle, 1, 2)), strain(outside - inside))
