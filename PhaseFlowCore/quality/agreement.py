"""Check that the frames of a beat, two stacks, or a mask and its image agree with each other."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.anatomy.anatomy import Anatomy, LabelledStack
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.study.labels import dice, ejection_fraction
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

_EF_RANGE = (3, 90)
_FEWEST_FRAMES, _LEAST_JUDGED_EF = 8, 12
# A beat empties and fills once, and no frame of eight or more lies this fraction of the stroke beyond both neighbours.
_MOST_STROKES, _MOST_JUMP = 3.4, 0.45
_MOST_BRIGHTENING = 2.5
# Muscle keeps its volume. Labels of real beats keep more than this fraction of it.
_LEAST_WALL_FRACTION = 0.7

# Of the chest: its correlation between the two stacks, in most slices and in each.
_LEAST_LIKENESS, _LEAST_IN_A_SLICE = 0.7, 0.6
_CLEARLY_BETTER = 0.03
_MARGIN_MM, _SMOOTHING_MM, _LEAST_CHEST = 12, 1.5, 0.25
_MOST_GAIN = 1.35
_MOST_WALL_CHANGE = 1.5

_REFUSED_BELOW, _DOUBTED_BELOW = 0.3, 0.75
_LEAST_AT_ES, _MOST_EF_CHANGE = 0.8, 0.14
_SIZES = (0.83, 1.25)
# Experts and the segmenter often differ on the one most basal slice.
_MOST_LEFT_OUT, _ONE_SLICE_MM = 0.18, 12


def beat_notices(study: Study) -> list[Notice]:
    """Warn of a cine or a pair that does not beat as a heart can."""
    lv = study.sizes[LV]
    if _is_first_pass(study):
        sentence = (
            "The blood's brightness changes severalfold between frames, as in first-pass perfusion or mapping, so they "
            "seem to be no beat and the measurements are unreliable; give the bSSFP cine."
        )
        return [Notice("not_cine_contrast", sentence)]
    ef = ejection_fraction(lv.max(), lv.min())
    if ef < _EF_RANGE[0] and study.record.has_image[:, study.keys.es].any():
        sentence = f"The LV hardly changes (an EF of {ef:.0f}%), as if all frames were one phase; check the frames."
        return [Notice("ef_near_zero", sentence)]
    # A slice near the apex does close.
    if ef > _EF_RANGE[1] and len(study.labels) > 1:
        sentence = (
            f"The LV all but vanishes in frame {lv.argmin()}, and an EF of {ef:.0f}% is hardly possible; check that "
            "frame and its labels."
        )
        return [Notice("ef_near_100", sentence, frames=(lv.argmin(),))]
    if len(lv) >= _FEWEST_FRAMES and ef > _LEAST_JUDGED_EF:
        steps = np.diff(lv) / np.ptp(lv)
        jumps = np.minimum(np.abs(steps[1:]), np.abs(steps[:-1])) * (steps[1:] * steps[:-1] < 0)
        if np.abs(steps).sum() > _MOST_STROKES or jumps.max() > _MOST_JUMP:
            sentence = (
                "The LV's size jumps from frame to frame, as when frames are corrupt or out of order, so the "
                "measurements are unreliable; look through the cine."
            )
            return [Notice("volume_jumps", sentence, frames=(1 + jumps.argmax(),))]
    return []


def wall_notices(sizes: np.ndarray) -> list[Notice]:
    """Warn of a synthesized beat whose myocardium shrinks. `sizes` are the (4, t) voxels of each label."""
    if (fraction := sizes[MYOCARDIUM].min() / max(sizes[MYOCARDIUM].max(), 1)) >= _LEAST_WALL_FRACTION:
        return []
    sentence = (
        f"The myocardium shrinks to {fraction:.0%} of its size in this beat, as no real one does, so its thickening "
        "and strain mean little; ask for an EF that this heart could have."
    )
    return [Notice("wall_not_kept", sentence)]


def _is_first_pass(study: Study) -> bool:
    """Return whether the blood's brightness changes severalfold over time, in the slice with the most LV."""
    index = int((study.areas[LV, :, study.keys.ed] * study.record.is_given.sum(1)).argmax())
    images, labels = (
        table[index, :, *study.box][study.record.is_given[index]] for table in (study.images, study.labels)
    )
    if len(images) < 4 or not (cavity := (labels == LV).sum(0)).any():
        return False
    blood = np.nanpercentile(images[:, cavity >= 0.8 * cavity.max()], 75, axis=1)
    dim, bright = np.percentile(
        blood - np.nanpercentile(study.images[index, study.record.is_given[index].argmax()], 5), (10, 90)
    )
    return bool(bright > _MOST_BRIGHTENING * dim)


