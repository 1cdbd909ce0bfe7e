"""DICOM out: one MR series that a PACS viewer plays, in which each image says whether it was made."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from pydicom import Dataset

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS
from PhaseFlowCore.imaging.dicom.derived import describe_image, new_series, new_uid
from PhaseFlowCore.imaging.dicom.display import Display, Rescale
from PhaseFlowCore.imaging.dicom.files import lenient
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.source import DicomSource
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import REAL_MARK, SYNTHETIC_MARK

_LONGEST_DECIMAL = 16


def write_dicom_cine(
    folder: str | PathLike[str],
    cine: np.ndarray,
    ed: Stack,
    heart_rate: float,
    *,
    made: np.ndarray | None = None,
    source_frames: Sequence[int | None] | None = None,
    omit_made: bool = False,
) -> None:
    """Write `cine`, (x, y, z, t) on the grid of `ed`, as one file for each slice and phase.

    `made`, (slices, t) bool along `ed.slice_axis`, tells made images from acquired ones. Without it, or if `ed` is
    itself synthetic, all are marked as made. `source_frames` gives for each frame the frame of `ed.dicom_source` that
    it is, or None; by default the frames match one to one where they are equally many, and else frame 0 is `ed`.
    `omit_made` leaves the made images out, so that a gap stays one.
    """
    axes = [*(axis for axis in range(3) if axis != ed.slice_axis), ed.slice_axis]
    affine = (LPS_TO_RAS @ ed.affine)[:3, [*axes, 3]]
    images = cine.transpose(3, *axes[::-1])
    phases, slices, rows, columns = images.shape
    source: DicomSource | None = ed.dicom_source
    made = np.ones((slices, phases), bool) if made is None or ed.synthetic else np.asarray(made, bool)
    if source_frames is None:
        source_frames = source.matching_frames(phases) if source else [None] * phases
    if made.shape != (slices, phases) or len(source_frames) != phases:
        raise ValueError(f"`made` and `source_frames` must fit the cine's {slices} slices and {phases} frames.")
    is_real = not ed.synthetic and (omit_made or not made.any())
    mark = REAL_MARK if is_real else SYNTHETIC_MARK + " (in part)" * (not made.all())
    Path(folder).mkdir(parents=True, exist_ok=True)

    with lenient():
        dataset, display = new_series(ed, heart_rate, phases, mark), Display.of(images)
        dataset.WindowCenter, dataset.WindowWidth = map(_exact_decimal, display.window)
        first_position, normal = _orient(dataset, affine, columns, rows)
        for index in range(slices):
            position, centre = first_position + index * affine[:, 2], affine @ [columns / 2, rows / 2, index, 1]
            nearest: list[Plane] = source.nearest(centre) if source else []
            own = [source.own_image(centre, frame) if source else None for frame in source_frames]
            kept = [plane for plane, is_made in zip(own, made[index], strict=True) if plane and not is_made]
            dataset.ImagePositionPatient = _decimals(*position)
            [dataset.SliceLocation] = _decimals(position @ normal)
            [dataset.SliceThickness] = _decimals((nearest and nearest[0].thickness) or dataset.SpacingBetweenSlices)
            values, rescale = display.stored(
                images[:, index], made[index], [(1, 0), *{plane.rescale for plane in kept + nearest}]
            )
            _set_rescale(dataset, rescale)
            for phase, (plane, is_made) in enumerate(zip(own, made[index], strict=True)):
                if is_made and is_real:
                    continue
                describe_image(dataset, is_made, (kept or nearest) if is_made else [plane] if plane else [])
                dataset.InstanceNumber = index * phases + phase + 1
                [dataset.TriggerTime] = _decimals(60_000 / heart_rate * phase / phases)
                dataset.set_pixel_data(values[phase], "MONOCHROME2", 16, generate_instance_uid=False)
                dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = new_uid()
                dataset.save_as(Path(folder, f"slice{index:03}_frame{phase:03}.dcm"), enforce_file_format=True)


def _set_rescale(dataset: Dataset, rescale: Rescale) -> None:
    for keyword in ("RescaleSlope", "RescaleIntercept", "RescaleType"):
        dataset.pop(keyword, None)
    if rescale != (1, 0):
        dataset.RescaleSlope, dataset.RescaleIntercept = map(_exact_decimal, rescale)
        dataset.RescaleType = "US"


def _orient(dataset: Dataset, affine: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Set direction and spacings from a (3, 4) LPS `affine`; give the first slice's position and its normal."""
    spacing = np.linalg.norm(affine[:, :2], axis=0)
    # DICOM cannot describe a shear within the plane: take the nearest right angle, about the image's centre.
    left, _, right = np.linalg.svd(affine[:, :2] / spacing, full_matrices=False)
    cosines = left @ right
    normal = np.cross(*cosines.T)
    dataset.ImageOrientationPatient = _decimals(*cosines.T.ravel())
    dataset.PixelSpacing = _decimals(*spacing[::-1])
    [dataset.SpacingBetweenSlices] = _decimals(abs(affine[:, 2] @ normal))
    return affine[:, 3] + (affine[:, :2] - cosines * spacing) @ [(columns - 1) / 2, (rows - 1) / 2], normal


def _decimals(*numbers: float) -> list[str]:
    return [f"{float(number):.9g}" for number in numbers]  # Never over the 16 characters allowed.


def _exact_decimal(number: float) -> str:
    """With all the digits that fit, so that a source's own slope is written as it was read."""
    return next(text for digits in range(15, 0, -1) if len(text := f"{number:.{digits}g}") <= _LONGEST_DECIMAL)
