"""Whether the voxel spacing gives the heart a possible size and shape."""

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV

# Clean adult LVs are up to 125 mm long and 112 mm wide with their wall, and 0.75 to 1.75 times as long as wide.
_MOST_LENGTH_MM, _REFUSED_LENGTH_MM = 140, 220
_WIDTHS_MM = (22, 118)
_MOST_CAVITY_ML = 600
_SLENDERNESS = (0.65, 1.9)
_MOST_ELONGATION = 1.3
# An image that was resampled to 1 mm has as many pixels as a chest has millimetres; a scanner's has fewer, or 512.
_CHEST_MM = (321, 420)
_THINNEST_SLICES_MM = 20


def scale_warnings(heart: Closeup, *, has_ends: bool) -> list[Notice]:
    """`has_ends`: the stack reaches past the LV at its base and at its apex."""
    grid, gap = heart.anatomy.grid, heart.anatomy.gap_mm
    length, width, is_slice = heart.length_mm, heart.width_mm, len(heart.anatomy.labels) == 1
    size = f"{width:.0f} mm wide" if is_slice else f"{length:.0f} mm long and {width:.0f} mm wide"
    mend = "check the voxel spacing, and that each slice is there once"
    if length > _REFUSED_LENGTH_MM and not is_slice:
        raise InputError(f"The LV would be {size}, as when slices and phases share an axis; {mend}.")
    if lost := _placeholder(heart):
        sentence = f"The {lost}, so it was probably lost on saving and the figures are wrong; give the true spacing."
        return [Notice("spacing_lost", sentence)]
    is_long = not is_slice and (length > _MOST_LENGTH_MM or heart.areas[LV].sum() * gap / 1000 > _MOST_CAVITY_ML)
    if is_long or width > _WIDTHS_MM[1]:
        return [Notice("heart_too_large", f"The LV is {size}, so its volumes are probably too large; {mend}.")]
    is_flat = has_ends and length < _SLENDERNESS[0] * width
    is_slender = not is_slice and length > _SLENDERNESS[1] * width
    is_stretched = heart.ring[1] > _MOST_ELONGATION and grid.spacing.max() > 1.2 * grid.spacing.min()
    if is_flat or is_slender or is_stretched or width < _WIDTHS_MM[0]:
        shape = "oval, in oblong pixels" if is_stretched else size
        return [Notice("scale_doubtful", f"The LV is {shape}, as hardly any is, so the figures may be wrong; {mend}.")]
    return []


def _placeholder(heart: Closeup) -> str | None:
    """Programs that do not know a spacing write 1."""
    anatomy = heart.anatomy
    is_chest = _CHEST_MM[0] <= anatomy.grid.extent.max() <= _CHEST_MM[1]
    is_unit_gap, is_long = np.isclose(anatomy.gap_mm, 1), heart.length_mm > max(_THINNEST_SLICES_MM, heart.width_mm / 2)
    if np.allclose(anatomy.grid.spacing, 1) and not (is_chest or (is_unit_gap and is_long)):
        return "pixel size is exactly 1 x 1 mm"
    if is_unit_gap and len(anatomy.labels) > 1 and heart.length_mm <= _THINNEST_SLICES_MM:
        return "slice spacing is exactly 1 mm"
    return None
