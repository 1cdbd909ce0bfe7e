"""A procedural short-axis MRI of the chest with known labels, for the demo and for tests. It is nobody's scan."""

from PhaseFlowCore.imaging.phantom.scan import Phantom, PhantomCine, make_phantom, make_phantom_cine

__all__ = ["Phantom", "PhantomCine", "make_phantom", "make_phantom_cine"]
