"""The settings of the published method. The presets paper and compact each fill them in."""

from dataclasses import dataclass
from typing import Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import ModelConfig, PhaseConfig
from PhaseFlowCore.model.settings import require_positive


@dataclass(frozen=True)
class ViewConfig:
    """What the motion networks see."""

    crop_spacing_mm: float | None
    """A crop around the heart at this spacing. None squeezes the whole field into `size`, each slice min-max scaled."""
    size: int
    frames: int
    """Key frames that the networks make. Output frames are interpolated between them."""
    frame_spacing: Literal["phase", "time"]
    edge_fade: bool
    """Let the field fall to zero over the outer fifth of the view's radius."""

    def __post_init__(self) -> None:
        require_positive(self, "crop_spacing_mm", "size", "frames")
        if self.frames % 2:
            raise InputError("The setting model.view.frames must be even, so that one key frame falls on ES.")


@dataclass(frozen=True)
class VaeConfig:
    """The VAE in whose latent space the flow runs."""

    widths: tuple[int, ...]
    """One for each level; every level after the first halves the size."""
    blocks: int
    latent_channels: int
    patch: int
    """Pixels merged along each side before the first level."""
    cyclic_time: bool
    """Convolutions wrap around in time. Otherwise they are padded with zeros, as published."""

    def __post_init__(self) -> None:
        require_positive(self, "widths", "latent_channels", "patch")

    @property
    def stride(self) -> int:
        """Return the image's pixels across one latent pixel."""
        return self.patch * 2 ** (len(self.widths) - 1)


@dataclass(frozen=True)
class FlowConfig:
    """The velocity U-Net, and how it is queried."""

    widths: tuple[int, ...]
    blocks: int
    heads: int
    phase_tokens: int
    anchor_noise: float
    query_tau: float
    """Where on the path from the still anchor (0) to the cine (1) inference asks for the velocity."""
    cyclic_time: bool
    """As the VAE's."""
    noise_at_inference: bool
    """Add anchor noise also where no seed is given, as published. Otherwise it is left at its mean."""

    def __post_init__(self) -> None:
        require_positive(self, "widths", "blocks", "heads", "phase_tokens")
        if any(width % self.heads for width in self.widths):
            raise InputError("Each of model.flow.widths must be a multiple of model.flow.heads.")


@dataclass(frozen=True)
class DecoderConfig:
    """The decoder from latent velocity to velocity fields."""

    widths: tuple[int, ...]
    """From the latent's resolution upwards; every level after the first doubles the size."""
    initial_scale: float
    squaring_steps: int
    sees_flow_features: bool
    """Give the decoder the velocity U-Net's last features as well as the latent velocity."""
    periodic: bool
    """Scale the field by the degree of contraction, so that it vanishes at both ends of the cycle."""

    def __post_init__(self) -> None:
        require_positive(self, "widths", "initial_scale")


@dataclass(frozen=True)
class PaperConfig(ModelConfig):
    """A model of the published method."""

    view: ViewConfig
    phase: PhaseConfig
    vae: VaeConfig
    flow: FlowConfig
    decoder: DecoderConfig
    anatomy_widths: tuple[int, ...] | None
    """The encoder of ED masks, neighbouring slices and whole-heart measures, finest level first. None leaves it out."""
    unfold: bool
    """Smooth each field locally until nothing folds."""
    pooled_priors: bool
    """Take the EFs and the timing from the spatial method's priors, and not from the five groups."""

    def __post_init__(self) -> None:
        require_positive(self, "anatomy_widths")
        coarser_anatomy = len(self.anatomy_widths or self.decoder.widths) - len(self.decoder.widths)
        if coarser_anatomy < 0:
            raise InputError("The setting model.anatomy_widths needs at least as many levels as model.decoder.widths.")
        multiple = self.vae.stride * 2 ** max(len(self.flow.widths) - 1, coarser_anatomy)
        if self.view.size % multiple:
            raise InputError(f"The setting model.view.size must be a multiple of {multiple} for these networks.")
        if 2 ** (len(self.decoder.widths) - 1) > self.vae.stride:
            raise InputError("The setting model.decoder.widths has more levels than lie between latent and image.")

    @property
    def own_stages(self) -> set[str]:
        """Return the VAE, and the stages of the chosen priors."""
        return {"vae", *(("strength", "rhythm") if self.pooled_priors else ("phase",))}

    @property
    def field_stride(self) -> int:
        """Return the pixels of the view across one pixel of the decoded velocity field."""
        return self.vae.stride // 2 ** (len(self.decoder.widths) - 1)
