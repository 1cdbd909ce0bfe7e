"""Read the short-axis stack of a DICOM study onto one evenly spaced grid."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from scipy import ndimage

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, assemble, even_levels
from PhaseFlowCore.imaging.dicom.choice import choose_stack, describe, planes_in
from PhaseFlowCore.imaging.dicom.phases import Row, Table, table_of, timing_of
from PhaseFlowCore.imaging.dicom.planes import Plane, found_planes, read_pixels
from PhaseFlowCore.imaging.dicom.source import DicomSource, source_of
from PhaseFlowCore.imaging.dicom.stacks import phase_count
from PhaseFlowCore.imaging.dicom.triggers import LONGEST_CYCLE_MS, trigger_times
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice, numbered

_PIXEL_TOLERANCE = 0.3
_STEEPEST_SHEAR = 0.25
_SLICE_NOTICES = {
    "slice_repeated": "Slices that were acquired more than once were taken from their last acquisition",
    "one_beat": "Slices that hold more than one beat were cut to one whole beat",
    "stress_left_out": "Slices that were acquired again at a much higher heart rate were taken from the slower beat",
    "later_echoes": "Slices with several echoes were taken from the first",
    "twin_images": "Slices with several images for each moment, such as magnitude and phase, were taken from the first",
    "phases_by_number": "Trigger times are absent or implausible, so the phases were put in order of image number",
    "uneven_phases": "Slices with another number of phases than the rest took their nearest image for each frame",
    "unplaced_slices": "Slices whose few images have no known place in the cycle count as missing",
    "slices_resampled": "Slices with a different field of view or a slight tilt were resampled to match the rest",
}

Paths = Iterable[str | PathLike[str]]


@dataclass(frozen=True)
class DicomStack:
    """One usable stack of a study, as it is offered to the user."""

    description: str
    """Such as "series 5-16 (12 slices, 25 phases)". It holds no identifier."""
    files: tuple[Path, ...]
    phases: int


def list_stacks(paths: Paths) -> list[DicomStack]:
    """List the usable stacks in these files or folders, the best first. Raises InputError if there is none."""
    with found_planes(map(Path, paths)) as (planes, _):
        stacks, _ = choose_stack(planes, "")
    files = ({plane.file.path for plane in planes_in(stack)} for stack in stacks)
    return [
        DicomStack(describe(one), tuple(sorted(own)), phase_count(one)) for one, own in zip(stacks, files, strict=True)
    ]


def read_dicom(paths: Paths, series: str = "") -> Stack | Cine:
    """Read the best stack in these files, zips or folders, among the series that `series` names if it is not empty."""
    files = [Path(path) for path in paths]
    with found_planes(files) as (planes, file_notices):
        stacks, notices = choose_stack(planes, series)
        notices += file_notices
        if len(planes) == 1 and files[0].is_file():
            alone = "This DICOM file holds one image; give its folder to read the whole stack."
            notices.append(Notice("single_image", alone))
        table = table_of(stacks[0])
        return image_of(table, notices, source_of(table.rows))


def image_of(table: Table, notices: Iterable[Notice], source: DicomSource | None = None) -> Stack | Cine:
    """Read a table's pixels as (column, row, slice[, frame]), with the slices ascending along the images' normal."""
    firsts = [row.planes[0] for row in table.rows]
    reference = max(firsts, key=lambda plane: sum(_share_a_grid(plane, other) for other in firsts))
    rows = sorted(table.rows, key=lambda row: row.planes[0].centre @ reference.normal)
    depths = np.array([row.planes[0].centre @ reference.normal for row in rows])
    levels, weights, interpolation = even_levels(depths)
    check_size(shape := (*reference.size, len(levels), len(rows[0].own)))
    affine = _affine([row.planes[0] for row in rows], reference, levels)
    voxels, is_resampled = _voxels(rows, weights, affine, shape)

    row_at = {level: min(neighbours) for level, neighbours in enumerate(weights) if len(neighbours) == 1}
    acquired, triggers = np.zeros(shape[2:], bool), np.full(shape[2:], np.nan)
    for level, index in row_at.items():
        acquired[level], triggers[level] = rows[index].own, _own_triggers(rows[index], table.is_free_running)
    interpolated = tuple(level for level in range(len(levels)) if level not in row_at)
    resampled = tuple(level for level, index in row_at.items() if is_resampled[index])

    notices, nearest = list(notices), np.abs(levels - depths[:, None]).argmin(axis=1)
    for code, sentence in _SLICE_NOTICES.items():
        slices = resampled if code == "slices_resampled" else tuple(nearest[[code in row.codes for row in rows]])
        notices += [Notice(code, f"{sentence} ({numbered('slice', slices)}).", slices)] if slices else []
    stated, timing_notices = timing_of(table, voxels)
    notices += [*_missing(acquired, interpolated), *timing_notices, *interpolation]
    if shape[3] == 1:
        voxels, acquired, triggers = voxels[..., 0], acquired[:, 0], triggers[:, 0]
    if source:
        stated |= {"dicom_source": source, "files": tuple(map(str, source.files))}
        stated |= {"height_cm": source.height_cm, "weight_kg": source.weight_kg}
    is_synthetic = any(plane.is_synthetic for row in rows for plane in row.planes)
    image = assemble(voxels, LPS_TO_RAS @ affine, notices=notices, synthetic=is_synthetic, **stated)
    if image.slice_axis != 2:
        if acquired.all() and not resampled:  # It is a 3D scan or a reformat, whose files are not its slices.
            return image
        image = image.with_slice_axis(2)
    return replace(
        image,
        acquired=None if acquired.all() else acquired,
        triggers_ms=None if np.isnan(triggers).all() else triggers,
        interpolated=interpolated,
        resampled=resampled,
    )


def _own_triggers(row: Row, is_free_running: bool) -> np.ndarray:
    """Return a slice's (t,) trigger times, with NaN for placeholders and for times that cannot be true."""
    times = np.where(row.own, trigger_times(row.planes), np.nan)
    known = times[np.isfinite(times)]
    is_plausible = (known >= 0).all() and (is_free_running or (known < LONGEST_CYCLE_MS).all())
    return times if is_plausible and len(set(known)) == len(known) else np.full(len(times), np.nan)


