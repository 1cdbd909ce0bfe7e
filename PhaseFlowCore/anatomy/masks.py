"""Apply a user's masks and edits to a segmented study: find the frame of each, and propagate it to the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.fields import warp
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.morphing import mismatch
from PhaseFlowCore.study.edits import Edit
from PhaseFlowCore.study.labels import between, box_around, bridged, dice, mask_weights, spread_outlines, with_edits
from PhaseFlowCore.study.layout import apply_window, finite, intensity_window
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

SAME_HEART = 0.6
"""The Dice coefficient above which the segmenter sees what a mask shows."""

_EDGE_WEIGHT = 0.3
# Frames beside ED are all much the same, so a mask that fits one of them is ED's.
_AS_GOOD = 0.97
# Another device changes under this fraction of an image's labels. A mask that differs more is another program's.
_ROUNDING = 0.02
_MARGIN_MM = 16

Masks = dict[int, np.ndarray]
"""(slices, rows, columns) labels, by frame."""


def placed_masks(masks: Masks, mask_frames: int, study: Study, likely: int) -> Masks:
    """Return `masks`, which count as in a file of `mask_frames` frames, by the study's frames.

    In doubt, a mask belongs to the frame `likely`.
    """
    if mask_frames == study.frame_count > 2:
        return masks
    fullest_first = sorted(masks.values(), key=lambda mask: -np.count_nonzero(mask == LV))
    if study.frame_count == len(masks) == 2:
        return dict(zip(np.argsort(-study.sizes[LV], kind="stable").tolist(), fullest_first, strict=True))
    fits = np.array([_fit(mask, study) for mask in fullest_first])
    if len(masks) > study.frame_count:  # each frame takes its best mask, or in doubt the fullest
        best = np.where(fits[0] >= _AS_GOOD * fits.max(0), 0, fits.argmax(0))
        return {frame: fullest_first[index] for frame, index in enumerate(best)}
    frames = np.where(fits[:, likely] >= _AS_GOOD * fits.max(1), likely, fits.argmax(1))
    if study.frame_count == 2:  # one mask beside two stacks is documented to be ED's
        frames[:] = likely
    return {int(frames[index]): fullest_first[index] for index in fits.max(1).argsort()}


def _fit(mask: np.ndarray, study: Study) -> np.ndarray:
    """Return how well `mask` agrees with each frame, (t,): with its labels if they show this heart, and its edges.

    Slices that equal the model's outweigh all else, since they show that the mask is an edited copy of that frame.
    """
    box = ndimage.find_objects((mask > 0).astype(np.uint8))[0]
    mask, agreement, copies, slopes = mask[box], [], [], []
    for frame in range(study.frame_count):
        labels = study.frame_labels(frame)[box]
        agreement.append([dice(mask == label, labels == label) for label in (LV, MYOCARDIUM)])
        copies.append(np.count_nonzero((labels == mask).all((1, 2)) & mask.any((1, 2))))
        image = ndimage.gaussian_filter(study.planes(frame)[:, 0].numpy()[box], (0, 0.7, 0.7))
        slopes.append(np.stack(np.gradient(image, axis=(1, 2)), -1))

    def across(region: np.ndarray) -> np.ndarray:
        normals = np.stack(np.gradient(ndimage.gaussian_filter(1.0 * region, (0, 1, 1)), axis=(1, 2)), -1)
        near = np.linalg.norm(normals, axis=-1) > 0.15
        return np.array([(slope[near] * normals[near]).sum(-1) for slope in slopes])

    # Blood is brighter than what holds it; outside the wall lies bright fat or dark lung.
    edges = across(np.isin(mask, (LV, RV))).sum(1).clip(0) + np.abs(across(mask >= MYOCARDIUM)).sum(1)
    overlap = np.mean(agreement, 1) * (np.max(agreement, 0)[0] > SAME_HEART)
    return overlap + _EDGE_WEIGHT * edges / (edges.max() or 1) + np.array(copies)


def sees_heart(mask: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether the segmenter's `labels` show the LV of `mask`, in the slices in which the mask has one."""
    least = MYOCARDIUM if (mask == MYOCARDIUM).any() else LV
    drawn = (mask >= least).any((1, 2))
    return bool(drawn.any()) and dice(mask[drawn] >= least, labels[drawn] >= least) > SAME_HEART


