import errno
import gc
import os
import subprocess
import sys
from pathlib import Path

import pydicom
import pytest
import torch

from PhaseFlowCore.cli import demo, train
from PhaseFlowCore.cli.main import COMMANDS


def test_help_imports_no_torch():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "PhaseFlowCore", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and "torch" not in imported
    assert all(command in done.stdout for command in COMMANDS)


@pytest.mark.parametrize(
    ("own", "before", "policy"),
    [({}, "", "PASSIVE"), ({"GOMP_SPINCOUNT": "5"}, "", "None"), ({}, "sys.modules['torch'] = None", "None")],
)
def test_threads_sleep_unless_the_user_has_chosen_or_torch_is_loaded(own, before, policy):
    code = f"import os, sys\n{before}\nimport PhaseFlowCore\nprint(os.environ.get('OMP_WAIT_POLICY'))"
    others = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_"))}
    assert subprocess.check_output([sys.executable, "-c", code], env=others | own, text=True).strip() == policy


def test_a_caller_gets_its_garbage_collector_back(phaseflow):
    phaseflow("synthesize", "missing.nii", "-o", "out")
    assert gc.isenabled() and not gc.get_freeze_count()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(phaseflow, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        phaseflow(command, "--help")
    assert f"usage: phaseflow {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "required: COMMAND"),
        (["synthesize", "a.nii"], "required: -o"),
        (["synthesize", "a.nii", "-o", ""], "the path is empty"),
        (["synthesize", "a.nii", "-o", "out", "--ef", "0.35"], "EF in percent must be a number from"),
        (["synthesize", "a.nii", "b.nii", "-o", "out", "--frames", "many"], "must be a whole number"),
        (["synthesize", "a.nii", "-o", "out", "--pathology", "flu"], "one of auto, NOR"),
        (["synthesize", "a.nii", "-o", "out", "--shard", "0/4"], "I from 1 to N"),
        (["synthesize", "a.nii", "-o", "out", "--export", "mp4,avi"], "no export format 'avi'"),
        (["synthesize", "a.nii", "-o", "out", "--model", "nowhere"], "not a model folder"),
        (["measure", "a.nii", "-o", "out", "--repair"], "unrecognized arguments: --repair"),
        (["measure", "a.nii", "-o", "out", "--papillary", "both"], "one of cavity, wall"),
        (["synthesize", "a.csv", "-o", "out"], "a.csv: no such file"),
    ],
)
def test_bad_usage_gets_one_sentence_and_status_2(phaseflow, words, cause):
    done = phaseflow(*words)
    assert done.status == 2 and cause in done.err and done.err.count("\n") == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (KeyboardInterrupt(), 1, "Interrupted"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "The disk is full"),
        (PermissionError(errno.EACCES, "Permission denied", "cohort.csv"), 1, "cohort.csv"),
        (MemoryError(), 1, "not enough memory"),
        (torch.cuda.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB."), 1, "use --device cpu"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), 1, "The GPU has not enough memory"),
        (ModuleNotFoundError(name="lightning_fabric.loggers"), 2, f'"{Path(__file__).resolve().parents[2]}[train]"'),
    ],
)
def test_mishaps_give_no_traceback(phaseflow, monkeypatch, fault, status, message):
    def fail(arguments):
        raise fault

    monkeypatch.setattr(demo, "run", fail)
    done = phaseflow("demo")
    assert done.status == status and message in done.err and done.err.count("\n") == 1


def test_a_lack_of_memory_advises_only_flags_that_the_job_has(phaseflow, engine, write_input):
    engine.faults.update({1: MemoryError(), 2: MemoryError()})
    assert "fewer frames" in phaseflow("synthesize", write_input("a.nii"), "-o", "out").err
    assert phaseflow("measure", "a.nii", "-o", "out").err.endswith("or crop the image to the heart.\n")


def test_a_disk_that_fills_inside_pydicom_is_called_full(phaseflow, monkeypatch):
    def fail(arguments):
        with pydicom.tag.tag_in_exception(pydicom.tag.Tag("PixelData")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(demo, "run", fail)
    assert phaseflow("demo").err.startswith("phaseflow: The disk is full")


def test_torch_running_out_of_memory_is_one_sentence_and_its_other_errors_are_not_hidden(phaseflow, monkeypatch):
    monkeypatch.setattr(train, "run", lambda arguments: torch.empty(2**60, dtype=torch.uint8))
    done = phaseflow("train", "data", "-o", "model")
    assert done.status == 1 and done.err.endswith("or lower the stage's batch_size.\n") and done.err.count("\n") == 1
    monkeypatch.setattr(train, "run", lambda arguments: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        phaseflow("train", "data", "-o", "model")
