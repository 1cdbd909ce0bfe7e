"""What the spatial network learns from: each pair is tracked with its target in view, and predicted without."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.geometry.spatial import determinant, integrate, pull, source_slices
from PhaseFlowCore.model.spatial_flow import FIELD_STRIDE, Expectation, SpatialFlow
from PhaseFlowCore.motion.path import point_on_path
from PhaseFlowCore.motion.spatial.scene import scene
from PhaseFlowCore.training.losses import bending_energy, local_correlation, overstretch, pinching, weighted_mean
from PhaseFlowCore.training.settings import LossWeights

_SQUARING_STEPS = 4
_LEAST_DETERMINANT = 0.25
_LABEL_SHARPNESS = 8.0


class SpatialObjective(nn.Module):
    def __init__(self, flow: SpatialFlow, weights: LossWeights) -> None:
        super().__init__()
        self.flow, self.weights = flow, weights

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        known = batch["observed"]
        shown = known * batch["shown"].view(-1, 1, 1, 1)
        both = {name: torch.cat([values, values]) for name, values in batch.items()}
        both["stack"] = torch.cat([batch["stack"], batch["stack"] + batch["stack"][-1] + 1])
        together = (both["stack"][:, None] == both["stack"]).float()
        first = together.argmax(1)
        ends = torch.stack([first, first + together.sum(1).long() - 1], 1)
        expected = self.flow.expect(
            scene(both["source"], both["target"], torch.cat([known, shown])), both["conditions"], ends
        )
        with torch.autocast(ends.device.type, enabled=False):
            losses = self._warp_losses(both, expected, together)
        tracked, count = expected.field[: len(known)].detach(), len(known)
        predicted = Expectation(expected.field[count:], expected.features[count:], expected.gate[count:], ends[:count])
        losses |= self._flow_losses(batch, tracked, predicted)
        return {name: getattr(self.weights, name) * loss for name, loss in losses.items()}

    def _flow_losses(self, batch: dict[str, Tensor], tracked: Tensor, predicted: Expectation) -> dict[str, Tensor]:
        """Flow matching towards the tracked field: at tau = 0, and at a random place on the path."""
        heart = functional.avg_pool2d(
            (batch["source"][:, 1:] + batch["target"][:, 1:]).sum(1, keepdim=True), FIELD_STRIDE
        )
        weights = (heart.clamp_max(1) + 0.1) * batch["labelled"].view(-1, 1, 1, 1)
        unit = (48 / tracked.shape[-1]) ** 2
        losses = {"flow": unit * weighted_mean((predicted.field - tracked).square(), weights)}
        if self.flow.refiner is not None:
            frozen = Expectation(*(part.detach() for part in predicted))
            tau = torch.rand(len(tracked), 1, 1, 1, device=tracked.device)[batch["stack"]]
            point = point_on_path(self.flow.noise(frozen), tracked, tau)
            errors = (self.flow.refine(frozen, point, tau) - tracked).square()
            losses["path"] = unit * weighted_mean(errors, weights / (1.2 - tau))
        return losses

    def _warp_losses(self, batch: dict[str, Tensor], expected: Expectation, together: Tensor) -> dict[str, Tensor]:
        source, target, observed, ends = batch["source"], batch["target"], batch["observed"], expected.ends
        to_voxels = functional.pad((FIELD_STRIDE / batch["gap"])[:, None], (2, 0), value=1)[..., None, None]
        coarse = integrate(expected.field * to_voxels, _SQUARING_STEPS, ends)
        finer = functional.interpolate(coarse, scale_factor=FIELD_STRIDE, mode="bilinear")
        field = finer * finer.new_tensor([FIELD_STRIDE, FIELD_STRIDE, 1]).view(3, 1, 1)
        image, soft = pull(torch.cat([source[:, :1], blurred(source[:, 1:], 0.9)], 1), field, ends).split([1, 3], 1)
        soft = soft * (1 - source_slices(field, ends)[1][:, None]).clamp_min(0)
        # Nearly as hard as the labels will be, so that no volume is lost to a blend that no label map can show.
        masks = (_LABEL_SHARPNESS * torch.cat([1 - soft.sum(1, keepdim=True), soft], 1)).softmax(1)[:, 1:]

        def by_stack(planes: Tensor) -> Tensor:
            return together @ (planes * observed).sum((2, 3))

        sizes, true_sizes, usual = by_stack(masks), by_stack(target[:, 1:]), by_stack(source[:, 1:])
        squares = by_stack(masks.square() + target[:, 1:].square())
        volume_errors = (sizes - true_sizes).abs() / (torch.maximum(usual, true_sizes) + 50)
        volumes = determinant(coarse, ends)
        wall = functional.avg_pool2d(masks[:, 1:2].detach(), FIELD_STRIDE)[:, 0]
        index = torch.arange(len(ends), device=ends.device)
        across = (expected.field[(index + 1).clamp(max=ends[:, 1])] - expected.field).square()
        return {
            "image": 1 - weighted_mean(local_correlation(image, target[:, :1]), observed),
            "intensity": weighted_mean((image - target[:, :1]).abs(), observed),
            "labels": (1 - (2 * by_stack(masks * target[:, 1:]) + 10) / (squares + 10)).mean(),
            "volume": volume_errors[:, [0, 2]].mean(),
            "bending": bending_energy(expected.field),
            "between_slices": across.mean(),
            "stretch": overstretch(coarse[:, :2]),
            "pinching": pinching(coarse[:, :2]),
            "folds": functional.relu(_LEAST_DETERMINANT - volumes).mean(),
            "wall_volume": weighted_mean((volumes - 1).square(), wall),
        }
