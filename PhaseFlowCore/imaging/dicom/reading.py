"""Read the short-axis stack of a DICOM study onto one evenly spaced grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, assemble, even_levels
from PhaseFlowCore.imaging.dicom.choice import choose_stack, describe
from PhaseFlowCore.imaging.dicom.phases import Row, Table, table_of, timing_of
from PhaseFlowCore.imaging.dicom.planes import Plane, found_planes, read_pixels
from PhaseFlowCore.imaging.dicom.source import DicomSource, source_of
from PhaseFlowCore.imaging.dicom.stacks import phase_count
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

_PIXEL_TOLERANCE = 0.3
_STEEPEST_SHEAR = 0.25

Paths = Iterable[str | PathLike[str]]


@dataclass(frozen=True)
class DicomStack:
    description: str
    """Such as "series 5-16 (12 slices, 25 phases)". It holds no identifier."""
    files: tuple[Path, ...]
    phases: int


def list_stacks(paths: Paths) -> list[DicomStack]:
    """The usable stacks in these files or folders, the best first. Raises InputError, with the cause, if none is."""
    with found_planes(map(Path, paths)) as (planes, _):
        return [
            DicomStack(
                describe(stack),
                tuple(sorted({plane.file.path for one in stack for plane in one.planes})),
                phase_count(stack),
            )
            for stack in choose_stack(planes, "").stacks
        ]


def read_dicom(paths: Paths, series: str = "") -> Stack | Cine:
    """The best stack in these files, zips or folders."""
    files = [Path(path) for path in paths]
    with found_planes(files) as (planes, file_warnings):
        choice = choose_stack(planes, series)
        warnings = [*choice.warnings, *file_warnings]
        if len(planes) == 1 and files[0].is_file():
            alone = "This DICOM file holds one image; give its folder to read the whole stack."
            warnings.append(Notice("single_image", alone))
        table = table_of(choice.stacks[0])
        return image_of(table, warnings, source_of(table.rows))


def image_of(table: Table, warnings: Iterable[str], source: DicomSource | None = None) -> Stack | Cine:
    """Voxels are (column, row, slice[, phase]), with the slices ascending along the images' normal."""
    volume = volume_of(table.rows)
    timing = timing_of(table, volume.voxels)
    return assemble(
        volume.voxels if volume.voxels.shape[3] > 1 else volume.voxels[..., 0],
        LPS_TO_RAS @ volume.affine,
        **vars(timing) | {"warnings": [*warnings, *table.warnings, *timing.warnings, *volume.warnings]},
        synthetic=any(plane.is_synthetic for planes, _ in table.rows for plane in planes),
        acquired=None if volume.acquired.all() else volume.acquired,
        dicom_source=source,
        height_cm=source and source.height_cm,
        weight_kg=source and source.weight_kg,
    )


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