def edited_cells(masks: Masks, study: Study) -> np.ndarray | None:
    """Return the (slices, t) images in which a mask of every frame departs from the model's labels.

    It returns None unless the mask is an edited copy of those labels.
    """
    if len(masks) < study.frame_count or study.frame_count <= 2:
        return None
    differing = np.stack([np.count_nonzero(masks[t] != study.labels[:, t], axis=(1, 2)) for t in sorted(masks)], 1)
    sizes = study.areas.sum(0)
    fractions = differing / np.maximum(sizes, 1) * study.record.has_image
    usual = np.median(fractions[sizes > 0]) if sizes.any() else 1.0
    return fractions > 4 * usual if usual < _ROUNDING else None


def with_masks(study: Study, masks: Masks) -> Study:
    """Return the study with the user's `masks`, and with the other frames outlined as those are.

    The model's outlines are moved by as much as the two differ on the drawn frames. A structure that a mask lacks
    altogether, such as the epicardium at ES, was not drawn there, and is propagated like any other frame's.
    """
    frames, has_image = sorted(masks), study.record.has_image
    # Some readers draw every other slice.
    skipped = {frame: between(drawn := mask.max((1, 2)) > 0) & ~drawn for frame, mask in masks.items()}
    masks = {frame: bridged(masks[frame], skipped[frame]) for frame in frames}
    is_drawn = np.array([[(masks[frame] == label).any() for frame in frames] for label in (RV, MYOCARDIUM, LV)])
    labels = study.copied_labels()
    if not any(sees_heart(mask, study.labels[:, frame]) for frame, mask in masks.items()):
        _register(labels, study, max(frames, key=lambda frame: len(np.unique(masks[frame]))), masks)
    pulls = np.zeros((2, 3, len(frames), study.frame_count))
    for channel in np.flatnonzero(is_drawn.any(1)):
        pulls[:, channel, is_drawn[channel]] = mask_weights(np.array(frames)[is_drawn[channel]], study.sizes[LV])
    pulls[..., np.array(frames)[is_drawn.all(0)]] = 0
    for index in np.flatnonzero(study.record.has_slice) if pulls.any() else ():
        drawn_here = {frame: masks[frame][index] for frame in frames}
        labels[index] = spread_outlines(
            labels[index], drawn_here, pulls * has_image[index] * has_image[index, frames, None]
        )
    record = study.record.updated(has_image, labels="propagated")
    for frame, (has_rv, has_wall, has_cavity) in zip(frames, is_drawn.T, strict=True):
        mask, own = masks[frame], labels[:, frame]
        # A wall that was not drawn surrounds the user's cavity, and is absent where the user left the cavity out.
        keeps_wall = ((mask == LV).any((1, 2)) | ~(own == LV).any((1, 2)) | (not has_cavity))[:, None, None]
        wall = (own >= MYOCARDIUM) & (not has_wall) & keeps_wall
        undrawn = np.select([(own == LV) & (not has_cavity), wall, (own == RV) & (not has_rv)], [LV, MYOCARDIUM, RV])
        labels[:, frame] = np.where(mask > 0, mask, undrawn)
        origins = np.where(skipped[frame], "interpolated", "user")[:, None]
        record = record.updated(np.arange(study.frame_count) == frame, labels=origins)
    return replace(study, labels=labels, record=record)


