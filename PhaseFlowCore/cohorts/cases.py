"""One input with its settings, as typed in flags or in a manifest, and the name of its result folder."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.options import INPUT_OPTIONS, OPTIONS, Options

SETTINGS = INPUT_OPTIONS | OPTIONS
"""Each is a flag and a manifest's column."""
FILE_SETTINGS = tuple(name for name, declaration in INPUT_OPTIONS.items() if declaration.placeholder == "FILE")
TABLE_NAME = re.compile(r"cohort(-\d+-of-\d+)?\.csv", re.IGNORECASE)
_PAGE_NAME = re.compile(r"index(-\d+-of-\d+)?\.html", re.IGNORECASE)

# Three decimals could be a thousands separator, except in the settings that take fractions, which stay below 1000.
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,20})(?:[.,]00?)?")
_DECIMAL_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(?:e[+-]?\d+)?")
# Nobody is under 3 cm tall.
_METRES = re.compile(r"([0-2](?:[.,]\d+)?) *m?")
_EXTENSIONS = re.compile(r"(?<=.)(\.(seq|nii|nrrd|nhdr|gz|dcm|ima))+$", re.IGNORECASE)
# What some file system refuses or drops, and a leading dot, which hides a folder.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')


@dataclass(frozen=True)
class Case:
    """One run of a job, before any of its files is read."""

    path: Path
    settings: Mapping[str, str]
    """Text, by the names in SETTINGS. It is parsed when the case runs, so that a bad value fails only this case."""
    name: str | None = None
    """The result folder's name, where a manifest gives one."""
    fault: str | None = None
    """Why its row in the manifest cannot be used."""
    own_cells: Mapping[str, str] = field(default_factory=dict)
    """The cells of the user's own columns in the manifest, as typed, by their headings."""
    places: Mapping[str, str] = field(default_factory=dict)
    """For each setting that a manifest gave: its line and column, for messages."""

    @property
    def files(self) -> dict[str, Path]:
        """Return the files and folders that it names: under "input", and under any of FILE_SETTINGS."""
        named = {name: Path(os.path.expanduser(text)) for name, text in self.settings.items() if name in FILE_SETTINGS}
        return {"input": self.path, **named}

    def check(self) -> None:
        """Refuse a faulty row, or a setting that names no file. An earlier case may write that file, so ask late."""
        if self.fault:
            raise InputError(self.fault)
        for name, path in self.files.items():
            if os.path.exists(path):
                continue
            place = self.places.get(name)
            if name == "es" and _WHOLE_NUMBER.fullmatch(path.name):
                remedy = "head the column es_frame" if place else "use --es-frame"
                raise InputError(
                    f"Cannot use {place or '--es'}: it must name the file of an ES stack, and {path.name} is a number; "
                    f"for a cine's ES frame {remedy}, and count from 0 (ACDC counts from 1)."
                )
            if place:
                raise InputError(
                    f"Cannot use {place}: it must name a file, and there is no {path}; check the path, or rename the "
                    "column if it means something else."
                )


class Settings(NamedTuple):
    """A case's settings, parsed."""

    options: Options
    mask: Path | None
    es: Path | None
    series: str | None


def parse_settings(texts: Mapping[str, str]) -> Settings:
    """Parse settings as people type them, with units and decimal commas. Raises InputError."""
    options = Options(**{name: _value(name, text) for name, text in texts.items() if name in OPTIONS})
    files = Case(Path(), texts).files
    # pandas writes series 5 as 5.0 in a column that has empty cells.
    series = re.sub(r"^(\d+)\.0$", r"\1", texts["series"]) if "series" in texts else None
    return Settings(options, files.get("mask"), files.get("es"), series)


def _value(name: str, text: str) -> Any:
    """Return a number where the option takes one and the text is one. Other text is for Options to judge."""
    declaration = OPTIONS[name]
    plain = unicodedata.normalize("NFKC", text).strip().lower().removesuffix(declaration.unit).strip()
    whole = _WHOLE_NUMBER.fullmatch(plain)
    if declaration.placeholder is None:
        # In a table, 0 and 1 mean no and yes. As a selection they would be slices.
        if whole and int(whole[1]) in (0, 1):
            return bool(int(whole[1]))
        if plain not in declaration.words:
            raise InputError(f"It must be yes or no, not {text!r}.")
    if not declaration.limits:
        return text
    if declaration.unit == "cm" and (metres := _METRES.fullmatch(plain)) and "cm" not in text.lower():
        return round(100 * float(metres[1].replace(",", ".")), 1)
    if whole:
        return int(whole[1])
    if isinstance(declaration.limits[0], float) and _DECIMAL_NUMBER.fullmatch(plain):
        return float(plain.replace(",", "."))
    return text


def case_names(cases: Sequence[Case]) -> list[str]:
    """Return a folder name for each case. The names differ even where letter case is ignored.

    They depend on nothing but the list of cases, so every shard and every rerun gives the same ones.
    """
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
    is_taken = TABLE_NAME.fullmatch(name) or _PAGE_NAME.fullmatch(name)
    return name.replace(".", "_") if is_taken else _UNSAFE.sub("_", name) or "_"
