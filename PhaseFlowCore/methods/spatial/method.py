"""Track and predict one stack's motion with the spatial network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.geometry.fields import Field, Kind, StackGrid, Unit, ends_of, in_chunks, joined
from PhaseFlowCore.geometry.grids import Grid, few, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.warper import goes_on
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.interface import BeatPlan, Method, Motion, Predictor, Priors
from PhaseFlowCore.methods.priors import PooledPriors
from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.methods.spatial.network import (
    FIELD_STRIDE,
    Expectation,
    HeartView,
    SpatialFlow,
    relative_stroke,
    scene,
)
from PhaseFlowCore.methods.spatial.trajectory import Base, Trajectory, Twist, late_contractions, region_map
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.model.weights import load_weights
from PhaseFlowCore.networks.rectified_flow import follow, velocity_towards
from PhaseFlowCore.options import Region
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.study.labels import box_around, label_counts
from PhaseFlowCore.study.layout import Window, apply_window, window_within
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV, Progress

_DRAW_TAUS = (0.0, 0.2, 0.4, 0.6, 0.8)
_STACKS_AT_ONCE = 2
# The myocardium keeps its volume, but trabeculae merge into it, and then count as wall.
WALL_AT_ES = 1.025
# A frame is tracked if the slices that it has held this fraction of the LV at ED.
_LEAST_KNOWN = 0.2
# Frames that reach less of the stroke than this say too little of how the heart will go on.
_LEAST_STROKE_SEEN = 0.4
# Across this fraction of the cycle, a slice's own images tell its motion better than the other slices do.
_SHORT_GAP = 0.25


@dataclass(frozen=True, eq=False)
class SpatialMethod(Method):
    """The shipped method."""

    flow: SpatialFlow
    priors: Priors
    meets_efs: bool
    tracks = True

    @classmethod
    def load(cls, folder: ModelFolder, device: str) -> "SpatialMethod":
        """Load the network and the priors of a model folder."""
        config = folder.config
        assert isinstance(config, SpatialConfig)
        flow = load_weights(SpatialFlow(config.spatial), folder.file("motion"))
        flow = flow.to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(flow, PooledPriors.load(folder), config.ef_control)

    def predictor(self, stack: LabelledStack, wall: Wall) -> "SpatialPredictor":
        """Prepare to move one stack."""
        return SpatialPredictor(self.flow, stack, wall, meets_efs=self.meets_efs)


class SpatialPredictor(Predictor):
    """One stack as the spatial network sees it. Its velocities lie on `grid`, and pull this stack back."""

    def __init__(self, flow: SpatialFlow, stack: LabelledStack, wall: Wall, *, meets_efs: bool = True) -> None:
        super().__init__(stack, wall, flow.spread.device)
        anatomy, self._flow, self._meets_efs = stack.anatomy, flow, meets_efs
        self._view = view = HeartView.of(anatomy, flow.size)
        self._window = window_within(stack.planes, anatomy.grid, view.grid)
        self._box = anatomy.grid.covering(view.grid)
        planes, labels = stack.planes[..., *self._box], anatomy.labels[:, *self._box]
        self._source = self._seen(planes, labels, self._window).to(self.device)
        self._ends = ends_of(len(view.slices), 1, self.device)
        self._gate = flow.gate(scene(self._source), self._ends)
        coarse = view.grid.resized((flow.size // FIELD_STRIDE,) * 2)
        gap_mm = view.gap_mm * anatomy.apex_direction
        self._network_grid = StackGrid(coarse, len(view.slices), gap_mm, view.slices[0] * anatomy.gap_mm)
        # Where the slices do not hold the LV from end to end, nothing tells what would enter from beyond them.
        self._to_voxels = few([1, 1, anatomy.is_covered * coarse.spacing[0] / view.gap_mm], self._source)
        upright = Grid(coarse.centre, np.diag(coarse.spacing), (coarse.shape[0] + 4, coarse.shape[1] + 4))
        self.grid = StackGrid(upright, len(anatomy.labels), anatomy.gap_mm)
        reach = self._placed(self._gate[None]).vectors.abs().amax((0, 1, 2)).cpu().numpy()
        self.grid = replace(self.grid, plane=upright.window(*box_around(reach > 0, 1)))
        self.has_long_axis_prior = flow.has_long_axis_prior and bool(anatomy.is_covered)
        self._twist = Twist(stack, wall, self.grid, self.device) if self.has_long_axis_prior else None
        # By frame: a hash of what the network last saw of it, and its velocity. An edit changes only a few frames.
        self._last_tracked: dict[int, tuple[str, Tensor]] = {}

    def predict(self, plan: BeatPlan, count: int) -> Motion:
        """Close the heart from the stack's phase to ES and, if that phase is not ED, open it to ED."""
        phases, input_frame = plan.schedule(count)
        contractions, efs = contraction(phases), np.array([plan.lv_ef, plan.rv_ef]) / 100
        own, closing = contractions[input_frame], None
        if own < 1:
            fractions = ((contractions - own) / (1 - own)).clip(0)
            closing = self._simulated(self._velocity((1 - efs) / (1 - efs * own), plan), fractions, 1 - efs, plan)
        if own == 0 and closing is not None:
            pulls, velocities = closing
            pulls = from_ed = pulls.unfolded()
        else:
            opening = self._velocity(1 / (1 - efs * own), plan)
            pulls, velocities = self._paced(opening, (1 - contractions / own).clip(0))
            for fields_of, closed in zip((pulls, velocities), closing or (), strict=False):
                fields_of.vectors[contractions >= own] = closed.vectors[contractions >= own]
            pulls = pulls.unfolded()
            from_ed = joined([pulls[:1].scaled(0), pulls[1:].then(opening.scaled(-1).integrated())]).unfolded()
        return Motion(from_ed, velocities, contractions * efs[0], phases, pulls, input_frame)

    def track(self, study: Study, emptied: np.ndarray, progress: Progress) -> Motion:
        """Track every frame that shows enough of the LV, and lead the others along the heart's own way of emptying."""
        ed, has_image = study.keys.ed, study.record.has_image
        at_ed = self.stack.anatomy.areas[[LV, RV], :, None] / self.stack.anatomy.grid.spacing.prod() * has_image
        ratios = ((study.areas[[LV, RV]] * has_image).sum(1) + 1) / (at_ed.sum(1) + 1)
        is_known = at_ed[0].sum(0) >= _LEAST_KNOWN * at_ed[0].sum(0).max()
        frames = np.flatnonzero(is_known | (np.arange(study.frame_count) == ed))

        def tracked(part: slice) -> Field:
            progress("Tracking the motion", 0.5 + 0.2 * part.start / len(frames))
            return self._tracked(study, frames[part], ratios)

        velocities, seen = in_chunks(tracked, len(frames)), emptied[frames]
        if len(frames) < study.frame_count:
            vectors, times = velocities.vectors.flatten(1), (study.times - study.times[ed]) % 1
            if seen.max() > _LEAST_STROKE_SEEN * emptied.max():
                per_stroke = vectors.new_tensor(seen / (seen @ seen)) @ vectors
            else:
                stroke = max(emptied.max(), 0.05)
                per_stroke = self.likeliest(self.expect(1 - stroke, 1 - 0.85 * stroke)).vectors.flatten() / stroke
            # A frame between is the interpolation of its neighbours, plus the emptying that this leaves unexplained.
            weights = np.array([np.interp(times, times[frames], unit, period=1) for unit in np.eye(len(frames))]).T
            unexplained = vectors.new_tensor(emptied - weights @ seen)[:, None] * per_stroke
            vectors = unexplained.addmm_(vectors.new_tensor(weights), vectors)
            velocities = velocities.holding(vectors.unflatten(1, velocities.vectors.shape[1:]))
        _bridge_short_gaps(velocities, has_image | (np.arange(study.frame_count) == ed), study.times)

        base = Base(self.stack.anatomy, study.labels[:, frames[seen.argmax()]], self.grid, self.device)

        def pulls(part: slice) -> Field:
            return base.held(self._twisted(velocities[part], 1 - emptied[part]).integrated()).unfolded()

        from_ed = in_chunks(pulls, len(velocities))
        # Gaps are filled along the motion that each slice shows, and so without the descent and the twist.
        velocities.vectors[:, :, 2] = 0
        return Motion(from_ed, velocities, emptied)

    def expect(self, lv_ratio: float, rv_ratio: float) -> Expectation:
        """Return the flow's expectation of a frame, given only each cavity's size there over its size here."""
        conditions = few(self._view.conditions(lv_ratio, rv_ratio), self._source)
        return self._flow.expect(scene(self._source), conditions, self._ends, self._gate)

    def likeliest(self, expected: Expectation) -> Field:
        """Return the most likely velocity: one step of the flow, from the mean of its noise."""
        return self._placed(expected.field[None])

    def departure(self, expected: Expectation, generator: torch.Generator) -> Field:
        """Return how one velocity that is sampled from the flow differs from the most likely one."""

        def velocity(point: Tensor, tau: float) -> Tensor:
            taus = point.new_full((len(point), 1, 1, 1), tau)
            return velocity_towards(self._flow.refine(expected, point, taus) if tau else expected.field, point, tau)

        drawn = follow(velocity, self._flow.noise(expected, generator), _DRAW_TAUS)
        return self._placed(self._flow.departure(expected, drawn)[None])

    def _velocity(self, ratios: np.ndarray, plan: BeatPlan) -> Field:
        """Return the velocity to the frame in which both cavities have these `ratios` of their present sizes."""
        expected = self.expect(*ratios)
        velocity = self._twisted(self.likeliest(expected), ratios[:1])
        if plan.seed is not None:
            departure = self.departure(expected, torch.Generator().manual_seed(plan.seed))
            # A heart that hardly moves has little room to differ.
            velocity = velocity + departure.scaled(min(1.0, 5 * abs(ratios[0] - 1)))
        if self._meets_efs or plan.ef_source == "user":
            return self.ef_control.controlled(velocity, ratios, wall=self._wall_ratio(ratios[0]))
        return velocity

    def _wall_ratio(self, lv_ratio: float) -> float:
        """Return the wall's labelled volume over its present one, or NaN to leave it free.

        The tissue keeps its volume, and more of it descends into a stack that ends below the base.
        """
        if not self.has_long_axis_prior:
            return np.nan
        anatomy, base = self.stack.anatomy, self.stack.anatomy.lv_slices[0]
        slices = goes_on(anatomy.labels, base) * self._view.descent_mm(lv_ratio)[base] / anatomy.gap_mm
        wall = anatomy.areas[MYOCARDIUM]
        return float(WALL_AT_ES ** relative_stroke(lv_ratio) + slices * wall[base] / max(wall.sum(), 1))

    def _simulated(
        self, velocity: Field, fractions: np.ndarray, ratios: np.ndarray, plan: BeatPlan
    ) -> tuple[Field, Field]:
        """Return what `_paced` does, with the plan's weak and late regions."""
        if not (plan.weak or plan.late):
            return self._paced(velocity, fractions)
        if plan.weak:
            velocity = velocity.scaled(1 - self._region_map(plan.weak))
        trajectory = Trajectory.of(velocity)
        if plan.late:
            fractions = late_contractions(plan.template, len(fractions), self._region_map(plan.late).cpu().numpy())
        amplitudes = np.interp(fractions, *trajectory.pacing(self.warper))
        if plan.ef_source == "user":
            es = int(label_counts(self.warper.labels(trajectory.at(amplitudes)).cpu().numpy())[LV].argmin())
            trajectory = Trajectory.of(
                self.ef_control.controlled(velocity, ratios, lambda trial: Trajectory.of(trial).at(amplitudes[[es]]))
            )
        return trajectory.at(amplitudes), trajectory.velocities_at(amplitudes)

    def _paced(self, velocity: Field, fractions: np.ndarray) -> tuple[Field, Field]:
        """Return the pull-backs and the velocities that make the (t,) `fractions` of the LV's whole change of size."""
        trajectory = Trajectory.of(velocity)
        amplitudes = np.interp(fractions, *trajectory.pacing(self.warper))
        return trajectory.at(amplitudes), trajectory.velocities_at(amplitudes)

    def _twisted(self, velocities: Field, lv_ratios: np.ndarray) -> Field:
        return self._twist.applied(velocities, relative_stroke(lv_ratios)) if self._twist else velocities

    def _region_map(self, regions: Sequence[Region]) -> Tensor:
        near_lv = self.ef_control.near_lv
        return near_lv * near_lv.new_tensor(region_map(regions, self.wall, self.stack.layout, self.grid))

    def _tracked(self, study: Study, frames: np.ndarray, ratios: np.ndarray) -> Field:
        """Return the velocities towards `frames`. Their missing slices are predicted, from the (2, t) `ratios` too."""

        def velocities(targets: Tensor, known: Tensor, conditions: Tensor) -> Tensor:
            count, slices = known.shape
            scenes = scene(self._source.repeat(count, 1, 1, 1), targets.flatten(0, 1), known.view(-1, 1, 1, 1))
            ends, gate = ends_of(slices, count, known.device), self._gate.repeat(count, 1, 1, 1)
            return self._flow.expect(scenes, conditions.flatten(0, 1), ends, gate).field.unflatten(0, known.shape)

        has_image, changed = study.record.has_image, {}
        is_pair = bool(has_image.any(0).sum() == 2)
        for frame in frames[frames != study.keys.ed].tolist():
            planes, window = study.planes(frame, self._box), self._window
            if is_pair:  # two stacks may have been scaled apart
                window = window_within(planes, study.layout.grid.window(*self._box), self._view.grid)
            labels = np.ascontiguousarray(study.labels[:, frame, *self._box])
            key = fingerprint_of(planes.numpy().T, labels.T, has_image[:, frame], ratios[:, frame], window)
            if frame not in self._last_tracked or self._last_tracked[frame][0] != key:
                changed[frame] = key, self._seen(planes, labels, window)
        if new := list(changed):
            targets = torch.stack([view for _, view in changed.values()]).to(self.device)
            conditions = targets.new_tensor(np.array([self._view.conditions(*ratios[:, frame]) for frame in new]))
            known = targets.new_tensor(has_image[self._view.slices][:, new].T.copy())
            found = self._placed(in_batches(velocities, _STACKS_AT_ONCE, targets, known, conditions, bfloat16=True))
            self._last_tracked |= {
                frame: (changed[frame][0], own) for frame, own in zip(new, found.vectors, strict=True)
            }
        still = self._source.new_zeros(self.grid.slices, 3, *self.grid.plane.shape)
        vectors = [still if frame == study.keys.ed else self._last_tracked[frame][1] for frame in frames.tolist()]
        return Field(torch.stack(vectors), self.grid, Unit.VOXELS, Kind.VELOCITY)

    def _seen(self, planes: Tensor, labels: np.ndarray, window: Window) -> Tensor:
        """Return the (slices, 4, size, size) image and masks that the network sees. Both come cut to the box."""
        grid, view = self.stack.anatomy.grid.window(*self._box), self._view
        image = apply_window(planes[view.slices], window)
        return resample(torch.cat([image, to_masks(labels[view.slices])], 1), grid, view.grid)

    def _placed(self, vectors: Tensor) -> Field:
        on_network_grid = Field(vectors * self._to_voxels.view(3, 1, 1), self._network_grid, Unit.VOXELS, Kind.VELOCITY)
        return on_network_grid.on(self.grid)


def _bridge_short_gaps(velocities: Field, has_image: np.ndarray, times: np.ndarray) -> None:
    """Interpolate in time, in place, where a slice lacks a few images that other slices have."""
    for index, frame in np.argwhere(~has_image & has_image.any(0) & has_image.any(1, keepdims=True)).tolist():
        own = np.flatnonzero(has_image[index])
        later, earlier = (times[own] - times[frame]) % 1, (times[frame] - times[own]) % 1
        if (gap := later.min() + earlier.min()) <= _SHORT_GAP:
            before, after = (velocities.vectors[own[apart.argmin()], index] for apart in (earlier, later))
            velocities.vectors[frame, index] = torch.lerp(before, after, float(earlier.min() / gap))
