"""Label maps: counting, comparing and interpolating them, and spreading a user's outlines in time. No torch.

Labels are uint8, with 1 for the RV cavity, 2 for the LV myocardium and 3 for the LV cavity.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV

# An edit fades out over this fraction of the cycle on either side of its frame.
_EDIT_REACH = 0.15
# A structure that a mask adds to a slice, or takes away, stays so over this fraction of the stroke volume.
_SIMILAR_FILLING = 0.6
_FAR_OUTSIDE = -1000.0
_MARGIN_PIXELS = 12
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def ejection_fraction(at_ed: float | np.number, at_es: float | np.number) -> float:
    """Return the EF in percent, of two sizes in any one unit. A chamber that is not there ejects nothing."""
    return float(100 * (1 - at_es / at_ed)) if at_ed else 0.0


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice coefficient of two boolean masks. It is 1 if both are empty."""
    size = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / size if size else 1.0


def label_counts(labels: np.ndarray) -> np.ndarray:
    """Return the (4, n) voxels of each label in (n, ...) labels. The background's row is zero."""
    return np.array([[label and np.count_nonzero(item == label) for item in labels] for label in range(LABEL_COUNT)])


def box_around(mask: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns that hold a 2D `mask` with a margin in pixels, or all if it is empty."""
    rows, columns = (np.flatnonzero(mask.any(axis)) if mask.any() else [0, mask.shape[1 - axis]] for axis in (1, 0))
    return (
        slice(max(int(rows[0]) - margin, 0), min(int(rows[-1]) + 1 + margin, mask.shape[0])),
        slice(max(int(columns[0]) - margin, 0), min(int(columns[-1]) + 1 + margin, mask.shape[1])),
    )


def signed_distances(labels: np.ndarray) -> np.ndarray:
    """Return (3, rows, columns) pixels inside the RV, the epicardium and the endocardium. Outside they are negative."""
    return np.stack([_signed_distance(region) for region in (labels == RV, labels >= MYOCARDIUM, labels == LV)])


def labels_from(distances: np.ndarray) -> np.ndarray:
    """Undo `signed_distances`."""
    return np.select(list(distances[::-1] > 0), [LV, MYOCARDIUM, RV]).astype(np.uint8)


def _signed_distance(region: np.ndarray) -> np.ndarray:
    if not region.any():
        return np.full(region.shape, _FAR_OUTSIDE)
    return np.where(region, ndimage.distance_transform_edt(region) - 0.5, 0.5 - ndimage.distance_transform_edt(~region))


def interpolated_labels(first: np.ndarray, second: np.ndarray, fraction: float) -> np.ndarray:
    """Return 2D labels whose outlines lie `fraction` of the way from the first's to the second's.

    A structure that only one of them has shrinks towards the other.
    """
    box, labels = box_around((first | second) > 0, 1), np.zeros_like(first)
    ends = np.stack([signed_distances(plane[box]) for plane in (first, second)])
    deepest = ends.max((2, 3), keepdims=True)
    ends = np.where(deepest > 0, ends, (ends - deepest)[::-1] - 0.5)
    labels[box] = labels_from((1 - fraction) * ends[0] + fraction * ends[1])
    return labels


def bridged(labels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return a copy of (slices, rows, columns) `labels`, interpolated through the (slices,) `gaps` between others."""
    labels, kept = labels.copy(), np.flatnonzero(~gaps)
    for index in np.flatnonzero(gaps & between(~gaps)):
        before, after = kept[kept < index][-1], kept[kept > index][0]
        labels[index] = interpolated_labels(labels[before], labels[after], (index - before) / (after - before))
    return labels


def between(present: np.ndarray) -> np.ndarray:
    """Return which places of a boolean vector lie from its first true one to its last."""
    return np.maximum.accumulate(present) & np.maximum.accumulate(present[::-1])[::-1]


def largest_pieces(masks: np.ndarray) -> np.ndarray:
    """Keep only the largest connected piece in each of (n, rows, columns) boolean masks."""
    pieces, count = ndimage.label(masks, _IN_PLANE)
    if count == np.count_nonzero(masks.any((1, 2))):
        return masks
    sizes, lasts = np.bincount(pieces[masks]), np.maximum.accumulate(pieces.max((1, 2)))
    is_kept = np.zeros(count + 1, bool)
    for first, last in pairwise([0, *lasts.tolist()]):  # pieces are numbered plane by plane
        if last > first:
            is_kept[first + 1 + sizes[first + 1 : last + 1].argmax()] = True
    return is_kept[pieces]


def without_holes(masks: np.ndarray) -> np.ndarray:
    """Fill the holes in each of (n, rows, columns) boolean masks."""
    pieces, count = ndimage.label(np.pad(~masks, ((0, 0), (1, 1), (1, 1)), constant_values=True), _IN_PLANE)
    if count == len(masks):
        return masks
    return pieces[:, 1:-1, 1:-1] != pieces[:, :1, :1]


def dilated(masks: np.ndarray) -> np.ndarray:
    """Grow (..., rows, columns) boolean masks by one pixel along rows and columns."""
    grown = masks.copy()
    grown[..., 1:, :] |= masks[..., :-1, :]
    grown[..., :-1, :] |= masks[..., 1:, :]
    grown[..., 1:] |= masks[..., :-1]
    grown[..., :-1] |= masks[..., 1:]
    return grown


def edit_weights(edited: Sequence[int], count: int) -> np.ndarray:
    """Return how far each of a slice's `edited` frames pulls each of its `count` frames, (edited, t), from 0 to 1."""
    apart = np.abs(np.array(edited)[:, None] - np.arange(count))
    weights = (1 - np.minimum(apart, count - apart) / max(_EDIT_REACH * count, 1)).clip(0)
    return weights / weights.sum(0).clip(1)


def mask_weights(drawn: Sequence[int], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far masks on the frames `drawn` pull each frame, given the LV's (t,) `sizes`.

    Both results are (drawn, t). The first is for outlines, which differ from the model's all through the beat. The
    second is for whether a slice holds a structure at all, which one mask tells only of frames of a similar size.
    """
    frames = np.arange(len(sizes))
    weights = np.array([np.interp(frames, drawn, unit, period=len(sizes)) for unit in np.eye(len(drawn))])
    similar = (1 - np.abs(sizes - sizes[drawn[0]]) / (_SIMILAR_FILLING * max(np.ptp(sizes), 1))).clip(0)
    return weights, weights * (similar if len(drawn) == 1 else 1)


def spread_outlines(frames: np.ndarray, drawn: Mapping[int, np.ndarray], pulls: np.ndarray) -> np.ndarray:
    """Return one slice's (t, rows, columns) labels with their outlines moved as the user moved them on some frames.

    `drawn` holds the user's labels by frame. `pulls` is (2, 3, drawn, t): for outlines and then for presence, as
    `mask_weights` explains, how far each of the three outlines of `signed_distances` follows each drawn frame.
    """
    box = box_around(frames.any(0) | np.any(list(drawn.values()), 0), _MARGIN_PIXELS)
    theirs = np.array([signed_distances(plane[box]) for plane in drawn.values()])
    ours = np.array([signed_distances(frames[frame][box]) for frame in drawn])
    overlaps = np.minimum(theirs, ours).max((2, 3)) > 0
    added, removed = ((distances.max((2, 3)) > 0) & ~overlaps for distances in (theirs, ours))
    offsets = np.where(overlaps[..., None, None], theirs - ours, 0)
    spread = frames.copy()
    for frame in np.flatnonzero(pulls.any((0, 1, 2))):
        outlines, presence = pulls[..., frame]
        distances = signed_distances(frames[frame][box]) + np.einsum("cd,dcij->cij", outlines, offsets)
        for channel, own in enumerate(distances):
            own -= (presence[channel] @ removed[:, channel]) * max(own.max(), 0)
            if weight := (weights := presence[channel] * added[:, channel]).sum():
                new = np.tensordot(weights / weight, theirs[:, channel], 1)
                np.maximum(own, new - (1 - weight) * new.max(), out=own)
        spread[frame][box] = labels_from(distances)
    return spread


def with_edits(labels: np.ndarray, edits: Mapping[tuple[int, int], np.ndarray], fixed: np.ndarray) -> np.ndarray:
    """Write `edits`, by slice and frame, into (slices, t, rows, columns) `labels`, and spread each to nearby frames.

    Nothing spreads to the (slices, t) `fixed` cells. It returns the cells that the spreading changed.
    """
    changed = np.zeros(labels.shape[:2], bool)
    for index in {index for index, _ in edits}:
        drawn = {frame: plane for (own, frame), plane in edits.items() if own == index}
        weights = edit_weights(list(drawn), labels.shape[1]) * ~fixed[index]
        weights[:, list(drawn)] = 0
        spread = spread_outlines(labels[index], drawn, np.broadcast_to(weights, (2, 3, *weights.shape)))
        changed[index] = (spread != labels[index]).any((1, 2))
        labels[index, changed[index]] = spread[changed[index]]
        for frame, plane in drawn.items():
            labels[index, frame] = plane
    return changed
