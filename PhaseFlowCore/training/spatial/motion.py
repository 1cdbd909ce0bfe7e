"""Train the spatial network, and then set the spread of its samples on patients that it has not seen."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import Anatomy, LabelledStack
from PhaseFlowCore.anatomy.orientation import orient
from PhaseFlowCore.anatomy.sectors import sector_fractions
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.geometry.fields import determinant, integrate, source_slices, warp
from PhaseFlowCore.geometry.grids import ramp
from PhaseFlowCore.geometry.warper import BEYOND_THE_STACK
from PhaseFlowCore.methods.spatial.method import WALL_AT_ES, SpatialPredictor
from PhaseFlowCore.methods.spatial.network import FIELD_STRIDE, Expectation, SpatialFlow, scene
from PhaseFlowCore.model.weights import weight_bytes
from PhaseFlowCore.networks.rectified_flow import point_on_path
from PhaseFlowCore.study.labels import label_counts
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.training.cycles import expert_labels
from PhaseFlowCore.training.losses import bending_energy, local_correlation, overstretch, pinching, weighted_mean
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.spatial.samples import collate_stacks, spatial_samples
from PhaseFlowCore.training.spatial.settings import SpatialLosses, SpatialRecipe
from PhaseFlowCore.vocabulary import LV, RV

_SQUARING_STEPS = 4
_LEAST_DETERMINANT = 0.25
_LABEL_SHARPNESS = 2.5
_WALL_DRIFT, _DRIFT_WEIGHT = 0.02, 8.0
_SLICES_A_STACK = 10
_DRAWS, _FEWEST_PATIENTS, _MOST_PATIENTS = 6, 3, 40
# Wider samples than this no longer look like hearts.
_SPREAD_RANGE = (0.5, 5.0)


def train_spatial(run: Run) -> bytes:
    """Train the stage "motion" of a spatial model, and return its weights."""
    flow = run.initial(partial(SpatialFlow, run.recipe_as(SpatialRecipe).model.spatial), "motion")
    fit_spatial(run, flow)
    return weight_bytes(flow)


def fit_spatial(run: Run, flow: SpatialFlow) -> int:
    """Train `flow` and set its spread. Return the number of steps taken."""
    training = run.recipe_as(SpatialRecipe).training
    schedule = replace(training.motion, batch_size=max(1, round(training.motion.batch_size / _SLICES_A_STACK)))
    objective, samples = SpatialObjective(flow, training.losses), spatial_samples(run, flow.size)
    steps = run.fit("motion", objective, samples, schedule, collate_stacks)
    seen = run.network_patients
    unseen = [patient for patient in run.development_patients if patient not in seen and not patient.model_labelled]
    if flow.refiner is not None and len(unseen) >= _FEWEST_PATIENTS and run.fabric.is_global_zero:
        _set_spread(flow, unseen[:: -(-len(unseen) // _MOST_PATIENTS)])
    return steps


class SpatialObjective(nn.Module):
    """Each pair of stacks is tracked with its target in view, and predicted without it."""

    def __init__(self, flow: SpatialFlow, weights: SpatialLosses) -> None:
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
        """Match the flow to the tracked field at tau = 0, and at a random place on the path."""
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
        image, distances, present = warp(torch.cat([source[:, :1], batch["outlines"]], 1), field, ends).split(
            [1, 3, 3], 1
        )
        present = present - source_slices(field, ends)[1][:, None] / BEYOND_THE_STACK
        # Nearly as hard as the labels will be, so that no volume is lost to a blend that no label map can show.
        rv, left, cavity = (torch.sigmoid(_LABEL_SHARPNESS * distances) * ramp(present, 0.1, 0.9)).unbind(1)
        masks = torch.stack([rv * (1 - left), (left - cavity).clamp_min(0), cavity], 1)

        def by_stack(planes: Tensor) -> Tensor:
            return together @ (planes * observed).sum((2, 3))

        sizes, true_sizes, usual = by_stack(masks), by_stack(target[:, 1:]), by_stack(source[:, 1:])
        squares = by_stack(masks.square() + target[:, 1:].square())
        volume_errors = (sizes - true_sizes).abs() / (torch.maximum(usual, true_sizes) + 50)
        # Tracking follows the labels. A prediction keeps the wall's volume, where the stack holds all of it.
        drift = ((sizes - WALL_AT_ES * usual)[:, 1].abs() / (usual[:, 1] + 50) - _WALL_DRIFT).clamp_min(0)
        is_cut = source[ends[:, 0], 3].flatten(1).amax(1) > 0
        is_whole = ((together @ (1 - batch["labelled"]) == 0) & ~is_cut).float()
        drift = weighted_mean(drift[len(ends) // 2 :], is_whole[len(ends) // 2 :])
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
            "wall_volume": weighted_mean((volumes - 1).square(), wall) + _DRIFT_WEIGHT * drift,
        }


@torch.no_grad()
def _set_spread(flow: SpatialFlow, patients: list[Patient]) -> None:
    """The network overfits, so its samples vary too little on new patients. Widen them to match these hearts."""
    for _ in range(3):  # the sectors do not respond in proportion
        listed = tracked(patients, "setting the spread", len(patients))
        real, drawn = np.sum([_departures(flow, patient) for patient in listed], 0)
        flow.spread.mul_(float(real / max(drawn, 1e-6))).clamp_(*_SPREAD_RANGE)


def _departures(flow: SpatialFlow, patient: Patient) -> tuple[float, float]:
    """Return how far the real beat's sectors, and those of samples, lie from the likeliest beat's. All have one EF."""
    layout = Layout.of(image := patient.image(patient.ed))
    at_ed, at_es = drawn = expert_labels(patient, layout)
    anatomy = Anatomy(at_ed, layout.grid, layout.gap_mm)
    stack = LabelledStack(layout, layout.planes(image.voxels), anatomy)
    predictor, sizes = SpatialPredictor(flow, stack, orient(stack).wall), label_counts(drawn)[[LV, RV]]
    ratios, generator = sizes[:, 1] / sizes[:, 0].clip(1), torch.Generator().manual_seed(0)
    expected = predictor.expect(*ratios)
    likeliest, fractions = predictor.likeliest(expected), []
    for draw in range(1 + _DRAWS):
        velocity = likeliest + predictor.departure(expected, generator) if draw else likeliest
        pull = predictor.ef_control.controlled(velocity, ratios).integrated().unfolded()
        (labels := np.zeros_like(at_ed))[:, *predictor.warper.box] = predictor.warper.labels(pull)[0].cpu().numpy()
        fractions.append(sector_fractions(anatomy, labels))
    real = sector_fractions(anatomy, at_es)
    return np.nanmean(np.abs(real - fractions[0])), np.nanmean(np.abs(fractions[1:] - fractions[0]))