def chest_notices(stack: LabelledStack, other: np.ndarray) -> list[Notice]:
    """Compare the chest, which hardly moves, with `other`: finite (slices, rows, columns) on the stack's grid.

    Raises InputError if the two are of different hearts.
    """
    own, anatomy = stack.planes[:, 0].numpy(), stack.anatomy
    reach = 2 * np.rint(_MARGIN_MM / anatomy.grid.spacing[::-1]).astype(int) + 1
    heart = anatomy.labels.any(0)
    around = ndimage.maximum_filter(heart, 5 * reach) & ~ndimage.maximum_filter(heart, reach)
    if around.sum() < _LEAST_CHEST * heart.sum():  # in a tight crop everything moves
        return []
    # Smoothed, so that noise does not make two hearts of one.
    smoothing = (0, *_SMOOTHING_MM / anatomy.grid.spacing[::-1])
    first, second = (ndimage.gaussian_filter(image[anatomy.lv_slices], smoothing)[:, around] for image in (own, other))
    first, second = (np.minimum(values, np.percentile(values, 99)) for values in (first, second))
    first, second = (values - values.mean(1, keepdims=True) for values in (first, second))
    spreads = [values.std(1) + 1e-30 for values in (first, second)]
    alike = first @ second.T / first.shape[1] / np.outer(*spreads)
    astray = alike.diagonal() < np.maximum(alike.max(0) - _CLEARLY_BETTER, _LEAST_IN_A_SLICE)
    if np.percentile(alike.diagonal(), 30) < _LEAST_LIKENESS or astray.mean() > 0.5:
        raise InputError(
            "The chest differs between the ED and the ES stack, so they are of two hearts, or their slices are in "
            "another order; give both from one cine."
        )
    notices = []
    if astray.any():
        slices = tuple(stack.layout.numbers[anatomy.lv_slices[astray]])
        sentence = (
            f"The ED and the ES stack do not show the same place in {numbered('slice', slices)}, so the EF is less "
            "certain; look there for a blank or misplaced image."
        )
        notices.append(Notice("stacks_differ", sentence, slices))
    if not 1 / _MOST_GAIN < np.median(spreads[0] / spreads[1]) < _MOST_GAIN:
        sentence = (
            "The ED and the ES stack have different intensity scales, so the frames between them brighten and dim."
        )
        notices.append(Notice("intensity_scales_differ", sentence))
    return notices


def mass_notices(at_ed: float, at_es: float) -> list[Notice]:
    """Warn if the myocardium's size, which a beat keeps, differs between ED and ES."""
    if at_ed / _MOST_WALL_CHANGE <= at_es <= at_ed * _MOST_WALL_CHANGE:
        return []
    sentence = (
        f"The myocardium at ES is {at_es / max(at_ed, 1):.0%} of that at ED, though muscle keeps its volume, so the "
        "EF is unreliable; check the labels, and that both stacks are of one heart."
    )
    return [Notice("stacks_differ", sentence)]


def _overlap(given: Anatomy, found: Anatomy) -> float:
    """Return the lesser Dice, of the cavity and of the whole LV, in the slices that were drawn on."""
    ours, theirs = (anatomy.labels[given.areas[LV] > 0] for anatomy in (given, found))
    cavity = dice(ours == LV, theirs == LV)
    return min(cavity, dice(ours >= MYOCARDIUM, theirs >= MYOCARDIUM)) if given.areas[MYOCARDIUM].any() else cavity


def mask_notices(given: Anatomy, found: Anatomy, layout: Layout) -> list[Notice]:
    """Compare a user's ED mask with the segmenter's labels. Raises InputError if it misses the heart altogether."""
    if (fit := _overlap(given, found)) < _REFUSED_BELOW:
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
    fraction = found.areas[LV, left_out].sum() / found.areas[LV].sum()
    if fraction > _MOST_LEFT_OUT and left_out.sum() * given.gap_mm > _ONE_SLICE_MM:
        slices = tuple(layout.numbers[left_out])
        sentence = (
            f"The mask leaves out {fraction:.0%} of the LV that the image shows ({numbered('slice', slices)}), so "
            "its volumes are probably too small; label every slice."
        )
        return [Notice("mask_incomplete", sentence, slices)]
    return []


def other_mask_notices(mask: np.ndarray, labels: np.ndarray, at_ed: np.ndarray, frame: int) -> list[Notice]:
    """Compare a user's mask of another frame with the segmenter's `labels` of it and `at_ed`.

    All are (slices, rows, columns). A contracted cavity's edge is unclear, so it is judged by what it does to the EF.
    """
    drawn = (mask >= MYOCARDIUM).any((1, 2))
    given, found, full = (int(np.count_nonzero(stack == LV)) for stack in (mask, labels, at_ed))
    change = (given - found) / max(full, 1)
    outline = dice(mask[drawn] >= MYOCARDIUM, labels[drawn] >= MYOCARDIUM) if (mask == MYOCARDIUM).any() else 1
    if not given or (abs(change) < _MOST_EF_CHANGE and outline > _LEAST_AT_ES):
        return []
    sentence = (
        f"The mask of frame {frame} matches its image poorly, so the EF is unreliable; check its frame and slices."
    )
    return [Notice("mask_fits_poorly", sentence, frames=(frame,))]
