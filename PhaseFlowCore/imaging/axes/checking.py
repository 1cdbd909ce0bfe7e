"""Mend an image whose slices and frames are not where its axes say, or refuse it."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.axes import tables
from PhaseFlowCore.imaging.axes.contents import are_echoes, shows_labels
from PhaseFlowCore.imaging.likeness import Thumbnails
from PhaseFlowCore.imaging.limits import check_size, sizes_text
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

_SLICE_GAPS_MM = (4, 16)
_FEWEST_PIXELS = 24
_MEND = "save it as x, y, slice, time, or give the DICOM files"


def checked_axes(image: Stack | Cine) -> Stack | Cine:
    """The image itself if its axes are what they seem; else the plain reading, with a Notice, or an InputError."""
    if isinstance(image, Stack):
        # Converters divide a stack's length by the number of all its images, which hides the slice axis.
        for axis in dict.fromkeys((image.slice_axis, 2)):
            if (mended := _checked_stack(image, axis)) is not image:
                return checked_axes(mended)
        return image
    mended = _checked_cine(image)
    return image if mended is image else checked_axes(mended)


def _checked_stack(stack: Stack, axis: int) -> Stack | Cine:
    images = np.moveaxis(stack.voxels, axis, 2)
    if images.shape[2] < 2 or min(images.shape[:2]) < _FEWEST_PIXELS:
        return stack
    thumbnails, count, gap = Thumbnails(images), images.shape[2], float(stack.spacing[axis])
    if all(kind.sum() >= max(3, count / 4) for kind in shows_labels(thumbnails)):
        raise InputError("Some of its slices are a label map; save the image alone, and give the labels with --mask.")
    numbers = np.arange(count)
    if (table := tables.best_table(thumbnails, tables.pourings(numbers, tables.factorings(count)))) is not None:
        return _unflattened(stack, axis, table)
    if tables.revisits_places(thumbnails):
        raise InputError(f"It shows each slice several times, so slices and phases share an axis; {_MEND}.")
    if tables.is_one_beating_slice(thumbnails, gap):
        notice = f"Its {count} slices show one place at different times, so they were read as the phases of one slice."
        return _rearranged(stack, axis, numbers[None], gap, Notice("time_as_slices", notice))
    return stack


def _checked_cine(cine: Cine) -> Stack | Cine:
    _, middle, longest = sorted(cine.voxels.shape[:3])
    if cine.frame_count >= max(64, longest / 2) and middle <= min(50, cine.frame_count / 2):
        raise InputError(
            f"Its size, {sizes_text(cine.voxels.shape)}, suggests that time is not its last axis; {_MEND}."
        )
    axis = cine.slice_axis
    images = np.moveaxis(cine.voxels, axis, 2)
    if cine.acquired is not None or cine.frame_count < 2 or min(images.shape[:2]) < _FEWEST_PIXELS:
        return cine
    thumbnails = Thumbnails(images)
    table = np.arange(len(thumbnails)).reshape(images.shape[2:])

    labels, greys = (kind[table].sum(axis=0) for kind in shows_labels(thumbnails))
    if (is_mask := (labels > 0) & (greys == 0)).any() and greys.any():
        notice = f"Frames that hold a label map were left out: {is_mask.sum()}. To use labels, give them with --mask."
        return _rearranged(cine, axis, table[:, ~is_mask], cine.spacing[axis], Notice("mask_as_frame", notice))
    if not tables.is_sound_cine(thumbnails, table) and (mended := _resorted(cine, axis, thumbnails, table)) is not cine:
        return mended
    if are_echoes(thumbnails, table):
        raise InputError(
            "Its frames differ in brightness, as echoes do, and show no beat; give a cine or its ED stack."
        )
    return cine


def _resorted(cine: Cine, axis: int, thumbnails: Thumbnails, table: np.ndarray) -> Stack | Cine:
    slices, frames = table.shape
    if slices == 1:
        if (found := tables.best_table(thumbnails, tables.pourings(table, tables.factorings(frames)))) is not None:
            return _unflattened(cine, axis, found)
        if tables.is_row_of_slices(thumbnails):
            cause = f"Its {frames} frames show different places, so they are slices"
            return _with_stated_gap(cine, axis, table.T, "slices_as_time", cause)
        return cine
    shapes = [(slices, frames), (frames, slices)]
    others = (other for order in (table, table.T) for other in tables.pourings(order.ravel(), shapes))
    found = tables.best_table(thumbnails, others)
    if found is None and tables.has_time_across_rows(thumbnails, table) and cine.spacing[axis] >= _SLICE_GAPS_MM[0]:
        raise InputError(f"Its slices are more alike than its frames, so these axes look swapped or mixed; {_MEND}.")
    if found is None or np.array_equal(found, table):
        return cine
    if np.array_equal(found, table.T):
        return _with_stated_gap(cine, axis, found, "axes_swapped", "Its slice and time axes are swapped")
    cause = "Its slices and phases were filled in in the wrong order"
    if found.shape == table.shape:
        mended = _rearranged(cine, axis, found, cine.spacing[axis], Notice("axes_mixed", f"{cause}, and were sorted."))
        return replace(cine, voxels=mended.voxels, warnings=mended.warnings, dicom_source=None)
    return _with_stated_gap(cine, axis, found, "axes_mixed", cause)


def _unflattened(image: Stack | Cine, axis: int, table: np.ndarray) -> Stack | Cine:
    stated = float(image.spacing[axis])
    # The stated gap is either the true one, or the stack's length shared out among all the images. 1 is a placeholder.
    shared_out = (
        stated * (table.size - 1) / (len(table) - 1) if isinstance(image, Stack) and abs(stated - 1) > 1e-4 else 0
    )
    return _with_gap(image, axis, table, "cine_flattened", "Its slices and phases share an axis", [stated, shared_out])


def _with_stated_gap(image: Cine, axis: int, table: np.ndarray, code: str, cause: str) -> Stack | Cine:
    return _with_gap(image, axis, table, code, cause, [float(image.spacing[axis])])


def _with_gap(
    image: Stack | Cine, axis: int, table: np.ndarray, code: str, cause: str, gaps: list[float]
) -> Stack | Cine:
    plausible = [gap for gap in gaps if _SLICE_GAPS_MM[0] <= gap <= _SLICE_GAPS_MM[1]]
    if len(plausible) != 1:
        raise InputError(f"{cause}, and the distance between its slices is lost; {_MEND}.")
    slices, frames = table.shape
    phases = f" of {frames} phases" * (frames > 1)
    reading = f"it was read as {slices} slices{phases}, {plausible[0]:.3g} mm apart; every volume depends on that."
    return _rearranged(image, axis, table, plausible[0], Notice(code, f"{cause}: {reading}"))


def _rearranged(image: Stack | Cine, axis: int, table: np.ndarray, gap: float, notice: Notice) -> Stack | Cine:
    """Times and source images belonged to the wrong axes, so they are dropped."""
    images = np.moveaxis(image.voxels, axis, 2)
    check_size((*images.shape[:2], *table.shape))
    images = images.reshape(*images.shape[:3], -1)
    slices, frames = np.divmod(table, images.shape[3])
    voxels = np.moveaxis(images[:, :, slices, frames], 2, axis)
    affine = image.affine.astype(float)
    affine[:3, axis] *= gap / image.spacing[axis]
    kept = {name: getattr(image, name) for name in ("synthetic", "height_cm", "weight_kg")}
    kept |= {"warnings": (*image.warnings, notice), "chosen_slice_axis": axis}
    kept["heart_rate"] = image.heart_rate if image.dicom_source else None
    return Cine(voxels, affine, **kept) if table.shape[1] > 1 else Stack(voxels[..., 0], affine, **kept)
