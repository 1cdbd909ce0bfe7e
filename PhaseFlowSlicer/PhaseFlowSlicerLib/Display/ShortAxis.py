"""Where a slice view must look to show the heart in its short axis."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV

# As short-axis images are read: the patient's left and back to the right, the front and head at the top.
_SCREEN_RIGHT, _SCREEN_UP = np.array([-1.0, -0.3, 0.0]), np.array([0.0, 1.0, 1.0])
_LEVELS = ("Base", "Mid", "Apex")
_LEAST_ALIGNMENT, _PARALLEL = 0.85, 0.999


class Framing(NamedTuple):
    """The planes and the size at which the views show a heart."""

    base: np.ndarray
    """(4, 4) SliceToRAS, through the centres of a slice's voxels."""
    middle: np.ndarray
    apex: np.ndarray
    sizeMm: float
    longAxis: np.ndarray | None
    """(2, 3): from the basal face of the LV's first slice to the apical face of its last. None under three slices."""


class SliceGrid(NamedTuple):
    """Where a stack's slices lie."""

    toNumber: np.ndarray
    """(4,): from homogeneous RAS millimetres to a slice's number."""
    slices: int

    @staticmethod
    def of(stack: Stack) -> "SliceGrid":
        """Return the grid of a stack's slices."""
        return SliceGrid(np.linalg.inv(stack.affine)[stack.slice_axis], stack.voxels.shape[stack.slice_axis])

    def pointIn(self, number: int) -> np.ndarray:
        """Return a (3,) point in RAS millimetres within a slice's plane."""
        normal = self.toNumber[:3]
        return np.asarray(normal * (number - self.toNumber[3]) / (normal @ normal))

    def numberAt(self, point: np.ndarray) -> int:
        """Return the number of the slice nearest to a (3,) point in RAS millimetres."""
        return round(self.toNumber @ [*point, 1])

    def sliceIn(self, sliceToRas: np.ndarray) -> int | None:
        """The one that a view shows; None if it cuts across them, or misses the stack."""
        normal, number = self.toNumber[:3] / np.linalg.norm(self.toNumber[:3]), self.numberAt(sliceToRas[:3, 3])
        return number if abs(normal @ sliceToRas[:3, 2]) > _PARALLEL and 0 <= number < self.slices else None


def frameHeart(labels: Stack, margin: float = 1.45, towardApex: np.ndarray | None = None) -> Framing:
    """`labels` are those of ED; any nonzero voxel counts as heart. `towardApex` is (3,) in RAS, where it is known."""
    axis, points = labels.slice_axis, np.argwhere(labels.voxels)
    low, high = points.min(axis=0), points.max(axis=0)
    inPlane = [other for other in range(3) if other != axis]
    areas = (labels.voxels == LV).sum(axis=tuple(inPlane))
    slices = np.flatnonzero(areas) if areas.any() else np.arange(low[axis], high[axis] + 1)
    if towardApex is None:  # the cavity is wider toward the base
        towardApex = -labels.affine[:3, axis] * (areas[slices] @ (slices - slices.mean()))
    if towardApex @ labels.affine[:3, axis] < 0:
        slices = slices[::-1]

    def through(fraction: float) -> np.ndarray:
        centre = (low + high) / 2
        centre[axis] = slices[int(fraction * len(slices))]
        matrix = np.eye(4)
        matrix[:3, :3] = _screenAxes(labels.affine[:3, inPlane])
        matrix[:, 3] = labels.affine @ [*centre, 1]
        return matrix

    sizeMm = float(((high - low + 1) * labels.spacing)[inPlane].max()) * margin
    longAxis = None
    if len(slices) >= len(_LEVELS):
        ends = np.tile((low + high) / 2, (2, 1))
        ends[:, axis] = slices[[0, -1]] + np.sign(slices[-1] - slices[0]) * np.array([-0.5, 0.5])
        longAxis = ends @ labels.affine[:3, :3].T + labels.affine[:3, 3]
    return Framing(through(1 / 6), through(1 / 2), through(5 / 6), sizeMm, longAxis)


def planeThrough(affine: np.ndarray, number: int, point: np.ndarray) -> np.ndarray:
    """Return the (4, 4) SliceToRAS of an image's slice, centred where that comes nearest to a (3,) point."""
    matrix = np.eye(4)
    matrix[:3, :3] = _screenAxes(affine[:3, :2])
    matrix[:3, 3] = point - matrix[:3, 2] * (matrix[:3, 2] @ (point - (affine @ [0, 0, number, 1])[:3]))
    return matrix


def levelOf(sliceToRas: np.ndarray, longAxis: np.ndarray) -> str:
    """The third of the LV that a view cuts, or "" if it is no short-axis view of it."""
    normal, (base, apex) = sliceToRas[:3, 2], longAxis
    length = normal @ (apex - base)
    if abs(length) < _LEAST_ALIGNMENT * np.linalg.norm(apex - base):
        return ""
    fraction = normal @ (sliceToRas[:3, 3] - base) / length
    return _LEVELS[int(fraction * len(_LEVELS))] if 0 <= fraction < 1 else ""


def _screenAxes(inPlane: np.ndarray) -> np.ndarray:
    """(3, 3) with columns right, up and normal. Right is one of the image's axes, so that pixels stay square."""
    first, second = (inPlane / np.linalg.norm(inPlane, axis=0)).T
    right, up = (first, second) if abs(first @ _SCREEN_RIGHT) >= abs(second @ _SCREEN_RIGHT) else (second, first)
    right = right * np.copysign(1, right @ _SCREEN_RIGHT)
    up = up - (up @ right) * right
    up = up * np.copysign(1 / np.linalg.norm(up), up @ _SCREEN_UP)
    return np.column_stack([right, up, np.cross(right, up)])