def _missing(acquired: np.ndarray, interpolated: tuple[int, ...]) -> list[Notice]:
    absent = ~acquired
    absent[list(interpolated)] = False
    slices, frames = np.nonzero(absent)
    message = f"{len(slices)} of {absent.size} images are missing ({numbered('slice', slices)})."
    return [Notice("images_missing", message, tuple(slices), tuple(frames))] if len(slices) else []


def _voxels(
    rows: list[Row], weights: list[dict[int, float]], affine: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, list[bool]]:
    """Return the (column, row, slice, frame) voxels on the grid, and for each of `rows` whether it was resampled."""
    images = read_pixels(plane for row in rows for plane in row.planes)
    voxels = np.empty(shape, np.result_type(*{image.dtype for image in images.values()}), order="F")
    is_resampled = [any(plane.is_resampled for plane in row.planes) for row in rows]
    for level, neighbours in enumerate(weights):
        parts = []
        for index, weight in neighbours.items():
            original = np.stack([images[plane].T for plane in rows[index].planes]).T
            on_grid = _resampled(original, rows[index].planes[0], affine, shape[:2])
            is_resampled[index] |= on_grid is not original
            parts.append(on_grid if weight == 1 else weight * on_grid.astype(float))
        blend = sum(parts[1:], parts[0])
        voxels[:, :, level] = np.rint(blend) if blend.dtype.kind == "f" != voxels.dtype.kind else blend
    return voxels, is_resampled


def _affine(slices: list[Plane], reference: Plane, levels: np.ndarray) -> np.ndarray:
    """Return the affine to LPS millimetres of a grid with the columns and rows of `reference`."""
    normal = reference.normal
    step = normal * (levels[1] - levels[0] if len(levels) > 1 else reference.thickness or 1)
    origin = reference.position + normal * (levels[0] - reference.centre @ normal)
    if len(levels) > 1:
        # Slices that drift sideways at a steady, slight rate form a sheared grid and need no resampling.
        offsets = np.array([plane.centre - slices[0].centre for plane in slices])
        drift = offsets[-1] / (offsets[-1] @ normal)
        is_steady = np.abs(offsets - np.outer(offsets @ normal, drift)).max() < _PIXEL_TOLERANCE
        if is_steady and np.linalg.norm(drift - normal) < _STEEPEST_SHEAR:
            origin, step = reference.position + (slices[0].centre - reference.centre), offsets[-1] / (len(levels) - 1)
    return np.vstack([np.column_stack([*reference.steps, step, origin]), [0, 0, 0, 1]])


def _share_a_grid(a: Plane, b: Plane) -> bool:
    sideways = np.linalg.norm(np.cross(a.position - b.position, a.normal))
    return a.size == b.size and np.allclose(a.steps, b.steps, atol=1e-3) and bool(sideways < _PIXEL_TOLERANCE)


def _resampled(images: np.ndarray, plane: Plane, affine: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Project (columns, rows, t) `images` from `plane` onto the grid. Returns the same array if they lie on it."""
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
