"""Lay slices on one evenly spaced grid, by their positions. Slice thickness says nothing about the gaps."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.dicom.phases import Row
from PhaseFlowCore.imaging.dicom.pixels import read_pixels
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.levels import even_levels
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.notices import Notice

_PIXEL_TOLERANCE = 0.3
_STEEPEST_SHEAR = 0.25


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    """(column, row, slice, phase)."""
    affine: np.ndarray
    """To LPS millimetres."""
    acquired: np.ndarray
    """(slice, phase) bool."""
    warnings: list[str]


def volume_of(rows: list[Row]) -> Volume:
    """The slices of `rows` are parallel, and in any order."""
    firsts = [phases[0] for phases, _ in rows]
    model = max(firsts, key=lambda plane: sum(_share_a_frame(plane, other) for other in firsts))
    rows = sorted(rows, key=lambda row: float(row[0][0].centre @ model.normal))
    table = [phases for phases, _ in rows]
    depths = np.array([phases[0].centre @ model.normal for phases in table])
    levels, weights, warnings = even_levels(depths)
    check_size((*model.size, len(levels), len(table[0])))
    affine = _affine([phases[0] for phases in table], model, levels)

    images = read_pixels(plane for phases in table for plane in phases)
    dtype = np.result_type(*{image.dtype for image in images.values()})
    slices, moved = [], 0
    for phases in table:
        original = np.stack([images[plane] for plane in phases], axis=-1)
        slices.append(_resampled(original, phases[0], affine, model.size))
        moved += slices[-1] is not original
    if moved:
        resampled = f"Slices with a different field of view were resampled to match the rest: {moved}."
        warnings.append(Notice("slices_resampled", resampled))

    voxels = np.empty((*model.size, len(levels), len(table[0])), dtype, order="F")
    for index, neighbours in enumerate(weights):
        blend = sum(weight * slices[source].astype(float) for source, weight in neighbours.items())
        voxels[:, :, index] = blend if dtype.kind == "f" else np.rint(blend)
    acquired = np.array([rows[min(neighbours)][1] & (len(neighbours) == 1) for neighbours in weights])
    return Volume(voxels, affine, acquired, warnings)


def _affine(slices: list[Plane], model: Plane, levels: np.ndarray) -> np.ndarray:
    step = model.normal * (levels[1] - levels[0] if len(levels) > 1 else model.thickness or 1)
    origin = model.position + model.normal * (levels[0] - model.centre @ model.normal)
    if len(levels) > 1:
        # Slices that drift sideways at a steady, slight rate form a sheared grid and need no resampling.
        offsets = np.array([plane.position - slices[0].position for plane in slices])
        drift = offsets[-1] / (offsets[-1] @ model.normal)
        is_steady = np.abs(offsets - np.outer(offsets @ model.normal, drift)).max() < _PIXEL_TOLERANCE
        if is_steady and np.linalg.norm(drift - model.normal) < _STEEPEST_SHEAR:
            origin, step = slices[0].position, offsets[-1] / (len(levels) - 1)
    return np.vstack([np.column_stack([*model.steps, step, origin]), [0, 0, 0, 1]])


def _share_a_frame(a: Plane, b: Plane) -> bool:
    sideways = np.linalg.norm(np.cross(a.position - b.position, a.normal))
    return a.size == b.size and np.allclose(a.steps, b.steps, atol=1e-3) and bool(sideways < _PIXEL_TOLERANCE)


def _resampled(images: np.ndarray, plane: Plane, affine: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`images`, (columns, rows, t) in `plane`, on the grid's columns and rows: the same array if it already is."""
    to_plane, normal = np.linalg.pinv(plane.steps.T), np.cross(*affine[:3, :2].T)
    steps_to_plane = (plane.centre - affine[:3, 3]) @ normal / (affine[:3, 2] @ normal)
    origin = affine[:3, 3] + steps_to_plane * affine[:3, 2]
    matrix, offset = np.eye(3), np.zeros(3)
    matrix[:2, :2], offset[:2] = to_plane @ affine[:3, :2], to_plane @ (origin - plane.position)
    worst_shift = np.abs(matrix - np.eye(3)).max() * max(size) + np.abs(offset).max()
    if plane.size == size and worst_shift < _PIXEL_TOLERANCE:
        return images
    shape = (*size, images.shape[2])
    return ndimage.affine_transform(images, matrix, offset, shape, float, order=1, mode="grid-constant")
