"""Put a result into a folder whole or not at all, and touch nothing there that is not ours.

summary.json lists the result's other files and is the last to arrive, so a folder that has one has the rest.
"""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from PhaseFlowCore.errors import InputError

SUMMARY = "summary.json"
_READY = ".phaseflow-ready"
_REPLACED = "replaced.json"


def saved_summary(folder: Path) -> dict[str, Any] | None:
    """The summary of the result in `folder`, if there is one. It first finishes a move that a kill cut short."""
    _move_in(folder)
    return _read_summary(folder / SUMMARY)


def changed_files(folder: Path, summary: dict[str, Any]) -> list[str]:
    """Files of the result whose size is no longer the one that was saved."""
    sizes = summary["files"]
    return [name for name in sizes if (folder / name).is_file() and (folder / name).stat().st_size != sizes[name]]


def check_free(folder: Path, names: list[str]) -> None:
    """Refuse a folder that cannot take files of these names without harm to somebody else's."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {folder}: {nearest} is not a folder; choose another output folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: you may not write in {nearest}; choose another output folder.")
    summary = saved_summary(folder)
    ours = {SUMMARY, *summary["files"]} if summary else set()
    ours |= {str(PurePosixPath(name).parent) for name in ours}
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise InputError(
                f"Cannot write to {folder}: its {name} is not part of a PhaseFlow result and is never replaced; "
                "move it, or choose another output folder."
            )


def file_sizes(folder: Path) -> dict[str, int]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give a hidden folder to fill. On success its files, SUMMARY among them, replace the result in `folder`."""
    # A folder that exists is filled in place: it may be a mount, a link or somebody's working directory.
    in_place = folder.is_dir()
    home = folder if in_place else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    prefix = f".phaseflow-partial-{zlib.crc32(os.fsencode(folder.resolve().name)):08x}-"
    for leftover in [*folder.glob(f"{prefix}*"), *folder.resolve().parent.glob(f"{prefix}*")]:
        # Renamed first, so that a writer that is still alive fails, and cannot publish what is left.
        with suppress(OSError):
            shutil.rmtree(leftover.rename(leftover.with_name(prefix + secrets.token_hex(4))))
    partial = home / (prefix + secrets.token_hex(4))
    try:
        partial.mkdir()
        yield partial
        check_free(folder, list(file_sizes(partial)))
        partial.rename(folder / _READY if in_place else folder)
        _move_in(folder)
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        _move_in(folder)
        raise


def _move_in(folder: Path) -> None:
    """Swap the folder's result for the complete one in _READY. Stopped at any step, it can be run again."""
    ready = folder / _READY
    if not ready.is_dir():
        return
    if (ready / SUMMARY).exists():
        if (folder / SUMMARY).exists():
            (folder / SUMMARY).replace(ready / _REPLACED)
        if replaced := _read_summary(ready / _REPLACED):
            for name in replaced["files"]:
                (folder / name).unlink(missing_ok=True)
            for subfolder in {(folder / name).parent for name in replaced["files"]} - {folder}:
                with suppress(OSError):  # It stays if the user has put something in it.
                    subfolder.rmdir()
            (ready / _REPLACED).unlink()
        for name in sorted(file_sizes(ready), key=lambda name: name == SUMMARY):
            (folder / name).parent.mkdir(exist_ok=True)
            (ready / name).replace(folder / name)
    shutil.rmtree(ready)


def _read_summary(path: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads(path.read_bytes())
        is_ours = summary["synthetic"] is True and {"format_version", "fingerprint", "exports"} <= summary.keys()
        # These names get deleted, so none may lead out of the folder.
        paths = [Path(name) for name, _ in summary["files"].items()]
        return summary if is_ours and not any(path.anchor or ".." in path.parts for path in paths) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
