"""The `model` section of a preset or of a model folder's config.yaml: sizes, and the switches of the method."""

from dataclasses import dataclass
from typing import Literal

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.model.schema import require_positive


@dataclass(frozen=True)
class SegmenterConfig:
    spacing_mm: float
    size: int
    """Pixels across the view. The locator is trained at this size and run on the whole field."""
    widths: tuple[int, ...]
    any_size: bool = False
    """The locator also learns small hearts. The segmenter's view follows the heart's size, from an adult's."""
    neighbours: bool = False
    """The network also sees the slices on either side."""
    artefacts: bool = False
    """The network also learns to recognise artefacts."""

    def __post_init__(self) -> None:
        require_positive(self, "spacing_mm", "size", "widths")


@dataclass(frozen=True)
class ViewConfig:
    """What the motion networks see."""

    crop_spacing_mm: float | None
    """A crop around the heart at this spacing. None squeezes the whole field into `size`, each slice min-max scaled."""
    size: int
    frames: int
    """Key frames that the networks make. Output frames are interpolated between them."""
    frame_spacing: Literal["phase", "time"]
    edge_fade: bool = True
    """Let the field fall to zero over the outer fifth of the view's radius."""

    def __post_init__(self) -> None:
        require_positive(self, "crop_spacing_mm", "size", "frames")
        if self.frames % 2:
            raise InputError("The setting model.view.frames must be even, so that one key frame falls on ES.")


@dataclass(frozen=True)
class PhaseConfig:
    kind: Literal["closed", "open", "linear"]
    """closed: smoothed, around the whole loop, pi at ES. open: as published. linear: proportional to time."""
    template: Literal["mean_curve", "mean_phase"]
    """The phase of a group's mean volume curve, which turns smoothly at ES, or the mean of its phases."""


@dataclass(frozen=True)
class VaeConfig:
    widths: tuple[int, ...]
    """One for each level; every level after the first halves the size."""
    blocks: int
    latent_channels: int
    patch: int
    """Pixels merged along each side before the first level."""
    cyclic_time: bool = True
    """Convolutions wrap around in time. Otherwise they are padded with zeros, as published."""

    def __post_init__(self) -> None:
        require_positive(self, "widths", "latent_channels", "patch")

    @property
    def stride(self) -> int:
        return self.patch * 2 ** (len(self.widths) - 1)


@dataclass(frozen=True)
class FlowConfig:
    widths: tuple[int, ...]
    blocks: int
    heads: int
    phase_tokens: int
    anchor_noise: float
    query_tau: float
    """Where on the path from the still anchor (0) to the cine (1) inference asks for the velocity."""
    cyclic_time: bool = True
    """As the VAE's."""
    noise_at_inference: bool = False
    """Add anchor noise also where no seed is given, as published. Otherwise it is left at its mean."""

    def __post_init__(self) -> None:
        require_positive(self, "widths", "blocks", "heads", "phase_tokens")
        if any(width % self.heads for width in self.widths):
            raise InputError("Each of model.flow.widths must be a multiple of model.flow.heads.")


@dataclass(frozen=True)
class DecoderConfig:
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
class SpatialConfig:
    """The network that tracks and predicts a whole stack's motion."""

    size: int
    """Pixels across its view, which the heart always fills alike. Its field has half as many."""
    widths: tuple[int, ...]
    draw_widths: tuple[int, ...] | None
    """Of the part of the flow that follows the path to a draw. None leaves a plain regression, with no flow."""
    through_plane: bool

    def __post_init__(self) -> None:
        require_positive(self, "size", "widths", "draw_widths")
        levels = len(self.widths), len(self.draw_widths or self.widths[1:]) + 1
        if min(len(self.widths), len(self.draw_widths or self.widths)) < 2:
            raise InputError("The settings model.spatial.widths and draw_widths each need 2 or more levels.")
        if self.size % 2 ** max(levels):
            raise InputError(
                f"The setting model.spatial.size must be a multiple of {2 ** max(levels)} for these widths."
            )


@dataclass(frozen=True)
class ModelConfig:
    name: str
    locator: SegmenterConfig
    segmenter: SegmenterConfig
    view: ViewConfig
    phase: PhaseConfig
    vae: VaeConfig
    flow: FlowConfig
    decoder: DecoderConfig
    anatomy_widths: tuple[int, ...] | None
    """The encoder of ED masks, neighbouring slices and whole-heart measures, finest level first. None: no anatomy."""
    ef_control: bool
    """Predict the EF apart, give it to the networks, and scale the field to meet it."""
    unfold: bool
    """Smooth each field locally until nothing folds."""
    spatial: SpatialConfig | None = None
    """Move the stack in three dimensions. The slicewise settings, `view` to `anatomy_widths`, are then idle."""
    pooled_priors: bool = False
    """EFs come from the most alike hearts of all cohorts, and timing from the heart rate, not from the five groups."""

    def __post_init__(self) -> None:
        require_positive(self, "anatomy_widths")
        if self.spatial and not self.pooled_priors:
            raise InputError("A model with the setting model.spatial needs model.pooled_priors too; set it to true.")
        coarser_anatomy = len(self.anatomy_widths or self.decoder.widths) - len(self.decoder.widths)
        if coarser_anatomy < 0:
            raise InputError("The setting model.anatomy_widths needs at least as many levels as model.decoder.widths.")
        multiple = self.vae.stride * 2 ** max(len(self.flow.widths) - 1, coarser_anatomy)
        if self.view.size % multiple:
            raise InputError(f"The setting model.view.size must be a multiple of {multiple} for these networks.")
        if 2 ** (len(self.decoder.widths) - 1) > self.vae.stride:
            raise InputError("The setting model.decoder.widths has more levels than lie between latent and image.")

    @property
    def field_stride(self) -> int:
        """View pixels across one pixel of the decoded velocity field."""
        return self.vae.stride // 2 ** (len(self.decoder.widths) - 1)
