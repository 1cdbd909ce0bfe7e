"""Scale a velocity around each ventricle until the labels meet both ventricles' wanted sizes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.field import Field
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.smoothing import blurred, ramp
from PhaseFlowCore.geometry.unfolding import LEAST_DETERMINANT
from PhaseFlowCore.motion.search import solve_increasing
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.vocabulary import LV, RV

_MOST_GAIN = 5.0
_TOLERANCES = np.array([0.001, 0.004])
"""Of the LV's and the RV's size, as shares of the larger of their two sizes."""
_JOINT_ROUNDS = 7


class Gains:
    def __init__(self, rig: Rig) -> None:
        anatomy, warper = rig.anchor.anatomy, rig.warper
        masks = resample(to_masks(warper.stack.labels), anatomy.grid.window(*warper.box), rig.grid.plane)
        left = masks[:, 1:].sum(1, keepdim=True)
        left = left.maximum(left.roll(1, 0)).maximum(left.roll(-1, 0))
        right = blurred(masks[:, :1], 5.0)
        self.near_lv = 1 - ramp(blurred(left, 2.0), 0.45, 0.05) * ramp(right.amax(0, keepdim=True), 0.02, 0.15)
        """(slices, 1, rows, columns): 1 where the LV's gain holds, and 0 where the RV's does."""
        self._warper = warper
        self._sizes = np.array([np.count_nonzero(anatomy.labels[:, *warper.box] == label) for label in (LV, RV)])

    def ratios(self, pull: Field) -> np.ndarray:
        """(2,): each cavity's size after `pull`, unfolded, over its size before."""
        labels, folds = self._warper.labels(pull), pull.determinant() < LEAST_DETERMINANT
        *counts, folded = torch.stack([part.count_nonzero() for part in (labels == LV, labels == RV, folds)]).tolist()
        if folded and pull.folded_fraction is None:
            return self.ratios(pull.unfolded())
        return np.where(self._sizes > 0, counts / np.maximum(self._sizes, 1), 1)

    def meet(self, velocity: Field, wanted: np.ndarray, pull_of: Callable[[Field], Field] = Field.integrated) -> Field:
        """`velocity` scaled until `pull_of` it has the `wanted` ratios, or as near as they can be met; the LV first."""
        wanted = np.where(self._sizes > 0, wanted, 1)
        tolerances = _TOLERANCES * np.maximum(wanted, 1)

        def scaled(gains: np.ndarray) -> Field:
            weights: Tensor = float(gains[1]) + float(gains[0] - gains[1]) * self.near_lv
            return velocity.scaled(weights)

        def errors_at(gains: np.ndarray) -> np.ndarray:
            return self.ratios(pull_of(scaled(gains))) - wanted

        gains = np.ones(2)
        errors = errors_at(gains)
        # A cavity's ratio goes about as a power of its gain. Broyden's method learns the rest, the septum's part too.
        reached = (wanted + errors).clip(0.05)
        slopes = np.diag(np.where(wanted < 1, -1, 1) * np.abs(reached * np.log(reached)).clip(0.05))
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
            factor = solve_increasing(
                lambda factor: sign * (errors_at(np.array([start * factor, gains[1]]))[0] + wanted[0] - 1),
                abs(wanted[0] - 1),
                limit=_MOST_GAIN / start,
                tolerance=tolerances[0],
            )
            gains = np.array([start * factor, gains[1]])
        return scaled(gains)
