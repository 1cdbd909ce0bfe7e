"""Shape one velocity into a beat: its path over time, the LV's twist and base, and regions that are weak or late."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.anatomy.anatomy import Anatomy, LabelledStack
from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.geometry.fields import Field, StackGrid, joined
from PhaseFlowCore.geometry.grids import Grid, blurred, few, ramp, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.options import Region
from PhaseFlowCore.study.labels import label_counts
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.vocabulary import LV, RV, segment_at

_AMPLITUDES = np.linspace(0, 1, 33)

_ANGLES = 2 * np.pi * (np.arange(120) + 0.5) / 120
_BORDER_RADIANS, _BORDER_MM = 0.2, 4.0
# On the LV's axis all segments meet, and blood takes their mean.
_AXIS_MM = 7.0
# A late wall still has this fraction of the cycle in which to relax.
_LEAST_DIASTOLE = 0.15
# Degrees at a normal EF, in the LV's first and last slice. They are positive anticlockwise as seen from the apex.
_ROTATIONS = (-4.0, 11.0)
# In slices. It is less than half, so that whoever interpolates the ED image or its labels there still finds the heart.
_BEYOND_THE_BASE = 0.4


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The path of every point along one stationary velocity."""

    velocity: Field
    keys: Field
    """The pull-backs at amplitudes 0, 1/4, 1/2, 3/4 and 1. Integration passes through them on its way."""

    @classmethod
    def of(cls, velocity: Field) -> "Trajectory":
        """Integrate a velocity."""
        quarter = velocity.scaled(0.25).integrated(3)
        half = quarter.then(quarter)
        later = joined([half, half]).then(joined([quarter, half]))
        return cls(velocity, joined([quarter.scaled(0), quarter, half, later]).unfolded())

    def at(self, amplitudes: np.ndarray) -> Field:
        """Return the pull-backs for (t,) amplitudes from 0 to 1, or (t, slices, 1, rows, columns) regional ones."""
        keys = self.keys.vectors
        places = _beside(amplitudes, keys) * (len(keys) - 1)
        weights = (1 - (places[..., None] - torch.arange(len(keys), device=keys.device)).abs()).clamp_min(0)
        if places.ndim == 1:
            return self.keys.holding((weights @ keys.flatten(1)).unflatten(1, keys.shape[1:]))
        return self.keys.holding(torch.stack([(frame.movedim(-1, 0) * keys).sum(0) for frame in weights]))

    def velocities_at(self, amplitudes: np.ndarray) -> Field:
        """Return the velocities whose integrals `at` gives."""
        scale = _beside(amplitudes, self.velocity.vectors)
        return self.velocity.scaled(scale.view(-1, 1, 1, 1, 1) if scale.ndim == 1 else scale)

    def pacing(self, warper: Warper) -> tuple[np.ndarray, np.ndarray]:
        """Return fractions of the LV's whole change of size, rising from 0 to 1, and the amplitudes that reach them.

        The curve is a parabola, so that the wall does not halt while the labels leave the basal slice.
        """
        sizes = label_counts(warper.labels(self.keys).cpu().numpy())[LV]
        reached = (sizes - sizes[0])[1:-1] / ((sizes[-1] - sizes[0]) or 1)
        inner = np.linspace(0, 1, len(sizes))[1:-1]
        bow = np.clip((reached - inner).sum() / (inner * (1 - inner)).sum(), -0.6, 0.6)
        return _AMPLITUDES + bow * _AMPLITUDES * (1 - _AMPLITUDES), _AMPLITUDES


def _beside(amplitudes: np.ndarray, like: Tensor) -> Tensor:
    return few(amplitudes, like) if amplitudes.ndim == 1 else like.new_tensor(amplitudes)


def region_map(regions: Sequence[Region], wall: Wall, layout: Layout, grid: StackGrid) -> np.ndarray:
    """Return each region's amount within its wedge of the LV, (slices, 1, rows, columns). The greatest counts.

    Tissue moves towards the LV's axis, so a wedge holds the same wall all through the beat.
    """
    affine = layout.affine_of(grid.plane)
    own_slices = transformed(np.linalg.inv(affine), wall.centres)[:, 2]
    nearest = np.abs(np.arange(grid.slices)[:, None] - own_slices).argmin(1)
    rings = np.flatnonzero(wall.levels >= 0)
    levels = np.rint(np.interp(range(len(own_slices)), rings, wall.levels[rings])) if rings.size else 0 * own_slices + 1
    segments = segment_at(levels[nearest, None], _ANGLES)
    table = np.max([np.isin(segments, region.segments) * region.amount for region in regions], 0).astype(float)
    borders = _BORDER_MM / grid.gap_mm, _BORDER_RADIANS / (_ANGLES[1] - _ANGLES[0])
    table = ndimage.gaussian_filter(table, borders, mode=("nearest", "wrap"))

    points = transformed(affine, np.moveaxis(np.indices((grid.slices, *grid.plane.shape))[::-1], 0, -1))
    along, across = np.moveaxis(
        (points - wall.centres[nearest, None, None]) @ np.stack([wall.septum, wall.inferior], 1), -1, 0
    )
    wedges = [
        np.interp(angles, _ANGLES, ring, period=2 * np.pi)
        for angles, ring in zip(np.arctan2(across, along), table, strict=True)
    ]
    on_axis = np.exp(-(along**2 + across**2) / _AXIS_MM**2)
    return (wedges * (1 - on_axis) + table.mean(1)[:, None, None] * on_axis)[:, None]


