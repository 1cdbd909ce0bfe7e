"""From key velocities to displacements that meet an EF and do not fold, and on to the input's own voxels."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.folds import jacobian_determinant, unfold
from PhaseFlowCore.geometry.grids import Grid, resample, resample_vectors
from PhaseFlowCore.geometry.masks import smoothed_masks, to_labels, to_masks
from PhaseFlowCore.geometry.planar import integrate, resize_field, warp
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.motion.search import solve_increasing
from PhaseFlowCore.motion.slicewise.regions import moving_region, nearness
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

# The EF is met by scaling the field this near the LV only, so that a weak LV does not stall a healthy RV.
_LV_REACH_MM = (3.0, 18.0)
_MOST_GAIN = 12.0
_EF_TOLERANCE = 0.05


class Deformer:
    """Velocities are (slices, 2, size, size) in pixels of `coarse`; displacements likewise on `grid`."""

    def __init__(self, anchor: Anchor, view: Grid, config: ModelConfig, device: str) -> None:
        anatomy = anchor.anatomy
        self._config, self._view = config, view
        self.grid = Grid(view.centre, np.diag(view.spacing), view.shape)
        """The view, turned back to the input's axes. The saved field lies on it."""
        self.coarse = self.grid.resized((config.view.size // config.field_stride,) * 2)
        self._region = moving_region(anatomy, config.view, self.coarse).to(device)
        self.box = anatomy.grid.covering(_around(self._region.any(0)[0].cpu().numpy(), self.coarse))
        """The input's rows and columns that may move."""
        self._box_grid = anatomy.grid.window(*self.box)
        masks = smoothed_masks(to_masks(anatomy.labels[..., *self.box]))
        self._planes = torch.cat([anchor.planes[..., *self.box], masks], 1).to(device)
        self._masks = self._planes[:, 1:]
        self._near_lv = nearness(anatomy, MYOCARDIUM, _LV_REACH_MM, self.coarse).to(device)
        self._ed_size = np.count_nonzero(anatomy.labels == LV)

    def cycle(self, keys: Tensor) -> Tensor:
        """(slices, keys - 1, ...) velocities on the view to (keys + 1, slices, ...), with ED's zero at both ends."""
        carried = resample_vectors(keys.flatten(0, 1), self._view.resized(self.coarse.shape), self.coarse)
        moving = carried.unflatten(0, keys.shape[:2]).transpose(0, 1) * self._region
        return torch.cat([still := torch.zeros_like(moving[:1]), moving, still])

    def strongest_key(self, cycle: Tensor) -> int:
        cavity = resample(self._masks[:, LV - 1 :], self._box_grid, self.coarse)
        sizes = [
            warp(cavity, integrate(velocity, self._config.decoder.squaring_steps)).sum() for velocity in cycle[1:-1]
        ]
        return 1 + int(torch.stack(sizes).argmin())

    def scaled_to(self, cycle: Tensor, es_key: int, ef: float) -> Tensor:
        """`cycle` scaled near the LV until the labels at `es_key` have `ef` percent, or come as near as they can."""

        def scale(gain: float) -> Tensor:
            return 1 + (gain - 1) * self._near_lv

        def ef_at(gain: float) -> float:
            displacement, _ = self.displacement(cycle[es_key] * scale(gain))
            labels = to_labels(warp(self._masks, self._on_box(displacement)))
            return ejection_fraction(self._ed_size, int((labels == LV).sum()))

        return cycle * scale(solve_increasing(ef_at, ef, limit=_MOST_GAIN, tolerance=_EF_TOLERANCE))

    def displacement(self, velocity: Tensor) -> tuple[Tensor, Tensor]:
        """The field and its Jacobian determinant."""
        field = resize_field(integrate(velocity, self._config.decoder.squaring_steps), self._config.view.size)
        field[..., [0, -1], :] = field[..., [0, -1]] = 0
        return unfold(field) if self._config.unfold else (field, jacobian_determinant(field))

    def moved(self, displacement: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Within `box`, each (slices, rows, columns): the warped image, its labels, and where anything moved."""
        field = self._on_box(displacement)
        planes = warp(self._planes, field)
        return planes[:, 0], to_labels(planes[:, 1:]), field.abs_().sum(1).bool()

    def _on_box(self, displacement: Tensor) -> Tensor:
        return resample_vectors(displacement, self.grid, self._box_grid)


def _around(mask: np.ndarray, grid: Grid) -> Grid:
    """The part of `grid` that holds `mask`, with the margin over which interpolation spreads it."""
    points = np.argwhere(mask)
    return grid.window(
        *map(slice, (points.min(0) - 2).clip(0).tolist(), (points.max(0) + 3).clip(max=mask.shape).tolist())
    )
