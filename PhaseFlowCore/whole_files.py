"""Write a file whole or not at all, also while other processes write the same one."""

import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from PhaseFlowCore.errors import InputError

_PARTIAL = re.compile(r"\..+\.partial")
# Nothing takes this long to write, so an older partial file is a killed run's.
_ABANDONED_AFTER_S = 3600


def write_whole(path: Path, content: bytes) -> None:
    partial = partial_for(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name and no content
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_for(path: Path) -> Path:
    """A hidden name beside `path` that no other writer has. It also clears those that were abandoned."""
    for leftover in path.parent.glob(f".{path.name}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_AFTER_S:
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def is_empty(folder: Path) -> bool:
    """Whether it is absent, or holds nothing but our own scraps and those of a file manager."""
    names = (path.name for path in folder.glob("*"))
    return all(_PARTIAL.fullmatch(name) or name.startswith(".phaseflow-") or name == ".DS_Store" for name in names)


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is not a folder; choose another output folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: you may not write in {nearest}; choose another output folder.")
