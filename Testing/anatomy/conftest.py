import numpy as np
import pytest

from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.anatomy.artefacts import Pair


@pytest.fixture(scope="session")
def engine():
    return Engine(device="cpu")


@pytest.fixture(scope="session")
def analysed(engine):
    """Analyse one stack, a cine, or ED and ES."""

    def run(image, es=None, mask=None):
        return engine.analyse("measure" if es else "synthesize", Inputs(image, mask, es), Options())

    return run


@pytest.fixture(scope="session")
def phantom_pair():
    phantom = make_phantom_cine(frames=2, size=(150, 136, 10), spacing=(1.7, 1.9, 10))
    return Pair(phantom.cine.frame(0), phantom.cine.voxels.astype(np.float32), phantom.labels)


@pytest.fixture(scope="session")
def real_pair(real_data):
    """A normal heart of the validation split."""
    return Pair.of(read_patient(real_data / "acdc" / "patient080"))
