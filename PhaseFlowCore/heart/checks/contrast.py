"""Whether the greys are a bright-blood cine's. Levels are shares of the step from the wall to the LV's blood."""

import numpy as np

from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.checks.closeup import Closeup, core_of
from PhaseFlowCore.imaging.stripes import is_striped
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# Each lies beyond all of 159 clean stacks, whose extreme is in brackets.
_LEAST_ABOVE_LUNG = 0.11  # (0.16)
_LEAST_DARKER_SHARE = 0.2  # (0.31)
_MOST_SCAR_SHARE = 0.16  # (0.12)
_RV_LEVELS = (0.27, 1.9)  # (0.36, 1.6)
_LEAST_FAT = 0.5  # (0.69)
# With less chest than this around it, for its own area, a heart may show no lung and no fat.
_LEAST_SURROUNDINGS = 3.0


def contrast_warnings(heart: Closeup, plane: np.ndarray) -> list[Notice]:
    """`plane` is the whole field of a slice through the heart."""
    cause = "It has stripes, as in tagging" if is_tagged(plane, heart.anatomy.grid) else _other_contrast(heart)
    sentence = f"{cause}, so it seems to be no bright-blood cine and the figures are unreliable; give the bSSFP cine."
    return [Notice("not_cine_contrast", sentence)] if cause else []


def is_tagged(plane: np.ndarray, grid: Grid) -> bool:
    return is_striped(plane, grid.spacing[::-1])


def _other_contrast(heart: Closeup) -> str | None:
    image, labels = heart.image[heart.middle], heart.labels[heart.middle]
    muscle, blood, rv = core_of(image, labels == MYOCARDIUM), image[labels == LV], image[labels == RV]
    if not muscle.size or not blood.size:
        return None
    wall = np.median(muscle)
    usual, bright = np.percentile(blood, (50, 90)) - wall
    if usual <= 0:
        return "Its blood is no brighter than the wall, as in a black-blood or inverted image"
    if np.mean(muscle > wall + 0.5 * bright) > _MOST_SCAR_SHARE:
        return "Parts of its wall are as bright as blood, as scar is in late enhancement"
    if rv.size > blood.size / 4 and not _RV_LEVELS[0] < (np.percentile(rv, 90) - wall) / bright < _RV_LEVELS[1]:
        return "One ventricle is far brighter than the other, as in first-pass perfusion"
    around = np.sort(image[:, ::2, ::2][labels[:, ::2, ::2] == 0])
    if 4 * around.size < _LEAST_SURROUNDINGS * np.count_nonzero(labels):
        return None
    lung, fat = (around[[around.size // 50, around.size * 99 // 100]] - wall) / usual
    if -lung < _LEAST_ABOVE_LUNG or np.mean(around < wall) < _LEAST_DARKER_SHARE:
        return "Its wall is as dark as the lungs, as in late enhancement or perfusion"
    if fat < _LEAST_FAT:
        return "Only its blood is bright, as in first-pass perfusion"
    return None
