"""Check from the voxels that an image's slice and time axes are what they seem, and correct them if not.

A table here is a (slices, frames) array of the numbers that `Thumbnails` gives to the 2D images.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size, sizes_text
from PhaseFlowCore.imaging.similarity import Thumbnails
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice, numbered

_SLICE_GAPS_MM = (4, 16)
_FEWEST_PIXELS = 24
_ORDERS: tuple[Literal["C", "F"], ...] = ("C", "F")
_REMEDY = "save it as x, y, slice, time, or give the DICOM files"

# These are thresholds of `Thumbnails.similarity`.
_NEXT_FRAME, _FAR_FRAME, _SAME_SLICE, _FAR_SLICE = 0.5, 0.12, 0.45, 0.1
_ONE_BREATH_HOLD = 0.55
"""Two or three slices acquired together may be nearly this alike, and unlike the rest."""
_ONE_PLACE = {8: 0.65, 20: 0.35, 40: 0.25}
"""For a distance in millimetres, the similarity that different slices never reach."""
_IDENTICAL = 0.99999
_MOST_COMPARED = 256

_MOST_LABELS = 8
_FEWEST_THUMBNAIL_PIXELS = 400
_MOST_ECHOES = 32
_SAME_PLACE = 0.5
_FADE_IN_ALL, _FADE_A_STEP, _OTHER_BRIGHTNESS = 0.85, 0.99, 0.08


def checked_axes(image: Stack | Cine) -> Stack | Cine:
    """Return the image itself if its axes are right, or else a corrected image with a notice.

    Raises InputError if the axes are wrong and have no unambiguous correction.
    """
    if isinstance(image, Stack):
        # Converters divide a stack's length by the number of all its images, which hides the slice axis.
        for axis in dict.fromkeys((image.slice_axis, 2)):
            if (corrected := _checked_stack(image, axis)) is not image:
                return checked_axes(corrected)
        return image
    corrected = _checked_cine(image)
    return image if corrected is image else checked_axes(corrected)


def _checked_stack(stack: Stack, axis: int) -> Stack | Cine:
    images = np.moveaxis(stack.voxels, axis, 2)
    if images.shape[2] < 2 or min(images.shape[:2]) < _FEWEST_PIXELS:
        return stack
    thumbnails, count, gap = Thumbnails(images), images.shape[2], float(stack.spacing[axis])
    if all(kind.sum() >= max(3, count / 4) for kind in _shows_labels(thumbnails)):
        raise InputError("Some of its slices are a label map; save the image alone, and give the labels with --mask.")
    numbers = np.arange(count)
    if (table := _best_table(thumbnails, _reshapings(numbers, _factorings(count)))) is not None:
        return _unflattened(stack, axis, table)
    if _revisits_places(thumbnails):
        raise InputError(f"It shows each slice several times, so slices and phases share an axis; {_REMEDY}.")
    if _is_one_beating_slice(thumbnails, gap):
        message = f"Its {count} slices show one place at different times, so they were read as the phases of one slice."
        return _rearranged(stack, axis, numbers[None], Notice("time_as_slices", message))
    return stack


def _checked_cine(cine: Cine) -> Stack | Cine:
    _, middle, longest = sorted(cine.voxels.shape[:3])
    if cine.frame_count >= max(64, longest / 2) and middle <= min(50, cine.frame_count / 2):
        raise InputError(
            f"Its size, {sizes_text(cine.voxels.shape)}, suggests that time is not its last axis; {_REMEDY}."
        )
    axis = cine.slice_axis
    images = np.moveaxis(cine.voxels, axis, 2)
    if cine.acquired is not None or cine.frame_count < 2 or min(images.shape[:2]) < _FEWEST_PIXELS:
        return cine
    thumbnails = Thumbnails(images)
    table = np.arange(len(thumbnails)).reshape(images.shape[2:])

    labels, greys = (kind[table].sum(axis=0) for kind in _shows_labels(thumbnails))
    if (is_mask := (labels > 0) & (greys == 0)).any() and greys.any():
        masks = tuple(np.flatnonzero(is_mask).tolist())
        message = f"A label map was found in {numbered('frame', masks)} and left out; give labels with --mask."
        notice = Notice("mask_as_frame", message, frames=masks)
        rest = _rearranged(cine, axis, table[:, ~is_mask], notice)
        kept = ~is_mask if isinstance(rest, Cine) else is_mask.argmin()
        triggers = None if cine.triggers_ms is None else cine.triggers_ms[:, kept]
        return replace(rest, notices=(*cine.notices, notice), triggers_ms=triggers, resampled=cine.resampled)
    changes_place = any(_along_rows(thumbnails, table, lag) < _SAME_SLICE for lag in (1, cine.frame_count // 2))
    if changes_place and (corrected := _resorted(cine, axis, thumbnails, table)) is not cine:
        return corrected
    if _are_echoes(thumbnails, table):
        raise InputError(
            "Its frames differ in brightness, as echoes do, and show no beat; give a cine or its ED stack."
        )
    return cine


def _resorted(cine: Cine, axis: int, thumbnails: Thumbnails, table: np.ndarray) -> Stack | Cine:
    slices, frames = table.shape
    if slices == 1:
        if (found := _best_table(thumbnails, _reshapings(table, _factorings(frames)))) is not None:
            return _unflattened(cine, axis, found)
        if _is_row_of_slices(thumbnails):
            cause = f"Its {frames} frames show different places, so they are slices"
            return _with_gap(cine, axis, table.T, "slices_as_time", cause)
        return cine
    shapes = [(slices, frames), (frames, slices)]
    others = (other for order in (table, table.T) for other in _reshapings(order.ravel(), shapes))
    found = _best_table(thumbnails, others)
    along, across = (_along_rows(thumbnails, order, 1) for order in (table, table.T))
    if found is None and across > max(_NEXT_FRAME, along + 0.25) and cine.spacing[axis] >= _SLICE_GAPS_MM[0]:
        raise InputError(f"Its slices are more alike than its frames, so these axes look swapped or mixed; {_REMEDY}.")
    if found is None or np.array_equal(found, table):
        return cine
    if np.array_equal(found, table.T):
        return _with_gap(cine, axis, found, "axes_swapped", "Its slice and time axes are swapped")
    cause = "Its slices and phases were stored in the wrong order"
    if found.shape != table.shape:
        return _with_gap(cine, axis, found, "axes_mixed", cause)
    corrected = _rearranged(cine, axis, found, Notice("axes_mixed", f"{cause}, and were sorted."))
    return replace(corrected, **{name: getattr(cine, name) for name in ("heart_rate", "covers", "frame_interval_s")})


def _unflattened(image: Stack | Cine, axis: int, table: np.ndarray) -> Stack | Cine:
    stated = float(image.spacing[axis])
    # The stated gap may be the stack's length divided among all its images, unless it is the placeholder 1.
    may_be_divided = isinstance(image, Stack) and abs(stated - 1) > 1e-4
    undivided = stated * (table.size - 1) / (len(table) - 1) if may_be_divided else 0
    return _with_gap(image, axis, table, "cine_flattened", "Its slices and phases share an axis", undivided)


def _with_gap(
    image: Stack | Cine, axis: int, table: np.ndarray, code: str, cause: str, other_gap: float = 0
) -> Stack | Cine:
    """Rearrange the image with its stated slice gap or with `other_gap`, whichever alone is plausible."""
    plausible = [gap for gap in (image.spacing[axis], other_gap) if _SLICE_GAPS_MM[0] <= gap <= _SLICE_GAPS_MM[1]]
    if len(plausible) != 1:
        raise InputError(f"{cause}, and the distance between its slices is lost; {_REMEDY}.")
    slices, frames = table.shape
    phases = f" of {frames} phases" * (frames > 1)
    reading = f"it was read as {slices} slices{phases}, {plausible[0]:.3g} mm apart; every volume depends on that."
    return _rearranged(image, axis, table, Notice(code, f"{cause}: {reading}"), plausible[0])


def _rearranged(image: Stack | Cine, axis: int, table: np.ndarray, notice: Notice, gap: float = 0) -> Stack | Cine:
    """Return the image with its 2D images arranged as in `table`, and any new `gap` between its slices in mm.

    Times, source images and the slice numbers in notices belonged to the wrong axes, so they are dropped.
    """
    check_size((*np.delete(image.voxels.shape[:3], axis), *table.shape))
    images = np.moveaxis(image.voxels.reshape(*image.voxels.shape[:3], -1), axis, 2)
    voxels = np.moveaxis(images[:, :, *np.divmod(table, images.shape[3])], 2, axis)
    affine = image.affine.astype(float)
    affine[:3, axis] *= gap / image.spacing[axis] or 1
    kept = {name: getattr(image, name) for name in ("synthetic", "height_cm", "weight_kg")}
    kept["notices"] = (*(replace(earlier, slices=(), frames=()) for earlier in image.notices), notice)
    kept["heart_rate"] = image.heart_rate if image.dicom_source else None
    kept["chosen_slice_axis"] = axis
    # Only a stack gets here with placeholders, and it becomes a cine.
    kept["acquired"] = None if image.acquired is None else image.acquired.ravel()[table]
    return Cine(voxels, affine, **kept) if table.shape[1] > 1 else Stack(voxels[..., 0], affine, **kept)


def _reshapings(numbers: np.ndarray, shapes: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """Return each table of these shapes that `numbers` fill, slice by slice or frame by frame."""
    return (numbers.reshape(shape, order=order) for shape in shapes for order in _ORDERS)


def _factorings(count: int) -> list[tuple[int, int]]:
    return [(slices, count // slices) for slices in range(2, count // 2 + 1) if count % slices == 0]


def _best_table(thumbnails: Thumbnails, tables: Iterable[np.ndarray]) -> np.ndarray | None:
    """Return the table, if any, in which each row clearly shows one beating slice and the next row another."""
    best, best_margin = None, 0.05
    for table in tables:
        near = _along_rows(thumbnails, table, 1, quantile=0.1)
        if not near > (_SAME_SLICE if table.shape[1] > 3 else _ONE_BREATH_HOLD):
            continue
        # A row that ends in the middle of a slice's frames is like the start of the next.
        ends = thumbnails.similarity(table[:-1, -1], table[1:, 0], quantile=0.8)
        across = _along_rows(thumbnails, table.T, 1)
        far = _along_rows(thumbnails, table, table.shape[1] // 2, quantile=0.25)
        twin = thumbnails.similarity(np.full(len(table) - 1, table[0, 0]), table[1:, 0], quantile=1, most=len(table))
        is_plain = near > max(across, ends) + 0.1 and far > _FAR_FRAME and twin < near
        if is_plain and far - across > best_margin and _beats(thumbnails, table):
            best, best_margin = table, far - across
    return best


def _is_one_beating_slice(thumbnails: Thumbnails, gap_mm: float) -> bool:
    """Return whether images that are stated to be `gap_mm` apart show one place at different times."""
    row, half = np.arange(len(thumbnails))[None], len(thumbnails) // 2
    near, far, ends = (_along_rows(thumbnails, row, lag, quantile=0.25) for lag in (1, half, len(thumbnails) - 1))
    distances, limits = zip(*_ONE_PLACE.items(), strict=True)
    stays = far > np.interp(half * gap_mm, distances, limits, left=1)
    # Thin slices are similar too, but the last of them does not resemble the first.
    returns = half > 1 and far > _FAR_FRAME and ends > _along_rows(thumbnails, row, half, quantile=0.75)
    return near > _NEXT_FRAME and bool(stays or returns) and _beats(thumbnails, row)


def _is_row_of_slices(thumbnails: Thumbnails) -> bool:
    """Return whether each image is slightly similar to the next, and unrelated to distant ones."""
    row = np.arange(len(thumbnails))[None]
    near, far, ends = (_along_rows(thumbnails, row, lag) for lag in (1, len(thumbnails) // 2, len(thumbnails) - 1))
    if not (len(thumbnails) > 3 and near < _NEXT_FRAME and far < _FAR_SLICE and ends < _FAR_SLICE):
        return False
    # Noise can hide the edges in a cine, but its last frame still resembles its first.
    pixels = thumbnails.images.reshape(len(thumbnails), -1)
    changes = np.abs(np.diff(pixels, axis=0, append=pixels[:1])).mean(axis=1)
    return bool(changes[-1] > 1.25 * np.median(changes) and near > 2 * max(far, ends))


def _revisits_places(thumbnails: Thumbnails) -> bool:
    """Return whether a stack holds each place several times, though in no regular order."""
    edges = np.nan_to_num(thumbnails.edges[:_MOST_COMPARED])
    similarity = edges @ edges.T
    adjacent = similarity.diagonal(1)
    usual = np.median(adjacent)
    elsewhere = np.triu(similarity, 3) + np.tril(similarity, -3)
    if np.median(elsewhere.max(axis=1)) > max(_NEXT_FRAME, usual + 0.25):
        return True
    runs = np.split(np.arange(len(edges)), np.flatnonzero(adjacent < 0.55 * usual) + 1)
    beats = [
        len(run) >= 4 and similarity[run[0], run[-1]] > _NEXT_FRAME and _beats(thumbnails, run[None]) for run in runs
    ]
    return sum(beats) >= max(2, len(runs) / 2)


def _along_rows(thumbnails: Thumbnails, table: np.ndarray, lag: int, quantile: float = 0.5) -> float:
    return thumbnails.similarity(table[:, :-lag], table[:, lag:], quantile)


def _beats(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    """Return whether the rows show motion. A slice that was merely repeated, as by resampling, does not."""
    if not any(_along_rows(thumbnails, row[None], 1, quantile=0) > _SAME_SLICE for row in table):
        return False  # Every row jumps somewhere.
    if (near := _along_rows(thumbnails, table, 1)) > _IDENTICAL:
        return False
    changes_slowly = near > _along_rows(thumbnails, table, table.shape[1] // 2) + 0.1
    return changes_slowly or 3 * sum(thumbnails.moves(row[0], row[len(row) // 2]) for row in table) >= len(table)


def _shows_labels(thumbnails: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """Return two (n,) bool arrays: which images are label maps, and which are grey images. A blank one is neither."""
    pixels = thumbnails.images.reshape(len(thumbnails), -1)
    values = np.full(len(pixels), pixels.shape[1])
    mostly_empty = (pixels == pixels.min(axis=1, keepdims=True)).mean(axis=1) > 0.25
    values[mostly_empty] = np.count_nonzero(np.diff(np.sort(pixels[mostly_empty])), axis=1) + 1
    is_grey = values > _MOST_LABELS
    return (values > 1) & ~is_grey & (pixels.shape[1] >= _FEWEST_THUMBNAIL_PIXELS), is_grey


def _are_echoes(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    """Return whether most slices fade from frame to frame, or change their brightness while nothing moves."""
    rows = table[:: max(1, len(table) // 5)]
    return table.shape[1] <= _MOST_ECHOES and 2 * sum(_fades(thumbnails, row) for row in rows) > len(rows)


def _fades(thumbnails: Thumbnails, row: np.ndarray) -> bool:
    row = row[np.ptp(thumbnails.images[row], axis=(1, 2)) > 0]
    if len(row) < 2 or not thumbnails.similarity(row[:-1], row[1:]) > _SAME_PLACE:
        return False
    images = thumbnails.images[row]
    tissue = images[0] > max(images[0].mean(), 0)
    if not tissue.any():
        return False
    # The median follows the still chest, and not the heart, whose brightness changes with the beat.
    gains = np.median(images[:, tissue] / images[0][tissue], axis=1)
    if len(row) > 2 and gains[-1] < _FADE_IN_ALL and (gains[1:] < _FADE_A_STEP * gains[:-1]).all():
        return True
    is_other = np.abs(gains - 1) > _OTHER_BRIGHTNESS
    return is_other.mean() >= 0.5 and not any(thumbnails.moves(row[0], other) for other in row[1:])
