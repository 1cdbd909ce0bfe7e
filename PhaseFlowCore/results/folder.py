"""Put a result into a folder whole or not at all, and touch nothing there that is not ours.

summary.json lists the result's other files and is the last to arrive, so a folder that has one has the rest.
Runs into one folder take turns, so whatever is half written when a turn begins was left by a kill.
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
from PhaseFlowCore.locks import LOCK, BusyError, locked
from PhaseFlowCore.results.exports import EXPORTS

SUMMARY = "summary.json"
_READY = ".phaseflow-ready"
_UNTOUCHED = ".untouched"
_REPLACED = "replaced.json"


def saved_summary(folder: Path) -> dict[str, Any] | None:
    """The summary of the result in `folder`, if there is one. It first finishes a move that a kill cut short."""
    if (folder / _READY).is_dir():
        with guarded(folder):
            _move_in(folder)
    return _read_summary(folder / SUMMARY)


def changed_files(folder: Path, summary: dict[str, Any]) -> list[str]:
    """Files of the result whose size is no longer the one that was saved."""
    sizes = summary["files"]
    return [name for name in sizes if (folder / name).is_file() and (folder / name).stat().st_size != sizes[name]]


def check_free(folder: Path, names: list[str]) -> None:
    """Refuse a folder that cannot take files of these names without harm to somebody else's."""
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
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != _UNTOUCHED)
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


@contextmanager
def guarded(folder: Path) -> Iterator[None]:
    """Wait for any other run that is writing to `folder`, and keep others waiting. The folder need not exist."""
    while True:
        if not (exists := folder.is_dir()):
            folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder / LOCK if exists else _beside(folder, LOCK)):
            if folder.is_dir() == exists:
                yield
                return


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give a hidden folder to fill. On success its files, SUMMARY among them, replace the result in `folder`."""
    with guarded(folder):
        # A folder that exists is filled in place: it may be a mount, a link or somebody's working directory.
        in_place, beside = folder.is_dir(), _beside(folder, ".phaseflow-partial")
        _clear(folder / beside.name)
        with suppress(BusyError, OSError), locked(_beside(folder, LOCK), wait=False):
            _clear(beside)
        partial = (folder if in_place else beside.parent) / f"{beside.name}-{secrets.token_hex(4)}"
        try:
            partial.mkdir()
            (partial / _UNTOUCHED).touch()
            yield partial
            # Without locks, another run may have cleared the folder, and a writer made it again with files missing.
            (partial / _UNTOUCHED).unlink()
            check_free(folder, list(file_sizes(partial)))
            partial.rename(folder / _READY if in_place else folder)
            _move_in(folder)
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            _move_in(folder)
            raise


def _beside(folder: Path, kind: str) -> Path:
    """A hidden name of its own in the folder's parent."""
    real = folder.resolve()
    return real.parent / f"{kind}-{zlib.crc32(os.fsencode(real.name)):08x}"


def _clear(prefix: Path) -> None:
    for leftover in prefix.parent.glob(f"{prefix.name}-*"):
        # Renamed first, so that a writer that is still alive fails, and cannot publish what is left.
        with suppress(OSError):
            shutil.rmtree(leftover.rename(f"{prefix}-{secrets.token_hex(4)}"))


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
        is_ours = (
            isinstance(summary["synthetic"], bool) and {"format_version", "fingerprint", "exports"} <= summary.keys()
        )
        is_ours = is_ours and set(summary["exports"]) <= set(EXPORTS)
        # These names get deleted, so none may lead out of the folder.
        paths = [Path(name) for name, _ in summary["files"].items()]
        return summary if is_ours and not any(path.anchor or ".." in path.parts for path in paths) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
