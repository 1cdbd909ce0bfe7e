"""One acquired stack, made ready for the spatial network and for warping."""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.constants import few
from PhaseFlowCore.geometry.field import Field, Kind, StackGrid, Unit
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.spatial import ends_of
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.windowing import Window, look, window_within
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.model.spatial_flow import FIELD_STRIDE, Expectation, SpatialFlow
from PhaseFlowCore.motion.path import velocity_towards
from PhaseFlowCore.motion.solver import follow
from PhaseFlowCore.motion.spatial.scene import HeartView, scene

_DRAW_STEPS = 5
_STACKS_AT_ONCE = 2


class Rig:
    """Velocities that it gives lie on `grid`, which has the input's axes and slices, and pull this stack back."""

    def __init__(self, flow: SpatialFlow, anchor: Anchor) -> None:
        size = flow.size
        self.flow, self.anchor, self.view = flow, anchor, HeartView.of(anchor.anatomy, size)
        anatomy, view, self.device = anchor.anatomy, self.view, flow.spread.device
        self.window = window_within(anchor.planes, anatomy.grid, view.grid)
        self._source = self.seen(anchor.planes, anatomy.labels, self.window).to(self.device)
        self._ends = ends_of(len(view.slices), 1, self.device)
        coarse = view.grid.resized((size // FIELD_STRIDE,) * 2)
        gap_mm = view.gap_mm * anatomy.apex_direction
        self._network_grid = StackGrid(coarse, len(view.slices), gap_mm, view.slices[0] * anatomy.gap_mm)
        # Where the slices do not hold the LV from end to end, nothing tells what would enter from beyond them.
        self._to_voxels = few([1, 1, anatomy.is_covered * coarse.spacing[0] / view.gap_mm], self._source)

        wider = coarse.shape[0] + 4, coarse.shape[1] + 4
        upright = StackGrid(Grid(coarse.centre, np.diag(coarse.spacing), wider), len(anatomy.labels), anatomy.gap_mm)
        self.grid = upright
        reach = self._placed(flow.gate(scene(self._source), self._ends)[None]).vectors.abs().amax((0, 1, 2))
        points = np.argwhere(reach.cpu().numpy())
        window = map(slice, (points.min(0) - 1).tolist(), (points.max(0) + 2).tolist())
        self.grid = StackGrid(upright.plane.window(*window), upright.slices, upright.gap_mm)

    @cached_property
    def warper(self) -> Warper:
        return self.warper_of(self.anchor.planes, self.anchor.anatomy.labels)

    def warper_of(self, planes: Tensor, labels: np.ndarray) -> Warper:
        """For a stack that lies as this one does."""
        return Warper(planes, labels, self.anchor.anatomy.grid, self.grid.plane, self.device)

    def seen(self, planes: Tensor, labels: np.ndarray, window: Window) -> Tensor:
        """(slices, 4, size, size), on the host: what the network sees of a stack that lies as this one does."""
        grid, slices = self.anchor.anatomy.grid, self.view.slices
        rows, columns = grid.covering(self.view.grid)
        part = grid.window(rows, columns)
        image = look(planes[slices][..., rows, columns], part, self.view.grid, window)
        masks = to_masks(labels[slices, rows, columns])
        return torch.cat([image, resample(masks, part, self.view.grid)], 1)

    def expect(self, lv_ratio: float, rv_ratio: float) -> Expectation:
        """Towards a frame of which nothing is known but each cavity's size over its size here."""
        conditions = self._source.new_tensor(self.view.conditions(lv_ratio, rv_ratio))
        return self.flow.expect(scene(self._source), conditions, self._ends)

    def likeliest(self, expected: Expectation) -> Field:
        """One step of the flow, from the mean of its noise."""
        return self._placed(follow(partial(self._velocity, expected), torch.zeros_like(expected.field), 1)[None])

    def departure(self, expected: Expectation, generator: torch.Generator) -> Field:
        """How one beat drawn from the flow differs from the likeliest."""
        drawn = follow(partial(self._velocity, expected), self.flow.noise(expected, generator), _DRAW_STEPS)
        return self._placed(self.flow.departure(expected, drawn)[None])

    def track(self, targets: Tensor, known: np.ndarray, ratios: np.ndarray) -> Field:
        """Towards (t, slices, 4, size, size) `targets`, as `seen` gives them, of which (t, all slices) are `known`.

        The other slices are predicted, from their neighbours and from the (t, 2) `ratios` that `expect` takes.
        """

        def fields(targets: Tensor, known: Tensor, conditions: Tensor) -> Tensor:
            count, slices = known.shape
            scenes = scene(self._source.repeat(count, 1, 1, 1), targets.flatten(0, 1), known.view(-1, 1, 1, 1))
            expected = self.flow.expect(scenes, conditions.flatten(0, 1), ends_of(slices, count, known.device))
            return expected.field.unflatten(0, known.shape)

        targets = targets.to(self.device)
        conditions = targets.new_tensor(np.array([self.view.conditions(*pair) for pair in ratios]))
        shown = targets.new_tensor(np.ascontiguousarray(known[:, self.view.slices]))
        return self._placed(in_batches(fields, _STACKS_AT_ONCE, targets, shown, conditions))

    def _velocity(self, expected: Expectation, point: Tensor, tau: float) -> Tensor:
        end = self.flow.refine(expected, point, point.new_full((len(point), 1, 1, 1), tau)) if tau else expected.field
        return velocity_towards(end, point, tau)

    def _placed(self, vectors: Tensor) -> Field:
        return Field(vectors * self._to_voxels.view(3, 1, 1), self._network_grid, Unit.VOXELS, Kind.VELOCITY).on(
            self.grid
        )
