"""Slicer's end: starts the worker when it is needed, and asks it one thing at a time."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowCore.storage.files import patiently
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Locations import PRIVATE_PACKAGES
from PhaseFlowSlicerLib.Tasks import Progress, Task
from PhaseFlowSlicerLib.Worker import Protocol

SCRIPT = Path(__file__).with_name("Main.py")
IDLE_LIMIT_S = 600.0


class Worker:
    """One child process and its folder. Once it has ended, make another."""

    def __init__(self, python: str, temporaryFolder: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="PhaseFlow-", dir=temporaryFolder))
        self._numbers = count()
        self._files: Protocol.Exchange | None = None
        (self.folder / Protocol.LEASE).touch()
        with (self.folder / Protocol.OUTPUT).open("wb") as output:
            self._process = subprocess.Popen(
                [python, str(SCRIPT), str(self.folder), str(PRIVATE_PACKAGES), str(IDLE_LIMIT_S)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def renewLease(self) -> bool:
        """Restart the idle clock. False if the worker has ended or is about to."""
        try:
            patiently(partial(os.utime, self.folder / Protocol.LEASE))
        except OSError:
            return False
        return self._process.poll() is None

    def ask(self, action: str, **arguments: Any) -> Task[Any]:
        """Call a method of Actions. Closing the task, or any error but bad input, ends the worker."""
        usable, files = False, Protocol.Exchange.numbered(self.folder, next(self._numbers))
        self._files = files
        try:
            Protocol.send(files.request, {"action": action, "arguments": arguments})
            while True:
                status = self._process.poll()  # before looking for a reply, which may be its last act
                if Protocol.hasArrived(files.reply):
                    break
                if status is not None:
                    raise Failure(_explainExit(status), f"Exit status {status}\n{self.output()}")
                yield _progress(files.progress)
            reply = Protocol.receive(files.reply)
            usable = not reply.get("fatal")
            if "withdrawn" in reply:
                raise Protocol.Withdrawn
            if "error" in reply:
                raise Failure(reply["error"], "" if usable else self.output())
            return reply["value"]
        finally:
            if not usable:
                self.stop()

    def withdraw(self) -> None:
        """Have the request that is under way end soon, by raising Withdrawn."""
        with suppress(OSError):  # then it runs to its end
            if self._files:
                self._files.withdrawal.touch()

    def output(self) -> str:
        """Return all that the worker has printed."""
        return _read(self.folder / Protocol.OUTPUT)

    def stop(self) -> None:
        """End the process, and delete its folder."""
        # PythonSlicer is a launcher, and killing it leaves its Python running. That one ends on losing the lease.
        with suppress(OSError):
            patiently((self.folder / Protocol.LEASE).unlink)
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def _progress(path: Path) -> Progress:
    *lines, _unfinished = _read(path).split("\n")
    return Progress(*json.loads(lines[-1])) if lines else Progress("Starting")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:  # it is not there yet, or no longer, or another program holds it
        return ""


def _explainExit(status: int) -> str:
    if os.name == "posix" and status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return (
            "The system stopped the engine, most likely because memory ran out; "
            "close other programs or ask for fewer frames."
        )
    return (
        "The engine stopped unexpectedly; try again with more free memory or with Device set to CPU. "
        "The application log has its last words."
    )
