"""EF control: scale a velocity around each ventricle, and thicken the wall, until the labels have the wanted sizes."""

from collections.abc import Callable

import numpy as np
import torch

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.geometry.fields import LEAST_DETERMINANT, Field, StackGrid, plane_gradients
from PhaseFlowCore.geometry.grids import blurred, few, ramp, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_MOST_GAIN = 8.0
_STRUCTURES = LV, RV, MYOCARDIUM
_TOLERANCES = np.array([0.001, 0.004, 0.015])
"""Of each structure's size, as fractions of the larger of its two sizes."""
# Moving the epicardium by one step of the field's grid changes the wall's volume by about this fraction.
_WALL_SLOPE = 0.4
_JOINT_ROUNDS = 7

_MOST_EVALUATIONS = 24


class EfControl:
    """It counts the labels that a trial field gives, as the result will."""

    def __init__(self, anatomy: Anatomy, warper: Warper, grid: StackGrid) -> None:
        masks = resample(to_masks(warper.stack.labels), anatomy.grid.window(*warper.box), grid.plane)
        left = masks[:, 1:].sum(1, keepdim=True)
        inward = torch.cat([*plane_gradients(blurred(left, 2.0)), 0 * left], 1)
        self._thickening = inward / inward.abs().amax().clamp_min(1e-6)
        left = left.maximum(left.roll(1, 0)).maximum(left.roll(-1, 0))
        right = blurred(masks[:, :1], 5.0)
        self.near_lv = 1 - ramp(blurred(left, 2.0), 0.45, 0.05) * ramp(right.amax(0, keepdim=True), 0.02, 0.15)
        """(slices, 1, rows, columns): 1 where the LV's gain holds, and 0 where the RV's does."""
        self._warper = warper
        self._sizes = np.array([np.count_nonzero(anatomy.labels[:, *warper.box] == label) for label in _STRUCTURES])

    def ratios(self, pull: Field) -> np.ndarray:
        """Return the (3,) sizes of the LV, the RV and the wall after the unfolded `pull`, over their sizes before."""
        labels, folds = self._warper.labels(pull), pull.determinant() < LEAST_DETERMINANT
        parts = *(labels == label for label in _STRUCTURES), folds
        *counts, folded = torch.stack([part.count_nonzero() for part in parts]).tolist()
        if folded and pull.folded_fraction is None:
            return self.ratios(pull.unfolded())
        return np.where(self._sizes > 0, counts / np.maximum(self._sizes, 1), 1)

    def controlled(
        self,
        velocity: Field,
        wanted: np.ndarray,
        pull_of: Callable[[Field], Field] = Field.integrated,
        wall: float = np.nan,
    ) -> Field:
        """Return the velocity of which `pull_of` has the `wanted` ratios of the LV and the RV, and that of the `wall`.

        A ratio that is NaN is left free. Where not all can be met, the LV's comes first. With a `wall`, the LV's
        descent is taken to be right, and only its motion within the plane is scaled.
        """
        wanted = np.append(wanted, wall)
        is_free = np.isnan(wanted) | (self._sizes == 0)
        wanted = np.where(is_free, 1, wanted)
        tolerances = _TOLERANCES * np.maximum(wanted, 1)

        thickening = self._thickening * (velocity.vectors != 0)

        def adjusted(gains: np.ndarray) -> Field:
            of_lv = few([gains[0], gains[0], gains[0] if np.isnan(wall) else 1], thickening).view(3, 1, 1)
            scaled = velocity.vectors * (float(gains[1]) + (of_lv - float(gains[1])) * self.near_lv)
            return velocity.holding(scaled.add_(thickening, alpha=float(gains[2] - 1)))

        def errors_at(gains: np.ndarray) -> np.ndarray:
            return np.where(is_free, 0, self.ratios(pull_of(adjusted(gains))) - wanted)

        gains = np.ones(3)
        errors = errors_at(gains)
        # A cavity's ratio goes about as a power of its gain. Broyden's method learns the rest, the septum's part too.
        reached = (wanted + errors).clip(0.05)
        slopes = np.diag(np.where(wanted < 1, -1, 1) * np.abs(reached * np.log(reached)).clip(0.05))
        slopes[2, 2] = _WALL_SLOPE
        tried = [(gains, errors)]
        for _ in range(_JOINT_ROUNDS):
            if (np.abs(errors) <= tolerances).all():
                break
            step = (gains - np.linalg.lstsq(slopes, errors, rcond=1e-3)[0].clip(-0.7, 0.7)).clip(0, _MOST_GAIN) - gains
            if not step.any():
                break
            gains, before = gains + step, errors
            errors = errors_at(gains)
            slopes = slopes + np.outer(errors - before - slopes @ step, step) / (step @ step)
            tried.append((gains, errors))
        gains, errors = min(tried, key=lambda pair: (np.abs(pair[1]) / tolerances).sum())
        if abs(errors[0]) > 2 * tolerances[0]:
            sign, start = np.sign(wanted[0] - 1), max(gains[0], 0.1)
            factor = _solve_increasing(
                lambda factor: sign * (errors_at(np.array([start * factor, *gains[1:]]))[0] + wanted[0] - 1),
                abs(wanted[0] - 1),
                limit=_MOST_GAIN / start,
                tolerance=tolerances[0],
            )
            gains = np.array([start * factor, *gains[1:]])
        return adjusted(gains)


def _solve_increasing(function: Callable[[float], float], target: float, *, limit: float, tolerance: float) -> float:
    """Return the x in (0, limit] at which `function`, which is 0 at 0 and mostly rises, is nearest to `target`.

    A count of voxels rises in steps and may stop short of the target, so this keeps the best x that it has seen.
    """
    below, above = (0.0, 0.0), None
    x, errors = 1.0, {}
    for evaluation in range(_MOST_EVALUATIONS):
        value = function(x)
        errors[x] = abs(value - target)
        if errors[x] <= tolerance or (value < target and x >= limit):
            break
        below, above = ((x, value), above) if value < target else (below, (x, value))
        if above is None:
            x = min(limit, x * min(2.0, 1.05 * (target / max(value, 1e-6)) ** 2))
        else:  # false position, with a bisection now and then lest one end stand still
            fraction = 0.5 if evaluation % 4 == 3 else (target - below[1]) / (above[1] - below[1])
            x = below[0] + fraction * (above[0] - below[0])
    return min(errors, key=errors.__getitem__)
