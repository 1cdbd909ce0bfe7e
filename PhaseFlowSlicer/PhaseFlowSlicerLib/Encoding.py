"""The engine's values as JSON, for the worker's messages and for node attributes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_type_hints

import numpy as np

from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.synthesis import Completion, Measurement, Synthesis

Beat = Synthesis | Completion | Measurement
"""The engine's result, as opposed to the nodes that show it."""


def _dataclassesIn(kinds: Iterable[Any]) -> Iterator[Any]:
    """Those among `kinds`, and those that their fields hold."""
    for kind in kinds:
        if is_dataclass(kind):
            yield kind
        yield from _dataclassesIn(get_type_hints(kind).values() if is_dataclass(kind) else get_args(kind))


_TYPES = {kind.__name__: kind for kind in _dataclassesIn((Stack, Cine, Options, Beat, Segments))}
"""Saved scenes hold these names, and those of their fields."""


def encode(value: Any, arrays: dict[str, Any] | None = None) -> str:
    """Arrays go into `arrays` if that is given, and else into the text."""

    def plain(value: Any) -> Any:
        if isinstance(value, Notice):
            return {"$notice": [value.code, str(value)]}
        if isinstance(value, np.ndarray) and arrays is not None:
            name = f"array{len(arrays)}"
            arrays[name] = np.asfortranarray(value)  # x fastest, as Slicer keeps a frame
            return {"$array": name}
        if isinstance(value, np.ndarray):
            return {"$values": value.tolist()}
        if is_dataclass(value):
            return {"$type": type(value).__name__} | {
                each.name: plain(getattr(value, each.name)) for each in fields(value)
            }
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return json.dumps(plain(value))


def decode(text: str | bytes, arrays: Mapping[str, Any] | None = None) -> Any:
    def restore(value: dict[str, Any]) -> Any:
        if "$notice" in value:
            return Notice(*value["$notice"])
        if "$array" in value and arrays is not None:
            return arrays[value["$array"]]
        if "$values" in value:
            return np.array(value["$values"])
        if "$type" in value:
            kind = _TYPES[value.pop("$type")]
            return kind(**{name: tuple(item) if isinstance(item, list) else item for name, item in value.items()})
        return value

    return json.loads(text, object_hook=restore)
