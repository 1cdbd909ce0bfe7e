"""Whether an image's axes are what they seem, judged from its voxels."""

from PhaseFlowCore.imaging.axes.checking import checked_axes

__all__ = ["checked_axes"]