def late_contractions(template: np.ndarray, count: int, delays: np.ndarray) -> np.ndarray:
    """Return (count, *delays.shape) contractions. A late wall waits, ejects as long as the rest, and fills faster."""
    es = contraction(template).argmax() / len(template)
    delays = delays.clip(0, max(1 - _LEAST_DIASTOLE - es, 0))
    times = (np.arange(count) / count).reshape(-1, 1, 1, 1, 1) - delays
    local = np.where(times <= es, times.clip(0), es + (times - es) * (1 - es) / (1 - es - delays))
    return contraction(phase_at(template, local))


class Twist:
    """The rotation of each slice of the LV about its centre. A ring hides it, so it is a prior and never measured."""

    def __init__(self, stack: LabelledStack, wall: Wall, grid: StackGrid, device: torch.device) -> None:
        anatomy, affine = stack.anatomy, stack.layout.affine_of(grid.plane)
        masks = _masks_on(grid.plane, anatomy.labels, anatomy.grid)
        centres = transformed(np.linalg.inv(affine), wall.centres)
        centres = centres[np.abs(np.arange(grid.slices)[:, None] - centres[:, 2]).argmin(1), :2, None, None]
        x, y = (np.indices(grid.plane.shape)[::-1] - centres).swapaxes(0, 1)
        # From the septum towards the inferior wall is anticlockwise as seen from the apex.
        sense = np.sign(np.linalg.det(np.stack([wall.septum, wall.inferior]) @ affine[:3, :2]))
        # A pull-back turns against the tissue.
        turning = masks.new_tensor(-sense * np.stack([-y, x, 0 * x], 1))
        probe = turning * masks[:, 1:2]
        probe /= (probe * turning).sum((1, 2, 3), keepdim=True) + 1
        left = blurred(masks[:, 1:].sum(1, keepdim=True), 2.0)
        self._probe, self._turning = torch.stack([probe, turning * ramp(left, 0.03, 0.4)]).to(device)
        angles = np.radians(np.interp(anatomy.depth_mm / anatomy.length_mm, (0, 1), _ROTATIONS))
        self._angles = few(angles, self._turning)

    def applied(self, velocities: Field, strokes: np.ndarray) -> Field:
        """Replace each slice's mean rotation by the prior's, for (t,) `strokes` as fractions of a normal one."""
        own = (velocities.vectors * self._probe).sum((2, 3, 4))
        missing = few(strokes, own)[:, None] * self._angles - own
        return velocities.holding(
            velocities.vectors + missing[..., None, None, None] * self._turning * (velocities.vectors != 0)
        )


class Base:
    """The limit that images set to the prior's descent: a ventricle has not left a slice that still shows it."""

    def __init__(self, at_ed: Anatomy, later: np.ndarray, grid: StackGrid, device: torch.device) -> None:
        """`later`, (slices, rows, columns), are the labels of the frame in which the heart is smallest."""
        self._direction = at_ed.apex_direction
        rv, wall, cavity = _masks_on(grid.plane, later, at_ed.grid).unbind(1)
        depths = self._direction * np.arange(grid.slices)
        bases = [depths[at_ed.areas[label] > 0].min(initial=depths.max()) for label in (RV, LV)]
        below = wall.new_tensor(depths - np.array(bases)[:, None])[..., None, None]
        seen = ramp(blurred(torch.stack([rv, wall + cavity]), 1.5), 0.02, 0.3) * (below >= 0)
        self._ventricles = torch.stack([below.expand_as(seen), seen], 1).to(device)

    def held(self, pulls: Field) -> Field:
        """Return `pulls` that draw each ventricle, wherever it is still seen, from within its slices at ED."""
        vectors = pulls.vectors.clone()
        for below, seen in self._ventricles:
            beyond = (-below - self._direction * vectors[:, :, 2]).clamp_min_(0) * seen
            furthest = beyond.amax((1, 2, 3), keepdim=True).clamp_min(_BEYOND_THE_BASE)
            # Squeezed and not cut off, so that the field does not fold.
            vectors[:, :, 2] += self._direction * beyond * (1 - _BEYOND_THE_BASE / furthest)
        return pulls.holding(vectors)


def _masks_on(plane: Grid, labels: np.ndarray, grid: Grid) -> Tensor:
    """Return (slices, rows, columns) `labels` of `grid` as (slices, 3, ...) masks on `plane`."""
    box = grid.covering(plane)
    return resample(to_masks(labels[:, *box]), grid.window(*box), plane)
