"""Whether each slice of the LV is there, once, and in its place."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.checks.gaps import bridged, gaps_in
from PhaseFlowCore.heart.checks.likeness import details, likeness
from PhaseFlowCore.heart.checks.order import better_order, twins
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV

# Thinner slices are nearly the same anyway, and one of them hardly counts.
_THINNEST_MM, _MOST_SLICES = 3.5, 64
_RESAMPLED_GAP_MM, _RESAMPLED_SHARE = 7.5, 0.2
_LEAST_VOLUME_SHARE = 0.02
# Of the first and the last of five or more slices. Real ones 20 mm apart stay under 0.5.
_ONE_PLACE = 0.62


def sequence_warnings(planes: Tensor, anatomy: Anatomy, layout: Layout, shown: np.ndarray) -> list[Notice]:
    """Of the (slices,) that are `shown`, by an image of their own."""
    numbers, cavity = layout.numbers[shown], anatomy.areas[LV, shown]
    if len(numbers) < 2 or len(numbers) > _MOST_SLICES:
        return []
    alike = likeness(outlines := details(planes, anatomy)[shown], outlines)
    alike = np.maximum(alike, alike.T)
    if len(cavity) > 4 and cavity.all() and alike[0, -1] > _ONE_PLACE and np.median(alike[0]) > _ONE_PLACE - 0.1:
        raise InputError(
            "Its slices all show one place, as the phases or copies of one slice do; save it as x, y, slice, time."
        )
    if anatomy.gap_mm < _THINNEST_MM:
        return []
    pairs = twins(alike, order := better_order(alike, anatomy.gap_mm))
    # Resampling to thinner slices by nearest neighbour repeats many, and keeps the volumes.
    if anatomy.gap_mm < _RESAMPLED_GAP_MM and len(pairs) >= max(3, _RESAMPLED_SHARE * len(cavity)):
        return []
    if pairs := [pair for pair in pairs if cavity[list(pair)].max() > _LEAST_VOLUME_SHARE * cavity.sum()]:
        share = cavity[list({second for _, second in pairs})].sum() / cavity.sum()
        sentence = (
            f"The same place shows more than once ({named(numbers[np.ravel(pairs)])}), so {share:.0%} of the LV's "
            "volume may be counted twice; remove the repeats, or restore the slices that they replaced."
        )
        return [Notice("slice_twice", sentence)]
    if order is not None:
        better = ", ".join(map(str, layout.in_file_order(numbers[order])))
        sentence = (
            f"The slices seem out of order, and fit better as {better}, counted from 0, so the figures and the motion "
            "are unreliable; sort them by position."
        )
        return [Notice("slices_out_of_order", sentence)]
    return []


def gap_warnings(anatomy: Anatomy, layout: Layout, gaps: np.ndarray, blank: np.ndarray) -> list[Notice]:
    """The (slices,) `gaps` were bridged in `anatomy`."""
    first, last = anatomy.lv_slices.min(), anatomy.lv_slices.max()
    beside = np.isin(np.arange(len(blank)), (first - 1, last + 1)) & blank
    warnings = []
    if gaps.any():
        cause = "The image is blank" if blank[gaps].all() else "Little or no LV is labelled"
        warnings.append(_bridging(cause, layout.numbers[gaps]))
    if beside.any():
        sentence = (
            f"The image is blank where the LV ends ({named(layout.numbers[beside])}), so its volumes may be too "
            "small; restore what is missing."
        )
        warnings.append(Notice("lv_ends_at_blank", sentence))
    return warnings


def with_gaps_bridged(study: Study) -> tuple[Study, list[Notice]]:
    """In each frame of a beat. Images that were not acquired are another matter, and are left as they are."""
    labels, slices, frames = study.labels, set[int](), 0
    for frame in range(study.frame_count):
        areas = Anatomy(labels[:, frame], study.layout.grid, study.layout.gap_mm).areas
        if (real := study.acquired[:, frame]).any() and (gaps := gaps_in(areas[:, real])).any():
            labels = labels.copy(order="K") if labels is study.labels else labels
            labels[real, frame] = bridged(labels[real, frame], gaps)
            slices, frames = slices | set(study.layout.numbers[real][gaps]), frames + 1
    if not frames:
        return study, []
    cause = f"In {frames} of the {study.frame_count} frames little or no LV is labelled"
    return replace(study, labels=labels), [_bridging(cause, slices)]


def _bridging(cause: str, slices: Iterable[int]) -> Notice:
    sentence = (
        f"{cause} within the LV ({named(slices)}), so the labels there were interpolated and the volumes are less "
        "sure; restore what is missing if you can."
    )
    return Notice("lv_gap_bridged", sentence)


def named(slices: Iterable[int]) -> str:
    numbers = sorted(set(map(int, slices)))
    return f"slice{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}, counted from 0"
