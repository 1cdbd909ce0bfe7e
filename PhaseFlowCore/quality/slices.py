"""Check that each slice of the LV is there, once, and in its place."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.quality.heart import HeartCrop, core_of
from PhaseFlowCore.study.labels import between, bridged
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# Of the smaller of the largest areas on either side. In clean stacks no slice has under 0.6.
_GAP_FRACTION, _LEAST_SIDE = 0.45, 0.1
# Thinner slices are nearly the same anyway, and one of them hardly counts.
_THINNEST_MM, _MOST_SLICES = 3.5, 64
_RESAMPLED_GAP_MM, _RESAMPLED_FRACTION = 7.5, 0.2
_LEAST_VOLUME_FRACTION = 0.02
# Of the first and the last of five or more slices. Real ones 20 mm apart stay under 0.5.
_ONE_PLACE = 0.62

_PIXELS = 48
_RADII_ACROSS = 3.0
_STRONGEST_DETAIL = 1.5
# As a multiple of the heart's own range of intensities.
_BRIGHTEST = 1.5
_MOST_SHIFT = 2

# Real neighbours are 0.2 to 0.8 alike, and never under 0.31 times as unlike as the stack's usual ones.
_TWIN, _TWIN_UNLIKENESS = 0.8, 0.3
_COPY = 0.97
# By slice gap in millimetres. None of 159 clean stacks gains as much.
_LEAST_GAINS = ((5, 8), (0.36, 0.19))
# Fewer slices than this fit another order by chance.
_FEWEST_ORDERED = 5

_MOST_APICAL_FRACTION, _ABRUPT_FRACTION = 0.52, 0.8
_LEAST_SLENDERNESS = 0.55
_MOST_GAP_MM = 16.5
# A logistic regression on `base_features`, and its bias. Testing/benchmarks/checks.py fits it.
_BASE_WEIGHTS = np.array([11.46, -3.61, -4.04, -1.93, 1.54, 15.25, -8.24, -13.95, -5.84])
_MOST_BASE_LOG_ODDS = 1.55


def sequence_notices(planes: Tensor, anatomy: Anatomy, layout: Layout, shown: np.ndarray) -> list[Notice]:
    """Warn of slices that repeat or are out of order, among the (slices,) that are `shown` by an image of their own."""
    numbers, cavity = layout.numbers[shown], anatomy.areas[LV, shown]
    if len(numbers) < 2 or len(numbers) > _MOST_SLICES:
        return []
    alike = _likeness(outlines := _outlines(planes, anatomy)[shown])
    if len(cavity) > 4 and cavity.all() and alike[0, -1] > _ONE_PLACE and np.median(alike[0]) > _ONE_PLACE - 0.1:
        raise InputError(
            "Its slices all show one place, as the phases or copies of one slice do; save it as x, y, slice, time."
        )
    if anatomy.gap_mm < _THINNEST_MM:
        return []
    pairs = _twins(alike, order := _better_order(alike, anatomy.gap_mm))
    # Resampling to thinner slices by nearest neighbour repeats many, and keeps the volumes.
    if anatomy.gap_mm < _RESAMPLED_GAP_MM and len(pairs) >= max(3, _RESAMPLED_FRACTION * len(cavity)):
        return []
    if pairs := [pair for pair in pairs if cavity[list(pair)].max() > _LEAST_VOLUME_FRACTION * cavity.sum()]:
        repeated = tuple(numbers[np.ravel(pairs)].tolist())
        fraction = cavity[list({second for _, second in pairs})].sum() / cavity.sum()
        sentence = (
            f"The same place shows more than once ({numbered('slice', repeated)}), so {fraction:.0%} of the LV's "
            "volume may be counted twice; remove the repeats, or restore the slices that they replaced."
        )
        return [Notice("slice_twice", sentence, repeated)]
    # A slice from another breath-hold is unlike its true neighbours only until each is centred on its own LV.
    if order is not None:
        order = _better_order(np.maximum(alike, _likeness(_centred(outlines, anatomy, shown))), anatomy.gap_mm)
    if order is not None:
        better = ", ".join(map(str, layout.in_file_order(numbers[order])))
        sentence = (
            f"The slices seem out of order, and fit better as {better}, counted from 0, so the measurements and "
            "the motion are unreliable; sort them by position."
        )
        return [Notice("slices_out_of_order", sentence, tuple(numbers[order != np.arange(len(order))]))]
    return []


def _outlines(planes: Tensor, anatomy: Anatomy) -> np.ndarray:
    """Return (slices, n, n) edges around the heart in pixels of about 4 mm, clipped so that fat does not dominate."""
    planes = planes[..., *_box(anatomy)]
    heart = planes[:, 0].numpy()[anatomy.labels[:, *_box(anatomy)] > 0]
    # One very bright band through all slices would make them all alike.
    dark, bright = np.percentile(heart, (1, 99)).tolist()
    planes = planes.clamp(max=dark + _BRIGHTEST * (bright - dark)) if bright > dark else planes
    small = functional.interpolate(planes, (_PIXELS,) * 2, mode="area")[:, 0].numpy()
    small = small - small.min((1, 2), keepdims=True)
    detail = ndimage.gaussian_filter(small, (0, 0.6, 0.6)) - ndimage.uniform_filter(small, (1, 5, 5))
    usual = np.abs(detail).mean((1, 2), keepdims=True)
    return (detail / np.where(usual > 0, usual, 1)).clip(-_STRONGEST_DETAIL, _STRONGEST_DETAIL)


def _centred(outlines: np.ndarray, anatomy: Anatomy, shown: np.ndarray) -> np.ndarray:
    """Return the `_outlines` of the (slices,) that are `shown`, each moved so that its LV lies where most do."""
    left = anatomy.labels[shown] >= MYOCARDIUM
    if not (held := np.flatnonzero(left.any((1, 2)))).size:
        return outlines
    sides = np.array([side.stop - side.start for side in _box(anatomy)])
    centres = np.array([np.argwhere(left[index]).mean(0) for index in held]) * _PIXELS / sides
    centred = outlines.copy()
    for index, shift in zip(held, np.rint(np.median(centres, 0) - centres), strict=True):
        centred[index] = ndimage.shift(outlines[index], shift, order=0)
    return centred


def _box(anatomy: Anatomy) -> tuple[slice, slice]:
    pose = anatomy.pose
    return anatomy.grid.covering(Grid.square(pose.centre, _RADII_ACROSS * pose.radius_mm / _PIXELS, _PIXELS))


def _likeness(outlines: np.ndarray) -> np.ndarray:
    """Return the correlation of each two slices' `_outlines` at the best small shift. It is 0 for a constant slice."""
    windows = sliding_window_view(outlines, (_PIXELS - 2 * _MOST_SHIFT,) * 2, axis=(1, 2))
    vectors = windows.reshape(len(outlines), (2 * _MOST_SHIFT + 1) ** 2, -1).swapaxes(0, 1)
    vectors /= np.sqrt(np.einsum("sij,sij->si", vectors, vectors))[..., None] + 1e-6
    alike = (vectors @ vectors[len(vectors) // 2].T).max(0)
    return np.maximum(alike, alike.T)


def _twins(alike: np.ndarray, order: np.ndarray | None) -> list[tuple[int, int]]:
    """Return the pairs that show one place. Beside slices that are out of `order`, true neighbours would seem to."""
    neighbours = alike.diagonal(1) if order is None else alike[order[:-1], order[1:]]
    usual = np.median(neighbours[neighbours < _COPY]) if (neighbours < _COPY).any() else 0.0
    least = max(_TWIN, 1 - _TWIN_UNLIKENESS * (1 - usual)) if usual < _TWIN else 0.999
    return [(first, second) for first, second in np.argwhere(np.triu(alike, 1) > least).tolist()]


def _better_order(alike: np.ndarray, gap_mm: float) -> np.ndarray | None:
    """Return an order in which the slices are clearly more like their neighbours, if there is one."""

    def scores(orders: np.ndarray) -> np.ndarray:
        return alike[orders[..., :-1], orders[..., 1:]].sum(-1)

    given = order = np.arange(len(alike))
    while True:
        others = order[_rearrangements(len(alike))]
        if (found := scores(others)).max() <= scores(order) + 1e-4:
            break
        order = others[found.argmax()]
    if len(alike) < _FEWEST_ORDERED or scores(order) - scores(given) < np.interp(gap_mm, *_LEAST_GAINS):
        return None
    return order if order @ given >= order[::-1] @ given else order[::-1]


@cache
def _rearrangements(count: int) -> np.ndarray:
    """Return (n, count) orders: the given one, and those with one run of slices reversed or rotated by one."""
    given = list(range(count))
    orders = [given]
    for start, stop in combinations(range(count + 1), 2):
        run = given[start:stop]
        orders += [given[:start] + new + given[stop:] for new in (run[::-1], run[1:] + run[:1], run[-1:] + run[:-1])]
    return np.array(orders)


def open_ends(heart: HeartCrop, shown: np.ndarray) -> tuple[bool, bool]:
    """Return whether no image lies next beyond the LV's base, and beyond its apex. `shown` (slices,) have one."""
    anatomy, shown = heart.anatomy, np.pad(shown, 1)
    base, apex = shown[1 + anatomy.lv_slices[[0, -1]] + anatomy.apex_direction * np.array([-1, 1])]
    return not base, not apex


def coverage_notices(heart: HeartCrop, ends: tuple[bool, bool]) -> list[Notice]:
    """Warn of a stack that seems to lack the base or the apex. `ends` are its `open_ends`."""
    cavity, gap = heart.areas[LV], heart.anatomy.gap_mm
    if ends[1] and cavity[-1] > _MOST_APICAL_FRACTION * cavity.max():
        cause = "it is still wide in the last slice"
    elif cavity[-1] > _ABRUPT_FRACTION * cavity.max():
        cause = "it narrows at neither end"
    elif any(ends) and heart.length_mm < _LEAST_SLENDERNESS * heart.width_mm:
        cause = f"only {heart.length_mm:.0f} mm of it show"
    elif ends[0] and base_features(heart) @ _BASE_WEIGHTS > _MOST_BASE_LOG_ODDS:
        cause = "the most basal slice looks like one from its middle"
    elif gap > _MOST_GAP_MM:
        sentence = f"The slices are {gap:.0f} mm apart, as in perfusion or mapping, so the volumes are rough."
        return [Notice("slices_far_apart", sentence)]
    else:
        return []
    sentence = (
        f"The stack does not seem to cover the LV from base to apex ({cause}), so its volumes are unreliable and "
        "probably too small; give every slice, with their true spacing."
    )
    return [Notice("lv_not_covered", sentence)]


def base_features(heart: HeartCrop) -> np.ndarray:
    """Return scale-free features of the top slice.

    An LV that lacks its base is short, is widest at the top, and shows papillary muscles there.
    """
    outer, rv, anatomy = heart.outer_areas, heart.areas[RV], heart.anatomy
    depths = np.arange(len(outer)) * anatomy.gap_mm / heart.width_mm
    length = outer.sum() * anatomy.gap_mm / outer.max()
    first, third = (_darkness(heart, min(index, len(outer) - 1)) for index in (0, 2))
    return np.array(
        [
            outer[0] / outer.max(),
            np.interp(0.7, depths, outer) / outer.max(),
            np.interp(0.3, depths, rv) / rv.max() if rv.any() else 0.75,
            np.log(length / anatomy.pose.radius_mm),
            np.log(length / np.sqrt((outer + rv).max())),
            np.sqrt(np.mean(first > 0.5)),
            first.mean(),
            third.mean(),
            1,
        ]
    )


def _darkness(heart: HeartCrop, index: int) -> np.ndarray:
    """Return the darkness of each pixel of one slice's cavity, from 0 for bright blood to 1 for muscle."""
    image, labels = heart.image[index], heart.labels[index]
    blood, wall = core_of(image, labels == LV), image[labels == MYOCARDIUM]
    if blood.size and wall.size and (step := (bright := np.percentile(blood, 75)) - np.median(wall)) > 0:
        return ((bright - blood) / step).clip(0, 1)
    return np.zeros(1)


def with_gaps_bridged(study: Study) -> Study:
    """Interpolate the labels of images within the LV in which the segmenter found little or none of it."""
    gaps = np.zeros(study.record.shape, bool)
    for frame, has_image in enumerate(study.record.has_image.T):
        areas = study.areas[:, has_image, frame]
        for sizes in (areas[LV] + areas[MYOCARDIUM], areas[MYOCARDIUM]) if has_image.any() else ():
            sides = np.minimum(np.maximum.accumulate(sizes), np.maximum.accumulate(sizes[::-1])[::-1])
            gaps[has_image, frame] |= (sizes < _GAP_FRACTION * sides) & (sides > _LEAST_SIDE * sizes.max())
    if not (gaps := gaps & ~study.record.is_edited).any():
        return study
    labels = study.copied_labels()
    for frame in np.flatnonzero(gaps.any(0)).tolist():
        has_image = study.record.has_image[:, frame]
        labels[has_image, frame] = bridged(labels[has_image, frame], gaps[has_image, frame])
    return replace(study, labels=labels, record=study.record.updated(gaps, labels="interpolated"))


def gap_notices(study: Study) -> list[Notice]:
    """Warn of interpolated labels, and of slices in or beside the LV that are blank throughout."""
    record, notices = study.record, []
    blank, within = (record["excluded"] == "blank").all(1), between(study.areas[LV].any(1))
    if (gaps := (record["labels"] == "interpolated") | (blank & within)[:, None]).any():
        slices, frames = record.located(gaps)
        sentence = (
            f"The image is blank or shows little LV within the heart ({numbered('slice', slices)}), so the labels "
            "there were interpolated and the volumes are less certain."
        )
        notices.append(Notice("lv_gap_bridged", sentence, slices, frames))
    if (beside := blank & ~within & ndimage.binary_dilation(within)).any():
        slices = tuple(record["slice"][beside, 0])
        sentence = (
            f"The image is blank where the LV ends ({numbered('slice', slices)}), so its volumes may be too small; "
            "restore what is missing."
        )
        notices.append(Notice("lv_ends_at_blank", sentence, slices))
    return notices
