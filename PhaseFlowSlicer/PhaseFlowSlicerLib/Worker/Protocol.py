"""The messages between Slicer and its worker: files in a private folder, so that neither side ever blocks on a pipe.

Slicer writes REQUEST, {"action": name, "arguments": {...}}. The worker appends [stage, fraction] lines to PROGRESS and
then writes REPLY, {"value": ...} or {"error": sentence, "fatal": bool}. Each side deletes the message that it has read.
The worker lives only while LEASE exists.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.imaging.stack import Cine, DisplacementSequence, Stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Synthesis

REQUEST, REPLY, PROGRESS, LEASE, OUTPUT = "request.npz", "reply.npz", "progress.jsonl", "lease", "output.log"

_TYPES: dict[str, Any] = {
    kind.__name__: kind for kind in (Stack, Cine, DisplacementSequence, Options, Curves, Synthesis)
}


def send(path: Path, message: dict[str, Any]) -> None:
    """Write JSON and arrays, whole or not at all. Not a pickle: the two sides may run different numpy versions."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = np.asfortranarray(value)  # x fastest, as Slicer keeps a frame
            return {"$array": name}
        return {"$type": type(value).__name__} | {field.name: getattr(value, field.name) for field in fields(value)}

    text = json.dumps(message, default=encode)
    draft = path.with_name(f"draft-{path.name}")
    np.savez(draft, message=np.frombuffer(text.encode(), np.uint8), **arrays)
    draft.replace(path)


def receive(path: Path) -> dict[str, Any]:
    def decode(value: dict[str, Any]) -> Any:
        if "$array" in value:
            return archive[value["$array"]]
        if "$type" in value:
            kind = _TYPES[value.pop("$type")]
            return kind(**{name: tuple(item) if isinstance(item, list) else item for name, item in value.items()})
        return value

    with np.load(path) as archive:
        message: dict[str, Any] = json.loads(archive["message"].tobytes(), object_hook=decode)
    path.unlink()
    return message
