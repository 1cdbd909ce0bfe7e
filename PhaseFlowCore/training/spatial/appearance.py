"""Train the appearance network: first as a rectified flow, and then to reach a sharp image in its two steps."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm
from torch.optim.swa_utils import AveragedModel

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.grids import blurred
from PhaseFlowCore.methods.spatial.network import SpatialFlow
from PhaseFlowCore.model.weights import weight_bytes
from PhaseFlowCore.networks.appearance import CHANGE_UNIT, AppearanceFlow, uncertainty
from PhaseFlowCore.networks.blocks import channels_last
from PhaseFlowCore.networks.rectified_flow import point_on_path
from PhaseFlowCore.rendering.drafts import DRAFT, MASKS
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.losses import weighted_mean
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.spatial.pairs import REAL, WEIGHTS, AppearanceSamples, prepare_pairs
from PhaseFlowCore.training.spatial.settings import SpatialRecipe

# A change of 1 in the flow's unit, in the greys of a scene.
_CHANGE_SEEN = 4 * CHANGE_UNIT
# The critic's two gradients, as multiples of that of the error. Larger ones teach speckle.
_REALISM, _LIKENESS = 1.5, 1.0
# Detail that is finer than this blur is left to the critic.
_ERROR_PIXELS = 1.0
_CRITIC_STRIDE, _SHARPENING_PERCENT = 8, 30
# With more momentum, the network and its critic chase each other in circles.
_SHARPENING_RATE, _SHARPENING_BETAS = 0.1, (0.5, 0.99)


def train_appearance(run: Run) -> bytes:
    """Train the stage "appearance", and return its weights."""
    recipe = run.recipe_as(SpatialRecipe)
    assert recipe.model.appearance
    motion = run.trained(SpatialFlow(recipe.model.spatial), "motion").to(run.fabric.device)
    kind = run.segmented_kind("pairs", fingerprint_of((run.folder / run.stages["motion"]).read_bytes()))
    cases = run.cached(
        kind,
        run.segmenter_patients,
        lambda patient: prepare_pairs(observe_cycle(patient, run.segmenter, by_model=True), motion),
    )
    if not (used := sum(len(case["counts"]) > 0 for case in cases)):
        raise InputError(
            "The segmenter finds no LV with its wall in any patient, so the appearance cannot be learned; "
            "train the segmenter for longer, or set model.appearance to null."
        )
    if used < len(cases):
        run.fabric.print(
            f"The appearance leaves out {len(cases) - used} of {len(cases)} patients: no LV wall was found."
        )
    widths, schedule = recipe.model.appearance.widths, recipe.training.appearance
    flow = run.initial(partial(AppearanceFlow, widths), "appearance")
    samples = AppearanceSamples(cases, augment=schedule.augment)
    if not run.inherited("appearance"):  # flow matching would undo the sharpening of a model that is fine-tuned
        run.fit("appearance", FlowMatching(flow), samples, schedule.part(100 - _SHARPENING_PERCENT))
        schedule = schedule.part(_SHARPENING_PERCENT)
    rate, batch_size = _SHARPENING_RATE * schedule.learning_rate, (schedule.batch_size + 1) // 2
    schedule = replace(schedule, optimizer="adamw", learning_rate=rate, batch_size=batch_size)
    sharpening = run.seeded(partial(Sharpening, flow, widths[0]))
    run.fit("appearance", sharpening, samples, schedule, phase=1, betas=_SHARPENING_BETAS)
    return weight_bytes(sharpening.average.module)


def _unpacked(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the scenes, their changes to the real images, and the pixels' weights."""
    pair = batch["pair"].float()
    return pair[:, :REAL], (pair[:, REAL, None] - pair[:, DRAFT]) / _CHANGE_SEEN, pair[:, WEIGHTS, None]


class FlowMatching(nn.Module):
    """Every place on the path weighs about alike."""

    def __init__(self, flow: AppearanceFlow) -> None:
        super().__init__()
        self.flow = flow

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        (scene, change, weights), tau = _unpacked(batch), batch["tau"].view(-1, 1, 1, 1)
        point = point_on_path(torch.randn_like(change), change, tau)
        errors = (self.flow(point, tau, scene, batch["conditions"]) - change) / uncertainty(tau)
        return {"flow": weighted_mean(errors.square(), weights)}


