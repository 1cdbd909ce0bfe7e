"""Train the spatial network, then set the spread of its draws on patients that it has not seen."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.sectors import sector_shares
from PhaseFlowCore.model.spatial_flow import SpatialFlow
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.motion.spatial.gains import Gains
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.spatial_objective import SpatialObjective
from PhaseFlowCore.training.spatial_samples import SpatialSamples, collate_stacks
from PhaseFlowCore.vocabulary import LV, RV

_SLICES_A_STACK = 10
_DRAWS, _FEWEST_PATIENTS, _MOST_PATIENTS = 6, 3, 40
# Wider draws than this no longer look like hearts.
_SPREAD_RANGE = (0.5, 5.0)


def fit_spatial(run: Run, flow: SpatialFlow) -> int:
    """Returns the number of steps taken."""
    training = run.recipe.training
    samples = SpatialSamples(observations(run, run.network_patients), flow.size, augment=training.motion.augment)
    schedule = replace(training.motion, batch_size=max(1, round(training.motion.batch_size / _SLICES_A_STACK)))
    steps = run.fit("motion", SpatialObjective(flow, training.losses), samples, schedule, collate_stacks)
    unseen = [one for one in run.development_patients if one not in run.network_patients and not one.model_labelled]
    if flow.refiner is not None and len(unseen) >= _FEWEST_PATIENTS and run.fabric.is_global_zero:
        calibrate(flow, unseen[:: -(-len(unseen) // _MOST_PATIENTS)])
    return steps


def train_spatial(run: Run) -> bytes:
    flow = run.initial(partial(SpatialFlow.of, run.recipe.model), "motion")
    fit_spatial(run, flow)
    return weight_bytes(flow)


@torch.no_grad()
def calibrate(flow: SpatialFlow, patients: list[Patient]) -> None:
    """The network knows its own patients too well, and so draws too timidly for others. Widen its departures from
    the likeliest beat until they are as large as these hearts' own."""
    for _ in range(3):  # sectors do not answer in proportion
        real, drawn = np.sum([_departures(flow, one) for one in tracked(patients, "calibrating", len(patients))], 0)
        flow.spread.mul_(float(real / max(drawn, 1e-6))).clamp_(*_SPREAD_RANGE)


def _departures(flow: SpatialFlow, patient: Patient) -> tuple[float, float]:
    """The mean distance from the likeliest beat's sectors, of the real beat and of draws, all with the true EFs."""
    layout = Layout.of(stack := patient.image(patient.ed))
    at_ed, at_es = (layout.to_slices(patient.labels(frame).voxels).copy() for frame in (patient.ed, patient.es))
    anatomy = Anatomy(at_ed, layout.grid, layout.gap_mm)
    rig = Rig(flow, Anchor(stack, layout, layout.planes(stack.voxels), anatomy))
    ratios = np.array([np.sum(at_es == label) / max(1, np.sum(at_ed == label)) for label in (LV, RV)])
    gains, expected, generator = Gains(rig), rig.expect(*ratios), torch.Generator().manual_seed(0)
    likeliest, shares = rig.likeliest(expected), []
    for draw in range(1 + _DRAWS):
        velocity = likeliest + rig.departure(expected, generator) if draw else likeliest
        pull = gains.meet(velocity, ratios).integrated().unfolded()
        (labels := np.zeros_like(at_ed))[:, *rig.warper.box] = rig.warper.labels(pull)[0].cpu().numpy()
        shares.append(sector_shares(anatomy, labels))
    return np.nanmean(np.abs(sector_shares(anatomy, at_es) - shares[0])), np.nanmean(np.abs(shares[1:] - shares[0]))
