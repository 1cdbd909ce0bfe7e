"""Train the velocity U-Net and the deformation decoder together, on the frozen VAE's latents."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.geometry.planar import integrate, resize_field, warp
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.networks.vae import Vae
from PhaseFlowCore.training.losses import bending_energy, dice_loss, local_correlation, overstretch, weighted_mean
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import TrainingSettings

# When the image losses follow the inference path, one slice in this many also trains the flow along its whole path.
_PATH_SHARE = 4
_LEFT_THE_PLANE = 0.3


class MotionObjective(nn.Module):
    def __init__(self, model: MotionModel, vae: Vae, settings: TrainingSettings) -> None:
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
        """The flow-matching loss, and the motion that is to be decoded."""
        config, count = self.model.config.flow, len(batch["images"])
        with torch.no_grad():
            cine = self.vae.encode(batch["images"])
            anchor = self.vae.encode_still(
                batch["images"][:, :1], cine.shape[1]
            ) + config.anchor_noise * torch.randn_like(cine)
            seen = functional.avg_pool2d(batch["observed"][:, :, 0], self.model.config.vae.stride)[:, :, None] > 0.99
        rows = torch.arange(count, device=cine.device)
        along = tau = torch.rand(count, device=cine.device)
        if self.settings.image_loss_tau == "query":
            extra = -(-count // _PATH_SHARE)
            rows = torch.cat([rows, rows[:extra]])
            along = torch.cat([torch.zeros_like(tau), tau[:extra]])
            tau = torch.cat([torch.full_like(tau, config.query_tau), tau[:extra]])
        latent = torch.lerp(anchor[rows], cine[rows], along.view(-1, 1, 1, 1, 1))
        context = [level[rows] for level in anatomy[:1]]
        velocity, motion = self.model.query(latent, tau, batch["phases"][rows], batch["conditions"][rows], context)
        return weighted_mean((velocity.float() - (cine - anchor)[rows]).square(), seen[rows].float()), motion[:count]

    def _warp_losses(self, batch: dict[str, Tensor], fields: Tensor) -> dict[str, Tensor]:
        """Over the frames after ED of which anything was observed."""
        slices, frames = batch["observed"][:, 1:].flatten(2).any(2).nonzero(as_tuple=True)
        images, observed, masks, labelled = (
            batch[name][slices, frames + 1] for name in ("images", "observed", "masks", "labelled")
        )
        displacement = integrate(fields[slices, frames], self.model.config.decoder.squaring_steps)
        ed = torch.cat([batch["images"][:, 0], batch["masks"][:, 0]], 1)[slices]
        warped_images, warped_masks = warp(ed, resize_field(displacement, images.shape[-1])).split([1, 3], 1)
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


def train_motion(run: Run) -> bytes:
    config, training = run.recipe.model, run.recipe.training
    samples = MotionSamples(observations(run, run.network_patients), run.recipe, augment=training.motion.augment)
    model = run.initial(partial(MotionModel, config), "motion")
    run.fit("motion", MotionObjective(model, run.trained(make_vae(config), "vae"), training), samples)
    return weight_bytes(model)