class Sharpening(nn.Module):
    """Adversarial distillation. Two steps of a flow land near a blurred mean, which a critic tells from a real image.

    The error against the real image holds the broad shapes, and the critic asks for real edges and grain within them.
    """

    def __init__(self, flow: AppearanceFlow, width: int) -> None:
        super().__init__()
        self.flow, self.critic = flow, Critic(width)
        self.average = AveragedModel(flow).requires_grad_(False)
        """The flow's weights, averaged over all steps. Those of any one step draw a speckle that fools its critic."""

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        self.average.update_parameters(self.flow)
        scene, change, weights = _unpacked(batch)
        drawn = self.flow.sample(torch.randn_like(change), scene, batch["conditions"])
        made = drawn.detach().requires_grad_()
        # Were the critic's strides always in step with the network's, it would teach a checkerboard.
        rows, columns = (slice(start, start - _CRITIC_STRIDE) for start in torch.randint(_CRITIC_STRIDE, (2,)).tolist())
        seen = ..., rows, columns
        images = (scene[:, DRAFT] + _CHANGE_SEEN * one * (weights > 0) for one in (change, made))
        with parametrize.cached():
            (of_real, real_features), (of_made, made_features) = (self.critic(one[seen], scene[seen]) for one in images)
        with torch.autocast(scene.device.type, enabled=False):

            def mean(planes: list[Tensor]) -> Tensor:
                pooled = (functional.adaptive_avg_pool2d(weights[seen], one.shape[-1]) for one in planes)
                return torch.stack(list(map(weighted_mean, planes, pooled))).mean()

            def gradient(loss: Tensor) -> Tensor:
                # The factor keeps it within the range of float16.
                return torch.autograd.grad(loss * made.numel(), made, retain_graph=True)[0] / made.numel()

            # An absolute error leaves an edge sharp where its place is uncertain.
            error = weighted_mean((blurred(made - change, _ERROR_PIXELS).square() + 0.1).sqrt(), weights)
            leads = [ours - theirs for ours, theirs in zip(of_made, of_real, strict=True)]
            apart = [
                (ours - theirs.detach()).abs().float().mean(1, keepdim=True)
                for ours, theirs in zip(made_features, real_features, strict=True)
            ]
            # Gradients are balanced by their size, as the scale of the critic's drifts while it learns.
            total = held = gradient(error)
            for weight, planes in ((_REALISM, [functional.softplus(-lead) for lead in leads]), (_LIKENESS, apart)):
                own = gradient(mean(planes))
                total = total + own * (weight * held.norm() / own.norm().clamp_min(1e-20))
            return {
                "error": error.detach() + ((drawn - made.detach()) * total).sum(),
                "critic": mean([functional.softplus(lead) for lead in leads]),
            }


class Critic(nn.Module):
    """Score how real each part of an image looks, at three scales, given its draft and its labels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = (width // 2, width, 2 * width, 2 * width)
        self.stem = spectral_norm(nn.Conv2d(8, widths[0], 3, padding=1))
        self.down, self.blocks, self.heads = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            self.down.append(spectral_norm(nn.Conv2d(fine, coarse, 4, 2, 1)))
            self.blocks.append(spectral_norm(nn.Conv2d(coarse, coarse, 3, padding=1)))
            self.heads.append(nn.Conv2d(coarse, 1, 1, bias=False))

    def forward(self, image: Tensor, scene: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return the (n, 1, ...) scores and the features at each scale, for an `image` in the greys of its `scene`."""
        with torch.autocast(scene.device.type, enabled=False):
            # Grain is faint, and would be lost on layers that cannot amplify.
            both = torch.cat([image, scene[:, DRAFT]], 1)
            planes = torch.cat([both, 10 * (both - blurred(both, 1.0)), 3 * (image - scene[:, DRAFT])], 1)
        hidden = functional.leaky_relu(self.stem(channels_last(torch.cat([planes, scene[:, MASKS]], 1))), 0.2)
        features = []
        for down, block in zip(self.down, self.blocks, strict=True):
            hidden = functional.leaky_relu(down(hidden), 0.2)
            features.append(hidden := hidden + functional.leaky_relu(block(hidden), 0.2))
        return [4 * head(one).float() for head, one in zip(self.heads, features, strict=True)], features
