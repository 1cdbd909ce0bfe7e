import pytest

from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.pipeline.engine import Engine


@pytest.fixture(scope="session")
def engine():
    return Engine(device="cpu")


@pytest.fixture(scope="session")
def beat():
    """Its ES is frame 2."""
    return make_phantom_cine(frames=5, size=(112, 120, 11), spacing=(1.9, 1.8, 10))


@pytest.fixture(scope="session")
def ed(beat):
    return beat.cine.frame(0)


@pytest.fixture(scope="session")
def labels(beat):
    return beat.labels[..., 0]
