"""A user's labels of one stack, beside the segmenter's."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.checks.slices import named
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_REFUSED_BELOW, _DOUBTED_BELOW = 0.3, 0.75
_LEAST_AT_ES, _MOST_EF_CHANGE = 0.8, 0.14
_SIZES = (0.83, 1.25)
# Experts and the segmenter often differ on the one most basal slice.
_MOST_LEFT_OUT, _ONE_SLICE_MM = 0.18, 12


def overlap(given: Anatomy, found: Anatomy) -> float:
    """The lesser Dice, of the cavity and of the whole LV, in the slices that were drawn on."""
    ours, theirs = (anatomy.labels[given.areas[LV] > 0] for anatomy in (given, found))
    return min(dice(ours == LV, theirs == LV), dice(ours >= MYOCARDIUM, theirs >= MYOCARDIUM))


def mask_warnings(given: Anatomy, found: Anatomy, layout: Layout) -> list[Notice]:
    """A mask of another patient, or a mirrored one, can lie on the image's grid and still miss its heart."""
    if (fit := overlap(given, found)) < _REFUSED_BELOW:
        raise InputError("The mask does not fit: its LV lies away from the image's; give this image's own ED mask.")
    if fit < _DOUBTED_BELOW:
        sentence = f"The mask's LV matches the image's poorly (Dice {fit:.2f}); check its frame and slice order."
        return [Notice("mask_fits_poorly", sentence)]
    both = (given.areas[LV] > 0) & (found.areas[LV] > 0)
    if not _SIZES[0] < (size := given.areas[LV, both].sum() / found.areas[LV, both].sum()) < _SIZES[1]:
        sentence = (
            f"The mask's LV cavity is {size:.0%} of the image's, as if it were drawn on another frame or left out the "
            "papillary muscles; check it."
        )
        return [Notice("mask_fits_poorly", sentence)]
    left_out = (given.areas[LV] == 0) & (found.areas[LV] > 0)
    share = found.areas[LV, left_out].sum() / found.areas[LV].sum()
    if share > _MOST_LEFT_OUT and left_out.sum() * given.gap_mm > _ONE_SLICE_MM:
        sentence = (
            f"The mask leaves out {share:.0%} of the LV that the image shows ({named(layout.numbers[left_out])}), so "
            "its volumes are probably too small; label every slice."
        )
        return [Notice("mask_incomplete", sentence)]
    return []


def other_mask_warnings(mask: np.ndarray, labels: np.ndarray, at_ed: np.ndarray, what: str) -> list[Notice]:
    """Of a phase other than ED, beside the segmenter's `labels` of it and `at_ed`. All are (slices, rows, columns).

    A contracted cavity is small and its edge unclear, so it is judged by what it does to the EF.
    """
    drawn = (mask >= MYOCARDIUM).any((1, 2))
    given, found, full = (int(np.count_nonzero(stack == LV)) for stack in (mask, labels, at_ed))
    change = (given - found) / max(full, 1)
    if abs(change) < _MOST_EF_CHANGE and dice(mask[drawn] >= MYOCARDIUM, labels[drawn] >= MYOCARDIUM) > _LEAST_AT_ES:
        return []
    sentence = f"The mask of {what} matches its image poorly, so the EF is unreliable; check its frame and slices."
    return [Notice("mask_fits_poorly", sentence)]


def with_rv(given: Anatomy, found: Anatomy) -> Anatomy:
    """The motion and the predicted EF need an RV, so a mask without one borrows the segmenter's."""
    if given.areas[RV].any():
        return given
    return replace(given, labels=np.where((given.labels == 0) & (found.labels == RV), found.labels, given.labels))
