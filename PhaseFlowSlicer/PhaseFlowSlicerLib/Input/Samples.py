"""The phantoms to try the jobs on. They import late: scipy is slow to import, and Slicer's start waits."""

from dataclasses import replace

from PhaseFlowCore.imaging.stack import Cine, Stack


def stack() -> Stack:
    """Return the phantom at ED."""
    from PhaseFlowCore.imaging.phantom import make_phantom

    return make_phantom().stack


def cine() -> Cine:
    """With a few blank images, away from ED and ES, for Complete to fill."""
    from PhaseFlowCore.imaging.phantom import make_phantom_cine

    beat = make_phantom_cine(frames=12, size=(136, 136, 10)).cine
    beat.voxels[:, :, 4, 7:11] = beat.voxels[:, :, 7, 2:4] = 0
    return replace(beat, heart_rate=60.0)
