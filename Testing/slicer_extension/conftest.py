from pathlib import Path

import pytest

from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.slicer_extension.harness.application import Slicer, install_stand_ins

ROOT = Path(__file__).resolve().parents[2]

# Test modules import PhaseFlowSlicerLib at the top, which needs these in place.
install_stand_ins(ROOT / "PhaseFlowSlicer")


@pytest.fixture(scope="session")
def running_slicer(tmp_path_factory):
    app = Slicer(tmp_path_factory.mktemp("slicer"))
    remember_runs(app.logic)
    yield app
    app.widget.cleanup()


def remember_runs(logic):
    """Most tests start from one of a few results, so the worker is asked for each only once."""
    ask, results = logic.ask, {}

    def ask_once(action, **arguments):
        if action != "run":
            return (yield from ask(action, **arguments))
        inputs = Inputs(*arguments["inputs"], edits=arguments["edits"])
        key = repr(arguments | {"inputs": inputs.digests, "edits": inputs.edit_digests})
        if key not in results:
            results[key] = yield from ask(action, **arguments)
        return results[key]

    logic.ask = ask_once


@pytest.fixture
def app(running_slicer):
    """Slicer with an empty scene. Any exception in a slot or observer, and any complaint from VTK, fails the test."""
    app = running_slicer
    app.dialogs.reset()
    app.module_shown = "PhaseFlowSlicer"
    with app.watching() as problems:
        yield app
        # Closing the scene dismisses the worker; one warm worker saves each test the import of torch.
        app.panel.runner.cancel()
        worker, app.logic._worker = app.logic._worker, None
        app.scene.Clear()
        app.logic._worker = worker
        app.settle()
    assert problems == []
