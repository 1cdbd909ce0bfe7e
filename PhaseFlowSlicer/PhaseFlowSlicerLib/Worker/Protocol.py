"""The messages between Slicer and its worker: files in a private folder, so that neither side ever blocks on a pipe.

Slicer writes REQUEST, {"action": name, "arguments": {...}}. The worker appends [stage, fraction] lines to PROGRESS and
then writes REPLY, {"value": ...} or {"error": sentence, "fatal": bool}. Each side deletes the message that it has read.
The worker lives only while LEASE exists.
"""

from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowSlicerLib import Encoding

REQUEST, REPLY, PROGRESS, LEASE, OUTPUT = "request.npz", "reply.npz", "progress.jsonl", "lease", "output.log"


def send(path: Path, message: dict[str, Any]) -> None:
    """Write JSON and arrays, whole or not at all. Not a pickle: the two sides may run different numpy versions."""
    arrays: dict[str, Any] = {}
    text = Encoding.encode(message, arrays)
    draft = path.with_name(f"draft-{path.name}")
    np.savez(draft, message=np.frombuffer(text.encode(), np.uint8), **arrays)
    draft.replace(path)


def receive(path: Path) -> dict[str, Any]:
    with np.load(path) as archive:
        message: dict[str, Any] = Encoding.decode(archive["message"].tobytes(), archive)
    path.unlink()
    return message
