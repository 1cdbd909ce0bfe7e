from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

from PhaseFlowCore.cli import runner
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline import engine as engine_module
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.results import writers
from PhaseFlowCore.results.summary import warning_keys


@pytest.fixture
def phaseflow(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run


@pytest.fixture(scope="session")
def beat():
    """A small phantom cine with its labels. Its ED is frame 0, and its ES frame 2."""
    return make_phantom_cine(frames=6, size=(80, 80, 5), spacing=(2.0, 2.0, 16.0))


@pytest.fixture(scope="session")
def result_of(beat):
    """Return one real result of a job on `beat`, made once."""

    @cache
    def result(job):
        image, options = (beat.cine.frame(0), Options(frames=4)) if job == "synthesize" else (beat.cine, Options())
        return Engine(device="cpu").run(job, Inputs(image), options)

    return result


@pytest.fixture
def engine(monkeypatch, result_of):
    """Replace the model and the writers with quick fakes, for tests of folders and tables.

    The fake records its `calls`. `faults` maps a call's number to what it raises, and `changes` go into each summary.
    """

    class FakeEngine:
        device, device_reason = "cpu", "No GPU was found."
        loads, calls, faults, notices, changes = 0, [], {}, [], {}

        def __init__(self, model, device):
            FakeEngine.loads += 1
            self.model_name = str(model)

        def run(self, job, inputs, options):
            self.calls.append(SimpleNamespace(options=options, mask=inputs.mask, es=inputs.es))
            if len(self.calls) in self.faults:
                raise self.faults[len(self.calls)]
            if inputs.image.voxels.max() <= 0:
                raise NoHeartError("The image shows no heart; give a short-axis stack.")
            summary = result_of(job).summary | warning_keys(self.notices) | {"options": options.record(job)}
            if options.ef:
                summary |= {"ef_percent": options.ef, "ef_source": "user", "ef_interval": None}
            fingerprint = inputs.fingerprint(job, options, self.model_name)
            return replace(result_of(job), summary=summary | self.changes, fingerprint=fingerprint)

    def write_files(folder, result, names, fingerprint):
        for name in names:
            if name.endswith(".nii.gz"):
                write_nifti(folder / name, result.labels[..., 0], result.ed.affine)
            else:
                (folder / name).write_text(fingerprint)

    monkeypatch.setattr(engine_module, "Engine", FakeEngine)
    monkeypatch.setattr(
        runner, "ModelFolder", SimpleNamespace(whole=lambda model: SimpleNamespace(fingerprint=str(model)))
    )
    monkeypatch.setattr(writers, "write_files", write_files)
    return FakeEngine


@pytest.fixture
def write_input(tmp_path, beat):
    def write(name, gain=1):
        stack, path = beat.cine.frame(0), tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_nifti(path, gain * stack.voxels, stack.affine, synthetic=False)
        return name

    return write
