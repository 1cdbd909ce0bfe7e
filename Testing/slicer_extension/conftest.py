from pathlib import Path

import pytest

from Testing.slicer_extension.harness.application import Slicer, install_stand_ins

ROOT = Path(__file__).resolve().parents[2]

# Test modules import PhaseFlowSlicerLib at the top, which needs these in place.
install_stand_ins(ROOT / "PhaseFlowSlicer")


@pytest.fixture(scope="session")
def running_slicer(tmp_path_factory):
    app = Slicer(tmp_path_factory.mktemp("slicer"))
    yield app
    app.widget.cleanup()


@pytest.fixture
def app(running_slicer):
    """Slicer with an empty scene. Any exception in a slot or observer, and any complaint from VTK, fails the test."""
    app = running_slicer
    app.dialogs.reset()
    with app.watching() as problems:
        yield app
        # Closing the scene dismisses the worker; one warm worker saves each test the import of torch.
        app.panel.runner.cancel()
        worker, app.logic._worker = app.logic._worker, None
        app.scene.Clear()
        app.logic._worker = worker
        app.settle()
    assert problems == []
