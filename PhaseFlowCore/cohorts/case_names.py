"""A folder name for each case of a cohort."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError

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
