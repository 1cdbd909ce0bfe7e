"""The LV's wall in the AHA's 16 segments: thickness, thickening and strain. Everything is in RAS millimetres.

Only slices whose wall is a closed ring count, and each part of the wall is followed from ED through the saved field.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.anatomy.wall import CLOSED_RING, THINNEST_WALL_MM, Wall
from PhaseFlowCore.geometry.points import tracks, transformed, values_at
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, SEGMENT_NAMES, segment_at

# No ray lies on a border between segments.
RAY_ANGLES = 2 * np.pi * (np.arange(48) + 0.5) / 48

_STEP_MM = 0.5
_RADII_MM = np.arange(_STEP_MM / 2, 70, _STEP_MM)
# Tissue that ends further than this many slices from any closed ring at ES is not measured there.
_NEAR_A_RING = 0.75
# A segment that shortens by less than this has no peak to time.
_LEAST_PEAK_PERCENT = 1.0


class Rays(NamedTuple):
    """The wall along rays from the middle of each slice."""

    centres: np.ndarray
    """(slices, 3)."""
    inner: np.ndarray
    """(slices, rays): the distance from the centre to the wall."""
    thickness: np.ndarray
    """(slices, rays). It is NaN where the ray meets no wall, and in a slice whose ring is open."""


@dataclass(frozen=True, eq=False)
class NormalRanges:
    """What the 16 segments of normal hearts do at ES, as this same code measures them."""

    strain: np.ndarray
    """(2, 16): the most and the least circumferential shortening, in percent."""
    thickening: np.ndarray
    """(16,): the least thickening, in percent."""

    def __post_init__(self) -> None:
        if (self.strain.shape, self.thickening.shape) != ((2, len(SEGMENT_NAMES)), (len(SEGMENT_NAMES),)):
            raise ValueError("the tables have the wrong shape")


@dataclass(frozen=True, eq=False)
class Strain:
    """Lagrangian strain from ED in the short-axis plane, in percent. Column 0 is global, and column n is segment n."""

    circumferential: np.ndarray
    """(t, 17), along the middle of the wall. It is negative where the wall shortens."""
    radial: np.ndarray
    """(t, 17), from the endocardium to the epicardium."""


@dataclass(frozen=True, eq=False)
class Segments:
    """The columns of segments.csv, each (16,). NaN stands for a segment or a value that the images do not show."""

    ed_thickness_mm: np.ndarray
    thickening_percent: np.ndarray
    circumferential_strain_percent: np.ndarray
    """At its peak of shortening, as the radial strain is at its peak of thickening."""
    radial_strain_percent: np.ndarray
    time_to_peak_ms: np.ndarray
    """From ED to the peak of circumferential strain."""
    es_circumferential_strain_percent: np.ndarray | None = None
    expected_low_percent: np.ndarray | None = None
    """In normal hearts, the circumferential strain at ES lies from here to the high end."""
    expected_high_percent: np.ndarray | None = None
    expected_thickening_percent: np.ndarray | None = None
    """In normal hearts, the thickening is at least this."""

    @property
    def below_normal(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (16,) segments that shorten too little at ES, and those that thicken too little."""
        strain, high = self.es_circumferential_strain_percent, self.expected_high_percent
        least, neither = self.expected_thickening_percent, np.zeros(len(SEGMENT_NAMES), bool)
        return (
            neither if strain is None or high is None else strain > high,
            neither if least is None else self.thickening_percent < least,
        )

    @property
    def outside_expected(self) -> np.ndarray | None:
        """Return which segments shorten or thicken less than normal ones do, if they have been compared."""
        if self.expected_high_percent is None or self.es_circumferential_strain_percent is None:
            return None
        return np.logical_or(*self.below_normal)

    def compared_with(self, normal: NormalRanges) -> "Segments":
        """Return the segments with the normal ranges beside them."""
        low, high = normal.strain
        return replace(
            self, expected_low_percent=low, expected_high_percent=high, expected_thickening_percent=normal.thickening
        )


def cast_rays(labels: np.ndarray, affine: np.ndarray, wall: Wall) -> Rays:
    """Measure the wall of (x, y, z) `labels`, of any frame, in the slices of `wall`."""
    to_voxels, directions = np.linalg.inv(affine), wall.directions(RAY_ANGLES)
    box = (ndimage.find_objects((labels >= MYOCARDIUM).view(np.uint8)) or [(slice(0, 1),) * 3])[0]
    both = np.stack([np.pad(labels[box] == label, 1).T for label in (LV, MYOCARDIUM)], dtype=np.float32).T
    corner = np.array([part.start - 1 for part in box])
    reach = 0.75 * np.max(
        np.linalg.norm(affine[:3, :3] * both.shape[:3], axis=0)
        * (np.abs(directions @ to_voxels[:3, :3].T).max(0) > 0.1)
    )
    radii = _RADII_MM[reach > _RADII_MM]
    offsets = directions[:, None] * radii[:, None]

    def along_rays(centres: np.ndarray, step: int) -> np.ndarray:
        """Return (2, slices, rays, radii): how much of each sample is cavity, and how much is muscle."""
        rays = (offsets[::step, ::step] @ to_voxels[:3, :3].T).reshape(-1, 3).T.copy()
        samples = [values_at(both, (start[:, None] + rays).T).T for start in transformed(to_voxels, centres) - corner]
        return np.stack(samples, 1).reshape(2, len(centres), *offsets[::step, ::step].shape[:2])

    cavity, muscle = along_rays(wall.centres, 3)
    # The cavity may have moved since ED, and a ray that meets the wall at a slant finds it too thick.
    weights = (cavity + 0.02 * muscle) * radii[::3]
    shifts = np.einsum("nar,arc->nc", weights, offsets[::3, ::3]) / (weights.sum((1, 2))[:, None] + 1e-9)
    inner, thickness = (values.sum(2) * _STEP_MM for values in along_rays(wall.centres + shifts, 1))
    has_wall = thickness >= THINNEST_WALL_MM
    is_ring = has_wall.mean(1, keepdims=True) >= CLOSED_RING
    return Rays(wall.centres + shifts, inner, np.where(has_wall & is_ring, thickness, np.nan))


