"""The settings of the spatial method. The preset standard fills them in."""

from dataclasses import dataclass

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import ModelConfig
from PhaseFlowCore.model.settings import require_positive

_MOST_APPEARANCE_LEVELS = 6


@dataclass(frozen=True)
class SpatialFlowConfig:
    """The network that tracks and predicts a whole stack's motion."""

    size: int
    """The pixels across its view, which the heart always fills alike. Its field has half as many."""
    widths: tuple[int, ...]
    draw_widths: tuple[int, ...] | None
    """The widths of the part of the flow that follows the path to a sample. None leaves a plain regression."""
    through_plane: bool
    long_axis_prior: bool
    """The LV's descent and twist, which short-axis images hide, follow its length and stroke and are not learned."""

    def __post_init__(self) -> None:
        require_positive(self, "size", "widths", "draw_widths")
        if min(len(self.widths), len(self.draw_widths or self.widths)) < 2:
            raise InputError("The settings model.spatial.widths and draw_widths each need 2 or more levels.")
        multiple = 2 ** max(len(self.widths), len(self.draw_widths or self.widths[1:]) + 1)
        if self.size % multiple:
            raise InputError(f"The setting model.spatial.size must be a multiple of {multiple} for these widths.")


@dataclass(frozen=True)
class AppearanceConfig:
    """The network that repaints what a warp has damaged."""

    widths: tuple[int, ...]

    def __post_init__(self) -> None:
        require_positive(self, "widths")
        if len(self.widths) > _MOST_APPEARANCE_LEVELS:
            raise InputError(f"The setting model.appearance.widths takes {_MOST_APPEARANCE_LEVELS} levels at most.")


@dataclass(frozen=True)
class SpatialConfig(ModelConfig):
    """A model of the spatial method."""

    spatial: SpatialFlowConfig
    appearance: AppearanceConfig | None
    """A model without it only warps."""
    calibration: bool
    """Fit the estimate of contour quality and the normal ranges to this model. Otherwise the shipped model's serve."""

    @property
    def own_stages(self) -> set[str]:
        """Return the pooled priors, and the appearance and the calibration if they are switched on."""
        return {"strength", "rhythm", *["appearance"] * bool(self.appearance), *["calibration"] * self.calibration}
