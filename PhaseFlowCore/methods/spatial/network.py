"""The spatial method's network, and what it is shown: a rectified flow from noise to a stack's velocity field.

Stacks run from base to apex. Fields are (slices, 3, size / 2, size / 2) stationary velocities that pull the source
back to the target, in pixels of their own grid along all three axes. Training prepares its inputs with this code.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, Anatomy
from PhaseFlowCore.geometry.grids import Grid, blurred, ramp
from PhaseFlowCore.methods.spatial.config import SpatialFlowConfig
from PhaseFlowCore.networks.stack_unet import StackUNet

SCENE_CHANNELS = 9
"""The source's image and three masks, how the target's differ from them, and where the target is known."""
CONDITIONS = 6
FIELD_STRIDE = 2
# These are fractions of the view's width.
_OUTPUT_SCALE, _NOISE_SCALE, _NOISE_GRAIN = 0.04, 0.012, 0.06
_BROAD_GRAIN, _RV_GRAIN = 0.125, 0.1
_REACH, _SLIDING_REACH = 0.07, 0.03
_CONTEXT_CHANNELS = 8

_VIEW_PER_RADIUS = 2.7
_USUAL_GAP_MM = 9.0
# At a normal EF, a velocity of this fraction of the distance to the apex shortens the LV by 14%, or 11 of 80 mm.
_SHORTENING = 0.15
_NORMAL_EF, _STRONGEST_EF = 0.62, 0.7


class Expectation(NamedTuple):
    """What the flow expects before it has seen any of its path. It is worked out once for all steps and draws."""

    field: Tensor
    features: Tensor
    gate: Tensor
    """Shaped like the field: 1 where it may move anything, 0 where it may not."""
    ends: Tensor


class SpatialFlow(nn.Module):
    """A U-Net that gives the expected velocity, and a smaller one that follows the flow's path to a sample."""

    spread: Tensor
    """Scales the broad part of a draw's departure from the likeliest beat. It is set on patients not learned from."""

    def __init__(self, config: SpatialFlowConfig) -> None:
        super().__init__()
        widths, draw_widths = config.widths, config.draw_widths
        self.size, self.through_plane = config.size, config.through_plane
        self.has_long_axis_prior = config.long_axis_prior and config.through_plane
        self.trunk = StackUNet(SCENE_CHANNELS + 2, 3, CONDITIONS, widths, FIELD_STRIDE)
        self.context = nn.Conv2d(widths[1], _CONTEXT_CHANNELS, 1) if draw_widths else None
        self.refiner = StackUNet(3 + _CONTEXT_CHANNELS, 3, 2, draw_widths, 1) if draw_widths else None
        self.register_buffer("spread", torch.ones(()))

    def expect(self, scene: Tensor, conditions: Tensor, ends: Tensor, gate: Tensor | None = None) -> Expectation:
        """Return E[x1] given the `scene`: the tracked motion where the target is known, and else the most likely.

        `conditions` are as `HeartView.conditions` gives them. `gate` is that of the scene, if it is already known.
        """
        line = torch.linspace(-2, 2, scene.shape[-1], device=scene.device)
        places = torch.stack(torch.meshgrid(line, line, indexing="xy")).expand(len(scene), -1, -1, -1)
        output, features = self.trunk(torch.cat([scene, places], 1), conditions[:, :CONDITIONS], ends)
        with torch.autocast(scene.device.type, enabled=False):
            gate = self.gate(scene, ends) if gate is None else gate
            velocity = output * (_OUTPUT_SCALE * output.shape[-1])
            if self.has_long_axis_prior:
                # The prior sets how far the LV descends, and the network only how the RV and the rest differ.
                left = ramp(blurred(_nearby(scene[:, 2:4], ends).amax(1), _SLIDING_REACH * output.shape[-1]), 0.2, 0.8)
                descent = conditions[:, CONDITIONS].view(-1, 1, 1, 1) * output.shape[-1]
                # The rest is smooth, so that the RV leaves a slice in one piece.
                rest = blurred(velocity[:, 2:], _RV_GRAIN * output.shape[-1]) * (1 - left)
                velocity = torch.cat([velocity[:, :2], rest - descent], 1)
        return Expectation(velocity * gate, features, gate, ends)

    def refine(self, expected: Expectation, point: Tensor, tau: Tensor) -> Tensor:
        """Return E[x1 | x_tau] at `point`, with `tau` (slices, 1, 1, 1).

        At tau = 0 noise tells nothing, and it is E[x1].
        """
        if self.refiner is None or self.context is None:
            return expected.field
        scale, variance = _NOISE_SCALE * point.shape[-1], tau**2 + (1 - tau) ** 2
        surprise = functional.avg_pool2d(point - tau * expected.field, 2) / scale
        planes = torch.cat([surprise * variance.rsqrt(), self.context(functional.silu(expected.features))], 1)
        correction, _ = self.refiner(planes, torch.cat([2 * tau - 1, 4 * variance - 3], 1).flatten(1), expected.ends)
        # The first term would be exact if real hearts differed from the expected one just as the noise does.
        departure = surprise * tau / variance + correction * 4 * tau * (1 - tau)
        return expected.field + functional.interpolate(departure, scale_factor=2, mode="bilinear") * scale

    def noise(self, expected: Expectation, generator: torch.Generator | None = None) -> Tensor:
        """Draw x0. It is smooth within and between slices, so that neighbours do not wobble against each other."""
        slices, _, size, _ = expected.field.shape
        white = torch.randn(slices + 2, 3, size, size, generator=generator).to(expected.field.device)
        white = (white[:-2] + 2 * white[1:-1] + white[2:]) / 6**0.5
        grain = _NOISE_GRAIN * size
        smooth = blurred(white, grain) * 3.2 * grain + blurred(white, grain / 3) * 0.4 * grain
        return smooth * expected.gate * (_NOISE_SCALE * size)

    def departure(self, expected: Expectation, drawn: Tensor) -> Tensor:
        """Return how one stack's `drawn` field departs from the expected one, with only its broad part widened."""
        own = drawn - expected.field
        broad = blurred(torch.cat([own[:1], own, own[-1:]]), _BROAD_GRAIN * own.shape[-1])
        broad = (broad[:-2] + 2 * broad[1:-1] + broad[2:]) / 4
        return own * (2 * expected.gate).clamp_max(1) + (self.spread - 1) * broad * expected.gate

    def gate(self, scene: Tensor, ends: Tensor) -> Tensor:
        """Return where the field may move anything: near the heart, and through the plane only up to its surface."""
        nearby = _nearby(scene[:, 1:4], ends)
        line = torch.linspace(-1, 1, size := nearby.shape[-1], device=scene.device)
        edge = ramp(torch.hypot(line, line[:, None]), 0.98, 0.86)
        within = ramp(blurred(nearby.amax(1), _REACH * size), 0.01, 0.16) * edge
        through = ramp(blurred(nearby[:, 1:].amax(1), _SLIDING_REACH * size), 0.05, 0.4) * edge
        has_depth = (ends[:, 1] > ends[:, 0]).view(-1, 1, 1, 1) * self.through_plane
        return torch.cat([within, within, through * has_depth], 1)


