"""Train the VAE to reconstruct cines."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from PhaseFlowCore.model.latent_flow import make_vae
from PhaseFlowCore.model.weight_files import weight_bytes
from PhaseFlowCore.networks.vae import LATENT_SPREAD, Vae
from PhaseFlowCore.training.losses import weighted_mean
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run

_SPREAD_SAMPLES = 16


class _Objective(nn.Module):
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


def train_vae(run: Run) -> bytes:
    if inherited := run.inherited("vae"):  # the flow that is being fine-tuned lives in this VAE's latent space
        return inherited
    config, training = run.recipe.model, run.recipe.training
    samples = MotionSamples(observations(run, run.network_patients), run.recipe, augment=training.vae.augment)
    vae = run.seeded(partial(make_vae, config))
    run.fit("vae", _Objective(vae, training.losses.kl), samples)
    random = np.random.default_rng(training.seed)
    with torch.no_grad():
        cines = (samples.draw(random)["images"][None].to(run.fabric.device) for _ in range(_SPREAD_SAMPLES))
        vae.latent_scale.copy_(LATENT_SPREAD / torch.cat([vae.posterior(cine)[0] for cine in cines]).std())
    return weight_bytes(vae)
