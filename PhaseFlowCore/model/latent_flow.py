"""The networks that make the motion, wired as a configuration says. Training and inference both call this."""

import torch
from torch import Tensor, nn

from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.phase import contraction
from PhaseFlowCore.networks.anatomy_encoder import AnatomyEncoder
from PhaseFlowCore.networks.deformation_decoder import DeformationDecoder
from PhaseFlowCore.networks.vae import Vae
from PhaseFlowCore.networks.velocity_unet import VelocityUNet


def condition_count(config: ModelConfig) -> int:
    return (6 if config.anatomy_widths else 1) + 2 * config.ef_control


def make_vae(config: ModelConfig) -> Vae:
    vae = config.vae
    return Vae(vae.widths, vae.blocks, vae.latent_channels, vae.patch, vae.cyclic_time)


class MotionModel(nn.Module):
    """Latents are (n, t, channels, rows, columns), phases (n, t) in radians, conditions (n, c)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        flow, decoder, conditions = config.flow, config.decoder, condition_count(config)
        widths = config.anatomy_widths
        shared = (widths or ())[: len(decoder.widths)][::-1]
        self.anatomy = AnatomyEncoder(widths, config.field_stride, conditions) if widths else None
        self.flow: nn.Module = VelocityUNet(
            latent_channels=config.vae.latent_channels,
            widths=flow.widths,
            blocks=flow.blocks,
            heads=flow.heads,
            phase_tokens=flow.phase_tokens,
            conditions=conditions,
            context_channels=shared[0] if shared else 0,
            cyclic=flow.cyclic_time,
        )
        inputs = config.vae.latent_channels + decoder.sees_flow_features * flow.widths[0]
        self.decoder = DeformationDecoder(inputs, decoder.widths, shared, decoder.initial_scale)

    def encode_anatomy(self, scene: Tensor, conditions: Tensor) -> list[Tensor]:
        """Features for each of the decoder's levels, coarsest first; none without anatomy conditioning."""
        return self.anatomy(scene, conditions)[: len(self.config.decoder.widths)][::-1] if self.anatomy else []

    def query(
        self, latent: Tensor, tau: Tensor, phases: Tensor, conditions: Tensor, anatomy: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The latent velocity at `tau` (n,), and what the decoder is given of it."""
        velocity, features = self.flow(latent, tau, phases, conditions, anatomy[0] if anatomy else None)
        return velocity, torch.cat([velocity, features], 2) if self.config.decoder.sees_flow_features else velocity

    def fields(self, motion: Tensor, phases: Tensor, anatomy: list[Tensor]) -> Tensor:
        """(n, t - 1, 2, size, size) stationary velocities in their own pixels. Frame 0 is ED itself and has none."""
        fields = self.decoder(motion[:, 1:], anatomy)
        fields = fields * (fields.shape[-1] / 100)
        return fields * contraction(phases[:, 1:, None, None, None]) if self.config.decoder.periodic else fields

    def forward(self, anchor: Tensor, phases: Tensor, scene: Tensor, conditions: Tensor) -> Tensor:
        """Inference: one call of the flow from the still `anchor`, decoded to `fields`."""
        anatomy = self.encode_anatomy(scene, conditions)
        tau = anchor.new_full((len(anchor),), self.config.flow.query_tau)
        return self.fields(self.query(anchor, tau, phases, conditions, anatomy)[1], phases, anatomy)
