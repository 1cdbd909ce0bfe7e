"""The worker's end: answers requests until it is dismissed or has been idle too long."""

import faulthandler
import json
import os
import shutil
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.storage.files import patiently
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S
from PhaseFlowSlicerLib.Worker import Protocol

Report = Callable[[str, float | None], None]


def serve(folder: Path, makeActions: Callable[[Report], Any], idleLimitS: float) -> None:
    """Answer the requests in `folder` with the methods of what `makeActions` returns."""
    exchanges = (Protocol.Exchange.numbered(folder, number) for number in count())
    files, lease = next(exchanges), folder / Protocol.LEASE

    def report(stage: str, fraction: float | None) -> None:
        if files.withdrawal.exists():
            raise Protocol.Withdrawn
        with suppress(OSError), files.progress.open("a", encoding="utf-8") as file:  # no job fails for its progress
            file.write(json.dumps([stage, None if fraction is None else float(fraction)]) + "\n")

    faulthandler.enable()
    threading.Thread(target=_exitWhenDismissed, args=(folder,), daemon=True).start()
    actions, lastBusy = makeActions(report), time.time()
    # Also what ends the worker, and deletes the patient's images, after Slicer has crashed.
    while time.time() - max(lastBusy, lease.stat().st_mtime) < idleLimitS:
        if Protocol.hasArrived(files.request):
            _answer(files, actions)
            files, lastBusy = next(exchanges), time.time()
        time.sleep(POLL_INTERVAL_S)
    patiently(lease.unlink)
    shutil.rmtree(folder, ignore_errors=True)


def _answer(files: Protocol.Exchange, actions: Any) -> None:
    try:
        request = Protocol.receive(files.request)
        Protocol.send(files.reply, {"value": getattr(actions, request["action"])(**request["arguments"])})
    except Protocol.Withdrawn:
        Protocol.send(files.reply, {"withdrawn": True})
    except InputError as error:
        Protocol.send(files.reply, {"error": str(error), "fatal": False})
    except Exception as error:
        traceback.print_exc()
        Protocol.send(files.reply, {"error": _explain(error), "fatal": True})


def _explain(error: Exception) -> str:
    text = str(error).lower()
    onGpu = any(name in text for name in ("cuda", "cudnn", "cublas"))
    if is_out_of_memory(error) or "paging file" in text:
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
