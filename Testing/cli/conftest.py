import sys
from functools import partial
from types import SimpleNamespace

import pytest

from PhaseFlowCore.cli import runner
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.imaging.nifti import write_nifti
from Testing.cli.stand_in import known_cine, known_result, small_beat, without_drawing


@pytest.fixture
def phaseflow(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def engine(monkeypatch):
    """Stands in for the model, and records how it is used. `faults` maps a call's number to what it raises."""

    class StandInEngine:
        device, device_reason = "cpu", "No GPU was found."
        loads, calls, faults, warnings = 0, [], {}, []

        def __init__(self, model, device):
            StandInEngine.loads += 1

        def run(self, job, inputs, options):
            image, mask, es = inputs
            self.calls.append(SimpleNamespace(options=options, mask=mask, es=es))
            if len(self.calls) in self.faults:
                raise self.faults[len(self.calls)]
            if image.voxels.max() <= 0:
                raise NoHeartError("The image shows no heart; give a short-axis stack.")
            return (known_result if job == "synthesize" else partial(known_cine, job))(
                options=options, warnings=self.warnings
            )

    monkeypatch.setitem(sys.modules, "PhaseFlowCore.engine.engine", SimpleNamespace(Engine=StandInEngine))
    monkeypatch.setattr(runner, "model_fingerprint", str)
    without_drawing(monkeypatch)
    return StandInEngine


@pytest.fixture
def write_input(tmp_path):
    def write(name, gain=1):
        stack, path = small_beat().cine.frame(0), tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_nifti(path, gain * stack.voxels, stack.affine, synthetic=False)
        return name

    return write
