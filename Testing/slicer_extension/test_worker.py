"""The child process: failing, cancelled, dismissed and idle."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PhaseFlowSlicerLib import Tasks
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Worker import Client, Protocol

from PhaseFlowCore.errors import InputError
from Testing.slicer_extension import scenes


@pytest.fixture
def scripted(app, monkeypatch):
    monkeypatch.setattr(Client, "SCRIPT", Path(__file__).with_name("scripted_worker.py"))
    monkeypatch.setattr(app.logic, "_worker", None)
    scenes.choose(app)
    yield app
    app.logic.stopWorker()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def start_hanging(app):
    app.ui.modelPathLineEdit.currentPath = "hang"
    app.click("synthesizeButton", wait=False)
    app.until(lambda: app.ui.statusLabel.text.startswith("Process"))
    assert app.ui.progressBar.visible and app.ui.progressBar.value == 40 and not app.ui.synthesizeButton.enabled
    pid = app.ui.statusLabel.text.removeprefix("Process ").removesuffix("…")
    assert is_running(pid)
    return pid, app.logic._worker.folder


@pytest.mark.parametrize(
    ("failure", "sentence", "logged"),
    [
        ("memory", "The computer ran out of memory", "DefaultCPUAllocator"),
        ("gpu memory", "The GPU ran out of memory", "2.00 GiB"),
        ("old gpu", "cannot use this GPU", "no kernel image"),
        ("broken package", "does not load", "DLL load failed"),
        ("full disk", "No space left on device", "OSError"),
        ("bug", "unexpected error (KeyError)", "oops"),
        ("SIGKILL", "most likely because memory ran out", "Exit status"),
        ("SIGSEGV", "stopped unexpectedly", "Segmentation fault"),
    ],
)
def test_each_failure_gets_a_plain_sentence_and_changes_nothing(scripted, caplog, failure, sentence, logged):
    before = scenes.node_ids(scripted)
    scripted.ui.modelPathLineEdit.currentPath = failure
    scripted.click("synthesizeButton")
    assert scripted.ui.errorLabel.visible and sentence in scripted.ui.errorLabel.text
    assert logged in caplog.text
    assert scenes.node_ids(scripted) == before and scripted.ui.synthesizeButton.enabled
    assert not scripted.logic._worker.folder.exists()


def test_cancel_ends_the_process_and_leaves_the_scene_as_it_was(scripted):
    before = scenes.node_ids(scripted)
    pid, folder = start_hanging(scripted)
    scripted.click("cancelButton")
    scripted.until(lambda: not is_running(pid), limit_s=60)
    assert scenes.node_ids(scripted) == before and not folder.exists()
    assert scripted.ui.statusLabel.text == "Cancelled." and not scripted.ui.progressBar.visible
    assert start_hanging(scripted)[0] != pid
    scripted.click("cancelButton")


def test_a_withdrawn_request_ends_and_leaves_the_worker_running(scripted):
    logic = scripted.logic
    for _ in range(2):
        with pytest.raises(Protocol.Withdrawn):
            for progress in logic._liveWorker().ask("run", model="slow"):
                if progress.stage == "slowly":
                    logic.withdraw()
                time.sleep(Tasks.POLL_INTERVAL_S)
        assert logic._worker.renewLease()


def test_closing_the_scene_during_a_run_ends_it(scripted):
    pid, folder = start_hanging(scripted)
    scripted.scene.Clear()
    scripted.until(lambda: not is_running(pid), limit_s=60)
    assert not folder.exists() and not scripted.panel.runner.busy
    assert scripted.logic.choices().input is None and scripted.ui.errorLabel.text == ""


def test_a_resting_worker_ends_with_the_scene_or_when_idle_and_is_replaced(app, monkeypatch):
    def read_a_missing_file():
        with pytest.raises(Failure, match=r"absent\.nii"):
            Tasks.wait(app.logic.loadFile("absent.nii"))
        return app.logic._worker

    monkeypatch.setattr(app.logic, "_worker", None)
    first = read_a_missing_file()
    assert read_a_missing_file() is first
    app.scene.Clear()
    assert not first.folder.exists()

    monkeypatch.setattr(Client, "IDLE_LIMIT_S", 0.5)
    second = read_a_missing_file()
    app.until(lambda: second._process.poll() == 0 and not second.folder.exists(), limit_s=60)
    assert read_a_missing_file() is not second
    app.logic.stopWorker()


def test_a_scanner_that_holds_each_new_file_costs_no_message(tmp_path, monkeypatch):
    """As on Windows, a held file cannot be renamed or deleted, and at first not even opened."""
    load, refusals = np.load, iter([True, True])

    def refuse(*_arguments, **_options):
        raise PermissionError(13, "The process cannot access the file because it is being used by another process")

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(np, "load", lambda path: refuse() if next(refusals, False) else load(path))
    for number in range(2):
        reply = Protocol.Exchange.numbered(tmp_path, number).reply
        assert not Protocol.hasArrived(reply)
        Protocol.send(reply, {"value": np.arange(3) + number})
        assert Protocol.hasArrived(reply) and Protocol.receive(reply)["value"][0] == number and reply.exists()


def test_scripts_get_bad_options_as_an_input_error(app):
    app.logic.choose(input=scenes.choose(app), ef=200)
    with pytest.raises(InputError, match="EF in percent"):
        Tasks.wait(app.logic.synthesize())
