"""One input with its settings, as typed in flags or in a manifest, and the name of its result folder."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.options import INPUT_OPTIONS, OPTIONS, Job, Options, options_of

FILE_SETTINGS = ("mask", "es")
SETTING_NAMES = (*(option.name for option in fields(Options)), *FILE_SETTINGS, "series")

_UNITS = {"ef": "%", "rv_ef": "%", "heart_rate": "bpm", "height": "cm", "weight": "kg", "phase": "", "covers": ""}
_TEXTS = ("weaken", "delay", "discard")
# Three decimals could be a thousands separator, except in the settings with a unit, which stay below a thousand.
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,20})(?:[.,]00?)?")
_DECIMAL_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(?:e[+-]?\d+)?")
# Nobody is under 3 cm tall.
_METRES = re.compile(r"([0-2](?:[.,]\d+)?) *m?")


@dataclass(frozen=True)
class Case:
    path: Path
    settings: Mapping[str, str]
    """Text by SETTING_NAMES. It is parsed when the case runs, so that a bad value fails only this case."""
    name: str | None = None
    """The result folder's name, where a manifest gives one."""
    fault: str | None = None
    """Why its row in the manifest cannot be used."""
    carried: Mapping[str, str] = field(default_factory=dict)
    """The manifest's other cells by their headings, as typed."""

    @property
    def files(self) -> list[str | Path]:
        return [
            self.path,
            *(os.path.expanduser(self.settings[name]) for name in FILE_SETTINGS if name in self.settings),
        ]


class Settings(NamedTuple):
    options: Options
    mask: Path | None
    es: Path | None
    series: str | None


def settings_of(job: Job) -> tuple[str, ...]:
    """Those of SETTING_NAMES that a job takes."""
    return tuple(options_of(job, OPTIONS | INPUT_OPTIONS))


def parse_settings(texts: Mapping[str, str]) -> Settings:
    options = {name: _value(name, text) for name, text in texts.items() if name not in (*FILE_SETTINGS, "series")}
    mask, es = (Path(os.path.expanduser(texts[name])) if name in texts else None for name in FILE_SETTINGS)
    # pandas writes series 5 as 5.0 in a column that has empty cells.
    series = re.sub(r"^(\d+)\.0$", r"\1", texts["series"]) if "series" in texts else None
    return Settings(Options(**options), mask, es, series)


def _value(name: str, text: str) -> Any:
    """A number where the text is one; else the text, for Options to take or to refuse."""
    if name in _TEXTS:
        return text
    number = unicodedata.normalize("NFKC", text).strip().lower().removesuffix(_UNITS.get(name, "")).strip()
    if name == "height" and (metres := _METRES.fullmatch(number)) and "cm" not in text.lower():
        return round(100 * float(metres[1].replace(",", ".")), 1)
    if whole := _WHOLE_NUMBER.fullmatch(number):
        return int(whole[1])
    if name in _UNITS and _DECIMAL_NUMBER.fullmatch(number):
        return float(number.replace(",", "."))
    return text


TABLE_NAME = re.compile(r"cohort(-\d+-of-\d+)?\.csv", re.IGNORECASE)
_EXTENSIONS = re.compile(r"(?<=.)(\.(seq|nii|nrrd|nhdr|gz|dcm|ima))+$", re.IGNORECASE)
# What some file system refuses or drops, and a leading dot, which hides a folder.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')


def case_names(cases: Sequence[Case]) -> list[str]:
    """Names that differ even where upper and lower case do not. They depend on nothing but the list of cases."""
    given = Counter(_safe(case.name).casefold() for case in cases if case.name)
    if repeated := [name for name, count in given.items() if count > 1]:
        raise InputError(f"Two cases in the manifest have the name {repeated[0]!r}; give each its own.")

    paths = [Path(os.path.abspath(case.path)) for case in cases]
    unnamed = {path for path, case in zip(paths, cases, strict=True) if not case.name}
    stems = {path: _safe(_EXTENSIONS.sub("", path.name)) for path in unnamed}
    ancestors = {path: list(path.parts[1:-1]) for path in unnamed}
    for _ in range(max(map(len, ancestors.values()), default=0)):
        folders: dict[str, set[Path]] = {}
        for path, stem in stems.items():
            folders.setdefault(stem.casefold(), set()).add(path.parent)
        for path, stem in stems.items():
            if len(folders[stem.casefold()]) > 1 and ancestors[path]:
                stems[path] = _safe(f"{ancestors[path].pop()}_{stem}")

    # What is still equal lies in one folder, or is one file run with different options.
    names, taken, uses = [], set(given), Counter[str]()
    for path, case in zip(paths, cases, strict=True):
        name = stem = _safe(case.name) if case.name else stems[path]
        while not case.name and name.casefold() in taken:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] + 1}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _safe(name: str) -> str:
    return name.replace(".", "_") if TABLE_NAME.fullmatch(name) else _UNSAFE.sub("_", name) or "_"
