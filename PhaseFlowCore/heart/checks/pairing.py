"""Whether an ED stack and an ES stack are of one scan. The chest around the heart hardly moves."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.checks.slices import named
from PhaseFlowCore.notices import Notice

# Of the chest: its correlation between the two stacks, in most slices and in each.
_LEAST_LIKENESS, _LEAST_IN_A_SLICE = 0.7, 0.6
_CLEARLY_BETTER = 0.03
_MARGIN_MM, _LEAST_CHEST = 12, 0.25
_MOST_GAIN = 1.35
_MOST_WALL_CHANGE = 1.5


def chest_warnings(anchor: Anchor, other: np.ndarray) -> list[Notice]:
    """`other` is finite (slices, rows, columns), on the anchor's grid."""
    own, anatomy = anchor.planes[:, 0].numpy(), anchor.anatomy
    reach = 2 * np.rint(_MARGIN_MM / anatomy.grid.spacing[::-1]).astype(int) + 1
    heart = anatomy.labels.any(0)
    around = ndimage.maximum_filter(heart, 5 * reach) & ~ndimage.maximum_filter(heart, reach)
    if around.sum() < _LEAST_CHEST * heart.sum():  # in a tight crop everything moves
        return []
    first, second = (image[anatomy.lv_slices][:, around].astype(float) for image in (own, other))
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
    warnings = []
    if astray.any():
        where = named(anchor.layout.numbers[anatomy.lv_slices[astray]])
        sentence = (
            f"The ED and the ES stack do not show the same place in {where}, so the EF is less sure; look there for "
            "a blank or misplaced image."
        )
        warnings.append(Notice("stacks_differ", sentence))
    if not 1 / _MOST_GAIN < np.median(spreads[0] / spreads[1]) < _MOST_GAIN:
        sentence = "The ED and the ES stack have different intensity scales, so the made frames brighten and dim."
        warnings.append(Notice("intensity_scales_differ", sentence))
    return warnings


def mass_warnings(at_ed: float, at_es: float) -> list[Notice]:
    """Of the myocardium's size, which a beat keeps."""
    if at_ed / _MOST_WALL_CHANGE <= at_es <= at_ed * _MOST_WALL_CHANGE:
        return []
    sentence = (
        f"The myocardium at ES is {at_es / max(at_ed, 1):.0%} of that at ED, though muscle keeps its volume, so the "
        "EF is unreliable; check the labels, and that both stacks are of one heart."
    )
    return [Notice("stacks_differ", sentence)]