def by_segment(values: np.ndarray, wall: Wall) -> np.ndarray:
    """Average (..., slices, rays) values over their finite ones: (..., 17), for the whole wall and for each segment."""
    segments = (segment_at(wall.levels[:, None], RAY_ANGLES) * (wall.levels >= 0)[:, None]).reshape(-1, 1)
    members = np.hstack([segments > 0, segments == 1 + np.arange(len(SEGMENT_NAMES))]).astype(float)
    flat = values.reshape(*values.shape[:-2], -1)
    counts = np.isfinite(flat) @ members
    return np.nan_to_num(flat) @ members / np.where(counts > 0, counts, np.nan)


def thickening_percent(at_ed: Rays, at_es: Rays, wall: Wall, moved: np.ndarray | None = None) -> np.ndarray:
    """Return each segment's thickening from ED to ES, (16,).

    `moved`, (slices, rays, 3), is where the middle of the wall on each ray of ED lies at ES. Without it, each slice is
    compared with itself.
    """
    later = at_es.thickness
    if moved is not None and (rings := np.flatnonzero(np.isfinite(later).any(1))).size:
        normal = np.cross(wall.septum, wall.inferior)
        depths = wall.centres @ normal
        slices = np.interp(moved @ normal, np.sort(depths), np.argsort(depths))
        offsets = moved - at_es.centres[np.rint(slices).astype(int)]
        angles = np.arctan2(offsets @ wall.inferior, offsets @ wall.septum)
        in_rings = np.stack([_around(later[index], angles) for index in rings])
        weights = np.stack([np.interp(slices, rings, unit) for unit in np.eye(len(rings))])
        is_near = np.abs(slices[..., None] - rings).min(-1) <= _NEAR_A_RING
        later = np.where(is_near, (weights * in_rings).sum(0), np.nan)
    both = 0 * (at_ed.thickness + later)
    return 100 * (by_segment(later + both, wall) / by_segment(at_ed.thickness + both, wall) - 1)[1:]


def _around(ring: np.ndarray, angles: np.ndarray) -> np.ndarray:
    known = np.isfinite(ring)
    return np.interp(angles, RAY_ANGLES[known], ring[known], period=2 * np.pi)


def followed_wall(displacement: DisplacementSequence, at_ed: Rays, wall: Wall) -> np.ndarray:
    """Return the endocardium, mid-wall and epicardium at ED, and then in every frame: (1 + t, 3, slices, rays, 3)."""
    # Smoothed, since a line that zigzags over the pixels' corners would shorten too little.
    inner, thickness = (
        ndimage.gaussian_filter1d(values, 1.0, mode="wrap") for values in (at_ed.inner, np.nan_to_num(at_ed.thickness))
    )
    radii = inner + np.array([0, 0.5, 1])[:, None, None] * thickness
    points = at_ed.centres[:, None] + radii[..., None] * wall.directions(RAY_ANGLES)
    return np.concatenate([points[None], tracks(displacement, points.reshape(-1, 3)).reshape(-1, *points.shape)])


def strain_of(places: np.ndarray, at_ed: Rays, wall: Wall) -> Strain:
    """Return the strain of the points that `followed_wall` gives."""
    inside, middle, outside = (places @ np.column_stack([wall.septum, wall.inferior])).swapaxes(0, 1)

    def strain(steps: np.ndarray) -> np.ndarray:
        lengths = by_segment(np.where(np.isfinite(at_ed.thickness), np.linalg.norm(steps, axis=-1), np.nan), wall)
        return 100 * (lengths[1:] / lengths[0] - 1)

    return Strain(strain(np.roll(middle, -1, 2) - np.roll(middle, 1, 2)), strain(outside - inside))


def measure_segments(
    labels: tuple[np.ndarray, np.ndarray],
    affine: np.ndarray,
    wall: Wall,
    displacement: DisplacementSequence,
    es: int,
    times_s: np.ndarray,
    frames: np.ndarray,
) -> tuple[Segments, Strain]:
    """Measure the wall from (x, y, z) `labels` at ED and at the frame `es`.

    `times_s`, (t,), count from ED or are NaN. Peak strains are taken among the (t,) boolean `frames`.
    """
    at_ed, at_es = (cast_rays(frame, affine, wall) for frame in labels)
    places = followed_wall(displacement, at_ed, wall)
    strain = strain_of(places, at_ed, wall)
    circumferential = strain.circumferential[:, 1:]
    peaks, peak_times = circumferential[frames].min(0), 1000 * times_s[np.nan_to_num(circumferential).argmin(0)]
    segments = Segments(
        ed_thickness_mm=by_segment(at_ed.thickness, wall)[1:],
        thickening_percent=thickening_percent(at_ed, at_es, wall, places[1 + es, 1]),
        circumferential_strain_percent=peaks,
        radial_strain_percent=strain.radial[frames, 1:].max(0),
        time_to_peak_ms=np.where(peaks < -_LEAST_PEAK_PERCENT, peak_times, np.nan),
        es_circumferential_strain_percent=circumferential[es],
    )
    return segments, strain
