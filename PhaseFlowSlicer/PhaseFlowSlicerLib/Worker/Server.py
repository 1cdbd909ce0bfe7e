"""The worker's end: answers requests until it is dismissed or has been idle too long."""

import faulthandler
import json
import os
import shutil
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S
from PhaseFlowSlicerLib.Worker import Protocol

Report = Callable[[str, float | None], None]

_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc", "paging file")


def serve(folder: Path, makeActions: Callable[[Report], Any], idleLimitS: float) -> None:
    def report(stage: str, fraction: float | None) -> None:
        with (folder / Protocol.PROGRESS).open("a", encoding="utf-8") as file:
            file.write(json.dumps([stage, None if fraction is None else float(fraction)]) + "\n")

    faulthandler.enable()
    threading.Thread(target=_exitWhenDismissed, args=(folder,), daemon=True).start()
    actions, lease = makeActions(report), folder / Protocol.LEASE
    os.utime(lease)
    # Also what ends the worker, and deletes the patient's images, after Slicer has crashed.
    while time.time() - lease.stat().st_mtime < idleLimitS:
        if (folder / Protocol.REQUEST).exists():
            _answer(folder, actions)
            os.utime(lease)
        time.sleep(POLL_INTERVAL_S)
    lease.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _answer(folder: Path, actions: Any) -> None:
    try:
        request = Protocol.receive(folder / Protocol.REQUEST)
        Protocol.send(folder / Protocol.REPLY, {"value": getattr(actions, request["action"])(**request["arguments"])})
    except InputError as error:
        Protocol.send(folder / Protocol.REPLY, {"error": str(error), "fatal": False})
    except Exception as error:
        traceback.print_exc()
        Protocol.send(folder / Protocol.REPLY, {"error": _explain(error), "fatal": True})


def _explain(error: Exception) -> str:
    text = str(error).lower()
    onGpu = any(name in text for name in ("cuda", "cudnn", "cublas"))
    if isinstance(error, MemoryError) or any(phrase in text for phrase in _OUT_OF_MEMORY):
        if onGpu:
            return "The GPU ran out of memory; set Device to CPU under Advanced."
        return "The computer ran out of memory; close other programs or ask for fewer frames."
    if isinstance(error, ImportError):
        return (
            "A Python package that PhaseFlow needs does not load; the application log names it. "
            "Uninstall it, restart Slicer and try again."
        )
    if onGpu:
        return "The installed PyTorch cannot use this GPU; set Device to CPU under Advanced, or update the GPU driver."
    if isinstance(error, OSError) and error.strerror:
        return f"A file could not be read or written ({error.strerror}); check free space and permissions."
    return f"The engine met an unexpected error ({type(error).__name__}); the application log has the details."


def _exitWhenDismissed(folder: Path) -> None:
    while (folder / Protocol.LEASE).exists():
        time.sleep(POLL_INTERVAL_S)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
