"""A whole beat from one stack, as a pure warp of it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.field import Field, joined
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.orientation import orient
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction, phase_at
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames
from PhaseFlowCore.motion.spatial.gains import Gains
from PhaseFlowCore.motion.spatial.regions import region_map
from PhaseFlowCore.motion.spatial.rendering import render, renoise, saved_fields
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.motion.spatial.schedule import schedule
from PhaseFlowCore.motion.spatial.trajectory import Trajectory
from PhaseFlowCore.selections import Region
from PhaseFlowCore.vocabulary import LV, Progress

# A late wall still has this share of the cycle in which to relax.
_LEAST_DIASTOLE = 0.15


class SpatialWarp:
    def __init__(self, model: Model, anchor: Anchor) -> None:
        assert isinstance(model.motion, SpatialFlow)
        self.rig, self._meets_efs = Rig(model.motion, anchor), model.config.ef_control

    @cached_property
    def gains(self) -> Gains:
        return Gains(self.rig)

    def frames(self, beat: Beat, count: int, progress: Progress) -> Frames:
        plan = schedule(beat, count)
        own, efs = plan.contractions[plan.input_frame], np.array([beat.lv_ef, beat.rv_ef]) / 100
        closes, closing = plan.contractions >= own, None
        if own < 1:
            velocity = self.velocity((1 - efs) / (1 - efs * own), beat)
            shares = ((plan.contractions - own) / (1 - own)).clip(0)
            closing = self._simulated(velocity, shares, 1 - efs, beat)
        if own == 0 and closing is not None:
            pulls = from_ed = closing.unfolded()
        else:
            opening = self.velocity(1 / (1 - efs * own), beat)
            pulls = self._paced(Trajectory.of(opening), (1 - plan.contractions / own).clip(0))
            if closing is not None:
                pulls.vectors[closes] = closing.vectors[closes]
            pulls = pulls.unfolded()
            back = pulls[1:].then(opening.scaled(-1).integrated())
            from_ed = joined([pulls[:1].scaled(0), back]).unfolded()
        cine, labels, counts = render(self.rig, pulls, plan.input_frame, progress)
        if own == 1:  # no made frame may have less of the LV than the real ES
            smaller = counts[LV] < counts[LV, plan.input_frame]
            labels[..., smaller], counts[:, smaller] = labels[..., [plan.input_frame]], counts[:, [plan.input_frame]]
        if beat.fresh_noise:
            renoise(cine, self.rig, pulls, plan.input_frame, beat.noise_seed)
        displacement, folded = saved_fields(from_ed, self.rig.anchor.layout)
        return Frames(cine, labels, displacement, counts, plan.phases, folded, plan.input_frame)

    def velocity(self, ratios: np.ndarray, beat: Beat) -> Field:
        """Towards the frame in which the LV and the RV have these `ratios` of their present sizes."""
        expected = self.rig.expect(*ratios)
        velocity = self.rig.likeliest(expected)
        if beat.noise_seed is not None:
            departure = self.rig.departure(expected, torch.Generator().manual_seed(beat.noise_seed))
            # A heart that hardly moves has little room to differ.
            velocity = velocity + departure.scaled(min(1.0, 5 * abs(ratios[0] - 1)))
        if self._meets_efs or beat.ef_source == "user":
            return self.gains.meet(velocity, ratios)
        return velocity

    def _simulated(self, velocity: Field, shares: np.ndarray, ratios: np.ndarray, beat: Beat) -> Field:
        """The pull-backs that close the heart by (t,) `shares` of its stroke, with the user's weak and late regions."""
        if not (beat.weak or beat.late):
            return self._paced(Trajectory.of(velocity), shares)
        if beat.weak:
            velocity = velocity.scaled(1 - self._map(beat.weak))
        trajectory, warper = Trajectory.of(velocity), self.rig.warper
        reached, amplitudes = trajectory.pacing(warper)
        local = _late_shares(beat, len(shares), self._map(beat.late).cpu().numpy()) if beat.late else shares
        paced = np.interp(local, reached, amplitudes)
        if beat.ef_source == "user":
            es = int(label_counts(warper.labels(trajectory.at(paced)).cpu().numpy())[LV].argmin())
            velocity = self.gains.meet(velocity, ratios, lambda trial: Trajectory.of(trial).at(paced[[es]]))
            trajectory = Trajectory.of(velocity)
        return trajectory.at(paced)

    def _paced(self, trajectory: Trajectory, shares: np.ndarray) -> Field:
        return trajectory.at(np.interp(shares, *trajectory.pacing(self.rig.warper)))

    def _map(self, regions: list[Region]) -> Tensor:
        anchor, near_lv = self.rig.anchor, self.gains.near_lv
        return near_lv * near_lv.new_tensor(region_map(regions, orient(anchor).wall, anchor.layout, self.rig.grid))


def _late_shares(beat: Beat, count: int, delays: np.ndarray) -> np.ndarray:
    """(t, *delays.shape) contractions. A late wall waits, ejects as long as the rest, and then fills more quickly."""
    es = contraction(beat.template).argmax() / len(beat.template)
    delays = delays.clip(0, max(1 - _LEAST_DIASTOLE - es, 0))
    times = (np.arange(count) / count).reshape(-1, 1, 1, 1, 1) - delays
    local = np.where(times <= es, times.clip(0), es + (times - es) * (1 - es) / (1 - es - delays))
    return contraction(phase_at(beat.template, local))
