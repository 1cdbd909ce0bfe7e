"""Read YAML settings into frozen dataclasses, and name the setting that is at fault."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import yaml

from PhaseFlowCore.errors import InputError

T = TypeVar("T")


class _Loader(yaml.SafeLoader):
    """Refuses a name given twice, where YAML would silently drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise yaml.MarkedYAMLError(problem=f"it has {repeated[0]} twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the settings in a YAML file."""
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML ({' '.join(str(error).split())}); correct that line.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings; write them as `name: value` lines.")
    return content


def build(kind: type[T], content: Any, name: str) -> T:
    """Check `content` against the annotations of the dataclass `kind`. `name` is its dotted path, for messages."""
    if not isinstance(content, dict):
        raise InputError(f"The setting {name} must be a group of settings, not {content!r}.")
    hints = get_type_hints(kind)
    if unknown := [key for key in content if key not in hints]:
        raise InputError(f"There is no setting {name}.{unknown[0]}; choose from {', '.join(hints)}.")
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    if missing := [f.name for f in fields if f.name not in content and f.default is dataclasses.MISSING]:
        raise InputError(f"The setting {name}.{missing[0]} is missing; add it.")
    return kind(**{key: _convert(hints[key], value, f"{name}.{key}") for key, value in content.items()})


def plain(settings: Any) -> dict[str, Any]:
    """Return a dataclass of settings as dictionaries and lists."""
    return json.loads(json.dumps(dataclasses.asdict(settings)))


def _convert(hint: Any, value: Any, name: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, name)
    if origin is UnionType and arguments[1] is NoneType:
        return None if value is None else _convert(arguments[0], value, name)
    if origin is Literal:
        if value in arguments:
            return value
        raise InputError(f"The setting {name} must be one of {', '.join(arguments)}, not {value!r}.")
    if origin is tuple:
        if isinstance(value, list | tuple) and value:
            return tuple(_convert(arguments[0], item, name) for item in value)
        raise InputError(f"The setting {name} must be a list, not {value!r}.")
    if hint in (int, float):
        return _number(hint, value, name)
    if isinstance(value, hint):
        return value
    raise InputError(f"The setting {name} must be {'true or false' if hint is bool else 'text'}, not {value!r}.")


def _number(kind: type, value: Any, name: str) -> float:
    try:
        number = float(str(value))  # YAML 1.1 reads 1e-4 as text
    except ValueError:
        number = -1.0
    if not 0 <= number < float("inf") or kind(number) != number:
        noun = "a whole number" if kind is int else "a number with a decimal point"
        raise InputError(f"The setting {name} must be {noun}, 0 or more, not {value!r}.")
    return kind(number)


def require_positive(settings: object, *names: str) -> None:
    """Refuse a setting that is 0, or a list that holds one."""
    for name in names:
        value = getattr(settings, name)
        if 0 in (value if isinstance(value, tuple) else (value,)):
            raise InputError(f"The setting {name} must be more than 0.")


def merged(base: Any, changes: Any) -> Any:
    """Lay nested `changes` over `base`."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


@dataclass(frozen=True)
class SegmenterConfig:
    """The size of the locator or the segmenter."""

    spacing_mm: float
    """The pixel size of its view. The segmenter's is for an adult, and follows the heart's size."""
    size: int
    """The pixels across its view. The locator is trained at this size, and runs on the whole field."""
    widths: tuple[int, ...]
    neighbours: bool
    """The network also sees the slices on either side."""
    artefacts: bool
    """The network also learns to recognise artefacts."""

    def __post_init__(self) -> None:
        require_positive(self, "spacing_mm", "size", "widths")
