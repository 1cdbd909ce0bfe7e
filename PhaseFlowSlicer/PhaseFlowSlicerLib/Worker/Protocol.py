"""The messages between Slicer and its worker: files in a private folder, so that neither side ever blocks on a pipe.

Slicer sends request number n, {"action": name, "arguments": {...}}. The worker appends [stage, fraction] lines to that
number's progress file, and then sends its reply, {"value": ...} or {"error": sentence, "fatal": bool}. If Slicer
withdraws the request, the worker replies {"withdrawn": true} at its next report of progress. It lives only while LEASE
exists.

On Windows a virus scanner holds new files open, and they can be neither renamed nor deleted meanwhile. So nothing is
renamed and no name is used twice: an empty file beside a message says that it is whole.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.result import RESULT_TYPES
from PhaseFlowCore.storage.files import patiently
from PhaseFlowCore.study.edits import Edit

LEASE, OUTPUT = "lease", "output.log"


class Withdrawn(Exception):
    """The request was given up for a newer one. The worker lives on, with its model and its cache."""


class Exchange(NamedTuple):
    """The files of one request."""

    request: Path
    progress: Path
    reply: Path
    withdrawal: Path

    @classmethod
    def numbered(cls, folder: Path, number: int) -> "Exchange":
        """Return the files of the request `number`, which counts from 0."""
        return cls(
            *(folder / f"{number}-{name}" for name in ("request.npz", "progress.jsonl", "reply.npz", "withdrawn"))
        )


def send(path: Path, message: dict[str, Any]) -> None:
    """Write JSON and arrays. It is no pickle, because the two sides may run different versions of NumPy."""
    arrays: dict[str, Any] = {}
    text = json.dumps(_plain(message, arrays))
    patiently(partial(np.savez, path, message=np.frombuffer(text.encode(), np.uint8), **arrays))
    patiently(_flagOf(path).touch)


def hasArrived(path: Path) -> bool:
    """Return whether the whole message has been written."""
    return _flagOf(path).exists()


def receive(path: Path) -> dict[str, Any]:
    """Read a message, and delete it if the system allows. Otherwise it goes with the worker's folder."""
    with patiently(partial(np.load, path)) as archive:
        message: dict[str, Any] = json.loads(archive["message"].tobytes(), object_hook=partial(_restored, archive))
    with suppress(OSError):
        path.unlink()
    return message


def _flagOf(path: Path) -> Path:
    return path.with_suffix(".whole")


def _dataclassesIn(kinds: Iterable[Any]) -> Iterator[Any]:
    """Yield those among `kinds`, and those that their fields hold."""
    for kind in kinds:
        if is_dataclass(kind):
            yield kind
        yield from _dataclassesIn(get_type_hints(kind).values() if is_dataclass(kind) else get_args(kind))


_TYPES = {kind.__name__: kind for kind in _dataclassesIn((Stack, Cine, Options, Edit, *RESULT_TYPES.values()))}


def _plain(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = np.asfortranarray(value)  # x fastest, as Slicer keeps a frame
        return {"$array": name}
    if is_dataclass(value):
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"$type": type(value).__name__} | _plain(own, arrays)
    if isinstance(value, Mapping):
        return {key: _plain(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _restored(arrays: Mapping[str, Any], value: dict[str, Any]) -> Any:
    if "$array" in value:
        return arrays[value["$array"]]
    if "$type" in value:
        kind = _TYPES[value.pop("$type")]
        return kind(**{name: tuple(item) if isinstance(item, list) else item for name, item in value.items()})
    return value
