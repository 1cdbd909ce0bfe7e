import functools

import pytest

from PhaseFlowCore.imaging.phantom import make_phantom, make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache, Engine
from PhaseFlowCore.pipeline.inputs import Inputs


@pytest.fixture(scope="session")
def engine():
    return Engine(device="cpu")


@pytest.fixture(scope="session")
def heart():
    return make_phantom(size=(150, 136, 10), spacing=(1.7, 1.9, 10))


@pytest.fixture(scope="module")
def cache():
    """It is for the heart alone. It fills under whatever a test has patched, so no other file may inherit it."""
    return Cache()


@pytest.fixture(scope="module")
def beat_with(engine, heart, cache):
    """The heart's beat with some options. Each is made once, so a test must leave it as it is."""
    return functools.cache(
        lambda **options: engine.run("synthesize", Inputs(heart.stack), Options(**options), cache=cache)
    )


@pytest.fixture(scope="module")
def beating(beat_with):
    return beat_with()


@pytest.fixture(scope="session")
def small_cine():
    """Its ES is frame 2."""
    return make_phantom_cine(frames=6, size=(96, 96, 10), spacing=(2, 2, 10))