def _register(labels: np.ndarray, study: Study, key: int, masks: Masks) -> None:
    """Label every frame by registering the mask of frame `key` from one frame to the next, in both directions."""
    box = box_around(masks[key].max(0) > 0, round(_MARGIN_MM / study.layout.grid.spacing.min()))
    window, count = intensity_window(study.planes(key)[..., *box].numpy()), study.frame_count
    labels[...], labels[:, key] = 0, masks[key]
    for offsets in (range(1, count // 2 + 1), range(-1, -((count + 1) // 2), -1)):
        before = apply_window(study.planes(key)[..., *box], window)
        moved = smoothed_masks(to_masks(masks[key][:, *box]))
        for frame in ((key + offset) % count for offset in offsets):
            after = apply_window(study.planes(frame)[..., *box], window)
            moved, before = warp(moved, mismatch(after, before, 0.0)), after
            labels[:, frame, *box] = to_labels(moved).numpy() * study.record.has_image[:, frame, None, None]


def with_user_edits(study: Study, edits: Mapping[tuple[int, int], np.ndarray], fixed: np.ndarray) -> Study:
    """Return the study with `edits`, by slice and frame, each spread to nearby frames but for the `fixed` cells."""
    if not edits:
        return study
    labels, is_edited = study.copied_labels(), np.zeros(study.record.shape, bool)
    is_edited[tuple(np.transpose(list(edits)))] = True
    changed = with_edits(labels, edits, fixed | study.record.is_edited)
    record = study.record.updated(changed, labels="propagated").updated(is_edited, labels="user")
    return replace(study, labels=labels, record=record)


def placed_edits(study: Study, edits: Iterable[Edit]) -> dict[tuple[int, int], tuple[Edit, np.ndarray]]:
    """Return the last edit of each slice and frame that has any, with its labels as (rows, columns) of the study."""
    layout = study.layout
    last = {(index, frame): edit for edit in edits for index, frame in np.argwhere(edit.cells(study.record)).tolist()}
    placed = {}
    for cell, edit in last.items():
        if (plane := layout.to_plane(edit.labels)).shape != layout.shape[1:]:
            raise InputError("The contours were corrected on an image of another size; remove that result first.")
        moved = np.linalg.pinv(layout.affine[:3, :2]) @ (study.record["shift_mm"][cell] - edit.shift_mm)
        placed[cell] = edit, ndimage.shift(plane, np.rint(moved[::-1]), order=0)
    return placed


def with_corrections(study: Study, edits: Sequence[Edit], fixed: np.ndarray) -> Study:
    """Return the study with those of the `edits` whose images it shows. None spreads to the (slices, t) `fixed`.

    The study's labels count papillary muscles as cavity, so they are taken out of a wall that was drawn with them.
    """
    placed = placed_edits(study, edits)
    muscle = papillary_muscles(study) if any(edit.has_papillary_wall for edit, _ in placed.values()) else None
    for cell, (edit, plane) in placed.items():
        if muscle is not None and edit.has_papillary_wall:
            plane[study.box][muscle[cell] & (plane[study.box] == MYOCARDIUM)] = LV
    return with_user_edits(study, {cell: plane for cell, (_, plane) in placed.items()}, fixed)


def papillary_muscles(study: Study) -> np.ndarray:
    """Return where the LV cavity holds papillary muscle or trabeculae: (slices, t, ...) within `study.box`.

    A pixel counts if it is nearer to its slice's myocardium than to its blood in brightness. Muscle keeps its volume,
    so a frame with no acquired image takes its darkest pixels, as many as the acquired frames around it have.
    """
    labels, is_shown = study.labels[..., *study.box], study.record["origin"] != "missing"
    darkness = np.full(labels.shape, -np.inf, np.float32)
    for index, frame in np.argwhere(study.areas[LV] > 0):
        source = (index, frame) if is_shown[index, frame] else tuple(at[index] for at in study.nearest_images(frame))
        image, cavity = finite(study.images[source][study.box]), labels[index, frame] == LV
        if (wall := image[labels[source] == MYOCARDIUM]).size and (blood := image[labels[source] == LV]).size:
            bright, dark = np.percentile(blood, 80), np.median(wall)
            darkness[index, frame][cavity] = (bright - image[cavity]) / max(bright - dark, 1e-30)
    muscle, seen = darkness > 0.5, np.flatnonzero(study.record.has_image.any(0))
    counts = np.count_nonzero(muscle, axis=(0, 2, 3))
    expected = np.interp(np.arange(study.frame_count), seen, counts[seen], period=study.frame_count)
    for frame in np.setdiff1d(np.arange(study.frame_count), seen):
        values = darkness[:, frame].ravel()
        darkest = np.argsort(-values, kind="stable")[: min(round(expected[frame]), np.isfinite(values).sum())]
        muscle[:, frame] = np.isin(np.arange(values.size), darkest).reshape(muscle[:, frame].shape)
    return muscle