def _nearby(masks: Tensor, ends: Tensor) -> Tensor:
    """Return the union of `masks` on the field's grid in each slice and two either side, (slices, 5, 1, ...)."""
    union = functional.avg_pool2d(masks.sum(1, keepdim=True), FIELD_STRIDE)
    index = torch.arange(len(union), device=union.device)[:, None] + torch.arange(-2, 3, device=union.device)
    return union[index.clamp(ends[:, :1], ends[:, 1:])]


@dataclass(frozen=True, eq=False)
class HeartView:
    """Every heart fills the view alike, with the RV on the left, the base first, and slices about 9 mm apart."""

    anatomy: Anatomy
    grid: Grid
    slices: np.ndarray
    """Indices into the stack, evenly spaced, from two above the heart to one below it."""

    @classmethod
    def of(cls, anatomy: Anatomy, size: int) -> "HeartView":
        """Choose the view of a heart, `size` pixels across."""
        pose = anatomy.pose
        step = pose.neighbour_step(anatomy.gap_mm)
        held = np.flatnonzero(anatomy.areas[1:].any(0))
        top, bottom = held[[0, -1]][:: anatomy.apex_direction]
        step *= anatomy.apex_direction
        slices = np.arange(top - 2 * step, bottom + 2 * step, step)
        slices = slices[(slices >= 0) & (slices < len(anatomy.labels))]
        return cls(anatomy, pose.view(_VIEW_PER_RADIUS * pose.radius_mm / size, size), slices)

    @property
    def gap_mm(self) -> float:
        """Return the distance between the view's slices."""
        return self.anatomy.gap_mm * (abs(self.slices[1] - self.slices[0]) if len(self.slices) > 1 else 1)

    def descent_mm(self, lv_ratio: float) -> np.ndarray:
        """Return the prior's velocity towards the apex in each of the stack's slices, for a change of the LV's size."""
        anatomy, half = self.anatomy, self.gap_mm / 2
        # The apex stays still, half a slice beyond the last cavity. Above the valve plane the atria stretch.
        to_apex = (anatomy.length_mm + half - anatomy.depth_mm.clip(-half)).clip(0) * anatomy.is_covered
        return _SHORTENING * relative_stroke(lv_ratio) * to_apex

    def conditions(self, lv_ratio: float, rv_ratio: float) -> np.ndarray:
        """Return (slices, CONDITIONS + 1) float32. The ratios are each cavity's size in the target over the source.

        The last column is the prior's velocity towards the apex, in widths of the view.
        """
        scale = self.anatomy.pose.radius_mm / USUAL_RADIUS_MM
        depth, length = self.anatomy.depth_mm[self.slices], self.anatomy.length_mm
        columns = [
            (2 * depth / length - 1).clip(-2, 2),
            np.tanh(depth / (15 * scale)),
            np.tanh((length - depth) / (15 * scale)),
            np.clip(2 * np.log(self.gap_mm / scale / _USUAL_GAP_MM), -1, 1) if len(self.slices) > 1 else 0.0,
            *(1.5 * np.log(np.clip([lv_ratio, rv_ratio], 0.12, 8))),
            self.descent_mm(lv_ratio)[self.slices] / (_VIEW_PER_RADIUS * self.anatomy.pose.radius_mm),
        ]
        return np.stack(np.broadcast_arrays(*columns), 1).astype(np.float32)


def scene(source: Tensor, target: Tensor | None = None, known: Tensor | None = None) -> Tensor:
    """Join (slices, 4, size, size) images with their masks, and where the target is `known`, (slices, 1, ...)."""
    if target is None or known is None:
        return torch.cat([source, torch.zeros_like(source), torch.zeros_like(source[:, :1])], 1)
    return torch.cat([source, 2 * (target - source) * known, known.expand_as(source[:, :1])], 1)


def relative_stroke(lv_ratio: np.ndarray | float) -> np.ndarray:
    """Return a change of the LV's size as a fraction of a normal stroke: 1 for an EF of 62%, and negative for filling.

    It is capped, since a heart with a very high EF owes that to its thick wall and not to more long-axis motion.
    """
    ratio = np.maximum(lv_ratio, 1e-3)
    return np.where(ratio < 1, 1 - ratio, 1 / ratio - 1).clip(-_STRONGEST_EF, _STRONGEST_EF) / _NORMAL_EF
