"""Train the VAE, and then the velocity U-Net and the deformation decoder together on its frozen latents."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.geometry.fields import integrate, warp
from PhaseFlowCore.methods.paper.networks import LATENT_SPREAD, LatentFlowModel, Vae
from PhaseFlowCore.model.weights import weight_bytes
from PhaseFlowCore.training.losses import bending_energy, dice_loss, local_correlation, overstretch, weighted_mean
from PhaseFlowCore.training.paper.samples import motion_samples
from PhaseFlowCore.training.paper.settings import PaperRecipe, PaperTraining
from PhaseFlowCore.training.run import Run

# When the image losses follow the inference path, one slice in this many also trains the flow along its whole path.
_PATH_EVERY = 4
_LEFT_THE_PLANE = 0.3
_SPREAD_SAMPLES = 16


def train_vae(run: Run) -> bytes:
    """Train the VAE to reconstruct cines, scale its latents to the published spread, and return its weights."""
    if inherited := run.inherited("vae"):  # the flow that is being fine-tuned lives in this VAE's latent space
        return inherited
    recipe = run.recipe_as(PaperRecipe)
    samples = motion_samples(run, augment=recipe.training.vae.augment)
    vae = run.seeded(partial(Vae, recipe.model.vae))
    run.fit("vae", _VaeObjective(vae, recipe.training.losses.kl), samples)
    random = np.random.default_rng(recipe.training.seed)
    with torch.no_grad():
        cines = (samples.draw(random)["images"][None].to(run.fabric.device) for _ in range(_SPREAD_SAMPLES))
        vae.latent_scale.copy_(LATENT_SPREAD / torch.cat([vae.posterior(cine)[0] for cine in cines]).std())
    return weight_bytes(vae)


def train_motion(run: Run) -> bytes:
    """Train the stage "motion" of the published method, and return its weights."""
    recipe = run.recipe_as(PaperRecipe)
    samples = motion_samples(run, augment=recipe.training.motion.augment)
    model = run.initial(partial(LatentFlowModel, recipe.model), "motion")
    run.fit("motion", MotionObjective(model, run.trained(Vae(recipe.model.vae), "vae"), recipe.training), samples)
    return weight_bytes(model)


class _VaeObjective(nn.Module):
    def __init__(self, vae: Vae, kl_weight: float) -> None:
        super().__init__()
        self.vae, self.kl_weight = vae, kl_weight

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        mean, log_variance = self.vae.posterior(batch["images"])
        decoded = self.vae.decode(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        return {
            "reconstruction": weighted_mean((decoded.float() - batch["images"]).abs(), batch["observed"]),
            "kl": self.kl_weight * divergence,
        }


class MotionObjective(nn.Module):
    """Flow matching in the latent space, and the losses of the ED frame when the decoded fields warp it."""

    def __init__(self, model: LatentFlowModel, vae: Vae, settings: PaperTraining) -> None:
        super().__init__()
        self.model, self.vae, self.settings = model, vae, settings

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        anatomy = self.model.encode_anatomy(batch["scene"], batch["conditions"])
        flow_loss, motion = self._flow(batch, anatomy)
        fields = self.model.fields(motion, batch["phases"], anatomy) * batch["fade"][:, None]
        with torch.autocast(fields.device.type, enabled=False):
            losses = {"flow": flow_loss} | self._warp_losses(batch, fields)
        return {name: getattr(self.settings.losses, name) * loss for name, loss in losses.items()}

    def _flow(self, batch: dict[str, Tensor], anatomy: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the flow-matching loss, and the motion that is to be decoded."""
        config, count = self.model.config.flow, len(batch["images"])
        with torch.no_grad():
            cine = self.vae.encode(batch["images"])
            still = self.vae.encode_still(batch["images"][:, :1], cine.shape[1])
            anchor = still + config.anchor_noise * torch.randn_like(cine)
            seen = functional.avg_pool2d(batch["observed"][:, :, 0], self.model.config.vae.stride)[:, :, None] > 0.99
        rows = torch.arange(count, device=cine.device)
        along = tau = torch.rand(count, device=cine.device)
        if self.settings.image_loss_tau == "query":
            extra = -(-count // _PATH_EVERY)
            rows = torch.cat([rows, rows[:extra]])
            along = torch.cat([torch.zeros_like(tau), tau[:extra]])
            tau = torch.cat([torch.full_like(tau, config.query_tau), tau[:extra]])
        latent = torch.lerp(anchor[rows], cine[rows], along.view(-1, 1, 1, 1, 1))
        context = [level[rows] for level in anatomy[:1]]
        velocity, motion = self.model.query(latent, tau, batch["phases"][rows], batch["conditions"][rows], context)
        return weighted_mean((velocity.float() - (cine - anchor)[rows]).square(), seen[rows].float()), motion[:count]

    def _warp_losses(self, batch: dict[str, Tensor], fields: Tensor) -> dict[str, Tensor]:
        """Return the losses over the frames after ED of which anything was observed."""
        slices, frames = batch["observed"][:, 1:].flatten(2).any(2).nonzero(as_tuple=True)
        images, observed, masks, labelled = (
            batch[name][slices, frames + 1] for name in ("images", "observed", "masks", "labelled")
        )
        displacement = integrate(fields[slices, frames], self.model.config.decoder.squaring_steps)
        ed = torch.cat([batch["images"][:, 0], batch["masks"][:, 0]], 1)[slices]
        stride = self.model.config.field_stride
        finer = functional.interpolate(displacement * stride, scale_factor=stride, mode="bilinear")
        warped_images, warped_masks = warp(ed, finer).split([1, 3], 1)
        area_errors = (warped_masks[:, 2] - masks[:, 2]).sum((1, 2)).abs() / batch["lv_pixels"][slices]
        # An RV that has left the plane counts for half: no in-plane warp can show that.
        sureness = labelled[:, None].repeat(1, 3)
        sureness[masks[:, 0].sum((1, 2)) < _LEFT_THE_PLANE * ed[:, 1].sum((1, 2)), 0] /= 2
        return {
            "image": 1 - weighted_mean(local_correlation(warped_images, images), observed),
            "bending": bending_energy(displacement),
            "stretch": overstretch(displacement),
            "volume": weighted_mean(area_errors, labelled),
            "intensity": weighted_mean((warped_images - images).abs(), observed),
            "labels": dice_loss(warped_masks, masks, observed * sureness[..., None, None]),
        }
